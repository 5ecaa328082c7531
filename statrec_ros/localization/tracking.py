"""Tracks of parts from frame to frame, and the change detection that ends them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice
from typing import Any

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import Part, canonical_pose, nearest_equivalent
from statrec_ros.geometry.poses import Pose, angle_between, inverse, transform
from statrec_ros.geometry.transform_link import Mount, same_mount
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.detection import Shift
from statrec_ros.localization.fusion import Viewpoints
from statrec_ros.localization.hypothesis import Candidate, Hypothesis, Instance, Scorer
from statrec_ros.localization.shift_monitor import Anchor, ShiftMonitor
from statrec_ros.settings import LocalizerSettings

SEARCH_PERIOD_NS = 400_000_000  # so that a new part shows within half a second
MIN_FOLLOWED = 1e-4  # of the decision's posterior; a rival with less waits for the next search
SAME_INSTANCE = 0.3  # box diagonals that a part may move between frames and keep its id
SAME_ORIENTATION = math.radians(25)  # likewise; a part that has rotated further was swapped
PLAUSIBLE = 0.01  # posterior from which a rival may become the decision, and the id stay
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

MARGIN = 1.1  # times the box; a twin may jut out of it
MISALIGNMENT = 0.5  # px that two fits of one part leave
MAX_PARALLAX = 3.0  # px; with more, a misplaced hole would pass for another viewpoint
PADDING = 5  # px around the box, for both of these
NOISE_FACTOR = 6.0  # times the median difference, which makes four standard deviations
THRESHOLD_RANGE = (6.0, 24.0)  # levels: a faint edge's step, and a difference that is never noise
MAX_CHANGED = 8  # pixels; the smallest hole that edges can show has more


@dataclass(frozen=True, eq=False)
class History:
    """What a track has shown in a target frame. All tracks share the `monitor`."""

    monitor: ShiftMonitor
    anchor: Anchor = field(default_factory=Anchor)
    viewpoints: Viewpoints = field(default_factory=Viewpoints)


@dataclass(frozen=True, eq=False)
class Patch:
    """A smoothed copy of the image at a part's box, and the box's `corners` (N, 2) in it."""

    image: Image
    corners: Floats

    @classmethod
    def around(cls, image: Image, corners: Floats) -> "Patch":
        """Cut out the box that has these corners (N, 2) in the image."""
        center, size = corners.mean(axis=0), np.array(image.shape[1::-1])
        corners = center + MARGIN * (corners - center)
        start = np.clip(corners.min(axis=0) - PADDING, 0, size - 1).astype(int)
        end = np.clip(corners.max(axis=0) + PADDING, start + 1, size).astype(int)
        window = image[start[1] : end[1], start[0] : end[0]]
        return cls(cv2.GaussianBlur(window, (3, 3), 0), corners - start)


@dataclass(frozen=True, eq=False)
class Track:
    """An instance as it was last seen. Poses are in the target frame, or else the camera's."""

    number: int
    pose: Pose  # of its symmetric equivalents, the one nearest the previous
    candidates: tuple[Candidate, ...]  # the decision first, then its rivals; scores are posteriors
    stamp_ns: int = 0
    history: History | None = None
    patch: Patch | None = None  # without one, only a search can find it again

    @property
    def shift(self) -> Shift | None:
        """By how much resting parts seem to move between viewpoints, while that is evident."""
        return self.history.monitor.shift if self.history else None


