"""The files that `localize` writes, and their flags."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from statrec_ros.cli.console import say
from statrec_ros.cli.sources import Item
from statrec_ros.errors import InputError
from statrec_ros.geometry.part import Part
from statrec_ros.io import bop, bop_results
from statrec_ros.io.bags import storage_files
from statrec_ros.io.files import writing
from statrec_ros.io.images import write_image
from statrec_ros.io.results import Result, dropped_line, result_line
from statrec_ros.io.sequences import image_files
from statrec_ros.io.videos import video_writer
from statrec_ros.report.overlay import draw_result
from statrec_ros.workflows.drops import Dropped
from statrec_ros.workflows.library import model_files


def add_output_flags(parser: ArgumentParser) -> None:
    """The flags that `Outputs` reads."""
    flag = parser.add_argument_group("results").add_argument
    flag("--out", type=Path, metavar="FILE.jsonl", help="A line a frame. A .csv means --csv.")
    flag("--csv", type=Path, metavar="FILE.csv", help="The detections in BOP's results format.")
    flag("--scene-id", type=int, metavar="N", help="For --csv. Default: SOURCE's name, or 0.")
    flag(
        "--object-ids",
        nargs="+",
        default=[],
        metavar="NAME=ID",
        help="For --csv. Default: the number that ends a class's name, or else a free one.",
    )
    flag("--overlays", type=Path, metavar="DIR", help="Save each frame with boxes.")
    flag("--video", type=Path, metavar="FILE.mp4", help="Save those pictures as a video.")


class Outputs:
    """Checks the flags at once, and writes while `opened`."""

    def __init__(self, options: Namespace, parts: Mapping[str, Part]) -> None:
        self._lines, self._table = options.out, options.csv
        if self._lines and self._lines.suffix.lower() == ".csv" and not self._table:
            self._lines, self._table = None, self._lines
        self._overlays, self._video, self._parts = options.overlays, options.video, parts
        self.paths = [p for p in (self._lines, self._table, self._overlays, self._video) if p]
        source = options.source
        inputs = [source, *storage_files(source), *model_files(options.models), options.background]
        _require_distinct(self.paths, [path for path in inputs if path])
        if self._overlays:
            _require_apart(self._overlays, source)
        self._rows = _bop_rows(options, parts) if self._table else None
        self._index = 0

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Every file is tried before any frame is searched. The video, if it fails, fails last."""
        with ExitStack() as stack:
            self._film = self._video and stack.enter_context(video_writer(self._video, say))
            self._write_rows = stack.enter_context(_text_file(self._table))
            self._write_lines = stack.enter_context(_text_file(self._lines))
            self._write_rows([bop_results.HEADER])
            yield

    def add(self, result: Result) -> None:
        """Write a frame that was searched."""
        self._write_lines([result_line(result), "\n"])
        if self._rows:
            self._write_rows(self._rows.of(result, self._index))
        if self._overlays or self._film:
            picture = draw_result(result, self._parts)
            if self._overlays:
                write_image(self._overlays / f"{result.frame.name}.png", picture)
            if self._film:
                self._film.add(picture, result.frame.stamp_ns)
        self._index += 1

    def add_dropped(self, item: Item, drop: Dropped) -> None:
        """Write one that could not be."""
        self._write_lines([dropped_line(item.name, item.stamp_ns, item.frame_id, str(drop)), "\n"])
        self._index += 1


def _require_distinct(outputs: list[Path], inputs: list[Path]) -> None:
    if not outputs:
        raise InputError("The results have nowhere to go", "Give --out, --csv or --video.")
    used = {path.resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in used:
            raise InputError(f"{path} is named twice", "Give each result a file of its own.")
        used.add(path.resolve())


def _require_apart(overlays: Path, source: Path) -> None:
    """Overlays are named after their frames, and so would replace the source's own images."""
    homes = [source.parent] if source.is_file() and image_files(source) else []
    homes += [source / name for name in bop.IMAGE_FOLDERS]
    if overlays.resolve() in [home.resolve() for home in homes]:
        raise InputError(f"{overlays} holds the source's images", "Give the overlays a new folder.")


def _bop_rows(options: Namespace, parts: Mapping[str, Part]) -> bop_results.BopRows:
    if not parts:
        raise InputError(
            "BOP's format holds metric poses, and these models report pixels",
            "Write JSON lines with --out FILE.jsonl.",
        )
    name, ids = options.source.resolve().name, bop_results.object_ids(parts, options.object_ids)
    named = int(name) if name.isdecimal() else 0
    scene_id = named if options.scene_id is None else options.scene_id
    numbers = ", ".join(f"{label}={number}" for label, number in ids.items())
    say(f"The CSV has scene_id {scene_id} and obj_id {numbers}.")
    return bop_results.BopRows(scene_id, ids, parts)


@contextmanager
def _text_file(path: Path | None) -> Iterator[Callable[[Iterable[str]], None]]:
    """A function that writes to the file, if there is one, and names it when that fails."""
    if path is None:
        yield lambda _: None
        return
    with writing(path), path.open("w") as file:

        def write(texts: Iterable[str]) -> None:
            with writing(path):
                file.writelines(texts)

        yield write
