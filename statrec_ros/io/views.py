"""Views folders and snapshots, in which each image is a PNG file beside a JSON record."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from statrec_ros.appearance.observation import StaticBackground
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.part import CONTINUOUS, PartSpec
from statrec_ros.geometry.poses import ZERO_XYZ_RPY
from statrec_ros.io.archives import from_plain, save_background, to_plain
from statrec_ros.io.board import BOARD_FRAME
from statrec_ros.io.files import (
    DRAFT,
    INVALID,
    OutputKind,
    naturally_sorted,
    write_atomically,
    writing,
)
from statrec_ros.io.images import read_depth, read_image, write_image
from statrec_ros.settings import CameraSettings, LocalizerSettings, PartSettings
from statrec_ros.training.training_set import CaptureSpec, TrainingSet
from statrec_ros.training.view_checks import MAX_VIEWS

T = TypeVar("T")
Picture = TypeVar("Picture", View, Frame)

_SPEC = OutputKind(
    "the record of a part's views", lambda path: bool(read_record(path, CaptureSpec))
)
_VIEW = OutputKind("the record of a view", lambda path: bool(read_record(path, View)))

_SETTINGS, _BACKGROUND = "snapshot.json", "background"


def numbered_records(folder: Path) -> list[Path]:
    """The records of the folder's pictures, in order."""
    return naturally_sorted(file for file in folder.glob("*.json") if file.stem.isdecimal())


def write_record(path: Path, value: Any) -> None:
    """Write a dataclass as JSON, atomically."""
    write_atomically(path, json.dumps(to_plain(value), indent=1).encode())


def read_record(path: Path, kind: type[T], remedy: str = "Restore or remove the file.") -> T:
    """Read what `write_record` wrote."""
    try:
        return from_plain(kind, json.loads(path.read_bytes()))
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error.cause}", error.remedy) from error
    except (OSError, *INVALID) as error:
        raise InputError(f"Cannot read {path}: {error}", remedy) from error


def write_picture(path: Path, picture: View | Frame) -> None:
    """The record is written last, so a picture that has one is whole."""
    write_image(path.with_suffix(".png"), picture.image)
    write_record(path, replace(picture, image=picture.image[:0]))


def read_picture(path: Path, kind: type[Picture]) -> Picture:
    """Read what `write_picture` wrote."""
    return replace(read_record(path, kind), image=read_image(path.with_suffix(".png")))


def depth_file(record: Path) -> Path:
    """Where a folder of pictures keeps the depth of this record's."""
    return record.with_suffix(".depth.tiff")


def write_with_depth(record: Path, picture: View | Frame) -> None:
    """`views.write_picture`, with any depth in a file of its own."""
    if picture.depth is None:
        depth_file(record).unlink(missing_ok=True)  # of a picture that was never finished
    else:
        write_atomically(depth_file(record), cv2.imencode(".tiff", picture.depth)[1].tobytes())
        picture = replace(picture, depth=None)
    write_picture(record, picture)


def with_stored_depth(record: Path, picture: Picture) -> Picture:
    """The picture that was read from this record, with what `write_with_depth` put beside it."""
    if depth_file(record).is_file():
        return replace(picture, depth=read_depth(depth_file(record)))
    return picture


