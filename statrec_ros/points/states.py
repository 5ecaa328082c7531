"""The states of a point mixture, and their weights in each viewing direction."""

from dataclasses import dataclass, fields, replace

import numpy as np

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.compiled import kernel
from statrec_ros.geometry.directions import blend
from statrec_ros.geometry.poses import Pose, transform

SPACING = 4.0  # px between neighboring states on an edge, in the taught views
BLEND_WIDTH = np.radians(11.0)  # over which weights are interpolated; about half the views' spacing
LEAST_WEIGHT = 0.025 * SPACING  # features a view; a state that emits fewer counts as hidden


@dataclass(frozen=True, eq=False)
class States:
    """Gaussians in the object frame. An edge's state has a unit tangent, a corner's a zero one."""

    means: Floats  # (L, 3)
    covariances: Floats  # (L, 3, 3)
    tangents: Floats  # (L, 3)
    weights: Floats  # (L, K) expected features in a taught view from each of the directions
    directions: Floats  # (K, 3)
    resolution: float  # m/px in the taught views, where the weights hold
    history: tuple[tuple[float, ...], ...] = ()  # EM's log-likelihood a feature, round by round

    def __post_init__(self) -> None:
        count, nodes = self.weights.shape
        shapes = [(count, 3), (count, 3, 3), (count, 3), (count, nodes), (nodes, 3)]
        if not self.resolution > 0:
            raise ValueError(f"the states' resolution is {self.resolution}")
        for field, shape in zip(fields(self), shapes, strict=False):
            values = getattr(self, field.name)
            if values.shape != shape or not np.isfinite(values).all():
                raise ValueError(f"the states' {field.name} are not {shape} finite numbers")

    @property
    def is_edge(self) -> Flags:
        """The mask (L,) of the states that have a tangent."""
        return np.asarray(self.tangents.any(axis=1))

    def subset(self, keep: Flags | Integers) -> "States":
        """Return only the states that `keep` selects."""
        chosen = (self.means[keep], self.covariances[keep], self.tangents[keep], self.weights[keep])
        return States(*chosen, self.directions, self.resolution, self.history)

    def joined(self, other: "States") -> "States":
        """Append the states of `other`, which has the same directions. The history stays ours."""
        return States(
            np.concatenate([self.means, other.means]),
            np.concatenate([self.covariances, other.covariances]),
            np.concatenate([self.tangents, other.tangents]),
            np.concatenate([self.weights, other.weights]),
            self.directions,
            self.resolution,
            self.history,
        )

    def carried(self, new_from_old: Pose) -> "States":
        """Return the same states in another frame, visible from the same sides."""
        rotation = new_from_old[:3, :3]
        return replace(
            self,
            means=transform(new_from_old, self.means),
            covariances=rotation @ self.covariances @ rotation.T,
            tangents=self.tangents @ rotation.T,
            directions=self.directions @ rotation.T,
        )

    def rates(self, direction: Floats) -> Floats:
        """Return the states' weights (L,) in this viewing direction."""
        return rates(self.weights, self.directions, direction)


@kernel
def rates(weights: Floats, directions: Floats, direction: Floats) -> Floats:
    """Return the weights (L,) in one viewing direction, from those (L, K) in `directions`."""
    shares, found = blend(direction.reshape(1, 3), directions, BLEND_WIDTH), np.empty(len(weights))
    for state in range(len(weights)):
        rate = 0.0
        for node in range(len(directions)):
            rate += weights[state, node] * shares[0, node]
        found[state] = rate
    return found
