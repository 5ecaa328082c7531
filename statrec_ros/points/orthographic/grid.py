"""A grid of orthographic poses, and the density of an image's corners on it (section 5.2).

Along one image axis a corner's coordinate is o = r . c + t, which depends on one row of R and one
offset. One kernel evaluates the density along one axis or both. Its lanes hold offsets.
"""

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.compiled import formula, routine
from statrec_ros.errors import InputError
from statrec_ros.geometry.directions import sphere
from statrec_ros.geometry.vectors import dot
from statrec_ros.lanes import WIDTH, Lanes, blank, blank_numbers, load, store
from statrec_ros.points.density import emission, mahalanobis2
from statrec_ros.points.em import Mixture
from statrec_ros.points.orthographic.views import Corners
from statrec_ros.quick import exp, log, padded

ROWS = 400  # unit vectors r
SPACING = np.sqrt(4 * np.pi / ROWS)  # rad between them; 10 degrees
BLUR = 0.4  # of the offsets' pitch; the grid's error in a state's position
BACKGROUND = 0.2  # p_H
MIN_POINTS = 4  # any three fit a pose, and its mirror image in depth as well
MAX_DISTANCE2 = 32.0  # squared sigmas; a density is 1e-7 of its peak there, and `exp` still falls


class Grid:
    """A grid of a part's poses. Its rotations are the pairs of rows that are perpendicular.

    `means` are relative to the states' `center`, so that a rotation does not move the best offset.
    `pitch` is the offsets' spacing: as far as rotating by the rows' spacing moves a typical state.
    """

    def __init__(self, mixture: Mixture) -> None:
        if len(mixture.means) < MIN_POINTS:
            raise InputError(
                f"{len(mixture.means)} states do not fix a pose", "Teach the part from more views."
            )
        self.mixture = mixture
        self.shares = (1 - BACKGROUND) * mixture.weights[0] / mixture.weights.sum()
        self.center = mixture.means.mean(axis=0)
        self.means = mixture.means - self.center
        self.pitch = SPACING * float(np.sqrt(np.mean(np.sum(self.means**2, axis=1))))
        self.rows = sphere(ROWS)
        self.pairs = np.argwhere(np.abs(self.rows @ self.rows.T) < SPACING / 2)

    def offsets(self, corners: Corners) -> Floats:
        """Return positions (2, T) of the states' center along each axis, spanning the corners."""
        low, high = corners.points.min(axis=0), corners.points.max(axis=0)
        count = padded(int(np.max(high - low) / self.pitch) + 1)
        return (low + high)[:, None] / 2 + self.pitch * (np.arange(count) - (count - 1) / 2)

    def noise(self, corners: Corners) -> float:
        """Return the variance of a corner about its state, at the nearest pose of the grid."""
        return corners.sigma**2 + (BLUR * self.pitch) ** 2

    def log_ratios(
        self, corners: Corners, axes: tuple[int, ...], matrices: Floats, offsets: Floats
    ) -> Floats:
        """Return the corners' log density (G, T) along these image axes, over a uniform one.

        `matrices` is (G, axes, 3). `offsets` is (G or 1, axes, T), with T a multiple of `WIDTH`.
        """
        if offsets.shape[2] % WIDTH:
            raise ValueError(f"{offsets.shape[2]} offsets do not fill lanes of {WIDTH}")
        found = np.empty((len(matrices), offsets.shape[2]), np.float32)
        _log_ratios(
            np.ascontiguousarray(corners.points, np.float32), axes,
            np.ascontiguousarray(matrices), np.ascontiguousarray(offsets, np.float32),
            self.means, self.mixture.covariances, self.shares * corners.area ** (len(axes) / 2),
            self.noise(corners), np.empty((len(self.means), len(axes) + 2, len(axes)), np.float32),
            found,
        )  # fmt: skip
        return found


@routine
def _log_ratios(
    points: Floats, axes: tuple[int, ...], matrices: Floats, offsets: Floats, means: Floats,
    covariances: Floats, weights: Floats, noise: float, states: Floats, found: Floats,
) -> None:  # fmt: skip
    """Fill `found`. The length of `axes` is part of the type, so loops over it are unrolled."""
    for g in range(len(matrices)):
        for s in range(len(means)):
            _project(matrices[g], means[s], covariances[s], weights[s], noise, len(axes), states[s])
        for first in range(0, found.shape[1], WIDTH):
            store(
                found[g], first, _log_ratio(points, axes, offsets[g % len(offsets)], first, states)
            )


@formula
def _project(
    matrix: Floats, mean: Floats, covariance: Floats, weight: float, noise: float, size: int,
    state: Floats,
) -> None:  # fmt: skip
    """Fill `state` with D^-1, then a row for R mu, and one for its weighted density there."""
    zero, precision = blank_numbers(1, 2)[0, :size], blank_numbers(2, 2)[:size, :size]
    state[size + 1, 0] = weight * emission(zero, matrix[:size], covariance, noise, precision)
    for i in range(size):
        state[size, i] = dot(matrix[i], mean)
        for j in range(size):
            state[i, j] = precision[i, j]


@formula
def _log_ratio(
    points: Floats, axes: tuple[int, ...], offsets: Floats, first: int, states: Floats
) -> Lanes:
    """Return the sum over corners of the log mixture, at the lanes' offsets from `first` on."""
    size, total = len(axes), 0.0
    residual = blank(1, 2)[0, :size]
    for k in range(len(points)):
        density = BACKGROUND
        for s in range(len(states)):
            for i in range(size):
                residual[i] = points[k, axes[i]] - states[s, size, i] - load(offsets[i], first)
            distance2 = min(mahalanobis2(residual, states[s]), MAX_DISTANCE2)
            density += states[s, size + 1, 0] * exp(-0.5 * distance2)
        total += log(density)
    return total
