"""The files that `localize` writes, and their flags."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from statrec_ros.cli.console import say
from statrec_ros.cli.inputs import inputs_of
from statrec_ros.cli.sources import Item
from statrec_ros.errors import InputError
from statrec_ros.geometry.part import Part
from statrec_ros.io import bop, bop_results
from statrec_ros.io.outputs import OutputKind, first_line_of, has_json_keys
from statrec_ros.io.results import dropped_line, result_line
from statrec_ros.io.sequences import image_files
from statrec_ros.io.staging import StagedText, commit, salvage
from statrec_ros.io.videos import StagedVideo
from statrec_ros.localization.detection import Result
from statrec_ros.report.overlay import StagedOverlays, draw_result
from statrec_ros.workflows.drops import Dropped

RESULT_LINES = OutputKind(
    "the JSON lines of an earlier run",
    lambda path: has_json_keys(first_line_of(path), "frame", "frame_id", "seconds", "detections"),
)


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
        self._table = StagedText(table, bop_results.BOP_RESULTS, inputs) if table else None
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
                self._table.write([bop_results.HEADER])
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
