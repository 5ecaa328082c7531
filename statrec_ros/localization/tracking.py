"""Tracks of resting and moving parts from frame to frame."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice
from typing import Any

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import Part, canonical_pose, nearest_equivalent
from statrec_ros.geometry.poses import Pose, angle_between, inverse, rigid, transform
from statrec_ros.geometry.transform_link import Mount, same_mount
from statrec_ros.geometry.vectors import transform_point
from statrec_ros.localization.change_detection import Patch, has_changed
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.detection import Shift
from statrec_ros.localization.fusion import Viewpoints
from statrec_ros.localization.hypothesis import Candidate, Hypothesis, Instance, Scorer
from statrec_ros.localization.shift_monitor import Anchor, ShiftMonitor
from statrec_ros.localization.velocity import VelocityFilter
from statrec_ros.settings import LocalizerSettings

SEARCH_PERIOD_NS = 400_000_000  # so that a new part shows within half a second
SEARCH_TRAVEL = 0.2  # box diagonals of a moving part; the next one may have entered by as much
MIN_FOLLOWED = 1e-4  # of the decision's posterior; a rival with less waits for the next search
SAME_INSTANCE = 0.3  # box diagonals from its predicted place, within which a part keeps its id
SAME_ORIENTATION = math.radians(25)  # likewise; a part that has rotated further was swapped
PLAUSIBLE = 0.01  # posterior from which a rival may become the decision, and the id stay
MAX_FIRST_STEP = 2.0  # box diagonals between two frames, from which a belt's speed is guessed
COASTING_NS = 500_000_000  # for which a part that is missed keeps its id
OUT_OF_SIGHT_NS = 10 * 10**9  # for which a lost track's history is kept, as while the arm moves
MAX_LOST = 32  # such tracks
MAX_RECTIFICATION = 0.3  # rad
MAX_BASELINE = 0.3  # m

Ids = Iterator[int]
"""A source of instance ids. Localizers that share one never give two parts the same id."""
PROCESS_IDS: Ids = count()
"""The default source. It outlives any localizer, so a reload repeats no id."""
Gap = Callable[[Part, Pose, Pose], float]
"""How far apart two poses of a part are, in box diagonals."""


@dataclass(frozen=True, eq=False)
class History:
    """What a track has shown in a target frame. All tracks share the `monitor`."""

    monitor: ShiftMonitor
    anchor: Anchor = field(default_factory=Anchor)
    viewpoints: Viewpoints = field(default_factory=Viewpoints)


@dataclass(frozen=True, eq=False)
class Track:
    """An instance as it was last seen. Poses are in the target frame, or else the camera's."""

    number: int
    pose: Pose  # of its symmetric equivalents, the one nearest the previous
    candidates: tuple[Candidate, ...]  # the decision first, then its rivals; scores are posteriors
    stamp_ns: int = 0
    history: History | None = None
    patch: Patch | None = None  # without one, only a search can find it again
    motion: VelocityFilter = field(default_factory=VelocityFilter)  # of the box's center

    @property
    def known(self) -> KnownClass:
        """The class of its decision."""
        return self.candidates[0].known

    @property
    def is_moving(self) -> bool:
        """Whether it evidently moves."""
        return bool(self.motion.velocity and self.motion.velocity.is_significant)

    @property
    def shift(self) -> Shift | None:
        """By how much resting parts seem to move between viewpoints, while that is evident."""
        return self.history.monitor.shift if self.history else None


Places = dict[Track, list[Pose]]
"""Where each track may be by now, the likeliest pose first."""


