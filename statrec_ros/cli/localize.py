"""Find the taught parts in every frame of a bag, a views folder, a BOP scene or a snapshot."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from statrec_ros.cli.console import counting, say
from statrec_ros.cli.flags import add_bag_flags, add_flags, bag_camera, overridden
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.io import bop, folders
from statrec_ros.io.bags import open_bag
from statrec_ros.io.files import writing
from statrec_ros.io.images import write_image
from statrec_ros.io.results import dropped_line, result_line
from statrec_ros.io.snapshots import snapshot_settings
from statrec_ros.io.sources import Kind, kind_of
from statrec_ros.recognition.localizer import Localizer
from statrec_ros.report.overlay import draw_detections
from statrec_ros.settings import LocalizerNodeSettings, LocalizerSettings
from statrec_ros.tasks import thread_pool
from statrec_ros.workflows.drops import Dropped, Drops
from statrec_ros.workflows.library import Library, model_files
from statrec_ros.workflows.pairing import Shot
from statrec_ros.workflows.searching import Tally, search
from statrec_ros.workflows.threads import thread_count


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("source", type=Path, metavar="SOURCE")
    parser.add_argument("--models", type=Path, nargs="+", required=True, metavar="FILE_OR_DIR")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.jsonl")
    parser.add_argument("--frame", default="", help="A bag's TF frame for the poses.")
    parser.add_argument("--overlays", type=Path, metavar="DIR", help="Save each frame with boxes.")
    add_flags(parser, "searching", LocalizerSettings)
    add_flags(parser, "speed", LocalizerNodeSettings, "threads")
    add_bag_flags(parser)


def run(options: Namespace) -> None:
    """Run the command."""
    kind, library = kind_of(options.source), _library(options.models)
    saved = snapshot_settings(options.source) if kind is Kind.SNAPSHOT else LocalizerSettings()
    settings, tally, drops = overridden(saved, options), Tally(), Drops()
    threads = thread_count(overridden(LocalizerNodeSettings(), options).threads)
    with _frames(kind, options) as (items, total), thread_pool(threads) as run_all:
        localizer = Localizer(library.models, settings, run_all)

        def line_of(item: Frame | Shot) -> str:
            try:
                frame = item.frame() if isinstance(item, Shot) else item
            except Dropped as drop:
                drops.add(drop)
                return dropped_line(item.name, item.stamp_ns, item.frame_id, str(drop))
            result = search(localizer, frame)
            tally.add(result)
            if options.overlays:
                picture = draw_detections(frame, result.detections, library.parts)
                write_image(options.overlays / f"{frame.name}.png", picture)
            return result_line(result)

        with writing(options.out), options.out.open("w") as out:
            out.writelines(f"{line_of(item)}\n" for item in counting(items, total))
    _summarise(tally, drops, options.out)


def _library(sources: list[Path]) -> Library:
    library = Library.load(model_files(sources))
    if library.refused:
        raise library.refused[0]
    if not library.files:
        raise InputError(
            f"There are no .statrec files in {', '.join(map(str, sources))}",
            "Make one with 'statrec train'.",
        )
    return library


@contextmanager
def _frames(kind: Kind, options: Namespace) -> Iterator[tuple[Iterable[Frame | Shot], int]]:
    """The source's frames, and their number."""
    if kind is Kind.BAG:
        with open_bag(options.source) as bag:
            camera = bag_camera(bag, options, options.frame)
            yield camera, len(camera)
    elif options.frame:
        raise InputError(f"{options.source} has no TF", "Leave out --frame, or use a bag.")
    elif kind is Kind.SCENE:
        scene = bop.Scene(options.source)
        yield scene, len(scene)
    else:
        records = folders.numbered_records(options.source)
        yield (_stored_frame(kind, record) for record in records), len(records)


def _stored_frame(kind: Kind, record: Path) -> Frame:
    if kind is Kind.SNAPSHOT:
        return replace(folders.read_picture(record, Frame), name=record.stem)
    view = folders.read_picture(record, View)
    return Frame(view.image, view.camera, record.stem, frame_id=bop.CAMERA_FRAME)


def _summarise(tally: Tally, drops: Drops, out: Path) -> None:
    if drops.counts:
        example = drops.commonest()
        problem = InputError(f"Frames were dropped ({drops}). {example.cause}", example.remedy)
        if not tally.frames:
            raise problem
        say(str(problem))
    say(
        f"{tally.answers} detections in {tally.frames} frames, "
        f"{tally.axes_share:.0%} of them by the per-axis search. The results are in {out}."
    )
