"""The point mixture of range images: 3-D features of 3-D states, on the same density and EM.

Its per-axis search (section 5.2) has three axes, and no scale. Along an axis of space, a
feature's coordinate is o = r . c + t. A region's histogram is scored against the part's 1-D
density for every aspect, every r and every t by one matrix product, and each axis is a task. The
two axes across the line of sight have their r in the aspect's plane, a quarter turn apart. The
third is the line of sight, whose r is the aspect's own direction.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.features.range_image import RangeFeatures, RangeImage, find_range_edges
from statrec_ros.geometry.directions import (
    blend_weights,
    look_at_rotations,
    pairwise_angles,
    thin_out,
)
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import (
    Pose,
    apply_step,
    from_rpy,
    inverse,
    point_jacobians,
    rigid,
    transform,
)
from statrec_ros.geometry.vectors import unit_vectors
from statrec_ros.point_mixture import em
from statrec_ros.point_mixture.aspects import ViewTemplates
from statrec_ros.point_mixture.axis_search import BACKGROUND, ROLLS
from statrec_ros.point_mixture.initialization import SweptFeatures, seed_states
from statrec_ros.point_mixture.learning import NODE_SPACING, fit_mixture, is_supported
from statrec_ros.point_mixture.states import BLEND_WIDTH, MIN_WEIGHT, STATE_SPACING, States
from statrec_ros.tasks import Progress, RunAll

MIN_DEPTH_VIEWS = 8  # with depth; fewer leave most sides untaught
MIN_RANGE_STATES = 20  # fewer describe no part
RANGE_SIGMA = 0.5  # px; a feature is a whole pixel
CANDIDATES = 4  # nearest states that may have emitted a feature
TANGENT_SIGMA = 0.35  # rad between a feature's tangent and its state's

BINS = 40  # along an axis; a sixteenth of the box's radius each
EXTENT = 1.25  # box radii on either side of the centroid
BIN_SIGMA = 0.9  # bins by which a state's density is widened, for what the grid leaves out
OFFSETS = np.arange(-3, 4)  # bins by which missing and foreign edges move the centroid
SLANTS = 3  # classes of an edge's angle with the axis, each with a density of its own
_ROLL_MATRICES = np.array(
    [from_rpy((0, 0, 0), 0, 0, 2 * np.pi * k / ROLLS)[:3, :3] for k in range(ROLLS)]
)

CLUTTER_RATIO = 0.3  # of the part's features, the number of outliers expected in its box
ALONG_EDGE_WEIGHT = 0.05  # of a state's precision; more would only slow the steps down


def in_object_frame(features: RangeFeatures, camera_from_object: Pose) -> RangeFeatures:
    """Return the features in the object frame, where the paper's density has I in place of R."""
    points = transform(inverse(camera_from_object), features.points)
    return RangeFeatures(points, features.tangents @ camera_from_object[:3, :3], features.lengths)


