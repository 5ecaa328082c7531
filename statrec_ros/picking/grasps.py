"""A part's named grasps: their symmetric copies, and which of those are free, best first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.part import CONTINUOUS, Part, facing_equivalent
from statrec_ros.geometry.poses import Pose, inverse, rigid, to_quaternion, transform
from statrec_ros.geometry.region import Region
from statrec_ros.geometry.symmetry_group import symmetry_poses
from statrec_ros.model import Model
from statrec_ros.picking.collision import (
    APPROACH,
    Gripper,
    PointCloud,
    Voxels,
    collides,
    point_cloud,
)
from statrec_ros.picking.occlusion import FAR_ABOVE

MAX_GRASPS = 12  # that are reported for a part
ROUND_STEPS = 16  # angles at which a continuous symmetry is sampled
SAME_GRASP = (0.002, np.cos(np.radians(3.0)))  # m between two copies, and between their axes
TILT_STEP = np.radians(10.0)  # of the approach from the vertical; within it, the file's order holds
VOXELS = 32  # along the box's diagonal; the surface's vertices lie closer together
OWN_MARGIN = 0.003  # m around a part's surface, within which a point is taken to be its own

_SIDES = 12  # of the prisms that stand in for the gripper against planes
_ANGLES = 2 * np.pi * np.arange(_SIDES) / _SIDES
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]) / np.cos(np.pi / _SIDES)
_SQUARE = np.repeat([(1, 1), (-1, 1), (-1, -1), (1, -1)], _SIDES // 4, axis=0)


@dataclass(frozen=True, eq=False)
class Grasp:
    """A gripper's pose: its z is the approach, and jaws close along its y.

    As a part's, it is in the reported frame. As a detection's, it is in the result's frame.
    """

    name: str
    pose: Pose
    gripper: Gripper

    @property
    def position(self) -> Floats:
        """The middle (3,) of the cup's lip, or between the jaws' tips."""
        return self.pose[:3, 3]

    @property
    def orientation(self) -> Floats:
        """The orientation (4,) as a quaternion in ROS order: x, y, z, w."""
        return to_quaternion(self.pose)


class Obstacles(NamedTuple):
    """What a gripper has to stay clear of, in the camera's frame."""

    cloud: PointCloud
    up: Floats  # (3,)
    bin: Region | None = None
    camera_from_table: Pose | None = None


class GraspSet:
    """The grasps of one class, with `clearance` meters of room around the gripper."""

    def __init__(self, model: Model, grasps: Sequence[Grasp], clearance: float) -> None:
        self._model, self._grasps = model, grasps
        self._grippers = [grasp.gripper.padded(clearance) for grasp in grasps]
        self._copies = [_symmetric_copies(grasp, model.part) for grasp in grasps]
        self._solid = _solid_of(model)
        nothing = point_cloud(np.empty((0, 3)))
        collides(self._grippers[0], np.eye(4), nothing, self._solid)  # which loads the kernels

    def free(self, camera_from_object: Pose, obstacles: Obstacles) -> list[Grasp]:
        """Return the best free grasps in the camera's frame, those from straight above first."""
        return list(islice(self._free(camera_from_object, obstacles), MAX_GRASPS))

    def _free(self, camera_from_object: Pose, obstacles: Obstacles) -> Iterator[Grasp]:
        floor, candidates = self._floor(camera_from_object, obstacles), []
        for index, copies in enumerate(self._copies):
            poses = self._rolled_up(camera_from_object, copies[0, :3, 2], obstacles.up) @ copies
            poses = poses[_clear_of_planes(self._grippers[index], poses, floor, obstacles.bin)]
            tilts = np.arccos(np.clip(-poses[:, :3, 2] @ obstacles.up, -1, 1)) // TILT_STEP
            candidates += [(tilt, index, pose) for tilt, pose in zip(tilts, poses, strict=True)]
        filled, voxels_from_object = self._solid
        own = Voxels(filled, voxels_from_object @ inverse(camera_from_object))
        for _, index, pose in sorted(candidates, key=lambda each: each[:2]):
            if not collides(self._grippers[index], pose, obstacles.cloud, own):
                yield Grasp(self._grasps[index].name, pose, self._grasps[index].gripper)

    def _rolled_up(self, pose: Pose, approach: Floats, up: Floats) -> Pose:
        """Of a round part, the equivalent pose at which this approach is steepest."""
        part = self._model.part
        if part.symmetry != CONTINUOUS or abs(approach @ part.axis) > SAME_GRASP[1]:
            return pose
        above_from_camera = rigid(np.eye(3), -FAR_ABOVE * up - pose[:3, 3])
        facing = facing_equivalent(above_from_camera @ pose, -approach, part)
        return inverse(above_from_camera) @ facing

    def _floor(self, camera_from_object: Pose, obstacles: Obstacles) -> Floats:
        """The table's plane (4,), or else the level one under the part's lowest point."""
        if (table := obstacles.camera_from_table) is not None:
            return inverse(table)[2]
        heights = transform(camera_from_object, self._model.surface.vertices) @ obstacles.up
        return np.append(obstacles.up, -heights.min())


