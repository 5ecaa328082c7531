"""Which of a robot's estimated errors the views determine, and which of those are real."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.estimates import stepped
from statrec_ros.geometry.mount import Mount
from statrec_ros.geometry.poses import inverse
from statrec_ros.points.bundle import Bundle
from statrec_ros.recognition.hand_eye import AXES, HandEye
from statrec_ros.recognition.robot_errors import MOUNT_DOUBT, RobotErrors, on_six_axes

NOISE_ROUNDS = 4  # each brings the estimate of the noise several times nearer
# What rounded edges, highlights and blur do to all views alike, so that no number of views helps:
AIM_BIAS = 0.1  # px
DISTANCE_BIAS = 1e-3  # of the distance
TURN_BIAS = np.radians(0.03)
ORDINARY = (0.002, np.radians(0.3))  # m and rad; a vaguer estimate is no better than a calibration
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
    covariances = errors.covariances + np.diag(biases) ** 2
    pairs = list(zip(errors.common, covariances, strict=True))
    determined = np.array([_determined(*pair) for pair in pairs])
    real = np.array([_is_real(*pair, axes) for pair, axes in zip(pairs, determined, strict=True)])
    doubts = np.maximum(on_six_axes(ORDINARY), np.abs(errors.common))  # shrinks what is vague
    final = replace(errors, doubts=doubts * determined * real[:, None]).fitted(bundle, start)
    return final, HandEye(
        correction=inverse(stepped(np.eye(4), lever @ final.common[0])),
        covariance=(lever * determined[0]) @ covariances[0] @ (lever * determined[0]).T,
        significant=bool(real[0]),
        undetermined=tuple(AXES[axis] for axis in np.flatnonzero(~determined[0])),
        noise=errors.noise,
        mount=mounts[0],
        earlier_wrong=bool(real[1:].any()),
    )


def _determined(error: Floats, covariance: Floats) -> Flags:
    sigmas = np.sqrt(covariance.diagonal())
    sharp = sigmas < on_six_axes(ORDINARY)
    return np.asarray(sharp | (np.abs(error) > PLAIN * sigmas))


def _is_real(error: Floats, covariance: Floats, axes: Flags) -> bool:
    squared = error[axes] @ np.linalg.solve(covariance[np.ix_(axes, axes)], error[axes])
    return bool(squared > REAL[axes.sum()])
