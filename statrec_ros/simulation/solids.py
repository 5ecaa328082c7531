"""The cell's parts: polyhedra of 8 to 10 cm, with the object frame in the middle of their box."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from statrec_ros.arrays import Floats
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, from_rpy, transform

BOX_MARGIN = 0.004  # m on each side, as a user would leave


@dataclass(frozen=True, eq=False)
class Solid:
    """Flat faces, each (N, 3) and counter-clockwise when seen from outside."""

    name: str
    faces: tuple[Floats, ...]
    albedo: float
    symmetry: int = 1

    @property
    def vertices(self) -> Floats:
        """The corners (N, 3) of the faces, each once."""
        return np.unique(np.concatenate(self.faces), axis=0)

    @property
    def part(self) -> Part:
        """What a user would say about this solid."""
        x, y, z = (np.ptp(self.vertices, axis=0) + 2 * BOX_MARGIN).round(6).tolist()
        return Part(self.name, (x, y, z), symmetry=self.symmetry)

    def resting(self, x: float, y: float, yaw: float = 0.0, roll: float = 0.0) -> Pose:
        """`base_from_object` when the solid lies on the table, which is the plane z = 0."""
        lowest = transform(from_rpy((0, 0, 0), roll, 0.0, yaw), self.vertices)[:, 2].min()
        return from_rpy((x, y, -lowest), roll, 0.0, yaw)


def prism(outline_mm: ArrayLike, bottom_mm: float, top_mm: ArrayLike) -> list[Floats]:
    """The faces over a counter-clockwise outline. A height for each corner makes the top slope."""
    outline = np.asarray(outline_mm, float)
    low, high = (
        np.column_stack([outline, np.broadcast_to(z, len(outline))]) / 1000
        for z in (bottom_mm, top_mm)
    )
    sides = [np.array([low[i - 1], low[i], high[i], high[i - 1]]) for i in range(len(outline))]
    return [low[::-1], high, *sides]


def solid_of(name: str, faces: list[Floats], albedo: float, symmetry: int = 1) -> Solid:
    """The solid of these faces, moved to the middle of their box."""
    vertices = np.concatenate(faces)
    middle = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    return Solid(name, tuple(face - middle for face in faces), albedo, symmetry)


def rectangle(left: float, near: float, right: float, far: float) -> list[tuple[float, float]]:
    """An outline."""
    return [(left, near), (right, near), (right, far), (left, far)]


ELBOW = solid_of(
    "elbow", prism([(0, 0), (90, 0), (90, 26), (32, 26), (32, 62), (0, 62)], 0, 30), albedo=0.9
)
RAMP = solid_of(
    "ramp",
    prism(rectangle(0, 0, 58, 50), 0, [10, 32, 32, 10]) + prism(rectangle(58, 0, 86, 32), 0, 46),
    albedo=0.8,
)
ANVIL = solid_of(
    "anvil",
    prism([(0, 0), (62, 0), (92, 24), (62, 48), (0, 48)], 0, 16)
    + prism(rectangle(10, 6, 36, 30), 16, 42),
    albedo=0.85,
)
CROSS = solid_of(
    "cross",
    prism(rectangle(-45, -13, 45, 13), 0, 32) + prism(rectangle(-14, -32, 14, 32), 0, 18),
    albedo=0.85,
    symmetry=2,
)