def _symmetric_copies(grasp: Grasp, part: Part) -> Floats:
    """The grasp's poses (N, 4, 4) in the object frame that differ to the gripper, its own first."""
    poses = symmetry_poses(part, ROUND_STEPS) @ part.object_from_reported @ grasp.pose
    closing, approach, position = (poses[:, :3, column] for column in (1, 2, 3))
    same = np.linalg.norm(position[:, None] - position, axis=2) < SAME_GRASP[0]
    same &= approach @ approach.T > SAME_GRASP[1]
    same &= grasp.gripper.is_round | (np.abs(closing @ closing.T) > SAME_GRASP[1])
    return np.asarray(poses[~np.tril(same, -1).any(axis=1)])


def _solid_of(model: Model) -> Voxels:
    """The inside of the part's surface and `OWN_MARGIN` around it, in the object frame."""
    pitch = model.part.diameter / VOXELS
    vertices = np.vstack([model.surface.vertices, model.surface.sampled(4 * VOXELS**2).points])
    margin = max(round(OWN_MARGIN / pitch), 1)
    corner = vertices.min(axis=0) - (margin + 1) * pitch
    indices = ((vertices - corner) / pitch).astype(int)
    shell = np.zeros(indices.max(axis=0) + margin + 2, bool)
    shell[tuple(indices.T)] = True
    shell = scipy.ndimage.binary_dilation(shell, np.ones((3, 3, 3)), margin)
    return Voxels(scipy.ndimage.binary_fill_holes(shell), rigid(np.eye(3) / pitch, -corner / pitch))


def tip_outline(gripper: Gripper) -> Floats:
    """Return the corners (N, 2) of a polygon around the cross section of a gripper's tip."""
    return np.asarray((_CIRCLE if gripper.is_round else _SQUARE) * (gripper.half_x, gripper.half_y))


@cache
def _edges(gripper: Gripper) -> Floats:
    """The edges (E, 2, 3) of prisms around the gripper's tip and body, with the approach."""
    edges, tip = [], tip_outline(gripper)
    for outline, end in (tip, 0.0), (_CIRCLE * gripper.body_radius, -gripper.setback):
        front, back = (
            np.column_stack([outline, np.full(_SIDES, z)])
            for z in (end, -gripper.setback - APPROACH)
        )
        edges += [(front, back), *((ring, np.roll(ring, 1, axis=0)) for ring in (front, back))]
    return np.concatenate([np.stack(pair, axis=1) for pair in edges])


def _clear_of_planes(gripper: Gripper, poses: Floats, floor: Floats, bin: Region | None) -> Flags:
    """At which poses (N, 4, 4) it stays above the floor, and inside any bin below its rim."""
    edges = np.insert(_edges(gripper), 3, 1.0, axis=2)
    clear = ((edges.reshape(-1, 4) @ (floor @ poses).T) >= 0).all(axis=0)
    if bin is None:
        return np.asarray(clear)
    *half, rim = np.divide(bin.size, 2)
    ends = (edges.reshape(-1, 4) @ (inverse(bin.pose) @ poses).transpose(0, 2, 1))[..., :3]
    ends = ends.reshape(len(poses), -1, 2, 3)
    others = ends[:, :, ::-1]
    excess, drop = np.maximum(ends[..., 2:] - rim, 0), ends[..., 2:] - others[..., 2:]
    clipped = ends + (others - ends) * excess / np.maximum(drop, 1e-12)  # where it meets the rim
    outside = (np.abs(clipped[..., :2]) > half).any(axis=(2, 3))
    return np.asarray(clear & ~(outside & (ends[..., 2].min(axis=2) < rim)).any(axis=1))