class Tracker:
    """Follows the previous frame's instances only, so that a removed part leaves no ghost.

    A part that shows again where one was lost gets a new number, but that one's history.
    If `tracking` is off in the settings, each frame's instances are new.
    """

    def __init__(self, settings: LocalizerSettings, ids: Ids, gap: Gap) -> None:
        self.tracks: list[Track] = []
        self.searched_ns: int | None = None
        self._settings, self._ids, self._gap = settings, ids, gap
        self._lost: list[Track] = []
        self._monitor, self._stamp_ns = ShiftMonitor(), 0
        self._mount: Mount | None = None

    def predictions(self, frame: Frame) -> list[Candidate]:
        """Return where the frame's camera sees the parts and their rivals if none has moved."""
        camera_from_target = inverse(frame.camera_pose)
        candidates = (each for track in self.tracks if track.patch for each in track.candidates)
        return [each._replace(pose=camera_from_target @ each.pose) for each in candidates]

    def search_is_due(self, frame: Frame) -> bool:
        """Return whether this frame needs a full search, even if following would succeed."""
        age = -1 if self.searched_ns is None else frame.stamp_ns - self.searched_ns
        can_follow = self.tracks and all(track.patch for track in self.tracks)
        return not (can_follow and 0 < age < SEARCH_PERIOD_NS)

    def confirmed(
        self, frame: Frame, followed: Sequence[Instance], scorer: Scorer[Any]
    ) -> list[Instance]:
        """Return the followed instances for which the last full search still speaks.

        Following tries no other class or pose. So the pixels at the part have to be those of the
        previous frame, and only a search may take a score across `min_score`.
        """
        tracks, min_score = [*self.tracks], self._settings.min_score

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
        lost = [t for t in self._lost if frame.stamp_ns - t.stamp_ns < OUT_OF_SIGHT_NS]
        previous, self._stamp_ns = [*self.tracks], frame.stamp_ns
        tracks = [self._continued(frame, instance, previous, lost) for instance in instances]
        if not self._settings.tracking:
            self._monitor = ShiftMonitor()
            return tracks
        kept = (t for t in previous + lost if t.history and not self._is_replaced(t, tracks))
        self._lost = list(islice(kept, MAX_LOST))
        pairs = zip(tracks, instances, strict=True)
        self.tracks = [replace(t, patch=_patch_of(i.best, t, frame, scorer)) for t, i in pairs]
        return tracks

    def _continued(
        self, frame: Frame, instance: Instance, previous: list[Track], lost: list[Track]
    ) -> Track:
        """The instance's track. The one that it continues is taken out of its list."""
        candidates = tuple(
            Candidate(each.known, frame.camera_pose @ each.pose, share, each.start)
            for each, share in zip(instance.hypotheses, instance.posteriors, strict=True)
            if share >= MIN_FOLLOWED * instance.posteriors[0]
        )
        known, pose, *_ = candidates[0]
        followed = self._take(previous, known, pose)
        number = followed.number if followed else next(self._ids)
        if before := followed or self._take(lost, known, pose):
            pose, history = nearest_equivalent(pose, before.pose, known.part), before.history
        else:
            pose, history = canonical_pose(pose, known.part, up_sign(frame)), None
        history = (history or History(self._monitor)) if is_on_robot(frame) else None
        return Track(number, pose, candidates, frame.stamp_ns, history)

    def _take(self, tracks: list[Track], known: KnownClass, pose: Pose) -> Track | None:
        """Remove and return the class's nearest track, if it is near enough and oriented alike."""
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
        self._lost, self._monitor = [], ShiftMonitor()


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


def has_changed(before: Patch, now: Patch, parallax: float = 0.0) -> bool:
    """Return whether the patches differ once the boxes are aligned and the exposures are equal.

    The alignment is affine. What it leaves at the corners adds to the known `parallax`, in px.
    """
    corners = np.column_stack([now.corners, np.ones(len(now.corners))])
    before_from_now = np.linalg.lstsq(corners, before.corners, None)[0]
    parallax += float(np.abs(corners @ before_from_now - before.corners).max())
    if parallax > MAX_PARALLAX or before.image.ndim != now.image.ndim:
        return True
    inside = np.zeros(now.image.shape[:2], np.uint8)
    cv2.fillConvexPoly(inside, cv2.convexHull(now.corners.astype(np.int32)), (1,))
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, inside.shape[::-1]
    aligned = cv2.warpAffine(
        before.image, before_from_now.T, size, None, flags, cv2.BORDER_REPLICATE
    )
    gain = (sum(cv2.mean(now.image, inside)) + 1) / (sum(cv2.mean(aligned, inside)) + 1)
    expected = cv2.convertScaleAbs(aligned, alpha=gain)
    changed = _differing(expected, now.image, MISALIGNMENT + parallax)
    return bool(np.count_nonzero(np.atleast_3d(changed).any(axis=2) & inside) > MAX_CHANGED)


def _differing(first: Image, second: Image, shift: float) -> Image:
    """Return where images differ by more than noise and a `shift` of their edges, in px, explain.

    An edge that only one of them has explains nothing.
    """
    radius = math.ceil(shift)
    square = np.ones((2 * radius + 1,) * 2, np.uint8)
    contrast = cv2.min(*(cv2.morphologyEx(x, cv2.MORPH_GRADIENT, square) for x in (first, second)))
    difference = cv2.absdiff(first, second)
    threshold = np.clip(NOISE_FACTOR * np.median(difference[::4, ::4]), *THRESHOLD_RANGE)
    explained = cv2.convertScaleAbs(contrast, alpha=shift / (radius + 1), beta=float(threshold))
    return np.asarray(difference > explained)
