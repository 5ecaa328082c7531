"""Collecting a part's views on disk, and reading a training set from any posed source."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import SETUP_FAULTS, Dropped, Drops, InputError, dropping
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.poses import Pose, inverse
from statrec_ros.io.board_views import board_views
from statrec_ros.io.files import FolderLock
from statrec_ros.io.sources import BARE, POSED, Kind, Source, kind_of, require_known
from statrec_ros.io.synchronizer import SyncedImage, Synchronizer
from statrec_ros.io.view_selection import COMPARABLE, MIN_SIMILARITY, Selector, similarity
from statrec_ros.io.views import (
    ViewsFolder,
    capture_spec_of,
    on_any_board,
    part_spec_of,
    read_picture,
    reference_frame,
)
from statrec_ros.settings import CameraSettings, PartSettings, SelectionSettings
from statrec_ros.training.training_set import CaptureSpec, TrainingSet
from statrec_ros.training.view_checks import MIN_VIEWS
from statrec_ros.training.view_planning import provisional

_OF_BAGS = {"object_frame", "object_pose", "plane_frame"}
_OF_FIRST_SIDE = {"size", "center", "object_pose"}


class Collector:
    """Fills a views folder. Earlier views stay untouched until the first new one is good.

    `notify` is told what became of them. `cameras` are the views' poses in the spec's frame.
    `moved` is why views are refused, while the part seems to have moved since the views that are
    being added to. `depth_fault` is why a view was last kept without its depth.

    From its first image until `close`, it keeps other collectors out of all sides of the folder.
    While another is in there, its images are dropped as `not_stored`.
    """

    def __init__(
        self,
        path: Path,
        spec: CaptureSpec,
        settings: SelectionSettings,
        synchronizer: Synchronizer,
        notify: Callable[[str], object],
    ) -> None:
        self._root, self._lock, self._resume = ViewsFolder(path), FolderLock(path), settings.resume
        self.folder, self.spec, self._notify = self._root.side(spec.side), spec, notify
        self.selector, self._kind = Selector(spec, settings, synchronizer), synchronizer.kind
        self.depth_fault = ""
        self._start()

    def _start(self) -> None:
        """Start from what the folder holds now: with its views if resuming, or else with none."""
        if self.spec.side > 1 and not self._root.exists:
            raise InputError(
                f"There are no views in {self._root.path} to add to", "Teach side 1 first."
            )
        begun, versions = self._resume and self.folder.exists, self._root.versions()
        with self.folder.reading():
            if begun and self.folder.spec() != self.spec:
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

    def capture(self, synced: SyncedImage, on_request: bool = False) -> None:
        """Store the image, or raise `Dropped`. What was just undone is retaken only on request."""
        if self._root.exists:
            self._claim()
        if self._unconfirmed:
            self._compare_with_earlier(self.selector.select(synced, []))
        view = self.selector.select(synced, self.directions + ([] if on_request else self._undone))
        self._claim()
        with dropping("not_stored"):
            if not self._begun:
                self._begin()
            self.folder.add(view)
        self._remember([view])
        self._undone.clear()
        if view.depth is None and (synced.depth_fault or synced.depth is not None):
            self.depth_fault = synced.frame().depth_fault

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
        self.folder.begin(self.spec)
        self._begun, self._started_from = True, None

    def _remember(self, views: Sequence[View]) -> None:
        self.directions += map(self.selector.direction_of, views)
        poses = [inverse(view.camera_from_object) for view in views]
        self.cameras += [self.spec.frame_from_object @ pose for pose in poses]
        if views:
            seen_from = [inverse(self.spec.frame_from_object) @ pose for pose in self.cameras]
            self.selector.part = provisional(self.spec, seen_from, views[-1].camera)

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


def read_views(
    source: Path | str,
    *,
    object_id: int | None = None,
    size: Sequence[float] | None = None,
    center: Sequence[float] | None = None,
    symmetry: int | str | None = None,
    object_frame: str | None = None,
    object_pose: Sequence[float] | None = None,
    add: Sequence[Path | str] = (),
    camera: Path | str | None = None,
    **options: Any,
) -> TrainingSet:
    """Read a part's posed views for `train`, as `statrec train` does.

    Of a bag, it keeps the sharp images that were taken at rest from new directions; the logger
    `statrec_ros` warns of how many it left out, and why. A views folder remembers its part.
    Training finds whatever is not given: the box, the symmetry, and where the part stands.

    Args:
        source: A bag, a views folder or a BOP scene; with `board`, also images or a video.
        object_id: The part, in a BOP scene that shows several.
        size: A box around the part, in meters.
        center: The box's center in the object frame.
        symmetry: The order of a symmetry about z, or "continuous".
        object_frame: The part's TF frame in a bag.
        object_pose: Or else its x, y, z, roll, pitch and yaw in `fixed_frame`.
        add: More sources, each after the part was moved or turned over.
        camera: The calibration file of images or a video. By default, the board gives one.
        options: The command's other flags for sources, with underscores, such as `image_topic`,
            `fixed_frame`, `plane_frame`, `board`, `max_blur` and `depth`.

    Raises:
        InputError: If the source cannot be read, has no poses, or shows a fault in the set-up.
    """
    require_known(options, CameraSettings, PartSettings, SelectionSettings)
    part = {
        "size": size,
        "center": center,
        "object_frame": object_frame,
        "object_pose": object_pose,
        "symmetry": symmetry,
    }
    options |= {key: np.asarray(value).tolist() for key, value in part.items() if value is not None}
    options |= {"object_id": object_id, "camera": camera, "board": str(options.get("board", ""))}
    return read_training_set(Source(Path(source), options), None, [Path(path) for path in add])


def read_training_set(source: Source, name: str | None, added: Sequence[Path]) -> TrainingSet:
    """Return the source's views, with those in `added` as later sides."""
    if PartSettings.parse(source.options).side > 1:
        raise InputError("A later side needs the first one", "Train on that, and give --add.")
    _require_posed(source, added)
    if source.board and kind_of(source.path) in BARE:
        spec = capture_spec_of(name or source.path.resolve().stem, _part_of(source), False)
        later = read_sides(source, spec.part.name, [source.path, *added])
        data = TrainingSet(spec, later.pop(str(source.path)), later)
    else:
        data = _read(source, name)
        data = replace(data, later_sides=data.later_sides | read_sides(source, data.name, added))
    if source.options.get("depth") == "only" and all(view.depth is None for view in data.views):
        raise InputError(f"{source.path} has no depth", "Leave out --depth only.")
    return data if source.wants_depth else data.mapped(lambda view: replace(view, depth=None))


