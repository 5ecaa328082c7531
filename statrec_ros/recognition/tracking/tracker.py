"""What one frame hands to the next: where the parts were, and what they are called."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.mount import Mount, same_mount
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, angle_between, inverse, transform
from statrec_ros.geometry.symmetry import facing_x, nearest_equivalent
from statrec_ros.geometry.vectors import moved
from statrec_ros.recognition.decision.hypothesis import Hypothesis
from statrec_ros.recognition.decision.identification import Instance
from statrec_ros.recognition.instances import Ids
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.tracking.change_detection import Patch, has_changed
from statrec_ros.recognition.tracking.fusion import Viewpoints
from statrec_ros.recognition.tracking.shifts import Mark, ShiftWatch
from statrec_ros.settings import LocalizerSettings

SEARCH_PERIOD_NS = 400_000_000  # so that a new part shows within half a second
FOLLOWED = 1e-4  # of the decision's posterior; a rival with less waits for the next full search
SAME_INSTANCE = 0.3  # box diagonals that a part may move between frames and keep its id
SAME_ORIENTATION = math.radians(25)  # likewise; a part that has rotated further was swapped
PLAUSIBLE = 0.01  # posterior from which a rival may become the decision, and the id stay
OUT_OF_SIGHT_NS = 10 * 10**9  # for which a lost track's history is kept, as while the arm moves
MOST_LOST = 32  # such tracks
MOST_RECTIFICATION = 0.3  # rad
MOST_BASELINE = 0.3  # m


class Memory(NamedTuple):
    """What is kept of a hypothesis."""

    known: KnownClass
    pose: Pose  # as fitted
    posterior: float


@dataclass(frozen=True, eq=False)
class History:
    """What a track has shown in a target frame. All tracks share the `watch`."""

    watch: ShiftWatch
    mark: Mark = field(default_factory=Mark)
    viewpoints: Viewpoints = field(default_factory=Viewpoints)


@dataclass(frozen=True, eq=False)
class Track:
    """An instance as it was last seen. Poses are in the target frame, or else the camera's."""

    number: int
    pose: Pose  # of its symmetric equals, the one nearest the previous
    candidates: tuple[Memory, ...]  # the decision first, then its rivals
    stamp_ns: int = 0
    history: History | None = None
    patch: Patch | None = None  # without one, only a search can find it again


Gap = Callable[[Part, Pose, Pose], float]
"""How far apart two poses of a part are, in box diagonals."""


def gap_in_space(part: Part, first: Pose, second: Pose) -> float:
    """That of the boxes' centres."""
    return math.dist(moved(first, part.centre), moved(second, part.centre)) / part.diameter


