"""The images of visual hulls, each as a small mask around its box's centre."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.compiled import brief, formula, kernel
from statrec_ros.geometry.camera import Intrinsics
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.vectors import Triple, moved, pixel_of

CELLS = 48  # across the box's diagonal
SIDE = 64  # cells, which are the bits of a row; room for perspective and for a ring around the part
_ONE = np.uint64(1)


class Silhouette(NamedTuple):
    """The union of some masks. Bit `column` of `rows[mask, row]` is set if that mask covers the
    pixel (x + cell * column, y + cell * row), where `grids[mask]` is x, y and cell.
    """

    rows: Integers  # (masks, SIDE)
    grids: Floats  # (masks, 3)


NOWHERE = Silhouette(np.empty((0, SIDE), np.uint64), np.empty((0, 3)))


def union(silhouettes: Sequence[Silhouette]) -> Silhouette:
    """What any of them covers."""
    if not silhouettes:
        return NOWHERE
    return Silhouette._make(map(np.concatenate, zip(*silhouettes, strict=True)))


@kernel
def silhouette_of(
    hull: Floats, centre: Triple, diameter: float, camera_from_object: Pose, camera: Intrinsics
) -> Silhouette:
    """That of points (N, 3) on the hull's surface, in a box with this centre and diagonal."""
    middle = moved(camera_from_object, centre)
    cell = diameter * camera[0] / max(middle[2], diameter / 2) / CELLS
    x, y = pixel_of(camera, middle)
    dots = Silhouette(np.zeros((1, SIDE), np.uint64), np.empty((1, 3)))
    dots.grids[0, 0] = x - cell * SIDE / 2
    dots.grids[0, 1] = y - cell * SIDE / 2
    dots.grids[0, 2] = cell
    _splat(hull, camera_from_object, camera, dots)
    return grown(grown(dots, 1), -1)


@formula
def _splat(hull: Floats, pose: Pose, camera: Intrinsics, dots: Silhouette) -> None:
    for k in range(len(hull)):
        x, y = pixel_of(camera, moved(pose, hull[k]))
        row, bit = _cell(dots, 0, x, y)
        dots.rows[0, row] |= bit


@formula
def _cell(silhouette: Silhouette, mask: int, x: float, y: float) -> tuple[int, np.uint64]:
    """A pixel's row and bit; no bit if it is off the grid."""
    per_px = 1 / silhouette.grids[mask, 2]
    column = (x - silhouette.grids[mask, 0]) * per_px + 0.5
    row = (y - silhouette.grids[mask, 1]) * per_px + 0.5
    if 0 <= column < SIDE and 0 <= row < SIDE:
        return int(row), _ONE << np.uint64(column)
    return 0, np.uint64(0)


@brief
def grown(silhouette: Silhouette, cells: int) -> Silhouette:
    """With each outline moved outwards, or inwards for a negative number."""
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
def band(silhouette: Silhouette, inner: int, outer: int) -> Silhouette:
    """What lies between a single mask's outline, grown by these two numbers of cells."""
    ring, hole = grown(silhouette, outer), grown(silhouette, inner)
    for row in range(SIDE):
        ring.rows[0, row] &= ~hole.rows[0, row]
    return ring


@kernel
def pixels_in(silhouette: Silhouette) -> Floats:
    """The centres (N, 2) of a single mask's cells."""
    pixels, count = np.empty((SIDE * SIDE + 1, 2)), 0
    x, y, cell = silhouette.grids[0, 0], silhouette.grids[0, 1], silhouette.grids[0, 2]
    for row in range(SIDE):
        for column in range(SIDE if silhouette.rows[0, row] else 0):
            pixels[count, 0], pixels[count, 1] = x + cell * column, y + cell * row
            count += silhouette.rows[0, row] >> np.uint64(column) & _ONE != 0
    return pixels[:count]


@formula
def covers(silhouette: Silhouette, x: float, y: float) -> bool:
    """Whether this pixel lies in it."""
    for mask in range(len(silhouette.rows)):
        row, bit = _cell(silhouette, mask, x, y)
        if silhouette.rows[mask, row] & bit:
            return True
    return False


@kernel
def uncovered(silhouette: Silhouette, points: Floats, scale: float) -> Flags:
    """Which points (N, 2) lie outside it, if `scale` times a point is its pixel."""
    free = np.empty(len(points), np.bool_)
    for k in range(len(points)):
        free[k] = not covers(silhouette, scale * points[k, 0], scale * points[k, 1])
    return free
