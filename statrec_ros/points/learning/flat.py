"""Learning states that lie in one plane: a ray's depth is known, so nothing has to be swept."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.directions import spaced
from statrec_ros.geometry.vectors import unit
from statrec_ros.points.learning.pairing import ray_observations
from statrec_ros.points.learning.rounds import fit_mixture
from statrec_ros.points.learning.seeds import seed_states
from statrec_ros.points.learning.sightings import Sighting
from statrec_ros.points.learning.sweep import SweptFeatures
from statrec_ros.points.states import BLEND_WIDTH, SPACING, States
from statrec_ros.tasks import ignore_progress

UP = np.array([[0.0, 0.0, 1.0]])
WALL_PROBE = 3.0  # times the face's points' spacing, which is well clear of its outline
BOTTOM_EDGE_SHARE = 0.7  # of an outline's weight; a wall is more often like the face than the table
MIN_FLAT_WEIGHT = 0.3  # of a full state's weight; less is a glint, or the shadow of one lighting


def learn_flat_states(
    views: Sequence[Sighting], height: float, belongs: Callable[[Floats], Flags]
) -> States:
    """Learn the states of the edges in the plane z = `height`.

    `belongs` selects the part's own among points (N, 3). At least two views have to show a state.
    """
    edges = [s.subset(s.features.is_edge & belongs(_plane_intersections(s, height))) for s in views]
    swept = SweptFeatures(
        points=np.concatenate([_plane_intersections(view, height) for view in edges]),
        tangents=unit(np.cross(np.concatenate([view.planes for view in edges]), UP)),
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
    return states.subset(mixture.weights[0] > MIN_FLAT_WEIGHT * SPACING)


def with_walls(states: States, face: Floats, thickness: float) -> States:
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
    directions = spaced(BLEND_WIDTH)
    directions = directions[directions[:, 2] > 0]
    outwards = normals * (ahead * 1 - behind)[:, None]
    bottom = BOTTOM_EDGE_SHARE * states.weights * (outwards @ directions.T > 0)
    tops = replace(states, weights=states.weights - bottom, directions=directions)
    below = replace(tops, means=states.means - thickness * UP, weights=bottom)
    return tops.joined(below.subset(ahead != behind))


def _plane_intersections(view: Sighting, height: float) -> Floats:
    """Return the points (N, 3) where the features' rays meet the plane z = `height`."""
    origin, rays = view.origin, view.rays
    return np.asarray(origin + rays * (height - origin[2]) / rays[:, 2:])
