"""A part's velocity from its positions, by a constant-velocity Kalman filter with restarts."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.poses import chi_squared

ACCELERATION_NOISE = 1e-5  # m^2/s^3; a running belt's speed wanders by 3 mm/s in a second
STAMP_JITTER = 0.002  # s by which the time between two images is off
SPEED_PRIOR = 5.0  # m/s; the standard deviation before a second position
GATE = 21.1  # chi squared at 99.99% for three numbers; fits err with heavy tails
_UNKNOWN_VELOCITY = np.diag(np.repeat([0.0, SPEED_PRIOR**2], 3))
# The process noise's terms in t^3, t^2 and t:
_BY_POWER_OF_TIME = np.kron([[[1, 0], [0, 0]], [[0, 1], [1, 0]], [[0, 0], [0, 1]]], np.eye(3))


@dataclass(frozen=True, eq=False)
class Velocity:
    """A linear velocity (3,) in m/s, with its covariance (3, 3)."""

    mean: Floats
    covariance: Floats

    @cached_property
    def is_significant(self) -> bool:
        """Whether the errors of a resting part's positions cannot explain it."""
        return chi_squared(self.mean, self.covariance) > GATE


class _State(NamedTuple):
    """The position and the velocity at a stamp."""

    stamp_ns: int
    mean: Floats  # (6,)
    covariance: Floats  # (6, 6)

    @classmethod
    def at(cls, stamp_ns: int, position: Floats, covariance: Floats) -> "_State":
        """Return what one position tells."""
        spread = _UNKNOWN_VELOCITY.copy()
        spread[:3, :3] = covariance
        return cls(stamp_ns, np.concatenate([position, np.zeros(3)]), spread)

    def updated(self, seen: "_State") -> "_State | None":
        """Return the state after a later position, or None if that fails the gate."""
        t = (seen.stamp_ns - self.stamp_ns) / 1e9
        transition = np.eye(6)
        transition.put((3, 10, 17), t)
        noise = _BY_POWER_OF_TIME.T @ (t**3 / 3, t**2 / 2, t)
        mean = transition @ self.mean
        covariance = transition @ self.covariance @ transition.T + ACCELERATION_NOISE * noise
        jitter, residual = STAMP_JITTER * mean[3:], seen.mean[:3] - mean[:3]
        spread = covariance[:3, :3] + seen.covariance[:3, :3] + jitter[:, None] * jitter
        precision = np.linalg.inv(spread)
        if not residual @ precision @ residual < GATE:
            return None
        gain = covariance[:, :3] @ precision
        covariance -= gain @ covariance[:3]
        return _State(seen.stamp_ns, mean + gain @ residual, (covariance + covariance.T) / 2)


class VelocityFilter:
    """Follows one part. `velocity` is None until it has been seen at two times.

    A position that fails the gate restarts the filter from the last two, as when a belt stops. If
    the next one fits the earlier motion again, it was an outlier, and that motion goes on.
    """

    def __init__(self) -> None:
        self.velocity: Velocity | None = None
        self._last: _State | None = None  # of the last position alone
        self._states: list[_State] = []  # the current one, after any that it has just replaced

    def update(self, stamp_ns: int, position: Floats, covariance: Floats) -> None:
        """Take a position (3,) with its covariance (3, 3)."""
        last, seen = self._last, _State.at(stamp_ns, position, covariance)
        if not last or stamp_ns <= last.stamp_ns:
            self._states = []
        elif agreed := next(filter(None, (each.updated(seen) for each in self._states)), None):
            self._states = [agreed]
        else:
            restarted = last.updated(seen)
            self._states = [*self._states[-1:], restarted] if restarted else []
        self._last, self.velocity = seen, None
        if self._states:
            _, mean, spread = self._states[-1]
            self.velocity = Velocity(mean[3:], spread[3:, 3:])
