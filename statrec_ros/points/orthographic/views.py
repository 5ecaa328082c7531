"""Views of corners, as EM's observations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.points import em
from statrec_ros.points.learning import pairing
from statrec_ros.points.learning.sightings import Sighting
from statrec_ros.points.states import States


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


def along_rays(views: Sequence[Sighting]) -> em.Observations:
    """Return the corners of perspective views as observations, each with its own projection."""
    corners = [view.subset(~view.features.is_edge) for view in views]
    vectors = np.empty((0, 3))
    none = States(vectors, np.empty((0, 3, 3)), vectors, np.empty((0, 1)), np.eye(1, 3), 1.0)
    return pairing.ray_observations(corners, none, np.ones((len(corners), 1)))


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
