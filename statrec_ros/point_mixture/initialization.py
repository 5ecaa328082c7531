"""The initial states, which the paper leaves open: a depth sweep, then greedy clustering.

Each feature's ray is swept through the part's surroundings. At the right depth, the neighboring
views show a feature too, which fits the same 3-D tangent and has the same color on one side; the
other side of an outline is background. Each cluster of the resulting points starts one state.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from statrec_ros.arrays import Floats, Integers
from statrec_ros.features.points import side_pixels
from statrec_ros.features.pyramid import LOG_LEVELS
from statrec_ros.geometry.directions import nearest_directions
from statrec_ros.geometry.vectors import cross, dot, project, unit_vectors
from statrec_ros.jit.decorators import inline_kernel, kernel
from statrec_ros.point_mixture.density import DIRECTION_SIGMA, direction_sine2, gaussian_approx
from statrec_ros.point_mixture.states import STATE_SPACING, States
from statrec_ros.point_mixture.training_views import ViewFeatures
from statrec_ros.tasks import Progress

VOTING_VIEWS = 7  # views that vote on a depth
MAX_RAYS = 1500  # a view; more only repeat their neighbors on the contour
MIN_VOTES = 0.3  # chance alone gives less, even in dense clutter
DEPTH_STEP = 1.5  # px; a neighbor some 25 degrees away sees well under half of it
OFFSET_SIGMA = 0.9  # px; allows for the robot's error and for outlines that slide on curves
COLOR_SIGMA = 0.2  # in log brightness
COLOR_MISMATCH_VOTE = 0.35  # of a feature whose sides both differ, as they may on bare metal
SLANTS = np.radians(np.arange(-75.0, 76.0, 10.0))  # of a tangent, out of the image plane
SLANT_COSINES, SLANT_SINES = np.cos(SLANTS), np.sin(SLANTS)
LOOKUP_RADIUS = 2  # px within which a feature is looked for

SEED_RADIUS = 0.75 * STATE_SPACING + 0.5  # px from a cluster's first feature; sets the spacing
SEED_RADIUS_ACROSS = 2.2  # px across an edge within which swept features are the same thing
MIN_TANGENT_COSINE = np.cos(np.radians(35.0))  # loose, since a swept tangent's slant is rough
MIN_SEED_VIEWS = 2  # each of which has the votes of its own neighbors behind it
ACROSS_SIGMA = 0.7  # px
ALONG_SIGMA = 0.5 * STATE_SPACING  # px; neighboring states then add up to an even line


class SweptFeatures(NamedTuple):
    """Features in 3-D, each at the depth that most neighboring views agree with."""

    points: Floats  # (N, 3)
    tangents: Floats  # (N, 3), zero for corners
    votes: Floats  # (N,) the share of neighboring views that agree
    views: Integers  # (N,)


class _StackedFeatures(NamedTuple):
    """All views' features end to end, and a table from pixels to the nearest of them."""

    points: Floats  # (N, 2)
    normals: Floats  # (N, 2)
    rays: Floats  # (N, 3)
    planes: Floats  # (N, 3)
    sides: Floats  # (N, 2, 3) log color against and along the normal
    nearest: Integers  # (views, height, width), -1 where none is within reach
    projections: Floats  # (views, 3, 4) onto that table