@dataclass(frozen=True)
class ViewsFolder:
    """`part.json`, and for each view an image, a record and any depth.

    The views of each later side are in a folder of the same make inside it.
    """

    path: Path

    @property
    def exists(self) -> bool:
        """Whether teaching has begun here."""
        return self._lesson_file.is_file()

    @property
    def records(self) -> list[Path]:
        """A file for each view."""
        return numbered_records(self.path)

    @property
    def _lesson_file(self) -> Path:
        return self.path / "part.json"

    def side(self, number: int) -> "ViewsFolder":
        """The folder of that side's views."""
        return self if number == 1 else ViewsFolder(self.path / f"side{number}")

    def later_sides(self) -> list["ViewsFolder"]:
        """Those that hold views, in order."""
        named = (re.fullmatch(r"side([0-9]+)", path.name) for path in self.path.iterdir())
        sides = map(self.side, sorted({int(match[1]) for match in named if match} - {1}))
        return [side for side in sides if side.exists and side.records]

    def spec(self) -> CaptureSpec:
        """What the views show."""
        if not self.exists:
            raise InputError(f"There are no views in {self.path}", "Collect some first.")
        return read_record(self._lesson_file, CaptureSpec, "Correct the file, or restore it.")

    def views(self) -> list[View]:
        """All views, in the order of their capture."""
        return [with_stored_depth(r, read_picture(r, View)) for r in self.records]

    def training_set(self) -> TrainingSet:
        """Return all that the folder holds."""
        with self.reading():
            spec, views = self.spec(), self.views()
            return TrainingSet(spec, views, {s.path.name: s.views() for s in self.later_sides()})

    def versions(self) -> set[tuple[Path, int, int]]:
        """Return each record's path, inode and time. No record is ever changed in place."""
        found = set()
        for folder in (self.path, *self.path.glob("side*")):
            for file in (ViewsFolder(folder)._lesson_file, *numbered_records(folder)):
                with suppress(OSError):
                    found.add((file, (status := file.stat()).st_ino, status.st_mtime_ns))
        return found

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Refuse what was read if a collector undid views or set them aside meanwhile.

        Readers take no lock, so a collector may stay running, and go on adding views.
        """
        before = self.versions()
        try:
            yield
        finally:
            if not before <= self.versions():
                raise InputError(
                    f"A collector changed the views in {self.path} while they were being read",
                    "Try again when the teaching has ended.",
                )

    def set_aside(self) -> Path | None:
        """Move the folder to a numbered sibling, and return that, if it holds any views."""
        if not (self.exists and (self.records or self.later_sides())):
            return None
        if not (_SPEC.matches(self._lesson_file) or any(map(_VIEW.matches, self.records))):
            return None  # the files only have the names of ours
        here = self.path.resolve()
        siblings = (here.with_name(f"{here.name}.{number}") for number in count(1))
        with writing(self._lesson_file):
            return here.rename(next(path for path in siblings if not os.path.lexists(path)))

    def begin(self, spec: CaptureSpec) -> None:
        """Record the spec in a folder that is new or empty, or that has a spec but no views."""
        here = self.path.resolve()
        with writing(here / self._lesson_file.name):
            has_files = any(file.suffix != DRAFT for file in here.iterdir())
        if self.records or (has_files and not _SPEC.matches(self._lesson_file)):
            raise InputError(f"{self.path} holds other files", "Choose a new or empty folder.")
        write_record(self._lesson_file, spec)

    def add(self, view: View) -> None:
        """Put a view safely on disk."""
        records = self.records
        if len(records) >= MAX_VIEWS:
            raise InputError(f"{self.path} is full, at {MAX_VIEWS} views", "Train on these.")
        name = f"{int(records[-1].stem) + 1 if records else 0:06d}"
        write_with_depth(self.path / f"{name}.json", replace(view, name=name))

    def remove_last(self) -> None:
        """Delete the newest view."""
        record = self.records[-1]
        with writing(record):
            record.unlink()
            record.with_suffix(".png").unlink(missing_ok=True)
            depth_file(record).unlink(missing_ok=True)


def write_snapshot(
    folder: Path,
    frames: Iterable[Frame],
    settings: LocalizerSettings,
    background: StaticBackground | None,
) -> None:
    """Fill a new folder."""
    for index, frame in enumerate(frames):
        write_with_depth(folder / f"{index:06d}.json", frame)
    if background:
        save_background(background, folder / _BACKGROUND)
    write_record(folder / _SETTINGS, settings)


def is_snapshot(folder: Path) -> bool:
    """Whether `write_snapshot` has filled this folder."""
    return (folder / _SETTINGS).is_file()


def snapshot_settings(folder: Path) -> LocalizerSettings:
    """The settings with which the frames were searched."""
    return read_record(folder / _SETTINGS, LocalizerSettings)


def snapshot_background(folder: Path) -> Path | None:
    """The file of the background that they were searched with, if any."""
    return folder / _BACKGROUND if (folder / _BACKGROUND).is_file() else None


def part_spec_of(name: str, settings: PartSettings) -> PartSpec:
    """What the settings say about the part."""
    if not (settings.symmetry == "continuous" or settings.symmetry.isdecimal()):
        raise InputError(
            f"The symmetry is '{settings.symmetry}'", "Give a whole number or 'continuous'."
        )
    order = CONTINUOUS if settings.symmetry == "continuous" else int(settings.symmetry)
    return PartSpec(name, settings.size if any(settings.size) else None, settings.center, order)


def reference_frame(settings: PartSettings) -> str:
    """The TF frame in which the part stands still."""
    return settings.object_frame or settings.fixed_frame


def on_any_board(part: PartSettings, camera: CameraSettings) -> PartSettings:
    """Return the settings with the board's frame as the fixed one, if there is a board."""
    return replace(part, fixed_frame=BOARD_FRAME) if camera.board else part


def capture_spec_of(name: str, settings: PartSettings, rectified: bool) -> CaptureSpec:
    """The part and its place. On a later side, the model so far will say where it lies."""
    part, frame = part_spec_of(name, settings), reference_frame(settings)
    if (settings.object_frame and settings.object_pose) or not frame:
        raise InputError(
            "It is not clear where the part stands",
            "Give its object frame, or a fixed frame with or without its object pose.",
        )
    if len(settings.object_pose) not in (0, 6) or not np.isfinite(settings.object_pose).all():
        raise InputError(
            f"The object pose is {list(settings.object_pose)}", "Give x, y, z, roll, pitch and yaw."
        )
    if settings.side > 1:
        return CaptureSpec(PartSpec(name), frame, None, rectified, settings.side)
    x, y, z, roll, pitch, yaw = settings.object_pose or ZERO_XYZ_RPY
    placed = settings.object_frame or settings.object_pose
    return CaptureSpec(part, frame, (x, y, z, roll, pitch, yaw) if placed else None, rectified)