class Tracker:
    """Follows the previous frame's instances only, so that a removed part leaves no ghost.

    A part that shows again where one was lost gets a new number, but that one's history.
    If `tracking` is off in the settings, each frame's instances are new.
    """

    def __init__(self, settings: LocalizerSettings, ids: Ids, gap: Gap = gap_in_space) -> None:
        self.tracks: list[Track] = []
        self.searched_ns: int | None = None
        self._settings, self._ids, self._gap = settings, ids, gap
        self._lost: list[Track] = []
        self._watch, self._stamp_ns = ShiftWatch(), 0
        self._mount: Mount | None = None

    def predictions(self, frame: Frame) -> list[Memory]:
        """Where the frame's camera sees the parts and their rivals if they have not moved."""
        camera_from_target = inverse(camera_pose(frame))
        return [
            m._replace(pose=camera_from_target @ m.pose) for t in self.tracks for m in t.candidates
        ]

    def search_is_due(self, frame: Frame) -> bool:
        """Whether this frame needs a full search, even if every track can be followed."""
        age = -1 if self.searched_ns is None else frame.stamp_ns - self.searched_ns
        return not (self.tracks and 0 < age < SEARCH_PERIOD_NS)

    def confirmed(self, frame: Frame, followed: Sequence[Instance]) -> list[Instance]:
        """Return the followed instances for which the last full search still speaks.

        Following tries no other class or pose. So the pixels at the part have to be those of the
        previous frame, and only a search may take a score across `min_score`.
        """
        tracks, target_from_camera = [*self.tracks], camera_pose(frame)

        def is_confirmed(instance: Instance) -> bool:
            best, min_score = instance.best, self._settings.min_score
            track = self._take(tracks, best.known, target_from_camera @ best.fit.pose)
            if not (track and track.patch):
                return False
            before, now = track.candidates[0].posterior, instance.posteriors[0]
            crossed = (before < min_score) != (now < min_score)
            return not (crossed or has_changed(track.patch, _patch_of(best, track, frame)))

        return list(filter(is_confirmed, followed))

    def update(self, frame: Frame, instances: Sequence[Instance]) -> list[Track]:
        """The tracks of these instances, in their order."""
        tracks = self.renew(frame, [_memories(instance) for instance in instances])
        if self._settings.tracking:
            pairs = zip(tracks, instances, strict=True)
            self.tracks = [replace(t, patch=_patch_of(each.best, t, frame)) for t, each in pairs]
        return tracks

    def renew(self, frame: Frame, instances: Sequence[Sequence[Memory]]) -> list[Track]:
        """The tracks of instances whose poses are in the camera's frame, the decision first."""
        remounted, self._mount = not same_mount(self._mount, frame.mount), frame.mount
        if remounted or frame.stamp_ns < self._stamp_ns or not self._settings.tracking:
            self._forget()
        lost = [t for t in self._lost if frame.stamp_ns - t.stamp_ns < OUT_OF_SIGHT_NS]
        previous, tracks, self._stamp_ns = [*self.tracks], [], frame.stamp_ns
        target_from_camera, on_robot = camera_pose(frame), is_on_robot(frame)
        for memories in instances:
            candidates = tuple(m._replace(pose=target_from_camera @ m.pose) for m in memories)
            known, pose, _ = candidates[0]
            followed = self._take(previous, known, pose)
            number = followed.number if followed else next(self._ids)
            if before := followed or self._take(lost, known, pose):
                pose, history = nearest_equivalent(pose, before.pose, known.part), before.history
            else:
                pose, history = facing_x(pose, known.part), None
            history = (history or History(self._watch)) if on_robot else None
            tracks.append(Track(number, pose, candidates, frame.stamp_ns, history))
        kept = (t for t in previous + lost if t.history and not self._is_replaced(t, tracks))
        self._lost = list(islice(kept, MOST_LOST))
        self.tracks = tracks if self._settings.tracking else []
        return tracks

    def _take(self, tracks: list[Track], known: KnownClass, pose: Pose) -> Track | None:
        """Remove and give the class's nearest track, if it is near enough and oriented alike."""
        gaps = {
            track: gap
            for track in tracks
            if track.candidates[0].known is known
            and (gap := self._gap(known.part, pose, track.pose)) < SAME_INSTANCE
            and _is_oriented_alike(track, pose)
        }
        if nearest := min(gaps, key=gaps.__getitem__, default=None):
            tracks.remove(nearest)
        return nearest

    def _is_replaced(self, lost: Track, tracks: Sequence[Track]) -> bool:
        """Whether another part lies in its place, so that it cannot be merely out of sight."""
        part = lost.candidates[0].known.part
        return any(self._gap(part, lost.pose, track.pose) < SAME_INSTANCE for track in tracks)

    def _forget(self) -> None:
        """Drop all history, as when a bag loops or the hand-eye transform is corrected."""
        self.tracks = [replace(track, history=None) for track in self.tracks]
        self._lost, self._watch = [], ShiftWatch()


def camera_pose(frame: Frame) -> Pose:
    """`target_from_camera`; without a target frame, the camera's own is the target."""
    return np.eye(4) if frame.target_from_camera is None else frame.target_from_camera


def is_on_robot(frame: Frame) -> bool:
    """Whether a hand-eye transform lies between the camera and the target frame.

    None does if the target is the camera's own frame, which a rectification only turns a little,
    and a stereo baseline shifts along x or y.
    """
    if (pose := frame.target_from_camera) is None:
        return False
    *across, along = np.abs(pose[:3, 3] @ pose[:3, :3]).tolist()
    beside = along < 1e-9 and min(across) < 1e-9 and max(across) < MOST_BASELINE
    return not (beside and angle_between(pose, np.eye(4)) < MOST_RECTIFICATION)


def _is_oriented_alike(track: Track, pose: Pose) -> bool:
    """Whether a pose of the track's class has the rotation of its decision or of a close rival."""
    decision, *rivals = track.candidates
    known = decision.known
    return any(
        angle_between(nearest_equivalent(pose, m.pose, known.part), m.pose) < SAME_ORIENTATION
        for m in (decision, *(r for r in rivals if r.known is known and r.posterior > PLAUSIBLE))
    )


def _patch_of(hypothesis: Hypothesis, track: Track, frame: Frame) -> Patch:
    """Return the pixels that it was fitted to. A round part's box keeps the track's rotation."""
    level, part = hypothesis.level, hypothesis.known.part
    pose = nearest_equivalent(hypothesis.fit.pose, inverse(camera_pose(frame)) @ track.pose, part)
    rays = transform(pose, part.corners) @ level.camera.matrix.T
    return Patch.around(level.image, rays[:, :2] / rays[:, 2:])


def _memories(instance: Instance) -> list[Memory]:
    return [
        Memory(h.known, h.fit.pose, share)
        for h, share in zip(instance.hypotheses, instance.posteriors, strict=True)
        if share >= FOLLOWED * instance.posteriors[0]
    ]
