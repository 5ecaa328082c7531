"""Learning states from taught views: sweep, cluster, then EM in rounds."""

from collections.abc import Sequence

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.directions import angles, blend, thinned
from statrec_ros.geometry.part import Part
from statrec_ros.points import em
from statrec_ros.points.learning.pairing import observations
from statrec_ros.points.learning.seeds import seed_states
from statrec_ros.points.learning.sightings import Sighting
from statrec_ros.points.learning.sweep import sweep
from statrec_ros.points.states import BLEND_WIDTH, SPACING, States
from statrec_ros.tasks import Progress, part_of

SURROUNDINGS = 0.65  # box diagonals from its centre, within which depths are tried
NODE_SPACING = np.radians(9.0)  # closer views add little parallax, and no new side
ROUNDS = 3  # between rounds, weak states go and the others find their features anew
ITERATIONS = 6  # a round
ENOUGH = 70_000  # features; of more, the rounds before the last take every second one
LEAST_SUPPORT = 2.0  # views' worth of features that a state has to explain
TANGENT_INERTIA = 0.05  # of a state's features; holds the tangent where the views leave it open


def learn_states(sightings: Sequence[Sighting], part: Part, progress: Progress) -> States:
    """The states of all that is rigid in and around the box, the table included."""
    edges = [sighting.subset(sighting.features.is_edge) for sighting in sightings]
    corners = [sighting.subset(~sighting.features.is_edge) for sighting in sightings]
    return _learn(edges, part, part_of(progress, 0, 0.95)).joined(
        _learn(corners, part, part_of(progress, 0.95, 1))
    )


def _learn(sightings: Sequence[Sighting], part: Part, progress: Progress) -> States:
    """The states behind features of one kind."""
    directions = np.array([sighting.direction for sighting in sightings])
    nodes = thinned(angles(directions, directions), NODE_SPACING)
    resolutions = np.array([sighting.resolution for sighting in sightings])
    resolution = float(np.median(resolutions))
    basis = blend(directions, directions[nodes], BLEND_WIDTH)
    spread = [sightings[node] for node in nodes]
    swept = sweep(
        spread, np.array(part.center), SURROUNDINGS * part.diameter, part_of(progress, 0, 0.4)
    )
    states = seed_states(swept, resolution, basis[nodes], directions[nodes])
    if states.is_edge.any():  # a nearer view sees an edge longer
        basis = basis * (resolution / resolutions)[:, None]
    plenty = sum(len(sighting.rays) for sighting in sightings) > ENOUGH
    sample = [sighting.halved() for sighting in sightings] if plenty else sightings
    for index in range(ROUNDS):
        start = 0.4 + 0.6 * index / ROUNDS
        some = sightings if index == ROUNDS - 1 else sample
        states = _round(some, states, basis, part_of(progress, start, start + 0.6 / ROUNDS))
    return states


def _round(
    sightings: Sequence[Sighting], states: States, basis: Floats, progress: Progress
) -> States:
    """EM at a fixed number of states; then new tangents, and the removal of weak states."""
    data = observations(sightings, states, basis)
    mixture = fitted_mixture(data, states, progress)
    sums = em.expect(data, mixture)
    shares = scipy.sparse.csr_array(
        (sums.responsibilities, data.states, data.starts), (len(data.values), len(states.means))
    )
    planes = np.concatenate([sighting.planes for sighting in sightings])
    tangents = _fitted_tangents(states.tangents, shares.T @ _outer(planes).reshape(-1, 9))
    rise = np.divide(mixture.history, max(data.weights.sum(), 1))
    fitted = States(
        mixture.means,
        mixture.covariances,
        tangents,
        mixture.weights.T,
        states.directions,
        states.resolution,
        (*states.history, tuple(rise.tolist())),
    )
    return fitted.subset(is_supported(states, sums.counts))


def fitted_mixture(data: em.Observations, states: States, progress: Progress) -> em.Mixture:
    """A round of EM, started from these states."""
    weights = states.weights.T.copy()
    mixture = em.Mixture(
        states.means, states.covariances, weights, em.starting_background(data, weights)
    )
    for iteration in range(ITERATIONS):
        progress(iteration / ITERATIONS, "EM")
        mixture = em.iterate(data, mixture)
    return mixture


def is_supported(states: States, counts: Floats) -> Flags:
    """Which states explain features in enough views, given their `counts` (V, L) in each."""
    full = np.where(states.is_edge, 0.5 * SPACING, 1.0)
    return np.asarray(np.minimum(counts / full, 1).sum(axis=0) > LEAST_SUPPORT)


def _fitted_tangents(tangents: Floats, scatter: Floats) -> Floats:
    """The direction that lies best in the planes of a state's features, whose scatter is (L, 9)."""
    scatter = scatter.reshape(-1, 3, 3)
    inertia = TANGENT_INERTIA * np.trace(scatter, axis1=1, axis2=2)[:, None, None] + em.TINY
    least = np.linalg.eigh(scatter - inertia * _outer(tangents))[1][:, :, 0]
    return least * tangents.any(axis=1, keepdims=True)


def _outer(vectors: Floats) -> Floats:
    return vectors[:, :, None] * vectors[:, None]
