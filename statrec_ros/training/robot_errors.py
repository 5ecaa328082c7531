"""A robot's errors, one for all views of a mount and noise in each, and which of them are real."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.geometry.poses import apply_step, inverse, point_jacobians
from statrec_ros.geometry.transform_link import Mount
from statrec_ros.model.hand_eye import AXES, HandEye
from statrec_ros.training.bundle_adjustment import BundleEquations, ViewConstraints

# Pairs are standard deviations for each axis, in meters and radians.
MOUNT_PRIOR_SIGMAS = (0.02, np.radians(2.0))  # a transform that was measured with a ruler
FIRST_NOISE = (5e-4, np.radians(0.1))  # a light arm that was never calibrated
NOISE_RANGE = ((1e-5, np.radians(0.002)), (3e-3, np.radians(0.5)))

NOISE_ROUNDS = 4  # each brings the estimate of the noise several times nearer
# What rounded edges, highlights and blur do to all views alike, so that no number of views helps:
AIM_BIAS = 0.1  # px
DISTANCE_BIAS = 1e-3  # of the distance
ROTATION_BIAS = np.radians(0.03)
USUAL = (0.0012, np.radians(0.3))  # m and rad on each axis, by which calibrations are off
VAGUE = (0.002, np.radians(0.3))  # m and rad; an estimate this unsure adds little to that
PLAIN = 4.0  # standard deviations, beyond which even a vague estimate beats the given value
REAL = (np.inf, 10.8, 13.8, 16.3, 18.5, 20.5, 22.5)  # chi squared at 99.9%, for 0 to 6 axes


def on_six_axes(pair: tuple[float, float]) -> Floats:
    """A length three times, then an angle three times."""
    return np.repeat(pair, 3)


@dataclass(frozen=True, eq=False)
class RobotErrors:
    """An estimate. A mount's error is along `AXES`, about a point on the optical axis."""

    mounts: Integers  # (V,) each view's
    distance: float  # m from the camera to that point, where the part is
    doubts: Floats  # (M, 6) standard deviations of the prior; where one is 0, the error stays so
    common: Floats  # (M, 6)
    covariances: Floats  # (M, 6, 6) of those
    offsets: Floats  # (V, 6) the whole error of each view
    noise: tuple[float, float] = FIRST_NOISE

    @classmethod
    def unknown(cls, mounts: Integers, distance: float) -> "RobotErrors":
        """Before any image has been looked at."""
        shape = (mounts.max() + 1, 6)
        zeros = np.zeros(shape), np.zeros((*shape, 6)), np.zeros((len(mounts), 6))
        return cls(
            mounts, distance, np.tile(on_six_axes(MOUNT_PRIOR_SIGMAS), (shape[0], 1)), *zeros
        )

    @property
    def camera_from_axes(self) -> Floats:
        """From a mount's error to a shift and a rotation about the camera's center (6, 6)."""
        return np.vstack([point_jacobians(np.array([0, 0, -self.distance])), np.eye(6)[3:]])

    @property
    def steps(self) -> Floats:
        """Each view's true camera from its given one (V, 4, 4)."""
        return np.array([apply_step(np.eye(4), offset) for offset in self.offsets])

    @property
    def own(self) -> Floats:
        """Each view's error (V, 6) beyond its mount's, along `AXES`."""
        whole = np.linalg.solve(self.camera_from_axes, self.offsets.T).T
        return np.asarray(whole - self.common[self.mounts])

    def shift_from(self, offsets: Floats | float) -> float:
        """By how many meters the part has moved sideways since those, in the median view."""
        change = np.linalg.solve(self.camera_from_axes, (self.offsets - offsets).T)
        return float(np.median(np.hypot(*change[:2])))

    def of_views(self, views: Integers) -> "RobotErrors":
        """With only these."""
        return replace(self, mounts=self.mounts[views], offsets=self.offsets[views])

    def offset_fitted(self, view: int, found: ViewConstraints) -> Floats:
        """The most probable offset (6,) of one view, against states that stay where they are."""
        curvature, prior = found.by_view.T @ found.by_view, on_six_axes(self.noise) ** -2
        pull = found.offsets @ found.by_view + curvature @ self.offsets[view]
        usual = self.camera_from_axes @ self.common[self.mounts[view]]
        return np.linalg.solve(curvature + np.diag(prior), pull + prior * usual)

    def fitted(self, bundle: BundleEquations, start: Floats) -> "RobotErrors":
        """The most probable errors, given a bundle made at offsets `start`; then their noise."""
        curvature, pull = bundle.curvature, bundle.gradient + bundle.curvature @ start.ravel()
        count, identity = self.offsets.size, np.eye(self.doubts.size)
        mounts = np.eye(len(self.doubts))[self.mounts]
        shared = np.kron(mounts, self.camera_from_axes) * self.doubts.ravel()
        variances = np.tile(on_six_axes(self.noise) ** 2, len(self.mounts))
        coupling = curvature @ shared
        system = [
            [curvature + np.diag(1 / variances), coupling],
            [coupling.T, shared.T @ coupling + identity],
        ]  # for the views' own errors, then for the mounts' in units of their doubts
        covariance = np.linalg.inv(np.block(system))
        own, common = np.split(covariance @ np.concatenate([pull, pull @ shared]), [count])
        blocks = np.einsum("mimj->mij", covariance[count:, count:].reshape(2 * self.doubts.shape))
        return replace(
            self,
            common=common.reshape(-1, 6) * self.doubts,
            covariances=blocks * self.doubts[:, :, None] * self.doubts[:, None],
            offsets=(own + shared @ common).reshape(-1, 6),
            noise=_noise_of(own, 1 - covariance.diagonal()[:count] / variances),
        )


def _noise_of(errors: Floats, shares: Floats) -> tuple[float, float]:
    """MacKay's update: the errors' squares, over the share of each that the images determine."""
    squares, freedom = (each.reshape(-1, 2, 3).sum(axis=(0, 2)) for each in (errors**2, shares))
    shift, rotation = np.clip(np.sqrt(squares / np.maximum(freedom, 1e-9)), *NOISE_RANGE).tolist()
    return shift, rotation


def to_hand_eye(
    errors: RobotErrors, bundle: BundleEquations, mounts: Sequence[Mount | None]
) -> tuple[RobotErrors, HandEye]:
    """The errors without what is undetermined or insignificant, from a bundle made at `errors`.

    The hand-eye is about the first of the mounts.
    """
    start = errors.offsets
    errors = replace(
        errors, doubts=np.broadcast_to(on_six_axes(MOUNT_PRIOR_SIGMAS), errors.doubts.shape)
    )
    for _ in range(NOISE_ROUNDS):
        errors = errors.fitted(bundle, start)
    distance, lever = errors.distance, errors.camera_from_axes
    biases = [
        *[AIM_BIAS * bundle.states.resolution] * 2,
        DISTANCE_BIAS * distance,
        *[ROTATION_BIAS] * 3,
    ]
    found = [
        _Finding(error, covariance + np.diag(biases) ** 2).narrowed()
        for error, covariance in zip(errors.common, errors.covariances, strict=True)
    ]
    final = replace(errors, doubts=np.array([each.doubts for each in found])).fitted(bundle, start)
    return final, HandEye(
        correction=inverse(apply_step(np.eye(4), lever @ final.common[0])),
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
        doubts = np.where(self.plain, on_six_axes(MOUNT_PRIOR_SIGMAS), on_six_axes(USUAL))
        return doubts * self.free * self.real
