"""Views of corners, and EM on them, from one view's corners at depth zero (section 6.1).

The paper adds the corners that the first view hides by hand. Here, before each iteration, the
view with the most unexplained corners starts new states in the same way, and redundant states
go.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.errors import InputError
from statrec_ros.geometry.directions import thin_out
from statrec_ros.point_mixture import em, training_views
from statrec_ros.point_mixture.states import States
from statrec_ros.point_mixture.training_views import ViewFeatures

ITERATIONS = 15  # the paper needs 10 to 15
FINAL_ITERATIONS = 5  # which start no state; a new one needs them to find its depth
START_WEIGHT = 0.2  # corners a view; low, so that a new state takes none from a settled one
MIN_BACKGROUND = 1.0  # corners a view, when states start; EM never revives a weight of zero
MIN_INTERIM_SUPPORT = 1.5  # corners in all views; with fewer, a state explains only its seed
MIN_SUPPORT = 3.5  # corners in all views that a final state explains; three rays meet by chance
MERGE_DISTANCE = 4.0  # sigmas of a corner, within which two states are one
MAX_SETTLED_LENGTH = 4.0  # sigmas of a corner; a state that is longer has not found its depth yet
SHRINK_FACTOR = 0.1  # of a long state's covariance; else one outlier on its ray keeps it long
DAMPING = 1e-9  # of a mean's precision; well below the share that a new state has in depth


class Projection(NamedTuple):
    """The map o = R c + t. The rows of R are the first two of a rotation."""

    matrix: Floats  # (2, 3) R
    offset: Floats  # (2,) t


@dataclass(frozen=True, eq=False)
class Corners:
    """An image's corners, in any order and in the model's unit of length."""

    points: Floats  # (N, 2)
    sigma: float  # a corner's own error
    area: float  # of the image, over which spurious corners are uniform

    def __post_init__(self) -> None:
        if self.points.shape[1:] != (2,) or not np.isfinite(self.points).all():
            raise InputError(
                f"The corners have the shape {self.points.shape}", "Give (N, 2) finite numbers."
            )
        if not (self.sigma > 0 and self.area > 0):
            raise InputError(
                f"The corners' sigma is {self.sigma} and their area {self.area}",
                "Give positive numbers.",
            )


CornerView = tuple[Corners, Projection]


def observations(views: Sequence[CornerView]) -> em.Observations:
    """Return the views' corners as EM's observations, with no candidate states yet.

    A state's weight is the same in every direction.
    """
    index = np.repeat(np.arange(len(views)), [len(corners.points) for corners, _ in views])
    return em.Observations(
        values=np.concatenate([corners.points - pose.offset for corners, pose in views]),
        matrices=np.array([pose.matrix for _, pose in views], float)[index],
        weights=np.ones(len(index)),
        views=index,
        starts=np.zeros(len(index) + 1, int),
        states=np.empty(0, np.int32),
        factors=np.empty(0),
        noise=np.array([corners.sigma for corners, _ in views], float) ** 2,
        areas=np.array([corners.area for corners, _ in views], float),
        basis=np.ones((len(views), 1)),
    )


def along_rays(views: Sequence[ViewFeatures]) -> em.Observations:
    """Return the corners of perspective views as observations, each with its own projection."""
    corners = [view.subset(~view.features.is_edge) for view in views]
    vectors = np.empty((0, 3))
    none = States(vectors, np.empty((0, 3, 3)), vectors, np.empty((0, 1)), np.eye(1, 3), 1.0)
    return training_views.ray_observations(corners, none, np.ones((len(corners), 1)))


def pair_with_all_states(data: em.Observations, mixture: em.Mixture) -> em.Observations:
    """Return the same corners, with all of the mixture's states as candidates for each."""
    corners, states = len(data.values), len(mixture.means)
    return data._replace(
        starts=np.arange(corners + 1) * states,
        states=np.tile(np.arange(states, dtype=np.int32), corners),
        factors=np.ones(corners * states),
    )


