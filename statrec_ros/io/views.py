"""The folder in which a part's views are kept."""

from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.io import folders
from statrec_ros.io.depths import depth_file, with_stored_depth, write_with_depth
from statrec_ros.io.files import DRAFT, writing
from statrec_ros.recognition.admission import MOST_VIEWS


@dataclass(frozen=True)
class Lesson:
    """What was taught: the part, its x, y, z, roll, pitch and yaw in a TF frame, and the images."""

    part: Part
    frame: str
    pose: tuple[float, float, float, float, float, float]
    rectified: bool


@dataclass(frozen=True)
class ViewsFolder:
    """`part.json`, and for each view an image, a record and any depth."""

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

    def lesson(self) -> Lesson:
        """What the views show."""
        if not self.exists:
            raise InputError(f"There are no views in {self.path}", "Collect some first.")
        return folders.read_record(self._lesson_file, Lesson)

    def views(self) -> list[View]:
        """All views, in the order of their capture."""
        return [with_stored_depth(r, folders.read_picture(r, View)) for r in self.records]

    def begin(self, lesson: Lesson) -> Path | None:
        """Start with no views. Earlier ones move to a numbered sibling, which is returned."""
        aside, here = None, self.path.resolve()
        with writing(self._lesson_file):
            if self.exists and self.records:
                siblings = (here.with_name(f"{here.name}.{number}") for number in count(1))
                aside = here.rename(next(path for path in siblings if not path.exists()))
            elif not self.exists and any(file.suffix != DRAFT for file in here.iterdir()):
                raise InputError(f"{self.path} holds other files", "Choose a new or empty folder.")
        folders.write_record(here / self._lesson_file.name, lesson)
        return aside

    def add(self, view: View) -> None:
        """Put a view safely on disk."""
        records = self.records
        if len(records) >= MOST_VIEWS:
            raise InputError(f"{self.path} is full, at {MOST_VIEWS} views", "Train on these.")
        name = f"{int(records[-1].stem) + 1 if records else 0:06d}"
        write_with_depth(self.path / f"{name}.json", replace(view, name=name))

    def remove_last(self) -> None:
        """Delete the newest view."""
        record = self.records[-1]
        with writing(record):
            record.unlink()
            record.with_suffix(".png").unlink(missing_ok=True)
            depth_file(record).unlink(missing_ok=True)