def features_in_box(features: RangeFeatures, part: Part) -> Flags:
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
    nodes = directions[thin_out(pairwise_angles(directions, directions), NODE_SPACING)]
    basis = blend_weights(directions, nodes, BLEND_WIDTH)
    features = RangeFeatures._make(map(np.concatenate, zip(*seen.values(), strict=True)))
    numbers = np.repeat(np.arange(len(seen)), [len(each.points) for each in seen.values()])
    resolution = float(np.median(features.lengths))
    swept = SweptFeatures(
        points=features.points, tangents=features.tangents, views=numbers,
        votes=_neighbor_counts(features.points, STATE_SPACING * resolution / 2),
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
    return own.subset(features_in_box(own, part))


def _neighbor_counts(points: Floats, reach: float) -> Floats:
    """Return how many features lie near each. States start where the views agree most."""
    tree = scipy.spatial.cKDTree(points)
    return np.asarray(tree.query_ball_point(points, reach, return_length=True), float)


class RangeTable(NamedTuple):
    """A part's 1-D densities along axes of space, as log ratios to a uniform one."""

    across: Floats  # (A, ROLLS, SLANTS * BINS)
    along: Floats  # (A, 1, SLANTS * BINS) the line of sight
    rotations: Floats  # (A, 3, 3) camera_from_object
    centroids: Floats  # (A, 3) in the object frame
    pitch: float  # m a bin


def range_table(templates: ViewTemplates) -> RangeTable:
    """Return the part's 1-D densities: every aspect's states, projected on every axis."""
    pitch, centroids = 2 * EXTENT * templates.box.radius / BINS, templates.means.mean(axis=2)
    axes = np.concatenate([_ROLL_MATRICES[:, 0], [(0, 0, 1)]]) @ templates.rotations
    coordinates = axes @ (templates.means - centroids[..., None]) / pitch
    densities = scipy.ndimage.gaussian_filter1d(
        _histograms(coordinates, axes @ templates.tangents), BIN_SIGMA
    ).reshape(*axes.shape[:2], -1)
    ratios = np.log(BACKGROUND + (1 - BACKGROUND) * densities * SLANTS * BINS, dtype=np.float32)
    return RangeTable(ratios[:, :-1].copy(), ratios[:, -1:], templates.rotations, centroids, pitch)


def search_range_axes(
    region: RangeFeatures, table: RangeTable, count: int, run_all: RunAll
) -> list[Pose]:
    """Return the likeliest `camera_from_object` for a region that holds one part, best first."""
    centroid = region.points.mean(axis=0)
    axes = look_at_rotations(-unit_vectors(centroid)[None])[0]
    coordinates = axes @ (region.points - centroid).T / table.pitch
    tables = table.across, table.across, table.along
    columns = zip(coordinates, axes @ region.tangents.T, tables, strict=True)
    (x, tx), (y, ty), (z, tz) = run_all([partial(_search_axis, *column) for column in columns])
    y, ty = np.roll(y, ROLLS // 4, axis=1), np.roll(ty, ROLLS // 4, axis=1)
    sums = x + y + z
    peaks = (sums > np.roll(sums, 1, axis=1)) & (sums >= np.roll(sums, -1, axis=1))
    poses = []
    for aspect, roll in np.argwhere(peaks)[np.argsort(-sums[peaks])[:count]]:
        rotation = axes.T @ _ROLL_MATRICES[roll] @ table.rotations[aspect]
        shift = table.pitch * np.array([tx[aspect, roll], ty[aspect, roll], tz[aspect, 0]]) @ axes
        poses.append(rigid(rotation, centroid + shift - rotation @ table.centroids[aspect]))
    return poses


def _search_axis(
    coordinates: Floats, cosines: Floats, log_ratios: Floats
) -> tuple[Floats, Integers]:
    """Return the best mean log ratio for each aspect and r, and the offset that has it."""
    histograms = _histograms(coordinates - OFFSETS[:, None], cosines).reshape(len(OFFSETS), -1)
    scores = log_ratios @ histograms.T.astype(np.float32)
    return scores.max(axis=2), OFFSETS[scores.argmax(axis=2)]


def _histograms(coordinates: Floats, cosines: Floats) -> Floats:
    """Return the shares (..., SLANTS, BINS) of points (..., N), by slant and by coordinate."""
    shape, size = coordinates.shape[:-1], SLANTS * BINS
    bins = (coordinates + BINS / 2).clip(0, BINS - 1).astype(int)
    slant = (np.abs(cosines) * SLANTS - 0.5).clip(0, SLANTS - 1.001)
    cells = size * np.arange(np.prod(shape)).reshape(*shape, 1) + BINS * slant.astype(int) + bins
    upper = np.broadcast_to(slant % 1, cells.shape).ravel()
    counts = np.bincount(cells.ravel(), 1 - upper, size * math.prod(shape))
    counts += np.bincount(cells.ravel() + BINS, upper, len(counts))
    return counts.reshape(*shape, SLANTS, BINS) / coordinates.shape[-1]


class RangeFit(NamedTuple):
    """A pose that is refined on 3-D features, and its score."""

    pose: Pose  # camera_from_object
    log_ratio: float  # against the background alone


def fit_range_pose(
    features: RangeFeatures, states: States, part: Part, pose: Pose, blurs: Sequence[float]
) -> RangeFit:
    """Refine a pose by one EM step at each blur, in px. It is scored before the last step."""
    rates = states.rates(part.direction_to_camera(pose))
    shown = rates >= min(MIN_WEIGHT, float(rates.max()))
    states, rates, volume = states.subset(shown), rates[shown], float(np.prod(part.size))
    background = CLUTTER_RATIO * rates.sum() + em.TINY
    mixture = em.Mixture(states.means, states.covariances, rates[None], np.array([background]))
    views, moves = np.zeros(len(features.points), int), point_jacobians(states.means)
    along = states.tangents[:, :, None] * states.tangents[:, None]
    across, damping = np.eye(3) - along, np.diag([part.diameter**-2] * 3 + [1.0] * 3)
    for blur in blurs:
        own = in_object_frame(features, pose)
        data = range_observations(
            own, views, states, np.ones((1, 1)), blur * states.resolution, volume
        )
        sums = em.expect(data, mixture)
        precisions = (
            across @ sums.precisions @ across + ALONG_EDGE_WEIGHT * along @ sums.precisions @ along
        )
        curvature = np.sum(moves.transpose(0, 2, 1) @ precisions @ moves, axis=0) + damping
        pulls = (across + ALONG_EDGE_WEIGHT * along) @ sums.pulls[..., None]
        step = np.linalg.solve(curvature, np.sum(moves * pulls, axis=(0, 1)))
        pose = pose @ apply_step(np.eye(4), step)
    alone = data.weights.sum() * np.log(background / volume) - background
    return RangeFit(pose, sums.log_likelihood - alone)
