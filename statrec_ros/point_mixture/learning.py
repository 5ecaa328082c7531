"""Learning states from training views: initialization, then rounds of EM.

The states of a flat part lie in a known plane, so their depths need no sweep.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.directions import (
    blend_weights,
    pairwise_angles,
    spaced_directions,
    thin_out,
)
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.vectors import unit_vectors
from statrec_ros.point_mixture import em
from statrec_ros.point_mixture.initialization import SweptFeatures, seed_states, sweep_depths
from statrec_ros.point_mixture.states import BLEND_WIDTH, STATE_SPACING, States
from statrec_ros.point_mixture.training_views import ViewFeatures, ray_observations
from statrec_ros.tasks import Progress, ignore_progress, sub_progress

SWEEP_RADIUS = 0.65  # box diagonals from its center, within which depths are tried
NODE_SPACING = np.radians(9.0)  # closer views add little parallax, and no new side
ROUNDS = 3  # between rounds, weak states go and the others find their features anew
ITERATIONS = 6  # a round
SUBSAMPLE_ABOVE = 70_000  # features; of more, early rounds take every second one
MIN_SUPPORT = 2.0  # views' worth of features that a state has to explain
TANGENT_INERTIA = 0.05  # of a state's features; holds the tangent where the views leave it open

UP = np.array([[0.0, 0.0, 1.0]])
WALL_PROBE = 3.0  # times the face's points' spacing, which is well clear of its outline
BOTTOM_EDGE_SHARE = 0.7  # of an outline's weight; a wall is more often like the face than the table
MIN_FLAT_WEIGHT = 0.3  # of a full state's weight; less is a glint, or the shadow of one lighting


def learn_states(views: Sequence[ViewFeatures], part: Part, progress: Progress) -> States:
    """Learn the states of all that is rigid in and around the box, the table included."""
    edges = [view.subset(view.features.is_edge) for view in views]
    corners = [view.subset(~view.features.is_edge) for view in views]
    states = _learn_one_kind(edges, part, sub_progress(progress, 0, 0.95))
    return states.joined(_learn_one_kind(corners, part, sub_progress(progress, 0.95, 1)))


def _learn_one_kind(views: Sequence[ViewFeatures], part: Part, progress: Progress) -> States:
    """Learn the states behind features of one kind: edges or corners."""
    directions = np.array([view.direction for view in views])
    nodes = thin_out(pairwise_angles(directions, directions), NODE_SPACING)
    resolutions = np.array([view.resolution for view in views])
    resolution = float(np.median(resolutions))
    basis = blend_weights(directions, directions[nodes], BLEND_WIDTH)
    spread = [views[node] for node in nodes]
    swept = sweep_depths(
        spread, np.array(part.center), SWEEP_RADIUS * part.diameter, sub_progress(progress, 0, 0.4)
    )
    states = seed_states(swept, resolution, basis[nodes], directions[nodes])
    if states.is_edge.any():  # a nearer view sees an edge longer
        basis = basis * (resolution / resolutions)[:, None]
    plenty = sum(len(view.rays) for view in views) > SUBSAMPLE_ABOVE
    sample = [view.halved() for view in views] if plenty else views
    for index in range(ROUNDS):
        start = 0.4 + 0.6 * index / ROUNDS
        some = views if index == ROUNDS - 1 else sample
        states = _em_round(some, states, basis, sub_progress(progress, start, start + 0.6 / ROUNDS))
    return states


def _em_round(
    views: Sequence[ViewFeatures], states: States, basis: Floats, progress: Progress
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
    rise = np.divide(mixture.history, max(float(data.weights.sum()), 1))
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
    full = np.where(states.is_edge, 0.5 * STATE_SPACING, 1.0)
    return np.asarray(np.minimum(counts / full, 1).sum(axis=0) > MIN_SUPPORT)


def _fitted_tangents(tangents: Floats, scatter: Floats) -> Floats:
    """Return the direction that lies best in each state's features' planes, of scatter (L, 9)."""
    scatter = scatter.reshape(-1, 3, 3)
    inertia = TANGENT_INERTIA * np.trace(scatter, axis1=1, axis2=2)[:, None, None] + em.TINY
    least = np.linalg.eigh(scatter - inertia * _outer(tangents))[1][:, :, 0]
    return least * tangents.any(axis=1, keepdims=True)


def _outer(vectors: Floats) -> Floats:
    return vectors[:, :, None] * vectors[:, None]


def learn_flat_states(
    views: Sequence[ViewFeatures], height: float, belongs: Callable[[Floats], Flags]
) -> States:
    """Learn the states of the edges in the plane z = `height`.

    `belongs` selects the part's own among points (N, 3). At least two views have to show a state.
    """
    edges = [s.subset(s.features.is_edge & belongs(_plane_intersections(s, height))) for s in views]
    swept = SweptFeatures(
        points=np.concatenate([_plane_intersections(view, height) for view in edges]),
        tangents=unit_vectors(np.cross(np.concatenate([view.planes for view in edges]), UP)),
        votes=np.concatenate([view.features.weights for view in edges]),
        views=np.repeat(np.arange(len(edges)), [len(view.rays) for view in edges]),
    )
    basis = np.ones((len(edges), 1))
    states = seed_states(swept, edges[0].resolution, basis, UP)
    if not len(states.means):
        return states
    mixture = fit_mixture(ray_observations(edges, states, basis), states, ignore_progress)
    means = np.column_stack([mixture.means[:, :2], states.means[:, 2]])
    states = replace(
        states, means=means, covariances=mixture.covariances, weights=mixture.weights.T
    )
    return states.subset(mixture.weights[0] > MIN_FLAT_WEIGHT * STATE_SPACING)


def add_bottom_edges(states: States, face: Floats, thickness: float) -> States:
    """Add the bottom edges of the walls below the outline, for the directions that show them.

    The points (N, 3) of `face` fill the outline. The edges at a wall's top and foot share a weight:
    the light decides which of them shows, and on a thin part they run together.
    """
    tree, normals = scipy.spatial.KDTree(face), np.cross(states.tangents, UP)
    pitch = float(np.median(tree.query(face, 2)[0][:, 1]))
    ahead, behind = (
        tree.query(states.means + side * WALL_PROBE * pitch * normals)[0] > pitch
        for side in (1, -1)
    )
    directions = spaced_directions(BLEND_WIDTH)
    directions = directions[directions[:, 2] > 0]
    outwards = normals * (ahead * 1 - behind)[:, None]
    bottom = BOTTOM_EDGE_SHARE * states.weights * (outwards @ directions.T > 0)
    tops = replace(states, weights=states.weights - bottom, directions=directions)
    below = replace(tops, means=states.means - thickness * UP, weights=bottom)
    return tops.joined(below.subset(ahead != behind))


def _plane_intersections(view: ViewFeatures, height: float) -> Floats:
    """Return the points (N, 3) where the features' rays meet the plane z = `height`."""
    origin, rays = view.origin, view.rays
    return np.asarray(origin + rays * (height - origin[2]) / rays[:, 2:])
