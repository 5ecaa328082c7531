"""A part's orthographic pose (section 5.2): a grid search, then refinement along the gradients.

Along one image axis a corner's coordinate is o = r . c + t, which depends on one row of R and
one offset. One kernel evaluates the density along one axis or both. Its SIMD lanes hold offsets.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.errors import InputError
from statrec_ros.geometry.directions import fibonacci_sphere
from statrec_ros.geometry.vectors import dot
from statrec_ros.jit.decorators import inline_kernel, noalloc_kernel
from statrec_ros.jit.fast_math import exp, log, padded_size
from statrec_ros.jit.simd import WIDTH, Lanes, load, stack_lanes, stack_scalars, store
from statrec_ros.point_mixture import em
from statrec_ros.point_mixture.density import affine_gradients, emission, mahalanobis2
from statrec_ros.point_mixture.em import Mixture
from statrec_ros.point_mixture.orthographic.learning import (
    Corners,
    Projection,
    observations,
    pair_with_all_states,
    responsibilities,
)
from statrec_ros.tasks import RunAll, run_serially

ROWS = 400  # unit vectors r
SPACING = np.sqrt(4 * np.pi / ROWS)  # rad between them; 10 degrees
BLUR = 0.4  # of the offsets' pitch; the grid's error in a state's position
BACKGROUND = 0.2  # p_H
MIN_POINTS = 4  # any three fit a pose, and its mirror image in depth as well
MAX_DISTANCE2 = 32.0  # squared sigmas; a density is 1e-7 of its peak there, and `exp` still falls

AXES = (0, 1)
SHORTLIST = 0.1  # of the rotations, for which the axes' optima are put together and scored in 2-D
KEPT_OFFSETS = 4  # offsets of each axis; their pairs fill the lanes
KEPT_POSES = 20  # that a search gives; the grid is too coarse to choose among them

STEPS = 8  # over which the blur falls from the grid's to the corners' own
MIN_RESPONSIBILITY = 0.01  # for a corner; a state with less is left out of the gradient
GENERATORS = np.cross(np.eye(3), np.eye(3)[:, None])  # a rotation's derivative about each axis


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
        self.rows = fibonacci_sphere(ROWS)
        self.pairs = np.argwhere(np.abs(self.rows @ self.rows.T) < SPACING / 2)

    def offsets(self, corners: Corners) -> Floats:
        """Return positions (2, T) of the states' center along each axis, spanning the corners."""
        low, high = corners.points.min(axis=0), corners.points.max(axis=0)
        count = padded_size(int(np.max(high - low) / self.pitch) + 1)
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


@noalloc_kernel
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


@inline_kernel
def _project(
    matrix: Floats, mean: Floats, covariance: Floats, weight: float, noise: float, size: int,
    state: Floats,
) -> None:  # fmt: skip
    """Fill `state` with D^-1, then a row for R mu, and one for its weighted density there."""
    zero, precision = stack_scalars(1, 2)[0, :size], stack_scalars(2, 2)[:size, :size]
    state[size + 1, 0] = weight * emission(zero, matrix[:size], covariance, noise, precision)
    for i in range(size):
        state[size, i] = dot(matrix[i], mean)
        for j in range(size):
            state[i, j] = precision[i, j]


@inline_kernel
def _log_ratio(
    points: Floats, axes: tuple[int, ...], offsets: Floats, first: int, states: Floats
) -> Lanes:
    """Return the sum over corners of the log mixture, at the lanes' offsets from `first` on."""
    size, total = len(axes), 0.0
    residual = stack_lanes(1, 2)[0, :size]
    for k in range(len(points)):
        density = BACKGROUND
        for s in range(len(states)):
            for i in range(size):
                residual[i] = points[k, axes[i]] - states[s, size, i] - load(offsets[i], first)
            distance2 = min(mahalanobis2(residual, states[s]), MAX_DISTANCE2)
            density += states[s, size + 1, 0] * exp(-0.5 * distance2)
        total += log(density)
    return total


class GridSearchResult(NamedTuple):
    """The best poses of a grid search, and the number of evaluations that it took."""

    poses: list[Projection]  # best first; rows are perpendicular to within the grid's spacing
    evaluations: tuple[int, int]  # of the density of all corners at one pose: in 1-D, and in 2-D