class Tracker:
    """Follows the previous frame's instances only, so that a removed part leaves no ghost.

    A part that shows again where one is due keeps that one's number for `COASTING_NS`. Later it
    gets a new number, but that one's history.
    If `tracking` is off in the settings, each frame's instances are new.
    """

    def __init__(self, settings: LocalizerSettings, ids: Ids, gap: Gap) -> None:
        self.tracks: list[Track] = []
        self.searched_ns: int | None = None
        self._settings, self._ids, self._gap = settings, ids, gap
        self._previous: list[Track] = []
        self._lost: list[Track] = []
        self._monitor, self._stamp_ns = ShiftMonitor(), 0
        self._mount: Mount | None = None
        self._belt: Floats | None = None  # the velocity to expect of a part that was seen only once

    def predictions(self, frame: Frame) -> list[Candidate]:
        """Return where the frame's camera sees the parts and their rivals at steady velocities."""
        camera_from_target = inverse(frame.camera_pose)
        return [
            each._replace(pose=camera_from_target @ self._advanced(each.pose, track, frame))
            for track in self.tracks
            if track.patch
            for each in track.candidates
        ]

    def expected(self, frame: Frame) -> list[Candidate]:
        """Return where the frame's camera sees the resting parts that a robot has shown it."""
        camera_from_target = inverse(frame.camera_pose)
        return [
            Candidate(track.known, camera_from_target @ track.candidates[0].pose)
            for track in (*self.tracks, *self._lost)
            if track.history and not track.is_moving
            if 0 < frame.stamp_ns - track.stamp_ns < OUT_OF_SIGHT_NS
        ]

    def search_is_due(self, frame: Frame) -> bool:
        """Return whether this frame needs a full search, even if following would succeed."""
        age = -1 if self.searched_ns is None else frame.stamp_ns - self.searched_ns
        if not (self.tracks and 0 < age < SEARCH_PERIOD_NS) or any(map(self._travels, self._lost)):
            return True
        travel = 0.0 if self._belt is None else math.hypot(*self._belt) * age / 1e9
        return any(
            not track.patch or travel > SEARCH_TRAVEL * track.known.part.diameter
            for track in self.tracks
        )

    def confirmed(
        self, frame: Frame, followed: Sequence[Instance], scorer: Scorer[Any]
    ) -> list[Instance]:
        """Return the followed instances for which the last full search still speaks.

        Following tries no other class or pose. So the pixels at the part have to be those of the
        previous frame, and only a search may take a score across `min_score`.
        """
        tracks, min_score = self._places(frame), self._settings.min_score

        def is_confirmed(instance: Instance) -> bool:
            best = instance.best
            track = self._take(tracks, best.known, frame.camera_pose @ best.pose)
            if not (track and track.patch and (patch := _patch_of(best, track, frame, scorer))):
                return False
            before, now = track.candidates[0].score, instance.posteriors[0]
            crossed = (before < min_score) != (now < min_score)
            return not (crossed or has_changed(track.patch, patch))

        return list(filter(is_confirmed, followed))

    def update(
        self, frame: Frame, instances: Sequence[Instance], scorer: Scorer[Any]
    ) -> list[Track]:
        """Make these instances the tracks, and return those in the same order."""
        remounted, self._mount = not same_mount(self._mount, frame.mount), frame.mount
        if remounted or frame.stamp_ns < self._stamp_ns:
            self._forget()
        due, self._stamp_ns = self._places(frame), frame.stamp_ns
        lost: Places = {}
        for track in self._lost:
            if 0 < (age := frame.stamp_ns - track.stamp_ns) < COASTING_NS:
                due[track] = [self._advanced(track.pose, track, frame)]
            elif track.history and not track.is_moving and age < OUT_OF_SIGHT_NS:
                lost[track] = [track.pose]
        tracks = [self._continued(frame, instance, due, lost) for instance in instances]
        if not self._settings.tracking:
            self._monitor = ShiftMonitor()
            return tracks
        kept = (t for t, at in (due | lost).items() if not self._is_replaced(t, at[0], tracks))
        self._lost = list(islice(kept, MAX_LOST))
        pairs = zip(tracks, instances, strict=True)
        self._previous = self.tracks
        self.tracks = [replace(t, patch=_patch_of(i.best, t, frame, scorer)) for t, i in pairs]
        return tracks

    def update_belt(self) -> None:
        """Learn the parts' common velocity, once the tracks' filters have had the frame."""
        measured = [t.motion.velocity for t in self.tracks if t.motion.velocity]
        if measured:
            moving = [each.mean for each in measured if each.is_significant]
            self._belt = np.median(moving, axis=0) if moving else None
        elif self.tracks and self.tracks[0].known.model.is_metric:
            self._belt = next(self._first_steps(self.tracks[0]), self._belt)

    def _first_steps(self, new: Track) -> Iterator[Floats]:
        """The velocities, least first, if the part has outrun one of the previous tracks."""
        part = new.known.part
        gaps = {old: self._gap(part, old.pose, new.pose) for old in self._previous}
        for old in sorted(gaps, key=gaps.__getitem__):
            age, near = new.stamp_ns - old.stamp_ns, SAME_INSTANCE < gaps[old] < MAX_FIRST_STEP
            alike = near and old.known is new.known and _is_oriented_alike(old, new.pose)
            if alike and 0 < age < COASTING_NS:
                start, end = (transform_point(each.pose, part.center) for each in (old, new))
                yield np.subtract(end, start) * 1e9 / age

    def _advanced(self, pose: Pose, track: Track, frame: Frame) -> Pose:
        """A pose of the track at the frame's stamp. It is the same object if the part rests."""
        own = track.motion.velocity
        velocity = (own.mean if own.is_significant else None) if own else self._belt
        age = frame.stamp_ns - track.stamp_ns
        if velocity is None or not 0 < age < OUT_OF_SIGHT_NS:
            return pose
        return rigid(pose[:3, :3], pose[:3, 3] + velocity * age / 1e9)

    def _places(self, frame: Frame) -> Places:
        """Where the previous frame's parts are due, and where they are if they have stopped."""
        ahead = ((track, self._advanced(track.pose, track, frame)) for track in self.tracks)
        return {t: [pose] if pose is t.pose else [pose, t.pose] for t, pose in ahead}

    def _continued(self, frame: Frame, instance: Instance, due: Places, lost: Places) -> Track:
        """The instance's track. The one that it continues is taken out of its places."""
        candidates = tuple(
            Candidate(each.known, frame.camera_pose @ each.pose, share, each.start)
            for each, share in zip(instance.hypotheses, instance.posteriors, strict=True)
            if share >= MIN_FOLLOWED * instance.posteriors[0]
        )
        known, pose, *_ = candidates[0]
        followed = self._take(due, known, pose)
        number = followed.number if followed else next(self._ids)
        if before := followed or self._take(lost, known, pose):
            pose, history = nearest_equivalent(pose, before.pose, known.part), before.history
        else:
            pose, history = canonical_pose(pose, known.part, up_sign(frame)), None
        history = (history or History(self._monitor)) if is_on_robot(frame) else None
        motion = followed.motion if followed else VelocityFilter()
        return Track(number, pose, candidates, frame.stamp_ns, history, motion=motion)

    def _take(self, tracks: Places, known: KnownClass, pose: Pose) -> Track | None:
        """Remove and return the class's nearest track, if it is near enough and oriented alike.

        Nobody swaps a part as it travels, so there another orientation is only another fit.
        """
        gaps = {
            track: gap
            for track, places in tracks.items()
            if track.known is known
            and (gap := min(self._gap(known.part, pose, at) for at in places)) < SAME_INSTANCE
            and (self._travels(track) or _is_oriented_alike(track, pose))
        }
        if nearest := min(gaps, key=gaps.__getitem__, default=None):
            del tracks[nearest]
        return nearest

    def _travels(self, track: Track) -> bool:
        """Whether it moves, or is new among parts that do, and was seen a moment ago."""
        moves = track.is_moving if track.motion.velocity else self._belt is not None
        return moves and self._stamp_ns - track.stamp_ns < COASTING_NS

    def _is_replaced(self, lost: Track, place: Pose, tracks: Sequence[Track]) -> bool:
        """Whether another part lies in its place, so that it cannot be merely out of sight."""
        return any(self._gap(lost.known.part, place, t.pose) < SAME_INSTANCE for t in tracks)

    def _forget(self) -> None:
        """Drop all history, as when a bag loops or the hand-eye transform is corrected."""
        self.tracks = [replace(t, history=None, motion=VelocityFilter()) for t in self.tracks]
        self._lost, self._monitor, self._belt = [], ShiftMonitor(), None


