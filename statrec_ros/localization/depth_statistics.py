"""What a range image says about a fitted pose: where it touches the part, hides it, or sees past.

The states lie right on the part. Its surface is only an outer bound, since no outline shows a
pocket, so depth between the surface's two sides speaks neither for the pose nor against it.
"""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.geometry.camera import Intrinsics
from statrec_ros.geometry.depth_buffer import render_depths
from statrec_ros.geometry.mesh import Mesh
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.vectors import project_pinhole, rotate_vector, transform_point
from statrec_ros.jit.decorators import inline_kernel, kernel
from statrec_ros.jit.fast_math import array_sum
from statrec_ros.localization.region_statistics import sector_means
from statrec_ros.model import MAX_DEPTH_BIAS
from statrec_ros.point_mixture.pose_assignment import PackedBox, PackedMixture
from statrec_ros.point_mixture.pose_refinement import visible_states

TIGHT, LOOSE = 0.015, 0.05  # box diagonals within which the depth meets the part
MAX_OFFSET = MAX_DEPTH_BIAS + 0.015  # of the distance; the rest is for the image's error
OFFSET_BINS = 33
ACROSS = (0.0, -1.5, 1.5, -3.0, 3.0)  # px from a state, since either side may be its own
CELLS = 40  # across the box's diagonal, at which the surface is drawn
SIDE = 52  # cells; room for perspective
TINY = 1e-9
# A reading's class. The first two meet the part, and the last is a hole or off the image.
_TIGHT, _LOOSE, _IN_FRONT, _BEHIND, _WITHIN, _UNKNOWN = range(6)


class Contacts(NamedTuple):
    """The shares of a part's points, among those that have a depth."""

    tight: float
    loose: float  # with the `tight` ones
    hidden: float  # behind something else
    floating: float  # in space that the sensor has seen through
    worst_floating: float  # in any sector about the part's middle
    worst_loose: float
    known: float  # the share of all points that have a depth


class DepthStatistics(NamedTuple):
    """The verification features of a pose in a range image, once `offset` is taken off."""

    offset: float  # of the depth from the states, over their distance
    states: Contacts
    surface: Contacts
    expected: float  # features


@kernel
def depth_statistics(
    depth: Floats, camera: Intrinsics, mixture: PackedMixture, surface: Mesh, pose: Pose
) -> DepthStatistics:
    """Return those of `camera_from_object` in a depth map with NaN for holes."""
    box = mixture.box
    pixels, ratios, weights = _state_readings(depth, camera, mixture, pose)
    diagonal = 2 * box.radius / transform_point(pose, box.center)[2]
    offset, classes = _common_offset(ratios, weights, MAX_OFFSET), np.empty(len(weights), np.int32)
    for k in range(len(weights)):
        gap = np.inf
        for ratio in ratios[k]:
            gap = ratio - offset if abs(ratio - offset) < abs(gap) else gap
        classes[k] = _classified(gap / diagonal, gap / diagonal)
    states = _contacts(pixels, classes, weights)
    on_surface = _surface_contacts(depth, camera, surface, box, pose, 1 + offset)
    return DepthStatistics(offset, states, on_surface, array_sum(weights))


@inline_kernel
def depth_at(depth: Floats, x: float, y: float) -> float:
    """Return the depth of the nearest pixel, or NaN off the image."""
    inside = 0 <= x + 0.5 < depth.shape[1] and 0 <= y + 0.5 < depth.shape[0]
    return float(depth[int(y + 0.5), int(x + 0.5)]) if inside else np.nan


@kernel
def _state_readings(
    depth: Floats, camera: Intrinsics, mixture: PackedMixture, pose: Pose
) -> tuple[Floats, Floats, Floats]:
    """The states' pixels (2, L), the depth's relative gaps (L, ACROSS), and their features (L,)."""
    visible = visible_states(mixture, pose)
    count = len(visible.weights)
    pixels, ratios, weights = np.empty((2, count)), np.empty((count, len(ACROSS))), np.empty(count)
    for k in range(count):
        point = transform_point(pose, visible.means[:, k])
        tangent, (x, y) = (
            rotate_vector(pose, visible.tangents[:, k]),
            project_pinhole(camera, point),
        )
        normal = complex(
            tangent[1] * point[2] - tangent[2] * point[1],
            tangent[2] * point[0] - tangent[0] * point[2],
        )
        normal /= abs(normal) + TINY
        pixels[0, k], pixels[1, k] = x, y
        weights[k] = visible.weights[k] * camera[0] * visible.resolution / max(point[2], TINY)
        for i, step in enumerate(ACROSS):
            reading = depth_at(depth, x + step * normal.real, y + step * normal.imag)
            ratios[k, i] = reading / point[2] - 1
    return pixels, ratios, weights


