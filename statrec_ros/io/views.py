"""The folder in which a part's views are kept."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import View
from statrec_ros.io import folders
from statrec_ros.io.depths import depth_file, with_stored_depth, write_with_depth
from statrec_ros.io.files import DRAFT, writing
from statrec_ros.io.outputs import OutputKind
from statrec_ros.training.training_set import CaptureSpec, TrainingSet
from statrec_ros.training.view_checks import MAX_VIEWS

_LESSON = OutputKind(
    "the record of a lesson", lambda path: bool(folders.read_record(path, CaptureSpec))
)
_VIEW = OutputKind("the record of a view", lambda path: bool(folders.read_record(path, View)))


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
        return folders.numbered_records(self.path)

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

    def lesson(self) -> CaptureSpec:
        """What the views show."""
        if not self.exists:
            raise InputError(f"There are no views in {self.path}", "Collect some first.")
        return folders.read_record(
            self._lesson_file, CaptureSpec, "Correct the file, or restore it."
        )

    def views(self) -> list[View]:
        """All views, in the order of their capture."""
        return [with_stored_depth(r, folders.read_picture(r, View)) for r in self.records]

    def training_set(self) -> TrainingSet:
        """Return all that the folder holds."""
        with self.reading():
            spec, views = self.lesson(), self.views()
            return TrainingSet(spec, views, {s.path.name: s.views() for s in self.later_sides()})

    def versions(self) -> set[tuple[Path, int, int]]:
        """Return each record's path, inode and time. No record is ever changed in place."""
        found = set()
        for folder in (self.path, *self.path.glob("side*")):
            for file in (ViewsFolder(folder)._lesson_file, *folders.numbered_records(folder)):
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
        if not (_LESSON.matches(self._lesson_file) or any(map(_VIEW.matches, self.records))):
            return None  # the files only have the names of ours
        here = self.path.resolve()
        siblings = (here.with_name(f"{here.name}.{number}") for number in count(1))
        with writing(self._lesson_file):
            return here.rename(next(path for path in siblings if not os.path.lexists(path)))

    def begin(self, lesson: CaptureSpec) -> None:
        """Start a lesson in a folder that is new or empty, or whose lesson has no views."""
        here = self.path.resolve()
        with writing(here / self._lesson_file.name):
            has_files = any(file.suffix != DRAFT for file in here.iterdir())
        if self.records or (has_files and not _LESSON.matches(self._lesson_file)):
            raise InputError(f"{self.path} holds other files", "Choose a new or empty folder.")
        folders.write_record(self._lesson_file, lesson)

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