def search_by_axes(
    grid: Grid, corners: Corners, run_all: RunAll = run_serially
) -> GridSearchResult:
    """Search each axis' row and offset alone; then rank the rotations with the best two rows."""
    offsets = grid.offsets(corners)
    rows = grid.rows[:, None]
    tables = run_all(
        [partial(grid.log_ratios, corners, (a,), rows, offsets[None, a, None]) for a in AXES]
    )
    tops = np.sum([tables[a].max(axis=1)[grid.pairs[:, a]] for a in AXES], axis=0)
    pairs = grid.pairs[_largest(tops, int(SHORTLIST * len(grid.pairs)))]
    x, y = (offsets[a, _largest(tables[a], KEPT_OFFSETS)][pairs[:, a]] for a in AXES)
    found = _rank(grid, corners, grid.rows[pairs], x, y)
    return found._replace(evaluations=(sum(t.size for t in tables), found.evaluations[1]))


def search_all_poses(grid: Grid, corners: Corners) -> GridSearchResult:
    """Search exhaustively: every rotation at every pair of offsets."""
    x, y = grid.offsets(corners)[:, None]
    return _rank(grid, corners, grid.rows[grid.pairs], x, y)


def _rank(grid: Grid, corners: Corners, matrices: Floats, x: Floats, y: Floats) -> GridSearchResult:
    """Score each rotation in 2-D at all pairs of its offsets, which are (G or 1, T)."""
    offsets = np.stack([np.repeat(x, y.shape[1], axis=1), np.tile(y, x.shape[1])], axis=1)
    scores = grid.log_ratios(corners, AXES, matrices, offsets)
    tops = scores.max(axis=1)
    poses = [
        Projection(
            matrices[g],
            offsets[g % len(offsets), :, scores[g].argmax()] - matrices[g] @ grid.center,
        )
        for g in sorted(_largest(tops, KEPT_POSES), key=lambda g: -tops[g])
    ]
    return GridSearchResult(poses, (0, scores.size))


def _largest(values: Floats, count: int) -> Integers:
    """Return the indices of the largest values along the last axis, in no order."""
    return np.argpartition(values, -count)[..., -count:]


def locate(
    grid: Grid, corners: Corners, run_all: RunAll = run_serially
) -> tuple[Projection, float]:
    """Return the likeliest pose, and its log likelihood ratio to the background alone."""
    if len(corners.points) < MIN_POINTS:
        raise InputError(
            f"{len(corners.points)} corners do not fix a pose", f"Give at least {MIN_POINTS}."
        )
    poses = search_by_axes(grid, corners, run_all).poses
    return max((refine_projection(grid, corners, pose) for pose in poses), key=lambda fit: fit[1])


def refine_projection(grid: Grid, corners: Corners, pose: Projection) -> tuple[Projection, float]:
    """Return the maximum nearest to a pose of the grid, and its log likelihood ratio."""
    count = len(corners.points)
    mixture = replace(
        grid.mixture, weights=count * grid.shares[None], background=np.array([count * BACKGROUND])
    )
    pose = _orthonormalized(pose.matrix, pose.offset)
    for sigma in np.geomspace(np.sqrt(grid.noise(corners)), corners.sigma, STEPS):
        pose = _step(mixture, replace(corners, sigma=sigma), pose)
    fit = em.expect(pair_with_all_states(observations([(corners, pose)]), mixture), mixture)
    return pose, fit.log_likelihood - count * (np.log(count / corners.area) - 1)


def _step(mixture: em.Mixture, corners: Corners, pose: Projection) -> Projection:
    """Take one E step and one Gauss-Newton step, in three angles and two offsets."""
    shares, noise = responsibilities(observations([(corners, pose)]), mixture), corners.sigma**2
    derivatives = pose.matrix @ GENERATORS
    gradient, information = np.zeros(5), np.zeros((5, 5))
    for k, state in np.argwhere(shares > MIN_RESPONSIBILITY):
        mean, covariance = mixture.means[state], mixture.covariances[state]
        by_matrix, by_offset = affine_gradients(corners.points[k], *pose, mean, covariance, noise)
        by_angles = np.sum(derivatives * by_matrix, axis=(1, 2))
        gradient += shares[k, state] * np.append(by_angles, by_offset)
        motion = np.vstack([derivatives @ mean, np.eye(2)])
        information += shares[k, state] * motion @ motion.T / (noise + covariance.trace() / 3)
    step = np.linalg.lstsq(information, gradient, rcond=None)[0]
    matrix = pose.matrix + np.tensordot(step[:3], derivatives, 1)
    return _orthonormalized(matrix, pose.offset + step[3:])


def _orthonormalized(matrix: Floats, offset: Floats) -> Projection:
    """Return the projection with the nearest orthonormal rows."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return Projection(left @ right, offset)
