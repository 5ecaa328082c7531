"""Which of a robot's estimated errors the views determine, and which of those are real."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.estimates import stepped
from statrec_ros.geometry.mount import Mount
from statrec_ros.geometry.poses import inverse
from statrec_ros.points.learning.bundle import Bundle
from statrec_ros.recognition.robot.errors import MOUNT_DOUBT, RobotErrors, on_six_axes
from statrec_ros.recognition.robot.hand_eye import AXES, HandEye

NOISE_ROUNDS = 4  # each brings the estimate of the noise several times nearer
# What rounded edges, highlights and blur do to all views alike, so that no number of views helps:
AIM_BIAS = 0.1  # px
DISTANCE_BIAS = 1e-3  # of the distance
TURN_BIAS = np.radians(0.03)
USUAL = (0.0012, np.radians(0.3))  # m and rad on each axis, by which calibrations are off
VAGUE = (0.002, np.radians(0.3))  # m and rad; an estimate this unsure adds little to that
PLAIN = 4.0  # standard deviations, beyond which even a vague estimate beats the given value
REAL = (np.inf, 10.8, 13.8, 16.3, 18.5, 20.5, 22.5)  # chi squared at 99.9%, for 0 to 6 axes


def concluded(
    errors: RobotErrors, bundle: Bundle, mounts: Sequence[Mount | None]
) -> tuple[RobotErrors, HandEye]:
    """The errors without what is undetermined or insignificant, from a bundle made at `errors`.

    The hand-eye is about the first of the mounts.
    """
    start = errors.offsets
    errors = replace(errors, doubts=np.broadcast_to(on_six_axes(MOUNT_DOUBT), errors.doubts.shape))
    for _ in range(NOISE_ROUNDS):
        errors = errors.fitted(bundle, start)
    distance, lever = errors.distance, errors.camera_from_axes
    biases = [
        *[AIM_BIAS * bundle.states.resolution] * 2,
        DISTANCE_BIAS * distance,
        *[TURN_BIAS] * 3,
    ]
    found = [
        _Finding(error, covariance + np.diag(biases) ** 2).narrowed()
        for error, covariance in zip(errors.common, errors.covariances, strict=True)
    ]
    final = replace(errors, doubts=np.array([each.doubts for each in found])).fitted(bundle, start)
    return final, HandEye(
        correction=inverse(stepped(np.eye(4), lever @ final.common[0])),
        covariance=lever @ found[0].covariance @ lever.T,
        significant=found[0].real,
        undetermined=tuple(AXES[axis] for axis in sorted(found[0].held)),
        noise=errors.noise,
        mount=mounts[0],
        earlier_wrong=any(each.real for each in found[1:]),
    )


@dataclass(frozen=True, eq=False)
class _Finding:
    """One mount's error along `AXES`, if it is zero along the `held` ones."""

    error: Floats
    covariance: Floats
    held: tuple[int, ...] = ()

    @property
    def free(self) -> Flags:
        return ~np.isin(np.arange(len(AXES)), self.held)

    @property
    def sigmas(self) -> Floats:
        return np.sqrt(np.abs(self.covariance.diagonal()))

    @property
    def plain(self) -> Flags:
        return np.asarray(np.abs(self.error) > PLAIN * self.sigmas)

    def narrowed(self) -> "_Finding":
        """With the vague axes held, one by one: of two that trade, one is enough."""
        vagueness = (self.free & ~self.plain) * self.sigmas / on_six_axes(VAGUE)
        if vagueness[axis := int(vagueness.argmax())] <= 1:
            return self
        gain = self.covariance[axis] / self.covariance[axis, axis]
        covariance = self.covariance - np.outer(gain, self.covariance[axis])
        return _Finding(
            self.error - gain * self.error[axis], covariance, (*self.held, axis)
        ).narrowed()

    @property
    def real(self) -> bool:
        error, covariance = self.error[self.free], self.covariance[np.ix_(self.free, self.free)]
        return bool(error @ np.linalg.solve(covariance, error) > REAL[len(error)])

    @property
    def doubts(self) -> Floats:
        """A prior that shrinks a vague correction, and leaves a plain one."""
        doubts = np.where(self.plain, on_six_axes(MOUNT_DOUBT), on_six_axes(USUAL))
        return doubts * self.free * self.real
