"""Collecting a part's views on disk, and reading a training set from any posed source."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import SETUP_FAULTS, Dropped, Drops, InputError, dropping
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.poses import Pose, inverse
from statrec_ros.io.files import FolderLock
from statrec_ros.io.synchronizer import SyncedImage, Synchronizer
from statrec_ros.io.view_selection import COMPARABLE, MIN_SIMILARITY, Selector, similarity
from statrec_ros.io.views import ViewsFolder, read_picture
from statrec_ros.settings import SelectionSettings
from statrec_ros.training.training_set import CaptureSpec
from statrec_ros.training.view_checks import MIN_VIEWS
from statrec_ros.training.view_planning import provisional


class Collector:
    """Fills a views folder. Earlier views stay untouched until the first new one is good.

    `notify` is told what became of them. `cameras` are the views' poses in the lesson's frame.
    `moved` is why views are refused, while the part seems to have moved since the views that are
    being added to. `depth_fault` is why a view was last kept without its depth.

    From its first image until `close`, it keeps other collectors out of all sides of the folder.
    While another is in there, its images are dropped as `not_stored`.
    """

    def __init__(
        self,
        path: Path,
        lesson: CaptureSpec,
        settings: SelectionSettings,
        synchronizer: Synchronizer,
        notify: Callable[[str], object],
    ) -> None:
        self._root, self._lock, self._resume = ViewsFolder(path), FolderLock(path), settings.resume
        self.folder, self.lesson, self._notify = self._root.side(lesson.side), lesson, notify
        self.selector, self._kind = Selector(lesson, settings, synchronizer), synchronizer.kind
        self.depth_fault = ""
        self._start()

    def _start(self) -> None:
        """Start from what the folder holds now: with its views if resuming, or else with none."""
        if self.lesson.side > 1 and not self._root.exists:
            raise InputError(
                f"There are no views in {self._root.path} to add to", "Teach side 1 first."
            )
        begun, versions = self._resume and self.folder.exists, self._root.versions()
        with self.folder.reading():
            if begun and self.folder.lesson() != self.lesson:
                raise InputError(
                    f"The views in {self.folder.path} have another box, place or kind of image",
                    "Give the values in its part.json, or start afresh without resume.",
                )
            views = self.folder.views() if begun else []
        self._begun = begun
        self._started_from: object = versions
        self.directions: list[Floats] = []
        self.cameras: list[Pose] = []
        self._undone: list[Floats] = []
        self._unconfirmed = len(views)  # until a new one shows the part to be where it was
        self.moved: Dropped | None = None
        self._remember(views)
        if begun:
            self._notify(f"Adding to the {len(views)} views in {self.folder.path}.")

    def close(self) -> None:
        """Let other collectors use the folder."""
        self._lock.release()

    def capture(self, shot: SyncedImage, on_request: bool = False) -> None:
        """Store the shot, or raise `Dropped`. What was just undone is retaken only on request."""
        if self._root.exists:
            self._claim()
        if self._unconfirmed:
            self._compare_with_earlier(self.selector.select(shot, []))
        view = self.selector.select(shot, self.directions + ([] if on_request else self._undone))
        self._claim()
        with dropping("not_stored"):
            if not self._begun:
                self._begin()
            self.folder.add(view)
        self._remember([view])
        self._undone.clear()
        if view.depth is None and (shot.depth_fault or shot.depth is not None):
            self.depth_fault = shot.frame().depth_fault

    def undo(self) -> None:
        """Delete the newest view."""
        if self.directions:
            self._claim()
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
            mistaken = example.reason in SETUP_FAULTS and len(self.directions) < MIN_VIEWS
            if mistaken or self.moved or not self.directions:
                made = f"{count or 'None'} of the images on {topic} made a view ({drops})"
                raise InputError(f"{made}. {example.cause}", example.remedy)
        left_out = f"; left out {drops}" if drops.counts else ""
        lines = [f"Kept {count} of {images} {self._kind} images on {topic}{left_out}."]
        if self.depth_fault:
            lines.append(f"Some views were kept without depth. {self.depth_fault}")
        return lines

    def _claim(self) -> None:
        """Lock the folder, and start anew if it has changed while it was not locked."""
        with dropping("not_stored"):
            if self._lock.acquire() and self._root.versions() != self._started_from:
                try:
                    self._start()
                except InputError:
                    self.close()
                    raise

    def _begin(self) -> None:
        if aside := self.folder.set_aside():
            self._notify(f"The earlier views in {self.folder.path} have moved to {aside}.")
            self._lock.acquire()  # of the new folder at that path
        self.folder.begin(self.lesson)
        self._begun, self._started_from = True, None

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
        if any(similarity(other, view, box) > MIN_SIMILARITY for other in earlier):
            self._unconfirmed, self.moved = 0, None
        elif earlier or self.moved:
            self.moved = Dropped(
                "part_moved",
                f"The part does not look as in the views in {self.folder.path}, so it has moved",
                "Put it back, or start afresh without resume.",
            )
            raise self.moved
