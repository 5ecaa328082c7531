"""The point mixture of range images: 3-D features of 3-D states, on the same density and EM."""

from collections.abc import Sequence

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.features.ranges import RangeFeatures, RangeImage, find_range_edges
from statrec_ros.geometry.directions import angles, blend, thinned
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, inverse, transform
from statrec_ros.points import em
from statrec_ros.points.learning.rounds import NODE_SPACING, fit_mixture, is_supported
from statrec_ros.points.learning.seeds import seed_states
from statrec_ros.points.learning.sweep import SweptFeatures
from statrec_ros.points.states import BLEND_WIDTH, SPACING, States
from statrec_ros.tasks import Progress

MIN_DEPTH_VIEWS = 8  # with depth; fewer leave most sides untaught
MIN_RANGE_STATES = 20  # fewer describe no part
RANGE_SIGMA = 0.5  # px; a feature is a whole pixel
CANDIDATES = 4  # nearest states that may have emitted a feature
TANGENT_SIGMA = 0.35  # rad between a feature's tangent and its state's


def in_object_frame(features: RangeFeatures, camera_from_object: Pose) -> RangeFeatures:
    """Return the features in the object frame, where the paper's density has I in place of R."""
    points = transform(inverse(camera_from_object), features.points)
    return RangeFeatures(points, features.tangents @ camera_from_object[:3, :3], features.lengths)


def in_box(features: RangeFeatures, part: Part) -> Flags:
    """Return which features of the object frame lie in the part's box, or on its faces."""
    return np.asarray(part.outside_by(features.points) < features.lengths)


def range_observations(
    features: RangeFeatures, views: Integers, states: States, basis: Floats, blur: float,
    volume: float,
) -> em.Observations:  # fmt: skip
    """Return object-frame features as EM's observations, with `blur` m of noise.

    The background is uniform over `volume`.
    """
    count, each = len(views), min(CANDIDATES, len(states.means))
    near = scipy.spatial.cKDTree(states.means).query(features.points, range(1, each + 1))[1]
    sines2 = 1 - np.einsum("nki,ni->nk", states.tangents[near], features.tangents) ** 2
    return em.Observations(
        values=features.points,
        matrices=np.tile(np.eye(3), (count, 1, 1)),
        weights=features.lengths / states.resolution,
        views=views,
        starts=each * np.arange(count + 1),
        states=near.ravel().astype(np.int32),
        factors=np.exp(-0.5 * sines2.ravel() / TANGENT_SIGMA**2) / TANGENT_SIGMA**2,
        noise=np.full(len(basis), blur**2),
        areas=np.full(len(basis), volume),
        basis=basis,
    )


def learn_range_states(views: Sequence[View], part: Part, progress: Progress) -> States | None:
    """Learn the states of the range edges in the box. None if too few views show any."""
    found = ((view, _part_features(view, part)) for view in views)
    seen = {view: features for view, features in found if features and len(features.points)}
    if len(seen) < MIN_DEPTH_VIEWS:
        return None
    directions = np.array([part.direction_to_camera(view.camera_from_object) for view in seen])
    nodes = directions[thinned(angles(directions, directions), NODE_SPACING)]
    basis = blend(directions, nodes, BLEND_WIDTH)
    features = RangeFeatures._make(map(np.concatenate, zip(*seen.values(), strict=True)))
    numbers = np.repeat(np.arange(len(seen)), [len(each.points) for each in seen.values()])
    resolution = float(np.median(features.lengths))
    swept = SweptFeatures(
        points=features.points, tangents=features.tangents, views=numbers,
        votes=_neighbor_counts(features.points, SPACING * resolution / 2),
    )  # fmt: skip
    states = seed_states(swept, resolution, basis, nodes)
    if len(states.means) < MIN_RANGE_STATES:
        return None
    volume = float(np.prod(part.size))
    data = range_observations(features, numbers, states, basis, RANGE_SIGMA * resolution, volume)
    mixture = fit_mixture(data, states, progress)
    learned = States(
        mixture.means, mixture.covariances, states.tangents, mixture.weights.T, nodes, resolution
    ).subset(is_supported(states, em.expect(data, mixture).counts))
    return learned if len(learned.means) >= MIN_RANGE_STATES else None


def _part_features(view: View, part: Part) -> RangeFeatures | None:
    if view.depth is None:
        return None
    edges = find_range_edges(RangeImage.of(view.depth, view.camera))
    own = in_object_frame(edges, view.camera_from_object)
    return own.subset(in_box(own, part))


def _neighbor_counts(points: Floats, reach: float) -> Floats:
    """Return how many features lie near each. States start where the views agree most."""
    tree = scipy.spatial.cKDTree(points)
    return np.asarray(tree.query_ball_point(points, reach, return_length=True), float)