def is_on_robot(frame: Frame) -> bool:
    """Return whether a hand-eye transform lies between the camera and the target frame.

    None does if the target is the camera's own frame, which a rectification only rotates a little,
    and a stereo baseline shifts along x or y.
    """
    if (pose := frame.target_from_camera) is None:
        return False
    *across, along = np.abs(pose[:3, 3] @ pose[:3, :3]).tolist()
    beside = along < 1e-9 and min(across) < 1e-9 and max(across) < MAX_BASELINE
    return not (beside and angle_between(pose, np.eye(4)) < MAX_RECTIFICATION)


def up_sign(frame: Frame) -> float:
    """Return 1 if the target frame's z points up, and -1 if it is the camera's and points down."""
    return 1.0 if is_on_robot(frame) else -1.0


def _is_oriented_alike(track: Track, pose: Pose) -> bool:
    """Whether a pose of the track's class has the rotation of its decision or of a close rival."""
    decision, *rivals = track.candidates
    known = decision.known
    return any(
        angle_between(nearest_equivalent(pose, c.pose, known.part), c.pose) < SAME_ORIENTATION
        for c in (decision, *(r for r in rivals if r.known is known and r.score > PLAUSIBLE))
    )


def _patch_of(
    hypothesis: Hypothesis[Any], track: Track, frame: Frame, scorer: Scorer[Any]
) -> Patch | None:
    """The pixels that it was fitted to. A round part's box keeps the track's rotation."""
    if not (pixels := scorer.pixels_of(hypothesis)):
        return None
    (image, camera), part = pixels, hypothesis.known.part
    pose = nearest_equivalent(hypothesis.pose, inverse(frame.camera_pose) @ track.pose, part)
    rays = transform(pose, part.corners) @ camera.matrix.T
    return Patch.around(image, rays[:, :2] / rays[:, 2:])