def responsibilities(data: em.Observations, mixture: em.Mixture) -> Floats:
    """Return the probability (N, L) that each corner comes from each state."""
    shares = em.expect(pair_with_all_states(data, mixture), mixture).responsibilities
    return shares.reshape(len(data.values), len(mixture.means))


def learn(data: em.Observations, iterations: int = ITERATIONS) -> em.Mixture:
    """Learn the states behind corners whose projections are known, near the model's origin."""
    if (showing := len(np.unique(data.views))) < MIN_SUPPORT:
        raise InputError(f"Only {showing} views have corners", "Give some 25, from all sides.")
    sigma, fresh = float(np.sqrt(np.median(data.noise))), np.ones(len(data.noise), bool)
    none = np.empty((1, 0))
    mixture = em.Mixture(
        np.empty((0, 3)), np.empty((0, 3, 3)), none, em.starting_background(data, none)
    )
    for iteration in range(iterations):
        mixture = _shrink_long_states(mixture, sigma)
        if iteration < max(iterations - FINAL_ITERATIONS, 1):
            unexplained = responsibilities(data, mixture).sum(axis=1) < 0.5
            view = np.argmax(np.bincount(data.views, unexplained, len(fresh)) * fresh)
            fresh[view] = False
            mixture = _add_states(mixture, data, unexplained & (data.views == view))
        mixture = em.iterate(pair_with_all_states(data, mixture), mixture, DAMPING)
        mixture = _merge_states(mixture, sigma)
        mixture = _subset(mixture, mixture.weights[0] * len(fresh) > MIN_INTERIM_SUPPORT)
    return _subset(mixture, mixture.weights[0] * len(fresh) > MIN_SUPPORT)


def _add_states(mixture: em.Mixture, data: em.Observations, chosen: Flags) -> em.Mixture:
    """Add a state at depth zero for each chosen corner, as deep as the corners are spread."""
    matrices = data.matrices[chosen]
    rays = np.cross(matrices[:, 0], matrices[:, 1])
    along = np.mean(data.values**2) * rays[:, :, None] * rays[:, None]
    across = data.noise[data.views[chosen], None, None] * np.eye(3)
    return em.Mixture(
        np.concatenate([mixture.means, np.einsum("kia,ki->ka", matrices, data.values[chosen])]),
        np.concatenate([mixture.covariances, along + across]),
        np.column_stack([mixture.weights, np.full((1, len(rays)), START_WEIGHT)]),
        np.maximum(mixture.background, MIN_BACKGROUND),
    )


def _shrink_long_states(mixture: em.Mixture, sigma: float) -> em.Mixture:
    """Return the mixture with the covariances of its long states shrunk."""
    sharp = np.linalg.eigvalsh(mixture.covariances)[:, -1] < (MAX_SETTLED_LENGTH * sigma) ** 2
    factors = np.where(sharp, 1.0, SHRINK_FACTOR)
    return replace(mixture, covariances=mixture.covariances * factors[:, None, None])


def _merge_states(mixture: em.Mixture, sigma: float) -> em.Mixture:
    """Merge states at one position: the sharpest stays, and takes the others' weights."""
    if not len(mixture.means):
        return mixture
    mixture = _subset(mixture, np.argsort(np.trace(mixture.covariances, axis1=1, axis2=2)))
    gaps = np.linalg.norm(mixture.means[:, None] - mixture.means, axis=2)
    kept = thin_out(gaps, MERGE_DISTANCE * sigma)
    weights = np.bincount(gaps[kept].argmin(axis=0), mixture.weights[0]).astype(float)
    return replace(_subset(mixture, kept), weights=weights[None])


def _subset(mixture: em.Mixture, keep: Flags | Integers) -> em.Mixture:
    return em.Mixture(
        mixture.means[keep], mixture.covariances[keep], mixture.weights[:, keep], mixture.background
    )
