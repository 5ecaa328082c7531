"""The commands that search a source: localize, and background for a fixed camera."""

import math
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count, islice
from pathlib import Path

from statrec_ros.appearance.observation import MAX_STATIC_IMAGES
from statrec_ros.cli.common import (
    add_bag_flags,
    add_flags,
    add_models_flag,
    add_source_flags,
    inputs_of,
    load_library,
    overridden,
    say,
    source_of,
)
from statrec_ros.errors import Dropped, Drops, InputError, dropping
from statrec_ros.geometry.part import Part
from statrec_ros.io import bop
from statrec_ros.io.archives import (
    BACKGROUND,
    learn_and_save_background,
    load_background,
    require_savable,
)
from statrec_ros.io.files import (
    OutputKind,
    StagedText,
    commit,
    first_line_of,
    has_json_keys,
    salvage,
)
from statrec_ros.io.results import FALLBACK, DepthStatistics, Statistics, dropped_line, result_line
from statrec_ros.io.sequences import StagedVideo, image_files
from statrec_ros.io.sources import Item
from statrec_ros.io.views import is_snapshot, snapshot_background, snapshot_settings
from statrec_ros.localization.detection import Result
from statrec_ros.localization.localizer import Localizer
from statrec_ros.report.overlay import draw_result
from statrec_ros.report.overlay_files import StagedOverlays
from statrec_ros.settings import LocalizerNodeSettings, LocalizerSettings
from statrec_ros.tasks import thread_count, thread_pool

RESULT_LINES = OutputKind(
    "the JSON lines of an earlier run",
    lambda path: has_json_keys(first_line_of(path), "frame", "frame_id", "seconds", "detections"),
)


def add_localize_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `localize`."""
    add_source_flags(parser, "A bag, a views folder, a BOP scene, a snapshot, images or a video.")
    add_models_flag(parser)
    parser.add_argument(
        "--frame", default="", help="A bag's TF frame for the poses. Default: the camera's."
    )
    parser.add_argument(
        "--background",
        type=Path,
        metavar="FILE",
        help="A fixed camera's, from 'statrec background'.",
    )
    parser.add_argument(
        "--region", type=Path, metavar="FILE.yaml", help="A box or a bin, to search only there."
    )
    add_output_flags(parser)
    add_flags(parser, "searching", LocalizerSettings)
    add_flags(parser, "speed", LocalizerNodeSettings, "threads")
    add_bag_flags(parser)


def run_localize(options: Namespace) -> None:
    """Find the taught parts in every frame of a source."""
    library, saved, scene = load_library(options), LocalizerSettings(), options.background
    if is_snapshot(options.source):
        saved = snapshot_settings(options.source)
        scene = scene or snapshot_background(options.source)
    settings, counts, drops = overridden(saved, options), Statistics(), Drops()
    depths, outputs = DepthStatistics(), Outputs(options, library.parts)
    background = load_background(scene) if scene else None
    threads = thread_count(overridden(LocalizerNodeSettings(), options).threads)
    source = source_of(options).open(library.metric, options.frame)
    with source as (items, _), thread_pool(threads) as run_all:
        localizer = Localizer(
            library.models, settings, run_all, background, ids=count(), grasps=library.grasps
        )
        with outputs.opened():
            for item in items:
                try:
                    frame = item.frame()
                    with dropping("refused"):
                        result = localizer.process(frame)
                except Dropped as drop:
                    drops.add(drop)
                    outputs.add_dropped(item, drop)
                else:
                    counts.add(result)
                    depths.add(result)
                    outputs.add(result)
    _report_problems(counts, drops)
    if summary := str(depths):
        say(summary)
    share = f", {counts.axes_share:.0%} of them by the per-axis search" if library.metric else ""
    say(
        f"{counts.answers} detections in {counts.frames} frames{share}. "
        f"The results are in {', '.join(map(str, outputs.paths))}."
    )


def _report_problems(counts: Statistics, drops: Drops) -> None:
    drops.report(counts.frames, say)
    if counts.fallbacks:
        say(f"In {counts.fallbacks} of {counts.frames} frames: {FALLBACK}")
    for warning, frames in counts.warnings.items():
        say(f"In {frames} of {counts.frames} frames: {warning}")
    if counts.fault:
        say(f"In {counts.faulty} of {counts.frames} frames: {counts.fault}")
    elif counts.shift_warning:
        say(counts.shift_warning)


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
        lines, table = options.out, options.csv
        if lines and lines.suffix.lower() == ".csv" and not table:
            lines, table = None, lines
        overlays, video, inputs = options.overlays, options.video, inputs_of(options)
        self.paths = [path for path in (lines, table, overlays, video) if path]
        _require_distinct(self.paths, options.source)
        self._rows = _bop_rows(options, parts) if table else None
        self._video = StagedVideo(video, inputs, say) if video else None
        self._lines = StagedText(lines, RESULT_LINES, inputs) if lines else None
        self._table = StagedText(table, bop.BOP_RESULTS, inputs) if table else None
        if overlays:
            _require_apart(overlays, options.source)
        self._overlays = StagedOverlays(overlays, inputs) if overlays else None
        self._parts, self._searched, self._dropped = parts, 0, 0

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Write to drafts, which replace earlier results only if the run ends well.

        It has not if it raises, or if all of its frames were dropped.
        """
        staged = [each for each in (self._video, self._overlays, self._lines, self._table) if each]
        try:
            if self._table:
                self._table.write([bop.HEADER])
            yield
        except BaseException:
            if self._searched or self._dropped:
                salvage(staged)
            raise
        else:
            (salvage if self._dropped and not self._searched else commit)(staged)
        finally:
            for output in staged:
                output.discard()

    def add(self, result: Result) -> None:
        """Write a frame that was searched."""
        frame = result.frame
        if self._overlays or self._video:
            picture = draw_result(result, self._parts)
            if self._overlays:
                self._overlays.add(frame.name, frame.image, picture)
            if self._video:
                self._video.add(picture, frame.stamp_ns)
        if self._lines:
            self._lines.write([f"{result_line(result)}\n"])
        if self._table and self._rows:
            self._table.write(self._rows.of(result, self._searched + self._dropped))
        self._searched += 1

    def add_dropped(self, item: Item, drop: Dropped) -> None:
        """Write a frame that could not be searched."""
        if self._lines:
            line = dropped_line(item.name, item.stamp_ns, item.frame_id, str(drop))
            self._lines.write([f"{line}\n"])
        self._dropped += 1


