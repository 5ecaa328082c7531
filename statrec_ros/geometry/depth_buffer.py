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
    projected = np.empty((len(vertices), 3))  # column, row and inverse depth
    for k in range(len(vertices)):
        point = transform_point(pose, vertices[k])
        x, y = project_pinhole(camera, point)
        projected[k, 0], projected[k, 1] = x - left, y - top
        projected[k, 2] = 1 / point[2] if point[2] > NEAR_PLANE else 0.0
    nearest, farthest = np.zeros(shape), np.full(shape, np.inf)
    for k in range(len(triangles)):
        _rasterize(projected, triangles[k, 0], triangles[k, 1], triangles[k, 2], nearest, farthest)
    return DepthPatch(left, top, 1 / nearest, 1 / np.minimum(nearest, farthest))


@inline_kernel
def _rasterize(points: Floats, a: int, b: int, c: int, nearest: Floats, farthest: Floats) -> None:
    """Keep the largest and the least inverse depth, which is linear over a triangle's image."""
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
                nearest[row, column] = max(nearest[row, column], w)
                farthest[row, column] = min(farthest[row, column], w)
