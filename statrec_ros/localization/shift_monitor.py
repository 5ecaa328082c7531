"""Whether resting parts seem to shift with the viewpoint, as they do if TF is wrong.

A part that is elsewhere after the camera has moved may have been moved as well. So a shift counts
only if it is what the other shifts predict, or if shifts are the rule for parts that hold still
whenever the camera does. Neither counts if a conveyor would explain it.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.poses import CHI2_GATES, angle_between
from statrec_ros.localization.detection import Shift
from statrec_ros.localization.fusion import Differences, PoseMeasurement, has_moved

MIN_MOTION = math.radians(20.0)  # of the camera, over which a wrong hand-eye transform shows
WINDOW = 16  # that are remembered, of all parts together
MAX_ROTATION = math.radians(5.0)  # a part that has rotated by more has been handled
# What a wrong robot may have: m and rad of the hand-eye transform, and stamp_uncertainty.
FAULTS = np.array([0.005] * 3 + [0.02] * 3 + [4.0])
MIN_EXPLAINED = 8.0  # chi squared that the other motions must explain, and at least half of all
MIN_INLIER_SHARE = 0.35  # of the motions; fewer may be predicted by chance
MIN_INLIERS = 3  # one move gives one, and one wrong view two


@dataclass(eq=False)
class Anchor:
    """A track's measurements at the next motion's start, and from where the camera stands."""

    start: PoseMeasurement | None = None
    place: PoseMeasurement | None = None
    steady: bool | None = None  # whether the part held still with the camera, since the last motion


class _Motion(NamedTuple):
    step: Floats  # (6,) of the part
    whitening: Floats  # (6, 6) which gives it the unit covariance, if all is as stated
    effects: Floats  # (6, 7) the step for each of `FAULTS`
    chord: float  # of the camera's angle, on the unit circle
    seconds: float
    stamp_ns: int
    steady: bool


class ShiftMonitor:
    """Checks the hand-eye consistency of all tracks. `shift` is None unless one is evident."""

    def __init__(self) -> None:
        self.shift: Shift | None = None
        self._motions: deque[_Motion] = deque(maxlen=WINDOW)

    def observe(self, measurement: PoseMeasurement, anchor: Anchor) -> None:
        """Take a part's measurement, and bring the anchor of its track up to date."""
        if anchor.place and measurement.is_from_same_place(anchor.place):
            if has_moved(anchor.place, measurement):
                anchor.start, anchor.place, anchor.steady = measurement, measurement, False
            elif anchor.steady is None:
                anchor.steady = True
            return
        anchor.place, start = measurement, anchor.start or measurement
        angle = max(measurement.rotation_to(start), measurement.angle_to(start))
        if angle < MIN_MOTION:
            anchor.start = start
            return
        if angle_between(start.estimate.pose, measurement.estimate.pose) < MAX_ROTATION:
            self._motions.append(_motion(start, measurement, angle, bool(anchor.steady)))
            self.shift = _evident(self._motions)
        anchor.start, anchor.steady = measurement, None


def _motion(start: PoseMeasurement, end: PoseMeasurement, angle: float, steady: bool) -> _Motion:
    gaps = Differences.between(start, [end])
    whitening = np.linalg.inv(np.linalg.cholesky(gaps.of_images + gaps.of_robot))
    effects = np.column_stack([end.lever - start.lever, end.drift - start.drift]) * FAULTS
    seconds = max(end.stamp_ns - start.stamp_ns, 1) / 1e9
    return _Motion(
        gaps.steps, whitening, effects, 2 * math.sin(angle / 2), seconds, end.stamp_ns, steady
    )


def _evident(motions: Sequence[_Motion]) -> Shift | None:
    steps, whitenings, effects, chords, seconds, stamps, steady = map(
        np.array, zip(*motions, strict=True)
    )

    def misfits(expected: Floats) -> Floats:
        return np.square(whitenings @ (steps - expected)[..., None]).sum(axis=(1, 2))

    plain = misfits(np.zeros(6))
    damping = np.sqrt(
        CHI2_GATES[-1] / np.maximum(plain, CHI2_GATES[-1])
    )  # lest a real move outweigh all
    faulty = misfits(_predicted(steps, damping[:, None, None] * whitenings, effects))
    conveyed = misfits(seconds[:, None] * np.median(steps / seconds[:, None], axis=0))
    inliers: Flags = (faulty < plain - MIN_EXPLAINED) & (faulty < np.minimum(plain / 2, conveyed))
    if (shifted := steady & (np.minimum(plain, conveyed) > CHI2_GATES[-1])).mean() > 0.5:
        inliers |= shifted
    if (
        inliers.sum() < max(MIN_INLIERS, MIN_INLIER_SHARE * len(motions))
        or len(set(stamps[inliers])) < 2
    ):
        return None
    sizes = np.linalg.norm(steps[inliers].reshape(-1, 2, 3), axis=2)
    distance, angle = np.median(sizes, axis=0).tolist()
    sigmas = np.median(sizes / chords[inliers, None], axis=0) / math.sqrt(2)
    return Shift(distance, angle, np.diag(np.repeat(sigmas**2, 3)))


def _predicted(steps: Floats, whitenings: Floats, effects: Floats) -> Floats:
    """Each motion's step (N, 6) under the faults that fit all the other motions."""
    slopes = (whitenings @ effects).transpose(0, 2, 1)
    normals, pulls = slopes @ slopes.transpose(0, 2, 1), slopes @ whitenings @ steps[..., None]
    prior = np.eye(len(FAULTS))
    faults = np.linalg.solve(prior + normals.sum(axis=0) - normals, pulls.sum(axis=0) - pulls)
    return np.asarray(effects @ faults)[..., 0]
