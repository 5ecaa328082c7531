"""A part's orthographic pose: the grid's best poses, climbed along the gradients of section 5.2."""

from dataclasses import replace

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.points import em
from statrec_ros.points.density import affine_gradients
from statrec_ros.points.orthographic.grid import BACKGROUND, LEAST_POINTS, Grid
from statrec_ros.points.orthographic.search import search_by_axes
from statrec_ros.points.orthographic.views import (
    Corners,
    Projection,
    observations,
    responsibilities,
    unmatched,
)
from statrec_ros.tasks import RunAll, run_serially

STEPS = 8  # over which the blur falls from the grid's to the corners' own
LEAST_SHARE = 0.01  # a state with less responsibility for a corner is left out of the gradient
TURNS = np.cross(np.eye(3), np.eye(3)[:, None])  # the derivatives of a rotation about each axis


def locate(
    grid: Grid, corners: Corners, run_all: RunAll = run_serially
) -> tuple[Projection, float]:
    """The likeliest pose, and its log likelihood ratio to the background alone."""
    if len(corners.points) < LEAST_POINTS:
        raise InputError(
            f"{len(corners.points)} corners do not fix a pose", f"Give at least {LEAST_POINTS}."
        )
    poses = search_by_axes(grid, corners, run_all).poses
    return max((climb(grid, corners, pose) for pose in poses), key=lambda fit: fit[1])


def climb(grid: Grid, corners: Corners, pose: Projection) -> tuple[Projection, float]:
    """The nearest maximum from a pose of the grid, and its log likelihood ratio."""
    count = len(corners.points)
    mixture = replace(
        grid.mixture, weights=count * grid.shares[None], background=np.array([count * BACKGROUND])
    )
    pose = _squared(pose.matrix, pose.offset)
    for sigma in np.geomspace(np.sqrt(grid.noise(corners)), corners.sigma, STEPS):
        pose = _step(mixture, replace(corners, sigma=sigma), pose)
    fit = em.expect(unmatched(observations([(corners, pose)]), mixture), mixture)
    return pose, fit.log_likelihood - count * (np.log(count / corners.area) - 1)


def _step(mixture: em.Mixture, corners: Corners, pose: Projection) -> Projection:
    """One E step and one Gauss-Newton step, in three angles and two offsets."""
    shares, noise = responsibilities(observations([(corners, pose)]), mixture), corners.sigma**2
    turned = pose.matrix @ TURNS
    gradient, information = np.zeros(5), np.zeros((5, 5))
    for k, state in np.argwhere(shares > LEAST_SHARE):
        mean, covariance = mixture.means[state], mixture.covariances[state]
        by_matrix, by_offset = affine_gradients(corners.points[k], *pose, mean, covariance, noise)
        gradient += shares[k, state] * np.append(np.sum(turned * by_matrix, axis=(1, 2)), by_offset)
        motion = np.vstack([turned @ mean, np.eye(2)])
        information += shares[k, state] * motion @ motion.T / (noise + covariance.trace() / 3)
    step = np.linalg.lstsq(information, gradient, rcond=None)[0]
    return _squared(pose.matrix + np.tensordot(step[:3], turned, 1), pose.offset + step[3:])


def _squared(matrix: Floats, offset: Floats) -> Projection:
    """With the nearest orthonormal rows."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return Projection(left @ right, offset)