@kernel
def _common_offset(ratios: Floats, weights: Floats, limit: float) -> float:
    """The mode of the gaps within the limit, from a histogram's peak by the mean around it."""
    pitch, counts = 2 * limit / OFFSET_BINS, np.zeros(OFFSET_BINS + 2)
    sums = np.zeros(OFFSET_BINS + 2)
    for k in range(len(weights)):
        for ratio in ratios[k]:
            if abs(ratio) < limit:
                index = 1 + min(int((ratio + limit) / pitch), OFFSET_BINS - 1)
                counts[index] += weights[k]
                sums[index] += weights[k] * ratio
    offset = most = 0.0
    for i in range(OFFSET_BINS):
        count = counts[i] + 2 * counts[i + 1] + counts[i + 2]
        if count > most:
            offset, most = (sums[i] + 2 * sums[i + 1] + sums[i + 2]) / count, count
    return offset


@kernel
def _surface_contacts(
    depth: Floats, camera: Intrinsics, surface: Mesh, box: PackedBox, pose: Pose, scale: float
) -> Contacts:
    """The surface has an offset of its own, since a round outline's states lie behind its depth."""
    center, diameter = transform_point(pose, box.center), 2 * box.radius
    cell = camera[0] * diameter / CELLS / max(center[2], box.radius)
    x, y = project_pinhole(camera, center)
    left, top = x - cell * SIDE / 2, y - cell * SIDE / 2
    coarse = camera[0] / cell, camera[1] / cell, (camera[2] - left) / cell, (camera[3] - top) / cell
    patch = render_depths(surface.vertices, surface.triangles, pose, coarse, (0, 0, SIDE, SIDE))
    pixels, ratios, count = np.empty((SIDE * SIDE, 2)), np.empty((2, SIDE * SIDE, 1)), 0
    for row in range(SIDE):
        for column in range(SIDE):
            z = depth_at(depth, left + cell * column, top + cell * row) / scale
            pixels[count, 0], pixels[count, 1] = column, row
            ratios[0, count, 0] = z / patch.near[row, column] - 1
            ratios[1, count, 0] = z / patch.far[row, column] - 1
            count += patch.near[row, column] < np.inf
    weights, classes, diagonal = np.ones(count), np.empty(count, np.int32), diameter / center[2]
    offset = _common_offset(ratios[0], weights, LOOSE * diagonal)
    for k in range(count):
        near, far = (ratios[0, k, 0] - offset) / diagonal, (ratios[1, k, 0] - offset) / diagonal
        classes[k] = _classified(near, far)
    return _contacts(pixels[:count].T, classes, weights)


@inline_kernel
def _classified(from_near: float, from_far: float) -> int:
    """A reading's class, by how far it lies behind the part's near side and its far side."""
    if not abs(from_near) < np.inf:
        return _UNKNOWN
    if abs(from_near) < LOOSE:
        return _TIGHT if abs(from_near) < TIGHT else _LOOSE
    if from_near < 0:
        return _IN_FRONT
    return _BEHIND if from_far > 0 else _WITHIN


@kernel
def _contacts(pixels: Floats, classes: Integers, weights: Floats) -> Contacts:
    sums, flags = np.zeros(_UNKNOWN + 1), np.empty((3, len(classes)))
    for k, kind in enumerate(classes):
        sums[kind] += weights[k]
        flags[0, k], flags[1, k] = kind == _BEHIND, kind <= _LOOSE
        flags[2, k] = weights[k] * (kind != _UNKNOWN)
    known = array_sum(flags[2]) + TINY
    return Contacts(
        tight=sums[_TIGHT] / known,
        loose=(sums[_TIGHT] + sums[_LOOSE]) / known,
        hidden=sums[_IN_FRONT] / known,
        floating=sums[_BEHIND] / known,
        worst_floating=sector_means(pixels, flags[0], flags[2])[2],
        worst_loose=sector_means(pixels, flags[1], flags[2])[1],
        known=known / (known + sums[_UNKNOWN]),
    )