def _require_distinct(outputs: list[Path], source: Path) -> None:
    if not outputs:
        raise InputError("The results have nowhere to go", "Give --out, --csv or --video.")
    used = {os.path.realpath(source)}
    for path in outputs:
        if (real := os.path.realpath(path)) in used:
            raise InputError(f"{path} is named twice", "Give each result a file of its own.")
        used.add(real)


def _require_apart(overlays: Path, source: Path) -> None:
    """Refuse a folder of the source's images, where even a new overlay would pass for one."""
    homes = [source.parent] if source.is_file() and image_files(source) else []
    homes += [source / name for name in bop.IMAGE_FOLDERS]
    homes += [folder for name in bop.IMAGE_FOLDERS for folder in source.glob(f"{name}_*")]
    if overlays.resolve() in [home.resolve() for home in homes]:
        raise InputError(f"{overlays} holds the source's images", "Give the overlays a new folder.")


def _bop_rows(options: Namespace, parts: Mapping[str, Part]) -> bop.BopRows:
    if not parts:
        raise InputError(
            "BOP's format holds metric poses, and these models report pixels",
            "Write JSON lines with --out FILE.jsonl.",
        )
    name, ids = options.source.resolve().name, bop.object_ids(parts, options.object_ids)
    named = int(name) if name.isdecimal() else 0
    scene_id = named if options.scene_id is None else options.scene_id
    numbers = ", ".join(f"{label}={number}" for label, number in ids.items())
    say(f"The CSV has scene_id {scene_id} and obj_id {numbers}.")
    return bop.BopRows(scene_id, ids, parts)


def add_background_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `background`."""
    add_source_flags(parser, "The fixed camera's images, video or bag.")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="For 'localize --background'."
    )
    add_bag_flags(parser)


def run_background(options: Namespace) -> None:
    """Learn the static background of a fixed camera."""
    require_savable(options.out, BACKGROUND, inputs_of(options))
    with source_of(options).open() as (items, total):
        spread = islice(items, 0, None, max(math.ceil(total / MAX_STATIC_IMAGES), 1))
        images = [item.frame().image for item in islice(spread, MAX_STATIC_IMAGES)]
    learn_and_save_background(images, options.out)
    say(f"Learned the background from {len(images)} images. It is in {options.out}.")
