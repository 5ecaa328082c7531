"""What one frame hands to the next: where the parts were, and what they are called."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

import numpy as np

from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import Pose, inverse
from statrec_ros.geometry.symmetry import facing_x, nearest_equivalent
from statrec_ros.geometry.vectors import moved
from statrec_ros.recognition.identification import Instance, settled
from statrec_ros.recognition.known import KnownClass

SEARCH_PERIOD_NS = 400_000_000  # so that a new part shows within half a second
FOLLOWED = 1e-4  # of the decision's posterior; a rival with less waits for the next full search
SAME_INSTANCE = 0.3  # box diagonals that a part may move between frames and keep its id


class Memory(NamedTuple):
    """What is kept of a hypothesis."""

    known: KnownClass
    pose: Pose  # as fitted
    looks: float


@dataclass(frozen=True, eq=False)
class Track:
    """An instance as it was last seen. Poses are in the target frame, or else the camera's."""

    number: int
    pose: Pose  # as reported: of its symmetric equals, the one nearest the previous
    candidates: tuple[Memory, ...]  # the decision first, then its rivals


class Tracker:
    """Remembers the previous frame's instances only, so that a removed part leaves no ghost."""

    def __init__(self) -> None:
        self.tracks: list[Track] = []
        self._numbers, self._settled = count(), 0
        self.searched_ns: int | None = None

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

    def is_followed_by(self, instances: Sequence[Instance]) -> bool:
        """Whether no track has been lost among these, nor fallen into doubt."""
        return len(instances) == len(self.tracks) and len(settled(instances)) >= self._settled

    def update(self, frame: Frame, instances: Sequence[Instance]) -> list[Track]:
        """The tracks of these instances, in their order."""
        self._settled = len(settled(instances))
        return self.renew(frame, [_memories(instance) for instance in instances])

    def renew(self, frame: Frame, instances: Sequence[Sequence[Memory]]) -> list[Track]:
        """The tracks of instances whose poses are in the camera's frame, the decision first."""
        previous, self.tracks, target_from_camera = self.tracks, [], camera_pose(frame)
        for memories in instances:
            candidates = tuple(m._replace(pose=target_from_camera @ m.pose) for m in memories)
            known, pose, _ = candidates[0]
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


def _memories(instance: Instance) -> list[Memory]:
    return [
        Memory(h.known, h.fit.pose, h.looks)
        for h, share in zip(instance.hypotheses, instance.posteriors, strict=True)
        if share >= FOLLOWED * instance.posteriors[0]
    ]


def _gap(track: Track, known: KnownClass, pose: Pose) -> float:
    """In box diagonals; infinite between classes."""
    if track.candidates[0][0] is not known:
        return np.inf
    centre = known.part.centre
    return math.dist(moved(pose, centre), moved(track.pose, centre)) / known.part.diameter
