"""A part's closed surface: its visual hull, less the space that the views have looked through."""

from dataclasses import dataclass

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.mesh import Mesh, surface_net
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import transform
from statrec_ros.geometry.symmetry_group import symmetry_poses
from statrec_ros.point_mixture.states import (
    RELIABLE,
    STATE_SPACING,
    VERY_RELIABLE,
    States,
    state_reliability,
)

VOXELS = 100  # along the box's diagonal
GAP = 5  # voxels; the radius of a ball that passes between no two of the hull's points
SHOWN = 0.5 * STATE_SPACING  # features a view, from which nothing hides a state
RAY_START = 1.5  # voxels from a state, which may be misplaced by that much
RAY_GAP = 1.5  # voxels; half the thickness of a sliver between lines of sight
BOUNDING = 0.3  # the reliability of the states that span the part; a smooth one has few better
MIN_LEFT = 0.25  # of the hull's volume; states that leave less do not span the part
ROUND_STEPS = 16  # angles at which a continuous symmetry is sampled
MAX_TRIANGLES = 4000


@dataclass(frozen=True)
class _Grid:
    """Voxels over the box, with a margin."""

    corner: Floats
    pitch: float
    shape: tuple[int, ...]

    @classmethod
    def of(cls, part: Part, pitch: float, margin: int) -> "_Grid":
        half = np.ceil(np.divide(part.size, 2 * pitch)).astype(int) + margin
        return cls(part.center - pitch * half, pitch, tuple(2 * half + 1))

    @property
    def points(self) -> Floats:
        return np.asarray(self.corner + self.pitch * np.indices(self.shape).reshape(3, -1).T)

    def marked(self, points: Floats) -> Flags:
        indices, marks = np.rint((points - self.corner) / self.pitch), np.zeros(self.shape, bool)
        marks[tuple(indices[((indices >= 0) & (indices < self.shape)).all(1)].astype(int).T)] = True
        return marks

    def sample(self, field: Floats, points: Floats) -> Floats:
        indices = (points - self.corner).T / self.pitch
        return np.asarray(scipy.ndimage.map_coordinates(field, indices, order=1, mode="nearest"))


def posed_surface(part: Part, hull: Floats, states: States, table: float, triangles: int) -> Mesh:
    """Return the surface of a part that stood on a table at this z, with up to so many triangles.

    A visual hull has a roof over each flat face, and fills each pocket. The states' convex hull
    takes off the first, and the lines of sight to them open the second.
    """
    grid, reliability = _Grid.of(part, part.diameter / VOXELS, GAP + 2), state_reliability(states)
    solid = _enclosed(grid.marked(np.vstack([hull, states.means[reliability > VERY_RELIABLE]])))
    rays = grid.marked(_lines_of_sight(states.subset(reliability > RELIABLE), grid.pitch))
    field = _signed_distance(solid & (_distance(_distance(rays) > RAY_GAP) <= RAY_GAP))
    field = np.minimum(field, _convex_bound(states.means[reliability > BOUNDING], table, grid))
    if np.sum(field > 0) < MIN_LEFT * solid.sum():
        field = _signed_distance(solid)
    return _meshed(field, grid, part, triangles)


def flat_surface(part: Part, face: Floats, triangles: int) -> Mesh:
    """Return the prism through the box under the points (N, 3) of a flat part's upper face."""
    grid = _Grid.of(part, part.diameter / VOXELS, GAP + 2)
    footprint = np.asarray(grid.marked(face).any(axis=2))
    field = _signed_distance(_distance(_distance(footprint) > RAY_GAP) > RAY_GAP)
    return _meshed(field[..., None].repeat(grid.shape[2], axis=2), grid, part, triangles)


def _distance(marks: Flags) -> Floats:
    """The distance from each voxel to the nearest marked one."""
    return np.asarray(scipy.ndimage.distance_transform_edt(~marks))


def _signed_distance(solid: Flags) -> Floats:
    return np.where(solid, _distance(~solid) - 0.5, 0.5 - _distance(solid))


def _enclosed(shell: Flags) -> Flags:
    """What a ball cannot reach from outside, as it rolls over the marked voxels."""
    return _distance(~scipy.ndimage.binary_fill_holes(_distance(shell) <= GAP)) > GAP


def _convex_bound(points: Floats, table: float, grid: _Grid) -> Floats:
    """The signed distance in voxels from the convex hull of the points and of their feet."""
    points = points[points[:, 2] > table]
    if len(points) < 3:
        return np.full(grid.shape, -np.inf)
    points = np.vstack([points, points * [1, 1, 0] + [0, 0, table]])
    voxels, outside = (
        grid.points.astype(np.float32),
        np.full(np.prod(grid.shape), -np.inf, np.float32),
    )
    for plane in scipy.spatial.ConvexHull(points, qhull_options="QJ").equations.astype(np.float32):
        np.maximum(outside, voxels @ plane[:3] + plane[3], out=outside)
    return -outside.reshape(grid.shape) / grid.pitch


def _lines_of_sight(states: States, pitch: float) -> Floats:
    """Points (N, 3) between each state and the cameras that saw it."""
    shown, nodes = np.nonzero(states.weights > SHOWN)
    reach = pitch * np.arange(RAY_START, VOXELS / 2)[:, None, None]
    return np.reshape(states.means[shown] + reach * states.directions[nodes], (-1, 3))


def _meshed(field: Floats, grid: _Grid, part: Part, most: int) -> Mesh:
    """The field's largest body within the box, by the median over the symmetric copies."""
    pitch = part.diameter / np.sqrt(most / 2)
    while True:
        coarse = _Grid.of(part, pitch, 2)
        points, poses = coarse.points, symmetry_poses(part, ROUND_STEPS)
        values = np.median([grid.sample(field, transform(pose, points)) for pose in poses], axis=0)
        box = -part.outside_by(points) / grid.pitch
        values = np.minimum(values, box)
        values = (values if values.max() > 0 else box).reshape(coarse.shape)
        labels = scipy.ndimage.label(values > 0, np.ones((3, 3, 3)))[0]
        largest = labels == 1 + np.bincount(labels.ravel())[1:].argmax()
        vertices, triangles = surface_net(np.where(largest, values, -np.abs(values)))
        if len(triangles) <= most:
            return Mesh(coarse.corner + pitch * vertices, triangles)
        pitch *= 1.02 * np.sqrt(len(triangles) / most)
