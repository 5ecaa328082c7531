"""Taught features as EM's observations, each with the states that may have emitted it."""

from collections.abc import Sequence

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import kernel
from statrec_ros.features.points import PointFeatures, cell_of
from statrec_ros.geometry.vectors import dot, project, unit
from statrec_ros.points.density import DIRECTION_SIGMA, log_direction_ratio, misalignment
from statrec_ros.points.em import Observations
from statrec_ros.points.learning.sightings import Sighting
from statrec_ros.points.states import SPACING, States

NOISE = 0.25  # px; an edge point's own error
REACH = 1.3 * SPACING  # px from a state; beyond it, the state's density is negligible
REACH_ACROSS = 3.0  # px, likewise
FAINTEST_WEIGHT = 0.01  # features a view


def observations(sightings: Sequence[Sighting], states: States, basis: Floats) -> Observations:
    """Project orthographically along each feature's own ray, which is exact under perspective."""
    pairs, first = [], 0
    for sighting, rates in zip(sightings, basis @ states.weights.T, strict=True):
        features, chosen, factors = _candidates(
            sighting.features, sighting.rays, sighting.planes, sighting.projection,
            states.means, states.tangents, np.flatnonzero(rates > FAINTEST_WEIGHT),
        )  # fmt: skip
        order = np.argsort(features, kind="stable")
        pairs.append((features[order] + first, chosen[order], factors[order]))
        first += len(sighting.rays)
    features, chosen, factors = (np.concatenate(column) for column in zip(*pairs, strict=True))
    matrices = [_across(sighting) for sighting in sightings]
    resolutions = np.array([sighting.resolution for sighting in sightings])
    return Observations(
        values=np.concatenate([m @ s.origin for m, s in zip(matrices, sightings, strict=True)]),
        matrices=np.concatenate(matrices),
        weights=np.concatenate([sighting.features.weights for sighting in sightings]),
        views=np.repeat(np.arange(len(sightings)), [len(m) for m in matrices]),
        starts=np.searchsorted(features, np.arange(first + 1)),
        states=chosen,
        factors=factors,
        noise=(NOISE * resolutions) ** 2,
        areas=np.array([sighting.area for sighting in sightings]) * resolutions**2,
        basis=basis,
    )


def _across(sighting: Sighting) -> Floats:
    """Two unit vectors (N, 2, 3) square to each feature's ray."""
    first = unit(np.cross(sighting.camera_from_object[1, :3], sighting.rays))
    return np.stack([first, np.cross(sighting.rays, first)], axis=1)


@kernel
def _candidates(
    features: PointFeatures, rays: Floats, planes: Floats, projection: Floats,
    means: Floats, tangents: Floats, shown: Integers,
) -> tuple[Integers, Integers, Floats]:  # fmt: skip
    """The feature, state and direction factor of every pair that is within reach in one view."""
    rows, columns = features.starts.shape[0], features.starts.shape[1] - 1
    most = len(shown) * int(2 * REACH + 1) ** 2
    found, states, factors = np.empty(most, np.int32), np.empty(most, np.int32), np.empty(most)
    count = 0
    for state in shown:
        x, y = project(projection, means[state])
        left, right = cell_of(x - REACH, columns), cell_of(x + REACH, columns) + 1
        for row in range(cell_of(y - REACH, rows), cell_of(y + REACH, rows) + 1):
            for k in range(features.starts[row, left], features.starts[row, right]):
                dx, dy = features.points[k, 0] - x, features.points[k, 1] - y
                across = dx * features.normals[k, 0] + dy * features.normals[k, 1]
                sine2 = misalignment(tangents[state], rays[k], planes[k])
                close = dx * dx + dy * dy < REACH**2 and abs(across) < REACH_ACROSS
                if close and sine2 < (3 * DIRECTION_SIGMA) ** 2 and count < most:
                    directed = dot(planes[k], planes[k])
                    factors[count] = np.exp(directed * log_direction_ratio(sine2, DIRECTION_SIGMA))
                    found[count], states[count], count = k, state, count + 1
    return found[:count], states[:count], factors[:count]
