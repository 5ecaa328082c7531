"""The z-buffer: a mesh's nearest and farthest depth at each pixel of a pinhole camera."""

import math
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.geometry.camera import Intrinsics
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.vectors import project_pinhole, transform_point
from statrec_ros.jit.decorators import inline_kernel, kernel

NEAR_PLANE = 1e-3  # m; a triangle that reaches nearer to the camera is left out
Bounds = tuple[int, int, int, int]
"""The first column and row of a rectangle of pixels, and those after its last."""


class DepthPatch(NamedTuple):
    """A rectangle of pixels from a column and a row on. Depths are infinite off the mesh."""

    left: int
    top: int
    near: Floats
    far: Floats


@kernel
def render_depths(
    vertices: Floats, triangles: Integers, pose: Pose, camera: Intrinsics, bounds: Bounds
) -> DepthPatch:
    """Return the depths of a mesh at `camera_from_mesh`, within these bounds."""
    left, top, right, bottom = bounds
    shape = max(bottom - top, 0), max(right - left, 0)
    nearest, farthest = np.zeros(shape), np.full(shape, np.inf)
    projected, no_owners = _projected(vertices, pose, camera, left, top), np.empty((0, 0), np.int32)
    for k in range(len(triangles)):
        _rasterize(projected, triangles, k, nearest, farthest, no_owners)
    return DepthPatch(left, top, 1 / nearest, 1 / np.minimum(nearest, farthest))


@kernel
def render_triangles(
    vertices: Floats, triangles: Integers, pose: Pose, camera: Intrinsics, side: int
) -> tuple[Integers, Floats]:
    """Return the nearest triangle at each pixel of a square image, or -1, and its depth."""
    nearest, farthest = np.zeros((side, side)), np.zeros((side, side))
    projected, owners = (
        _projected(vertices, pose, camera, 0, 0),
        np.full((side, side), -1, np.int32),
    )
    for k in range(len(triangles)):
        _rasterize(projected, triangles, k, nearest, farthest, owners)
    return owners, 1 / nearest


@kernel
def interpolate_corners(
    vertices: Floats, triangles: Integers, pose: Pose, camera: Intrinsics, owners: Integers,
    values: Floats,
) -> Floats:  # fmt: skip
    """Return the corners' `values` (T, 3, C) at each pixel that has an owner (N, C), by rows."""
    points, (rows, columns) = _projected(vertices, pose, camera, 0, 0), np.nonzero(owners >= 0)
    found, weights = np.zeros((len(rows), values.shape[2])), np.empty(3)
    for n in range(len(rows)):
        k, x, y = owners[rows[n], columns[n]], columns[n], rows[n]
        for i in range(3):  # the area that faces each corner, corrected for perspective
            b, c = triangles[k, (i + 1) % 3], triangles[k, (i + 2) % 3]
            area = (points[b, 0] - x) * (points[c, 1] - y) - (points[c, 0] - x) * (points[b, 1] - y)
            weights[i] = area * points[triangles[k, i], 2]
        total = weights[0] + weights[1] + weights[2]
        for i in range(3):
            for channel in range(values.shape[2]):
                found[n, channel] += weights[i] / total * values[k, i, channel]
    return found


@kernel
def _projected(vertices: Floats, pose: Pose, camera: Intrinsics, left: int, top: int) -> Floats:
    """Each vertex's column, row and inverse depth."""
    projected = np.empty((len(vertices), 3))
    for k in range(len(vertices)):
        point = transform_point(pose, vertices[k])
        x, y = project_pinhole(camera, point)
        projected[k, 0], projected[k, 1] = x - left, y - top
        projected[k, 2] = 1 / point[2] if point[2] > NEAR_PLANE else 0.0
    return projected


@inline_kernel
def _rasterize(
    points: Floats, triangles: Integers, k: int, nearest: Floats, farthest: Floats, owners: Integers
) -> None:
    """Keep the largest and the least inverse depth, which is linear over a triangle's image."""
    a, b, c = triangles[k, 0], triangles[k, 1], triangles[k, 2]
    x0, y0, w0 = points[a, 0], points[a, 1], points[a, 2]
    x1, y1, w1 = points[b, 0] - x0, points[b, 1] - y0, points[b, 2]
    x2, y2, w2 = points[c, 0] - x0, points[c, 1] - y0, points[c, 2]
    area, (rows, columns) = x1 * y2 - x2 * y1, nearest.shape
    if area == 0 or min(w0, w1, w2) == 0:
        return
    first, last = math.ceil(x0 + min(0.0, x1, x2)), math.floor(x0 + max(0.0, x1, x2))
    top, bottom = math.ceil(y0 + min(0.0, y1, y2)), math.floor(y0 + max(0.0, y1, y2))
    for row in range(max(top, 0), min(bottom + 1, rows)):
        for column in range(max(first, 0), min(last + 1, columns)):
            x, y = column - x0, row - y0
            u, v = (x * y2 - x2 * y) / area, (x1 * y - x * y1) / area
            if min(u, v, 1 - u - v) > -1e-9:
                w = w0 + u * (w1 - w0) + v * (w2 - w0)
                if len(owners) and w > nearest[row, column]:
                    owners[row, column] = k
                nearest[row, column] = max(nearest[row, column], w)
                farthest[row, column] = min(farthest[row, column], w)
