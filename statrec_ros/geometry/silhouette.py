"""The image of a visual hull, as a small mask around the box's centre."""

from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.arrays import Flags, Floats, Image
from statrec_ros.compiled import kernel
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.vectors import project

CELLS = 48  # across the box's diagonal
SIDE = 64  # cells; room for perspective and for a ring around the part
_SQUARE = np.ones((3, 3), np.uint8)


@dataclass(frozen=True, eq=False)
class Silhouette:
    """`mask[row, column]` is 1 if the part covers the pixel `corner + cell * (column, row)`."""

    mask: Image
    corner: Floats
    cell: float

    @classmethod
    def of(cls, hull: Floats, part: Part, camera_from_object: Pose, camera: Camera) -> "Silhouette":
        """That of points (N, 3) on the hull's surface, in a pinhole camera."""
        projection = camera.matrix @ camera_from_object[:3]
        x, y, z = projection @ [*part.center, 1]
        cell = part.diameter * camera.fx / max(z, part.diameter / 2) / CELLS
        corner = np.array([x, y]) / max(z, 1e-6) - cell * SIDE / 2
        return cls(
            cv2.morphologyEx(_splat(hull, projection, corner, cell), cv2.MORPH_CLOSE, _SQUARE),
            corner,
            cell,
        )

    def grown(self, cells: int) -> "Silhouette":
        """With the outline moved outwards, or inwards for a negative number."""
        operation = cv2.dilate if cells > 0 else cv2.erode
        return Silhouette(
            operation(self.mask, _SQUARE, iterations=abs(cells)), self.corner, self.cell
        )

    def without(self, other: "Silhouette") -> "Silhouette":
        """The cells that `other`, on the same grid, lacks."""
        return Silhouette(cv2.subtract(self.mask, other.mask), self.corner, self.cell)

    @property
    def pixels(self) -> Floats:
        """The covered cells' centres (N, 2)."""
        rows, columns = np.nonzero(self.mask)
        return np.asarray(np.column_stack([columns, rows]) * self.cell + self.corner)

    def covers(self, pixels: Floats) -> Flags:
        """Which of these pixels (N, 2) lie in it."""
        return _look_up(self.mask, pixels, self.corner, self.cell)


@kernel
def _splat(points: Floats, projection: Floats, corner: Floats, cell: float) -> Image:
    mask = np.zeros((SIDE, SIDE), np.uint8)
    for point in points:
        x, y = project(projection, point)
        column, row = (x - corner[0]) / cell + 0.5, (y - corner[1]) / cell + 0.5
        if 0 <= column < SIDE and 0 <= row < SIDE:
            mask[int(row), int(column)] = 1
    return mask


@kernel
def _look_up(mask: Image, pixels: Floats, corner: Floats, cell: float) -> Flags:
    covered = np.zeros(len(pixels), np.bool_)
    for k in range(len(pixels)):
        column, row = (
            (pixels[k, 0] - corner[0]) / cell + 0.5,
            (pixels[k, 1] - corner[1]) / cell + 0.5,
        )
        covered[k] = 0 <= column < SIDE and 0 <= row < SIDE and mask[int(row), int(column)] > 0
    return covered