def read_sides(first: Source, name: str, paths: Sequence[Path]) -> dict[str, Sequence[View]]:
    """Return the views of each side in these paths, which are read as the first source is."""
    _require_posed(first, paths)
    sides = _on_board(first, [path for path in paths if kind_of(path) in BARE])
    for path in (path for path in paths if kind_of(path) in POSED):
        unfit = _OF_FIRST_SIDE if kind_of(path) is Kind.BAG else _OF_FIRST_SIDE | _OF_BAGS
        options = {key: value for key, value in first.options.items() if key not in unfit}
        more = _read(replace(first, path=path, options=options), name)
        sides[str(path)] = more.views
        sides |= {f"{path}/{side}": views for side, views in more.later_sides.items()}
    return sides


def _on_board(source: Source, paths: Sequence[Path]) -> dict[str, Sequence[View]]:
    if not (source.board and paths):
        return {}
    given = source.calibration.camera if source.calibration else None
    sides, camera = board_views(paths, source.board, given, source.warn)
    if not given:
        source.calibrated(camera)
    return dict(zip(map(str, paths), sides, strict=True))


def _part_of(source: Source) -> PartSettings:
    return on_any_board(PartSettings.parse(source.options), CameraSettings.parse(source.options))


def _require_posed(first: Source, added: Sequence[Path]) -> None:
    for path in added:
        if kind_of(path) not in POSED + BARE * bool(first.board):
            raise InputError(
                f"--add takes posed views, and {path} has no poses",
                "Add a bag, a views folder or a BOP scene, or give --board.",
            )


def collect_views(source: Source, name: str, out: Path) -> Collector:
    """Fill the folder `out` from a bag, and return the closed collector."""
    part, drops = _part_of(source), Drops()
    with source.bag_camera(reference_frame(part)) as camera:
        spec = capture_spec_of(name, part, camera.synchronizer.rectified)
        selection = SelectionSettings.parse(source.options)
        with closing(
            Collector(out, spec, selection, camera.synchronizer, source.warn)
        ) as collector:
            for synced in source.counting(camera, len(camera)):
                try:
                    collector.capture(synced)
                except Dropped as drop:
                    if drop.reason == "not_stored":
                        raise
                    drops.add(drop)
    for line in collector.account(camera.topic, len(camera), drops):
        (source.warn if drops.counts or collector.depth_fault else source.notify)(line)
    return collector


def _read(source: Source, name: str | None) -> TrainingSet:
    kind = kind_of(source.path)
    if kind not in POSED:
        raise InputError(
            f"{source.path} does not say where the part is in its images",
            "Train from a bag or collected views, or give --board, --flat or --turntable.",
        )
    source.refuse_camera()
    if name is None:
        remembers = kind is Kind.VIEWS
        name = (
            ViewsFolder(source.path).spec().part.name if remembers else source.path.resolve().stem
        )
    if kind is Kind.BAG:
        with TemporaryDirectory() as scratch:
            return collect_views(source, name, Path(scratch)).folder.training_set()
    if _OF_BAGS & source.options.keys():
        raise InputError(
            f"The poses in {source.path} are fixed",
            "Leave out --object-frame, --object-pose and --plane-frame.",
        )
    if kind is Kind.VIEWS:
        stored = ViewsFolder(source.path).training_set()
        told = stored.spec.part  # which the options may correct
        box = {
            "size": told.size or (0, 0, 0),
            "center": told.center,
            "symmetry": str(told.symmetry),
        }
        return stored.about(part_spec_of(name, PartSettings.parse({**box, **source.options})))
    part = part_spec_of(name, PartSettings.parse(source.options))
    return TrainingSet.of(source.bop_scene().views(source.options.get("object_id")), part)
