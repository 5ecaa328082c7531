"""Silhouettes of visual hulls, each as a small bit mask around the center of its box."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.geometry.camera import Intrinsics
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.vectors import Triple, point_bounds, project_pinhole, transform_point
from statrec_ros.jit.decorators import inline_kernel, kernel, short_kernel

CELLS = 48  # across the box's diagonal
SIDE = 64  # cells, which are the bits of a row; room for perspective and for a ring around the part
_BATCH = 256  # points; those of a list lie near each other, and so near the same few masks
_ONE = np.uint64(1)


class Silhouette(NamedTuple):
    """A union of bit masks in the image.

    Bit `column` of `rows[mask, row]` is set if that mask covers the pixel
    (x + cell * column, y + cell * row), where `grids[mask]` is x, y and cell.
    """

    rows: Integers  # (masks, SIDE)
    grids: Floats  # (masks, 3)


EMPTY_SILHOUETTE = Silhouette(np.empty((0, SIDE), np.uint64), np.empty((0, 3)))


def union(silhouettes: Sequence[Silhouette]) -> Silhouette:
    """Return the silhouette that covers what any of these covers."""
    if not silhouettes:
        return EMPTY_SILHOUETTE
    return Silhouette._make(map(np.concatenate, zip(*silhouettes, strict=True)))


@kernel
def render_silhouette(
    hull: Floats, center: Triple, diameter: float, camera_from_object: Pose, camera: Intrinsics
) -> Silhouette:
    """Return the silhouette of hull points (N, 3), in a box with this center and diagonal."""
    position = transform_point(camera_from_object, center)
    cell = diameter * camera[0] / max(position[2], diameter / 2) / CELLS
    x, y = project_pinhole(camera, position)
    dots = Silhouette(np.zeros((1, SIDE), np.uint64), np.empty((1, 3)))
    dots.grids[0, 0] = x - cell * SIDE / 2
    dots.grids[0, 1] = y - cell * SIDE / 2
    dots.grids[0, 2] = cell
    _splat(hull, camera_from_object, camera, dots)
    return dilate(dilate(dots, 1), -1)


@inline_kernel
def _splat(hull: Floats, pose: Pose, camera: Intrinsics, dots: Silhouette) -> None:
    for k in range(len(hull)):
        x, y = project_pinhole(camera, transform_point(pose, hull[k]))
        row, bit = _cell(dots, 0, x, y)
        dots.rows[0, row] |= bit


@inline_kernel
def _cell(silhouette: Silhouette, mask: int, x: float, y: float) -> tuple[int, np.uint64]:
    """Return a pixel's row and bit; no bit if it is off the grid."""
    per_px = 1 / silhouette.grids[mask, 2]
    column = (x - silhouette.grids[mask, 0]) * per_px + 0.5
    row = (y - silhouette.grids[mask, 1]) * per_px + 0.5
    if 0 <= column < SIDE and 0 <= row < SIDE:
        return int(row), _ONE << np.uint64(column)
    return 0, np.uint64(0)


@short_kernel
def dilate(silhouette: Silhouette, cells: int) -> Silhouette:
    """Return the silhouette dilated by that many cells, or eroded for a negative number."""
    flip = ~np.uint64(0) if cells < 0 else np.uint64(0)
    rows = silhouette.rows.copy()
    for mask in range(len(rows)):
        for _ in range(abs(cells)):
            above = np.uint64(0)
            for row in range(SIDE):
                here, below = rows[mask, row] ^ flip, rows[mask, min(row + 1, SIDE - 1)] ^ flip
                tall = above | here | below
                rows[mask, row], above = (tall | tall << _ONE | tall >> _ONE) ^ flip, here
    return Silhouette(rows, silhouette.grids)


@kernel
def outline_band(silhouette: Silhouette, inner: int, outer: int) -> Silhouette:
    """Return the band between two dilations of a single mask, by `inner` and `outer` cells."""
    ring, hole = dilate(silhouette, outer), dilate(silhouette, inner)
    for row in range(SIDE):
        ring.rows[0, row] &= ~hole.rows[0, row]
    return ring


@kernel
def cell_centers(silhouette: Silhouette) -> Floats:
    """Return the centers (N, 2) of a single mask's cells, in pixels."""
    pixels, count = np.empty((SIDE * SIDE + 1, 2)), 0
    x, y, cell = silhouette.grids[0, 0], silhouette.grids[0, 1], silhouette.grids[0, 2]
    for row in range(SIDE):
        for column in range(SIDE if silhouette.rows[0, row] else 0):
            pixels[count, 0], pixels[count, 1] = x + cell * column, y + cell * row
            count += silhouette.rows[0, row] >> np.uint64(column) & _ONE != 0
    return pixels[:count]


@inline_kernel
def covers(silhouette: Silhouette, x: float, y: float) -> bool:
    """Return whether the silhouette covers this pixel."""
    for mask in range(len(silhouette.rows)):
        row, bit = _cell(silhouette, mask, x, y)
        if silhouette.rows[mask, row] & bit:
            return True
    return False


@kernel
def uncovered(silhouette: Silhouette, points: Floats, scale: float) -> Flags:
    """Return which points (N, 2) lie outside the silhouette, once multiplied by `scale`."""
    free = np.empty(len(points), np.bool_)
    for start in range(0, len(points), _BATCH):
        left, top, right, bottom = point_bounds(points[start : start + _BATCH])
        near = masks_within(silhouette, scale * left, scale * top, scale * right, scale * bottom)
        for k in range(start, min(start + _BATCH, len(points))):
            free[k] = not covers(near, scale * points[k, 0], scale * points[k, 1])
    return free


@kernel
def masks_within(
    silhouette: Silhouette, left: float, top: float, right: float, bottom: float
) -> Silhouette:
    """Return those of its masks whose grids reach into a rectangle."""
    count, (rows, grids) = 0, silhouette
    near = Silhouette(np.empty(rows.shape, np.uint64), np.empty(grids.shape))
    for mask in range(len(rows)):
        x, y, cell = grids[mask, 0], grids[mask, 1], grids[mask, 2]
        if x - cell < right and y - cell < bottom and max(left - x, top - y) < SIDE * cell:
            near.grids[count, 0], near.grids[count, 1], near.grids[count, 2] = x, y, cell
            for row in range(SIDE):
                near.rows[count, row] = rows[mask, row]
            count += 1
    return Silhouette(near.rows[:count], near.grids[:count])
