"""Whether resting parts seem to shift with the viewpoint, as they do if TF is wrong.

A part that is elsewhere after the camera has moved may have been moved as well. So a shift counts
only if it is what the other shifts foretell, or if shifts are the rule for parts that hold still
whenever the camera does. Neither counts if a conveyor would explain it.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.estimates import GATES
from statrec_ros.geometry.poses import angle_between
from statrec_ros.recognition.detection import Shift
from statrec_ros.recognition.tracking.glimpses import Gaps, Glimpse, has_moved

HOP = math.radians(20.0)  # of the camera, over which a wrong hand-eye transform shows
HOPS = 16  # that are remembered, of all parts together
MOST_TURN = math.radians(5.0)  # a part that has turned by more has been handled
# What a wrong robot may have: m and rad of the hand-eye transform, and stamp_uncertainty.
FAULTS = np.array([0.005] * 3 + [0.02] * 3 + [4.0])
FORETOLD = 8.0  # chi squared that the other hops must explain, and at least half of all
WITNESS_SHARE = 0.35  # of the hops; fewer may be foretold by chance
WITNESSES = 3  # one move gives one, and one wrong view two


@dataclass(eq=False)
class Mark:
    """A track's glimpse from which the next hop starts, and one from where the camera stands."""

    start: Glimpse | None = None
    station: Glimpse | None = None
    steady: bool | None = None  # whether the part held still with the camera, since the last hop


class _Hop(NamedTuple):
    step: Floats  # (6,) of the part
    whitening: Floats  # (6, 6) which gives it the unit covariance, if all is as stated
    effects: Floats  # (6, 7) the step for each of `FAULTS`
    chord: float  # of the camera's turn, on the unit circle
    seconds: float
    stamp_ns: int
    steady: bool


class ShiftWatch:
    """`shift` is None unless one is evident."""

    def __init__(self) -> None:
        self.shift: Shift | None = None
        self._hops: deque[_Hop] = deque(maxlen=HOPS)

    def see(self, glimpse: Glimpse, mark: Mark) -> None:
        """Take a part's glimpse, and bring the mark of its track up to date."""
        if mark.station and glimpse.shares_station(mark.station):
            if has_moved(mark.station, glimpse):
                mark.start, mark.station, mark.steady = glimpse, glimpse, False
            elif mark.steady is None:
                mark.steady = True
            return
        mark.station, start = glimpse, mark.start or glimpse
        turn = max(glimpse.turn_to(start), glimpse.angle_to(start))
        if turn < HOP:
            mark.start = start
            return
        if angle_between(start.estimate.pose, glimpse.estimate.pose) < MOST_TURN:
            self._hops.append(_hop(start, glimpse, turn, bool(mark.steady)))
            self.shift = _evident(self._hops)
        mark.start, mark.steady = glimpse, None


def _hop(start: Glimpse, end: Glimpse, turn: float, steady: bool) -> _Hop:
    gaps = Gaps.between(start, [end])
    whitening = np.linalg.inv(np.linalg.cholesky(gaps.of_images + gaps.of_robot))
    effects = np.column_stack([end.lever - start.lever, end.drift - start.drift]) * FAULTS
    seconds = max(end.stamp_ns - start.stamp_ns, 1) / 1e9
    return _Hop(
        gaps.steps, whitening, effects, 2 * math.sin(turn / 2), seconds, end.stamp_ns, steady
    )


def _evident(hops: Sequence[_Hop]) -> Shift | None:
    steps, whitenings, effects, chords, seconds, stamps, steady = map(
        np.array, zip(*hops, strict=True)
    )

    def misfits(expected: Floats) -> Floats:
        return np.square(whitenings @ (steps - expected)[..., None]).sum(axis=(1, 2))

    plain = misfits(np.zeros(6))
    damping = np.sqrt(GATES[-1] / np.maximum(plain, GATES[-1]))  # lest a real move outweigh all
    faulty = misfits(_foretold(steps, damping[:, None, None] * whitenings, effects))
    conveyed = misfits(seconds[:, None] * np.median(steps / seconds[:, None], axis=0))
    witnesses: Flags = (faulty < plain - FORETOLD) & (faulty < np.minimum(plain / 2, conveyed))
    if (shifted := steady & (np.minimum(plain, conveyed) > GATES[-1])).mean() > 0.5:
        witnesses |= shifted
    if (
        witnesses.sum() < max(WITNESSES, WITNESS_SHARE * len(hops))
        or len(set(stamps[witnesses])) < 2
    ):
        return None
    sizes = np.linalg.norm(steps[witnesses].reshape(-1, 2, 3), axis=2)
    distance, angle = np.median(sizes, axis=0).tolist()
    sigmas = np.median(sizes / chords[witnesses, None], axis=0) / math.sqrt(2)
    return Shift(distance, angle, np.diag(np.repeat(sigmas**2, 3)))


def _foretold(steps: Floats, whitenings: Floats, effects: Floats) -> Floats:
    """Each hop's step (N, 6) under the faults that fit all the other hops."""
    slopes = (whitenings @ effects).transpose(0, 2, 1)
    normals, pulls = slopes @ slopes.transpose(0, 2, 1), slopes @ whitenings @ steps[..., None]
    prior = np.eye(len(FAULTS))
    faults = np.linalg.solve(prior + normals.sum(axis=0) - normals, pulls.sum(axis=0) - pulls)
    return np.asarray(effects @ faults)[..., 0]