def sweep_depths(
    views: Sequence[ViewFeatures], center: Floats, radius: float, progress: Progress
) -> SweptFeatures:
    """Find the depth of every feature, within `radius` of the depth of `center`."""
    stack = _stack_features(views)
    directions = np.array([seen.direction for seen in views])
    neighbors = nearest_directions(directions, VOTING_VIEWS)
    found, first = [], 0
    for view, seen in enumerate(views):
        progress(view / len(views), "Finding depths")
        count = len(seen.rays)
        offsets = np.arange(-radius, radius, DEPTH_STEP * seen.resolution)
        depths = np.linalg.norm(seen.origin - center) + offsets
        chosen = first + np.arange(0, count, -(-count // MAX_RAYS) or 1)
        best = _best_depths(stack, chosen, seen.origin.copy(), depths, neighbors[view].copy())
        found.append((*best, np.full(len(chosen), view)))
        first += count
    swept = SweptFeatures._make(np.concatenate(column) for column in zip(*found, strict=True))
    return SweptFeatures._make(column[swept.votes > MIN_VOTES] for column in swept)


def _stack_features(views: Sequence[ViewFeatures]) -> _StackedFeatures:
    points, projections = [], []
    for seen in views:
        corner = np.floor(seen.features.points.min(axis=0, initial=1e6)) - LOOKUP_RADIUS - 1
        points.append(seen.features.points - corner)
        projections.append(seen.projection - np.outer([*corner, 0], seen.projection[2]))
    stacked = np.concatenate(points)
    width, height = stacked.max(axis=0, initial=0).astype(int) + LOOKUP_RADIUS + 2
    nearest = np.full((len(views), height, width), -1, np.int32)
    _mark_nearest(nearest, stacked, np.repeat(np.arange(len(points)), [len(p) for p in points]))
    return _StackedFeatures(
        stacked,
        np.concatenate([seen.features.normals for seen in views]),
        np.concatenate([seen.rays for seen in views]),
        np.concatenate([seen.planes for seen in views]),
        np.concatenate([_side_colors(seen) for seen in views]),
        nearest,
        np.array(projections),
    )


def _side_colors(seen: ViewFeatures) -> Floats:
    """Return the log colors (N, 2, 3) on both sides of each edge. A corner's are black."""
    features, image = seen.features, np.atleast_3d(seen.image)
    colors = LOG_LEVELS[image[side_pixels(*features[:2], image.shape)]].transpose(1, 0, 2)
    return np.asarray(colors * features.is_edge[:, None, None] * np.ones(3))


@kernel
def _mark_nearest(nearest: Integers, points: Floats, views: Integers) -> None:
    for k in range(len(points)):
        column, row = round(points[k, 0]), round(points[k, 1])
        for y in range(row - LOOKUP_RADIUS, row + LOOKUP_RADIUS + 1):
            for x in range(column - LOOKUP_RADIUS, column + LOOKUP_RADIUS + 1):
                j = nearest[views[k], y, x]
                gap = (points[k, 0] - x) ** 2 + (points[k, 1] - y) ** 2
                closer = j < 0 or gap < (points[j, 0] - x) ** 2 + (points[j, 1] - y) ** 2
                if closer and gap <= LOOKUP_RADIUS**2:
                    nearest[views[k], y, x] = k


@kernel
def _best_depths(
    stack: _StackedFeatures, chosen: Integers, origin: Floats, depths: Floats, neighbors: Integers
) -> tuple[Floats, Floats, Floats]:
    """Return the 3-D point, tangent and votes of each chosen feature of the view at `origin`."""
    points, tangents = np.zeros((len(chosen), 3)), np.zeros((len(chosen), 3))
    best = np.full(len(chosen), MIN_VOTES * len(neighbors))
    matches, votes = np.empty(len(neighbors), np.int32), np.empty(len(neighbors))
    point, tangent = np.empty(3), np.zeros(3)
    for i, k in enumerate(chosen):
        for depth in depths:
            for axis in range(3):
                point[axis] = origin[axis] + depth * stack.rays[k, axis]
            possible = float(len(neighbors))
            for n, view in enumerate(neighbors):
                matches[n], votes[n] = _vote(stack, k, point, view)
                possible -= 1 - votes[n]
                if possible <= best[i]:
                    break
            if possible > best[i] and dot(stack.planes[k], stack.planes[k]):
                possible = _best_slant(stack, k, matches, votes, tangent)
            if possible > best[i]:
                best[i] = possible
                for axis in range(3):
                    points[i, axis], tangents[i, axis] = point[axis], tangent[axis]
    return points, tangents, best / len(neighbors) * (best > MIN_VOTES * len(neighbors))


@inline_kernel
def _vote(stack: _StackedFeatures, k: int, point: Floats, view: int) -> tuple[int, float]:
    """Return the feature that `view` shows at `point`, and how well it fits feature `k`."""
    x, y = project(stack.projections[view], point)
    if not (0 < x < stack.nearest.shape[2] - 1 and 0 < y < stack.nearest.shape[1] - 1):
        return k, 0.0
    j = stack.nearest[view, int(y + 0.5), int(x + 0.5)]
    if j < 0:
        return k, 0.0
    dx, dy = x - stack.points[j, 0], y - stack.points[j, 1]
    nx, ny = stack.normals[j, 0], stack.normals[j, 1]
    offset2 = (nx * dx + ny * dy) ** 2 if nx or ny else (dx * dx + dy * dy) / 2
    flip, change2 = int(dot(stack.planes[k], stack.planes[j]) < 0), np.inf
    for side in range(2):
        total = 0.0
        for c in range(3):
            total += (stack.sides[k, side, c] - stack.sides[j, side ^ flip, c]) ** 2
        change2 = min(change2, total / 3)
    similarity = gaussian_approx(change2 / COLOR_SIGMA**2)
    color = COLOR_MISMATCH_VOTE + (1 - COLOR_MISMATCH_VOTE) * similarity
    return j, color * gaussian_approx(offset2 / OFFSET_SIGMA**2)


@inline_kernel
def _best_slant(
    stack: _StackedFeatures, k: int, matches: Integers, votes: Floats, tangent: Floats
) -> float:
    """Set `tangent` to the one of feature `k` that most matches agree with; return the votes."""
    ray, flat = stack.rays[k], cross(stack.rays[k], stack.planes[k])
    best = 0.0
    for slant in range(len(SLANT_SINES)):
        c, s = SLANT_COSINES[slant], SLANT_SINES[slant]
        trial = (c * flat[0] + s * ray[0], c * flat[1] + s * ray[1], c * flat[2] + s * ray[2])
        total = 0.0
        for n, j in enumerate(matches):
            if votes[n]:
                sine2 = direction_sine2(trial, stack.rays[j], stack.planes[j])
                total += votes[n] * gaussian_approx(sine2 / DIRECTION_SIGMA**2)
        if total > best:
            best = total
            tangent[0], tangent[1], tangent[2] = trial
    return best


def seed_states(
    swept: SweptFeatures, resolution: float, basis: Floats, directions: Floats
) -> States:
    """Return one initial state for each cluster of features, found greedily by votes.

    `resolution` is in m/px. `basis` (views, K) holds the swept views' shares of the `directions`.
    """
    points = swept.points / resolution
    tree, free = scipy.spatial.cKDTree(points), np.ones(len(points), bool)
    means, tangents, seen = [], [], []
    for first in np.argsort(-swept.votes, kind="stable"):
        if not free[first]:
            continue
        near = np.array(tree.query_ball_point(points[first], SEED_RADIUS))
        offsets, tangent = points[near] - points[first], swept.tangents[first]
        agreement = swept.tangents[near] @ tangent
        along = offsets @ tangent
        same = np.sum(offsets * offsets, axis=1) - along**2 < SEED_RADIUS_ACROSS**2
        same &= free[near] & (np.abs(agreement) >= MIN_TANGENT_COSINE * (tangent @ tangent))
        members, free[first] = near[same], False
        views = np.bincount(swept.views[members], minlength=len(basis)) > 0
        if views.sum() >= MIN_SEED_VIEWS:
            free[members], votes = False, swept.votes[members] ** 2
            means.append(votes @ swept.points[members] / votes.sum())
            tangents.append((votes * agreement[same]) @ swept.tangents[members])
            seen.append(views)
    lines = unit_vectors(np.reshape(tangents, (-1, 3)))
    shares = np.reshape(seen, (-1, len(basis))) @ basis / basis.sum(axis=0)
    return States(
        np.reshape(means, (-1, 3)),
        (ACROSS_SIGMA**2 * np.eye(3) + ALONG_SIGMA**2 * lines[:, :, None] * lines[:, None])
        * resolution**2,
        lines,
        shares * np.where(lines.any(axis=1), STATE_SPACING, 1.0)[:, None],
        directions,
        resolution,
    )
