"""Closed triangle meshes, and making one from a sampled field by surface nets (Gibson, 1998)."""

from itertools import product
from typing import NamedTuple

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.geometry.poses import Pose, transform
from statrec_ros.geometry.vectors import unit_vectors

_CORNERS = np.array(list(product((0, 1), repeat=3)))
_AROUND = np.array([[0, -1, -1], [0, 0, -1], [0, 0, 0], [0, -1, 0]])  # the cells at an edge along x


class OrientedPoints(NamedTuple):
    """Points (N, 3) on a surface, with its outward normals (N, 3)."""

    points: Floats
    normals: Floats


class Mesh(NamedTuple):
    """Vertices (V, 3) in meters, and triangles (T, 3), counterclockwise as seen from outside."""

    vertices: Floats
    triangles: Integers

    @property
    def normals(self) -> Floats:
        """The triangles' outward unit normals (T, 3)."""
        a, b, c = self.vertices[self.triangles.T]
        return unit_vectors(np.cross(b - a, c - a))

    def transformed(self, new_from_old: Pose) -> "Mesh":
        """Return the same mesh in another frame."""
        return Mesh(transform(new_from_old, self.vertices), self.triangles)


def surface_net(field: Floats) -> Mesh:
    """Return the closed 2-manifold around a field's positive samples, in the grid's indices.

    The field has to be negative on the grid's faces. Each cell that the surface crosses gets a
    vertex, and each edge that it crosses a quadrilateral.
    """
    field = np.where(_well_composed(field > 0), np.maximum(field, 1e-3), np.minimum(field, -1e-3))
    quads, crossings = [], []
    for axis, step in enumerate(np.eye(3, dtype=int)):
        starts = np.argwhere(np.diff(field > 0, axis=axis))
        first, second = field[tuple(starts.T)], field[tuple((starts + step).T)]
        cells = starts[:, None] + np.roll(_AROUND, axis, axis=1)
        cells = np.where((first > 0)[:, None, None], cells, cells[:, ::-1])
        quads.append(np.ravel_multi_index(tuple(cells.T), field.shape).T)
        crossings.append(starts + np.outer(first / (first - second), step))
    owners = np.unique(np.concatenate(quads), return_inverse=True)[1].ravel()
    sums = [np.bincount(owners, each) for each in np.concatenate(crossings).repeat(4, axis=0).T]
    vertices = np.transpose(sums / np.bincount(owners))
    return Mesh(vertices, owners.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))


def _well_composed(filled: Flags) -> Flags:
    """With each square and cube filled in which samples of one kind meet only across a diagonal."""
    filled, blocks = filled.copy(), [_CORNERS[_CORNERS[:, axis] == 0] for axis in range(3)]
    while True:
        before = filled.sum()
        for block in (*blocks, _CORNERS):
            size = filled.shape - block.max(axis=0)
            corners = [filled[tuple(map(slice, at, at + size))] for at in block]
            count, critical = np.sum(corners, axis=0), np.zeros(size, bool)
            for one, opposite in zip(corners[: len(block) // 2], corners[::-1], strict=False):
                critical |= (one == opposite) & (count == np.where(one, 2, len(block) - 2))
            for corner in corners:
                corner |= critical
        if filled.sum() == before:
            return np.asarray(scipy.ndimage.binary_fill_holes(filled))
