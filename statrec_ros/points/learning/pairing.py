"""Taught features as EM's observations, each with the states that may have emitted it."""

from collections.abc import Sequence

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import kernel
from statrec_ros.features.points import PointFeatures, cell_of
from statrec_ros.geometry.vectors import dot, project, unit
from statrec_ros.points.density import DIRECTION_SIGMA, direction_sine2, log_direction_ratio
from statrec_ros.points.em import Observations
from statrec_ros.points.learning.sightings import Sighting
from statrec_ros.points.states import SPACING, States

EDGE_SIGMA = 0.25  # px; an edge point's own error
GATE_RADIUS = 1.3 * SPACING  # px from a state; beyond it, the state's density is negligible
GATE_ACROSS = 3.0  # px, likewise
MIN_CANDIDATE_WEIGHT = 0.01  # features a view


def ray_observations(views: Sequence[Sighting], states: States, basis: Floats) -> Observations:
    """Return the views' features as EM's observations, each with its candidate states.

    Each is projected orthographically along its own ray, which is exact under perspective.
    """
    pairs, first = [], 0
    for view, rates in zip(views, basis @ states.weights.T, strict=True):
        features, chosen, factors = _candidate_pairs(
            view.features, view.rays, view.planes, view.projection,
            states.means, states.tangents, np.flatnonzero(rates > MIN_CANDIDATE_WEIGHT),
        )  # fmt: skip
        order = np.argsort(features, kind="stable")
        pairs.append((features[order] + first, chosen[order], factors[order]))
        first += len(view.rays)
    features, chosen, factors = (np.concatenate(column) for column in zip(*pairs, strict=True))
    matrices = [_ray_bases(view) for view in views]
    resolutions = np.array([view.resolution for view in views])
    return Observations(
        values=np.concatenate([m @ s.origin for m, s in zip(matrices, views, strict=True)]),
        matrices=np.concatenate(matrices),
        weights=np.concatenate([view.features.weights for view in views]),
        views=np.repeat(np.arange(len(views)), [len(m) for m in matrices]),
        starts=np.searchsorted(features, np.arange(first + 1)),
        states=chosen,
        factors=factors,
        noise=(EDGE_SIGMA * resolutions) ** 2,
        areas=np.array([view.area for view in views]) * resolutions**2,
        basis=basis,
    )


def _ray_bases(view: Sighting) -> Floats:
    """Return two unit vectors (N, 2, 3) perpendicular to each feature's ray."""
    first = unit(np.cross(view.camera_from_object[1, :3], view.rays))
    return np.stack([first, np.cross(view.rays, first)], axis=1)


@kernel
def _candidate_pairs(
    features: PointFeatures, rays: Floats, planes: Floats, projection: Floats,
    means: Floats, tangents: Floats, shown: Integers,
) -> tuple[Integers, Integers, Floats]:  # fmt: skip
    """Return the feature, state and direction factor of every pair within the gate in one view."""
    rows, columns = features.starts.shape[0], features.starts.shape[1] - 1
    capacity = len(shown) * int(2 * GATE_RADIUS + 1) ** 2
    found, states = np.empty(capacity, np.int32), np.empty(capacity, np.int32)
    factors, count = np.empty(capacity), 0
    for state in shown:
        x, y = project(projection, means[state])
        left, right = cell_of(x - GATE_RADIUS, columns), cell_of(x + GATE_RADIUS, columns) + 1
        for row in range(cell_of(y - GATE_RADIUS, rows), cell_of(y + GATE_RADIUS, rows) + 1):
            for k in range(features.starts[row, left], features.starts[row, right]):
                dx, dy = features.points[k, 0] - x, features.points[k, 1] - y
                across = dx * features.normals[k, 0] + dy * features.normals[k, 1]
                sine2 = direction_sine2(tangents[state], rays[k], planes[k])
                close = dx * dx + dy * dy < GATE_RADIUS**2 and abs(across) < GATE_ACROSS
                if close and sine2 < (3 * DIRECTION_SIGMA) ** 2 and count < capacity:
                    directed = dot(planes[k], planes[k])
                    factors[count] = np.exp(directed * log_direction_ratio(sine2, DIRECTION_SIGMA))
                    found[count], states[count], count = k, state, count + 1
    return found[:count], states[:count], factors[:count]
