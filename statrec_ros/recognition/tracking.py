"""What one frame hands to the next: where the parts were, and what they are called."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import Pose, inverse, transform
from statrec_ros.geometry.symmetry import facing_x, nearest_equivalent
from statrec_ros.recognition.hypothesis import Hypothesis
from statrec_ros.recognition.identification import Instance
from statrec_ros.recognition.known import KnownClass

SEARCH_PERIOD_NS = 400_000_000  # so that a new part shows within half a second
SAME_INSTANCE = 0.3  # box diagonals that a part may move between frames and keep its id


@dataclass(frozen=True, eq=False)
class Track:
    """An instance as it was last seen. Poses are in the target frame, or else the camera's."""

    number: int
    pose: Pose  # as reported: of its symmetric equals, the one nearest the previous
    candidates: tuple[
        tuple[KnownClass, Pose], ...
    ]  # as fitted; the decision first, then its rivals


class Tracker:
    """Remembers the previous frame's instances only, so that a removed part leaves no ghost."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._numbers = count()
        self._searched_ns: int | None = None

    def predictions(self, frame: Frame) -> list[tuple[KnownClass, Pose]]:
        """Where the frame's camera sees the parts and their rivals if they have not moved."""
        camera_from_target = inverse(camera_pose(frame))
        return [
            (known, camera_from_target @ pose) for t in self.tracks for known, pose in t.candidates
        ]

    def suffices(self, frame: Frame, followed: Sequence[Hypothesis]) -> bool:
        """Whether these settled parts make a full search needless. If not, one is taken as done."""
        age = -1 if self._searched_ns is None else frame.stamp_ns - self._searched_ns
        if 0 < age < SEARCH_PERIOD_NS and 0 < len(followed) == len(self.tracks):
            return True
        self._searched_ns = frame.stamp_ns
        return False

    def update(self, frame: Frame, instances: Sequence[Instance]) -> list[Track]:
        """The tracks of these instances, in their order."""
        previous, self.tracks, target_from_camera = self.tracks, [], camera_pose(frame)
        for instance in instances:
            candidates: tuple[tuple[KnownClass, Pose], ...] = tuple(
                (h.known, target_from_camera @ h.fit.pose) for h in instance.hypotheses
            )
            known, pose = candidates[0]
            before = min(previous, key=lambda track: _gap(track, known, pose), default=None)
            if before and _gap(before, known, pose) < SAME_INSTANCE:
                previous.remove(before)
                number, pose = before.number, nearest_equivalent(pose, before.pose, known.part)
            else:
                number, pose = next(self._numbers), facing_x(pose, known.part)
            self.tracks.append(Track(number, pose, candidates))
        return self.tracks


def camera_pose(frame: Frame) -> Pose:
    """`target_from_camera`; without a target frame, the camera's own is the target."""
    return np.eye(4) if frame.target_from_camera is None else frame.target_from_camera


def _gap(track: Track, known: KnownClass, pose: Pose) -> float:
    """In box diagonals; infinite between classes."""
    if track.candidates[0][0] is not known:
        return np.inf
    part = known.part
    shift = transform(pose, np.array(part.center)) - transform(track.pose, np.array(part.center))
    return float(np.linalg.norm(shift)) / part.diameter
