"""The states of a point mixture: their weights by viewing direction, reliability and clusters."""

from dataclasses import dataclass, fields, replace

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.geometry.directions import blend_weights
from statrec_ros.geometry.poses import Pose, transform
from statrec_ros.jit.decorators import kernel

STATE_SPACING = 4.0  # px between neighboring states on an edge, in the taught views
BLEND_WIDTH = np.radians(11.0)  # over which weights are interpolated; about half the views' spacing
MIN_SHARE = 1e-3  # of a direction in that interpolation, below which it is left out
MIN_WEIGHT = 0.025 * STATE_SPACING  # features a view; a state that emits fewer counts as hidden

BEST_DIRECTIONS = 0.2  # of the directions; more than a misplaced state fits
RELIABLE = 0.4  # the reliability of a state whose position can be trusted
VERY_RELIABLE = 0.7  # that of a state which no soft shadow leaves

CLUSTER_DISTANCE = 1.6 * STATE_SPACING  # px; states this close belong to one structure
MIN_CLUSTER_SIZE = 5  # states; fewer are outliers, which would stretch a footprint or a box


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

    def transformed(self, new_from_old: Pose) -> "States":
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
        return interpolate_weights(self.weights.T, self.directions, direction)


@kernel
def interpolate_weights(weights: Floats, directions: Floats, direction: Floats) -> Floats:
    """Return the weights (L,) in one viewing direction, from those (K, L) in `directions`."""
    shares = blend_weights(direction.reshape(1, 3), directions, BLEND_WIDTH)
    found = np.zeros(weights.shape[1])
    for node in range(len(directions)):
        share = shares[0, node]
        for state in range(len(found) if share > MIN_SHARE else 0):
            found[state] += weights[node, state] * share
    return found


def state_reliability(states: States) -> Floats:
    """Return how fully each state shows in its best directions, from 0 to about 1.

    A misplaced state scores low, since it fits only a few neighboring views.
    """
    rates = states.weights @ blend_weights(states.directions, states.directions, BLEND_WIDTH).T
    best = np.sort(rates, axis=1)[:, -int(BEST_DIRECTIONS * len(states.directions)) - 1 :]
    return best.mean(axis=1) / np.where(states.is_edge, STATE_SPACING, 1.0)


def cluster_labels(points: Floats) -> Integers:
    """Return a label for each point (N, D) in px, by single-linkage clustering."""
    first, second = (
        scipy.spatial.cKDTree(points).query_pairs(CLUSTER_DISTANCE, output_type="ndarray").T
    )
    graph = scipy.sparse.coo_array(
        (np.ones(len(first)), (first, second)), (len(points), len(points))
    )
    return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1])
