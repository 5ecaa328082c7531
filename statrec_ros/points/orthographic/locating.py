"""A part's orthographic pose: the grid's best poses, climbed along the gradients of section 5.2."""

from dataclasses import replace

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.points import em
from statrec_ros.points.density import affine_gradients
from statrec_ros.points.orthographic.grid import BACKGROUND, MIN_POINTS, Grid
from statrec_ros.points.orthographic.search import search_by_axes
from statrec_ros.points.orthographic.views import (
    Corners,
    Projection,
    observations,
    pair_with_all_states,
    responsibilities,
)
from statrec_ros.tasks import RunAll, run_serially

STEPS = 8  # over which the blur falls from the grid's to the corners' own
MIN_RESPONSIBILITY = 0.01  # for a corner; a state with less is left out of the gradient
GENERATORS = np.cross(np.eye(3), np.eye(3)[:, None])  # a rotation's derivative about each axis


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
