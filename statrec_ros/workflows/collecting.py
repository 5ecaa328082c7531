"""Keeps a part's good views, each on disk as soon as it is seen."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.poses import Pose, inverse
from statrec_ros.io.folders import read_picture
from statrec_ros.io.views import Lesson, ViewsFolder
from statrec_ros.recognition.teaching.admission import LEAST_VIEWS
from statrec_ros.settings import SelectionSettings
from statrec_ros.workflows.drops import Dropped, Drops, dropping
from statrec_ros.workflows.guessing import provisional
from statrec_ros.workflows.mistakes import COMPARABLE, LEAST_LIKENESS, MISTAKES, likeness
from statrec_ros.workflows.pairing import Pairer
from statrec_ros.workflows.selection import Selector
from statrec_ros.workflows.shots import Shot


class Collector:
    """Fills a views folder. Earlier views stay untouched until the first new one is good.

    `notify` is told what became of them. `cameras` are the views' poses in the lesson's frame.
    `moved` is why views are refused, while the part seems to have moved since the views that are
    being added to. `depth_fault` is why a view was last kept without its depth.
    """

    def __init__(
        self,
        path: Path,
        lesson: Lesson,
        settings: SelectionSettings,
        pairer: Pairer,
        notify: Callable[[str], object],
    ) -> None:
        if lesson.side > 1 and not ViewsFolder(path).exists:
            raise InputError(f"There are no views in {path} to add to", "Teach side 1 first.")
        self.folder, self.lesson, self._notify = ViewsFolder(path).side(lesson.side), lesson, notify
        self.selector, self._kind = Selector(lesson, settings, pairer), pairer.kind
        self.directions: list[Floats] = []
        self.cameras: list[Pose] = []
        self._undone: list[Floats] = []
        self._begun = settings.resume and self.folder.exists
        self._unconfirmed = 0  # earlier views, until a new one shows the part to be where it was
        self.moved: Dropped | None = None
        self.depth_fault = ""
        if self._begun:
            if self.folder.lesson() != lesson:
                raise InputError(
                    f"The views in {self.folder.path} have another box, place or kind of image",
                    "Give the values in its part.json, or start afresh without resume.",
                )
            self._remember(self.folder.views())
            self._unconfirmed = len(self.directions)
            notify(f"Adding to the {len(self.directions)} views in {self.folder.path}.")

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
        self._remember([view])
        self._undone.clear()
        if view.depth is None and (shot.depth_fault or shot.depth is not None):
            self.depth_fault = shot.frame().depth_fault

    def undo(self) -> None:
        """Delete the newest view."""
        if not self.directions:
            raise InputError("There is no view to undo", "Capture one first.")
        self.folder.remove_last()
        self.cameras.pop()
        self._undone.append(self.directions.pop())
        self._unconfirmed = min(self._unconfirmed, len(self.directions))

    def account(self, topic: str, images: int, drops: Drops) -> list[str]:
        """What became of a bag's images. Raises if the views are not fit to go on with."""
        count = images - drops.counts.total()
        if unstored := drops.last("not_stored"):
            raise unstored
        if drops.counts:
            example = self.moved or drops.commonest()
            mistaken = example.reason in MISTAKES and len(self.directions) < LEAST_VIEWS
            if mistaken or self.moved or not self.directions:
                made = f"{count or 'None'} of the images on {topic} made a view ({drops})"
                raise InputError(f"{made}. {example.cause}", example.remedy)
        left_out = f"; left out {drops}" if drops.counts else ""
        lines = [f"Kept {count} of {images} {self._kind} images on {topic}{left_out}."]
        if self.depth_fault:
            lines.append(f"Some views were kept without depth. {self.depth_fault}")
        return lines

    def _remember(self, views: Sequence[View]) -> None:
        self.directions += map(self.selector.direction_of, views)
        poses = [inverse(view.camera_from_object) for view in views]
        self.cameras += [self.lesson.frame_from_object @ pose for pose in poses]
        if views:
            seen_from = [inverse(self.lesson.frame_from_object) @ pose for pose in self.cameras]
            self.selector.part = provisional(self.lesson, seen_from, views[-1].camera)

    def _compare_with_earlier(self, view: View) -> None:
        """Raise `Dropped` if the last view that was near earlier ones looked like none of them."""
        cosines = np.array(self.directions[: self._unconfirmed]) @ self.selector.direction_of(view)
        records = [self.folder.records[i] for i in np.flatnonzero(cosines > np.cos(COMPARABLE))]
        with dropping("not_stored"):
            earlier = [read_picture(record, View) for record in records]
        box = self.selector.part or self.selector.box_in(view)
        if any(likeness(other, view, box) > LEAST_LIKENESS for other in earlier):
            self._unconfirmed, self.moved = 0, None
        elif earlier or self.moved:
            self.moved = Dropped(
                "part_moved",
                f"The part does not look as in the views in {self.folder.path}, so it has moved",
                "Put it back, or start afresh without resume.",
            )
            raise self.moved
