"""The start that the paper leaves open: a depth for each feature, from the neighbouring views.

Each feature's ray is swept through the part's surroundings. At the right depth, the neighbouring
views show a feature too, which fits the same 3-D tangent and has the same colour on one side; the
other side of an outline is background.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.features.colour import LOG_LEVELS
from statrec_ros.features.points import side_pixels
from statrec_ros.geometry.directions import neighbours_of
from statrec_ros.geometry.vectors import cross, dot, project
from statrec_ros.points.density import DIRECTION_SIGMA, bump, misalignment
from statrec_ros.points.learning.sightings import Sighting
from statrec_ros.tasks import Progress

NEIGHBOURS = 7  # views that vote on a depth
MOST_RAYS = 1500  # a view; more only repeat their neighbours on the contour
LEAST_VOTES = 0.3  # chance alone gives less, even in dense clutter
DEPTH_STEP = 1.5  # px; a neighbour some 25 degrees away sees well under half of it
OFFSET_SIGMA = 0.9  # px; allows for the robot's error and for outlines that slide on curves
COLOUR_SIGMA = 0.2  # in log brightness
OTHER_COLOUR = 0.35  # the vote of a feature whose sides both differ, as they may on bare metal
SLANTS = np.radians(np.arange(-75.0, 76.0, 10.0))  # of a tangent, out of the image plane
SLANT_COSINES, SLANT_SINES = np.cos(SLANTS), np.sin(SLANTS)
REACH = 2  # px within which a feature is looked for


class Swept(NamedTuple):
    """Features with their best depth."""

    points: Floats  # (N, 3)
    tangents: Floats  # (N, 3), zero for corners
    votes: Floats  # (N,) the share of neighbouring views that agree
    views: Integers  # (N,)


class _Stack(NamedTuple):
    """All views' features end to end, and a table from pixels to the nearest of them."""

    points: Floats  # (N, 2)
    normals: Floats  # (N, 2)
    rays: Floats  # (N, 3)
    planes: Floats  # (N, 3)
    sides: Floats  # (N, 2, 3) log colour against and along the normal
    nearest: Integers  # (views, height, width), -1 where none is within reach
    projections: Floats  # (views, 3, 4) onto that table


def sweep(
    sightings: Sequence[Sighting], centre: Floats, radius: float, progress: Progress
) -> Swept:
    """Find the depth of every feature, within `radius` of the depth of `centre`."""
    stack = _stack(sightings)
    directions = np.array([sighting.direction for sighting in sightings])
    neighbours = neighbours_of(directions, NEIGHBOURS)
    found, first = [], 0
    for view, sighting in enumerate(sightings):
        progress(view / len(sightings), "Finding depths")
        count = len(sighting.rays)
        offsets = np.arange(-radius, radius, DEPTH_STEP * sighting.resolution)
        depths = np.linalg.norm(sighting.origin - centre) + offsets
        chosen = first + np.arange(0, count, -(-count // MOST_RAYS) or 1)
        best = _best_depths(stack, chosen, sighting.origin.copy(), depths, neighbours[view].copy())
        found.append((*best, np.full(len(chosen), view)))
        first += count
    swept = Swept._make(np.concatenate(column) for column in zip(*found, strict=True))
    return Swept._make(column[swept.votes > LEAST_VOTES] for column in swept)


def _stack(sightings: Sequence[Sighting]) -> _Stack:
    points, projections = [], []
    for sighting in sightings:
        corner = np.floor(sighting.features.points.min(axis=0, initial=1e6)) - REACH - 1
        points.append(sighting.features.points - corner)
        projections.append(sighting.projection - np.outer([*corner, 0], sighting.projection[2]))
    stacked = np.concatenate(points)
    width, height = stacked.max(axis=0, initial=0).astype(int) + REACH + 2
    nearest = np.full((len(sightings), height, width), -1, np.int32)
    _mark_nearest(nearest, stacked, np.repeat(np.arange(len(points)), [len(p) for p in points]))
    return _Stack(
        stacked,
        np.concatenate([sighting.features.normals for sighting in sightings]),
        np.concatenate([sighting.rays for sighting in sightings]),
        np.concatenate([sighting.planes for sighting in sightings]),
        np.concatenate([_side_colours(sighting) for sighting in sightings]),
        nearest,
        np.array(projections),
    )


def _side_colours(sighting: Sighting) -> Floats:
    """Log colours (N, 2, 3). A corner has no sides, so both are black."""
    features, image = sighting.features, np.atleast_3d(sighting.image)
    colours = LOG_LEVELS[image[side_pixels(*features[:2], image.shape)]].transpose(1, 0, 2)
    return np.asarray(colours * features.is_edge[:, None, None] * np.ones(3))


@kernel
def _mark_nearest(nearest: Integers, points: Floats, views: Integers) -> None:
    for k in range(len(points)):
        column, row = round(points[k, 0]), round(points[k, 1])
        for y in range(row - REACH, row + REACH + 1):
            for x in range(column - REACH, column + REACH + 1):
                j = nearest[views[k], y, x]
                gap = (points[k, 0] - x) ** 2 + (points[k, 1] - y) ** 2
                closer = j < 0 or gap < (points[j, 0] - x) ** 2 + (points[j, 1] - y) ** 2
                if closer and gap <= REACH**2:
                    nearest[views[k], y, x] = k


@kernel
def _best_depths(
    stack: _Stack, chosen: Integers, origin: Floats, depths: Floats, neighbours: Integers
) -> tuple[Floats, Floats, Floats]:
    """The 3-D point, tangent and votes of each chosen feature of the view at `origin`."""
    points, tangents = np.zeros((len(chosen), 3)), np.zeros((len(chosen), 3))
    best = np.full(len(chosen), LEAST_VOTES * len(neighbours))
    matches, votes = np.empty(len(neighbours), np.int32), np.empty(len(neighbours))
    point, tangent = np.empty(3), np.zeros(3)
    for i, k in enumerate(chosen):
        for depth in depths:
            for axis in range(3):
                point[axis] = origin[axis] + depth * stack.rays[k, axis]
            possible = float(len(neighbours))
            for n, view in enumerate(neighbours):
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
    return points, tangents, best / len(neighbours) * (best > LEAST_VOTES * len(neighbours))


@formula
def _vote(stack: _Stack, k: int, point: Floats, view: int) -> tuple[int, float]:
    """The feature that `view` shows at `point`, and how well it fits feature `k` there."""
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
    colour = OTHER_COLOUR + (1 - OTHER_COLOUR) * bump(change2 / COLOUR_SIGMA**2)
    return j, colour * bump(offset2 / OFFSET_SIGMA**2)


@formula
def _best_slant(stack: _Stack, k: int, matches: Integers, votes: Floats, tangent: Floats) -> float:
    """Set `tangent` to the one of feature `k` that most matches agree with; give their votes."""
    ray, flat = stack.rays[k], cross(stack.rays[k], stack.planes[k])
    best = 0.0
    for slant in range(len(SLANT_SINES)):
        c, s = SLANT_COSINES[slant], SLANT_SINES[slant]
        trial = (c * flat[0] + s * ray[0], c * flat[1] + s * ray[1], c * flat[2] + s * ray[2])
        total = 0.0
        for n, j in enumerate(matches):
            if votes[n]:
                sine2 = misalignment(trial, stack.rays[j], stack.planes[j])
                total += votes[n] * bump(sine2 / DIRECTION_SIGMA**2)
        if total > best:
            best = total
            tangent[0], tangent[1], tangent[2] = trial
    return best
