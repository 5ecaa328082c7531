"""Keeps a part's good views, each on disk as soon as it is seen."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import View
from statrec_ros.io.folders import read_picture
from statrec_ros.io.views import Lesson, ViewsFolder
from statrec_ros.settings import SelectionSettings
from statrec_ros.workflows.drops import Dropped, dropping
from statrec_ros.workflows.mistakes import COMPARABLE, LEAST_LIKENESS, likeness
from statrec_ros.workflows.pairing import Pairer, Shot
from statrec_ros.workflows.selection import Selector


class Collector:
    """Fills a views folder. Earlier views stay untouched until the first new one is good.

    `notify` is told what became of them. `moved` is why views are refused, while the part seems
    to have moved since the views that are being added to. `depth_fault` is why a view was last kept
    without its depth.
    """

    def __init__(
        self,
        path: Path,
        lesson: Lesson,
        settings: SelectionSettings,
        pairer: Pairer,
        notify: Callable[[str], object],
    ) -> None:
        self.folder, self.lesson, self._notify = ViewsFolder(path), lesson, notify
        self.selector = Selector(lesson, settings, pairer)
        self.directions: list[Floats] = []
        self._undone: list[Floats] = []
        self._begun = settings.resume and self.folder.exists
        self._unconfirmed = 0  # earlier views, until a new one shows the part to be where it was
        self.moved: Dropped | None = None
        self.depth_fault = ""
        if self._begun:
            if self.folder.lesson() != lesson:
                raise InputError(
                    f"The views in {path} were taken with another box, place or kind of image",
                    "Give the values in its part.json, or start afresh without resume.",
                )
            self.directions = [self.selector.direction_of(view) for view in self.folder.views()]
            self._unconfirmed = len(self.directions)
            notify(f"Adding to the {len(self.directions)} views in {path}.")

    def capture(self, shot: Shot, on_request: bool = False) -> None:
        """Store the shot, or raise `Dropped`. What was just undone is retaken only on request."""
        if self._unconfirmed:
            self._compare_with_earlier(self.selector.select(shot, []))
        view = self.selector.select(shot, self.directions + ([] if on_request else self._undone))
        with dropping("not_stored"):
            if not self._begun and (aside := self.folder.begin(self.lesson)):
                self._notify(f"The earlier views in {self.folder.path} have moved to {aside}.")
            self._begun = True
            self.folder.add(view)
        self.directions.append(self.selector.direction_of(view))
        self._undone.clear()
        if view.depth is None and (shot.depth_fault or shot.depth is not None):
            self.depth_fault = shot.frame().depth_fault

    def undo(self) -> None:
        """Delete the newest view."""
        if not self.directions:
            raise InputError("There is no view to undo", "Capture one first.")
        self.folder.remove_last()
        self._undone.append(self.directions.pop())
        self._unconfirmed = min(self._unconfirmed, len(self.directions))

    def _compare_with_earlier(self, view: View) -> None:
        """Raise `Dropped` if the last view that was near earlier ones looked like none of them."""
        cosines = np.array(self.directions[: self._unconfirmed]) @ self.selector.direction_of(view)
        records = [self.folder.records[i] for i in np.flatnonzero(cosines > np.cos(COMPARABLE))]
        with dropping("not_stored"):
            earlier = [read_picture(record, View) for record in records]
        if any(likeness(other, view, self.lesson.part) > LEAST_LIKENESS for other in earlier):
            self._unconfirmed, self.moved = 0, None
        elif earlier or self.moved:
            self.moved = Dropped(
                "part_moved",
                f"The part does not look as in the views in {self.folder.path}, so it has moved",
                "Put it back, or start afresh without resume.",
            )
            raise self.moved
