"""Triangle meshes, and making a closed one from a sampled field by surface nets (Gibson, 1998)."""

from itertools import product
from typing import NamedTuple

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.geometry.poses import Pose, transform
from statrec_ros.geometry.vectors import dot, unit_vectors
from statrec_ros.jit.decorators import kernel

WELD = 1e-6  # of the diagonal, within which two vertices are one
GOLDEN = (0.7548776662, 0.5698402910)  # steps that fill a square evenly (Roberts, 2018)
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
    def is_sound(self) -> bool:
        """Whether it has triangles, and each of their corners is a vertex with a place."""
        shapes = self.vertices.shape[1:] == self.triangles.shape[1:] == (3,)
        corners = (
            self.triangles.dtype.kind == "i"
            and np.isin(self.triangles, range(len(self.vertices))).all()
        )
        return bool(shapes and corners and self.triangles.size and np.isfinite(self.vertices).all())

    @property
    def normals(self) -> Floats:
        """The triangles' outward unit normals (T, 3)."""
        return unit_vectors(self._spans)

    @property
    def _spans(self) -> Floats:
        """The normals, each twice as long as its triangle's area."""
        a, b, c = self.vertices[self.triangles.T]
        return np.cross(b - a, c - a)

    def corner_normals(self, crease: float) -> Floats:
        """Return normals (T, 3, 3) that vary smoothly, except across angles above `crease`."""
        order = np.argsort(self.triangles, axis=None)
        starts = np.searchsorted(self.triangles.ravel()[order], np.arange(len(self.vertices) + 1))
        sums = _smoothed(self.normals, self._spans, order, starts, np.cos(crease))
        return unit_vectors(sums).reshape(-1, 3, 3)

    def sampled(self, count: int) -> OrientedPoints:
        """Return points that are spread evenly over the surface."""
        ends, steps = np.cumsum(np.linalg.norm(self._spans, axis=1)), np.arange(count) + 0.5
        chosen = np.searchsorted(ends, ends[-1] * steps / count)
        uv = np.outer(steps, GOLDEN) % 1
        u, v = np.where(uv.sum(axis=1) > 1, 1 - uv.T, uv.T)[..., None]
        a, b, c = self.vertices[self.triangles[chosen].T]
        return OrientedPoints(a + u * (b - a) + v * (c - a), self.normals[chosen])

    def simplified(self, most: int) -> tuple["Mesh", Integers]:
        """Return it with up to so many triangles, and their indices among its own.

        Vertices in one cell of a grid merge (Rossignac and Borrel, 1993). Equal ones always do.
        """
        diagonal = float(np.linalg.norm(np.ptp(self.vertices, axis=0)))
        welded, kept = self._clustered(WELD * diagonal)
        if len(kept) <= most:
            return welded, kept
        pitch = diagonal / np.sqrt(most) / 4
        while True:
            mesh, left = welded._clustered(pitch)
            if len(left) <= most:
                return mesh, kept[left]
            pitch *= max(1.1, np.sqrt(len(left) / most))

    def _clustered(self, pitch: float) -> tuple["Mesh", Integers]:
        cells = np.rint((self.vertices - self.vertices.min(axis=0)) / pitch).astype(np.int64)
        keys = np.ravel_multi_index(tuple(cells.T), tuple(cells.max(axis=0) + 1))
        owners = np.unique(keys, return_inverse=True)[1].ravel()
        means = [np.bincount(owners, each) / np.bincount(owners) for each in self.vertices.T]
        triangles = owners[self.triangles]
        kept = np.flatnonzero((triangles != np.roll(triangles, 1, axis=1)).all(axis=1))
        return Mesh(np.column_stack(means), triangles[kept]), kept

    def transformed(self, new_from_old: Pose) -> "Mesh":
        """Return the same mesh in another frame."""
        return Mesh(transform(new_from_old, self.vertices), self.triangles)


@kernel
def _smoothed(
    normals: Floats, spans: Floats, corners: Integers, starts: Integers, least: float
) -> Floats:
    """Sum for each corner the spans at its vertex that are parallel enough, either way round."""
    sums = np.zeros((len(corners), 3))
    for vertex in range(len(starts) - 1):
        around = corners[starts[vertex] : starts[vertex + 1]]
        for own in around:
            for other in around:
                cosine = dot(normals[own // 3], normals[other // 3])
                for axis in range(3 if abs(cosine) > least else 0):
                    sums[own, axis] += np.sign(cosine) * spans[other // 3, axis]
    return sums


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
