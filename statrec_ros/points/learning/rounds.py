"""Learning states from taught views: sweep, cluster, then EM in rounds."""

from collections.abc import Sequence

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.directions import angles, blend, thinned
from statrec_ros.geometry.part import Part
from statrec_ros.points import em
from statrec_ros.points.learning.pairing import ray_observations
from statrec_ros.points.learning.seeds import seed_states
from statrec_ros.points.learning.sightings import Sighting
from statrec_ros.points.learning.sweep import sweep_depths
from statrec_ros.points.states import BLEND_WIDTH, SPACING, States
from statrec_ros.tasks import Progress, part_of

SWEEP_RADIUS = 0.65  # box diagonals from its center, within which depths are tried
NODE_SPACING = np.radians(9.0)  # closer views add little parallax, and no new side
ROUNDS = 3  # between rounds, weak states go and the others find their features anew
ITERATIONS = 6  # a round
SUBSAMPLE_ABOVE = 70_000  # features; of more, early rounds take every second one
MIN_SUPPORT = 2.0  # views' worth of features that a state has to explain
TANGENT_INERTIA = 0.05  # of a state's features; holds the tangent where the views leave it open


def learn_states(views: Sequence[Sighting], part: Part, progress: Progress) -> States:
    """Learn the states of all that is rigid in and around the box, the table included."""
    edges = [view.subset(view.features.is_edge) for view in views]
    corners = [view.subset(~view.features.is_edge) for view in views]
    states = _learn_one_kind(edges, part, part_of(progress, 0, 0.95))
    return states.joined(_learn_one_kind(corners, part, part_of(progress, 0.95, 1)))


def _learn_one_kind(views: Sequence[Sighting], part: Part, progress: Progress) -> States:
    """Learn the states behind features of one kind: edges or corners."""
    directions = np.array([view.direction for view in views])
    nodes = thinned(angles(directions, directions), NODE_SPACING)
    resolutions = np.array([view.resolution for view in views])
    resolution = float(np.median(resolutions))
    basis = blend(directions, directions[nodes], BLEND_WIDTH)
    spread = [views[node] for node in nodes]
    swept = sweep_depths(
        spread, np.array(part.center), SWEEP_RADIUS * part.diameter, part_of(progress, 0, 0.4)
    )
    states = seed_states(swept, resolution, basis[nodes], directions[nodes])
    if states.is_edge.any():  # a nearer view sees an edge longer
        basis = basis * (resolution / resolutions)[:, None]
    plenty = sum(len(view.rays) for view in views) > SUBSAMPLE_ABOVE
    sample = [view.halved() for view in views] if plenty else views
    for index in range(ROUNDS):
        start = 0.4 + 0.6 * index / ROUNDS
        some = views if index == ROUNDS - 1 else sample
        states = _em_round(some, states, basis, part_of(progress, start, start + 0.6 / ROUNDS))
    return states


def _em_round(
    views: Sequence[Sighting], states: States, basis: Floats, progress: Progress
) -> States:
    """Run EM at a fixed number of states; then refit the tangents, and remove weak states."""
    data = ray_observations(views, states, basis)
    mixture = fit_mixture(data, states, progress)
    sums = em.expect(data, mixture)
    shares = scipy.sparse.csr_array(
        (sums.responsibilities, data.states, data.starts), (len(data.values), len(states.means))
    )
    planes = np.concatenate([view.planes for view in views])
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


def fit_mixture(data: em.Observations, states: States, progress: Progress) -> em.Mixture:
    """Return the mixture after `ITERATIONS` of EM, started from these states."""
    weights = states.weights.T.copy()
    mixture = em.Mixture(
        states.means, states.covariances, weights, em.starting_background(data, weights)
    )
    for iteration in range(ITERATIONS):
        progress(iteration / ITERATIONS, "EM")
        mixture = em.iterate(data, mixture)
    return mixture


def is_supported(states: States, counts: Floats) -> Flags:
    """Return which states explain features in enough views, given their `counts` (V, L)."""
    full = np.where(states.is_edge, 0.5 * SPACING, 1.0)
    return np.asarray(np.minimum(counts / full, 1).sum(axis=0) > MIN_SUPPORT)


def _fitted_tangents(tangents: Floats, scatter: Floats) -> Floats:
    """Return the direction that lies best in each state's features' planes, of scatter (L, 9)."""
    scatter = scatter.reshape(-1, 3, 3)
    inertia = TANGENT_INERTIA * np.trace(scatter, axis1=1, axis2=2)[:, None, None] + em.TINY
    least = np.linalg.eigh(scatter - inertia * _outer(tangents))[1][:, :, 0]
    return least * tangents.any(axis=1, keepdims=True)


def _outer(vectors: Floats) -> Floats:
    return vectors[:, :, None] * vectors[:, None]
