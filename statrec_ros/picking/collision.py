"""Whether a gripper, on its way to a grasp, passes through points of other things."""

import math
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.vectors import Vector, rotate_vector, subtract, transform_point
from statrec_ros.jit.decorators import inline_kernel, kernel

APPROACH = 0.15  # m behind the gripper's body, along which it has to be free as well
BLOCK = 32  # consecutive points that share a bounding sphere
MIN_HITS = 3  # points; fewer are a depth sensor's outliers


class Gripper(NamedTuple):
    """The space that a gripper takes, in meters. It ends at z = 0, and comes from negative z.

    Its tip is a box or a cylinder, and `setback` behind that one's end begins a cylindrical body.
    """

    half_x: float
    half_y: float
    is_round: bool
    body_radius: float = 0.0
    setback: float = 0.0

    def padded(self, clearance: float) -> "Gripper":
        """Return the gripper with this much more room on each side."""
        x, y, is_round, body, setback = self
        return Gripper(x + clearance, y + clearance, is_round, body and body + clearance, setback)


class PointCloud(NamedTuple):
    """Points (N, 3), and a center and a radius (B, 4) around each `BLOCK` of them."""

    points: Floats
    spheres: Floats


class Voxels(NamedTuple):
    """A solid. `voxels_from_parent` also scales, so that it gives a point's indices."""

    filled: Flags
    voxels_from_parent: Floats


@kernel
def point_cloud(points: Floats) -> PointCloud:
    """Return the cloud of these points (N, 3), in which neighbors should follow each other."""
    spheres = np.zeros((-(-len(points) // BLOCK), 4))
    for block in range(len(spheres)):
        for axis in range(3):
            values = points[block * BLOCK : (block + 1) * BLOCK, axis]
            low, high = values.min(), values.max()
            spheres[block, axis] = (low + high) / 2
            spheres[block, 3] = math.hypot(spheres[block, 3], (high - low) / 2)
    return PointCloud(points, spheres)


@kernel
def collides(gripper: Gripper, pose: Pose, cloud: PointCloud, own: Voxels) -> bool:
    """Return whether a gripper at this pose holds points that are not of its `own` part."""
    reach = max(math.hypot(gripper.half_x, gripper.half_y), gripper.body_radius)
    points, spheres = cloud
    origin, hits = (pose[0, 3], pose[1, 3], pose[2, 3]), 0
    for block in range(len(spheres)):
        x, y, z = rotate_vector(pose.T, subtract(spheres[block], origin))
        radius = spheres[block, 3]
        if z > radius or x * x + y * y > (reach + radius) ** 2:
            continue
        for k in range(block * BLOCK, min((block + 1) * BLOCK, len(points))):
            if _holds(gripper, rotate_vector(pose.T, subtract(points[k], origin))):
                hits += not _contains(own, points[k])
        if hits >= MIN_HITS:
            return True
    return False


@inline_kernel
def _holds(gripper: Gripper, point: Vector) -> bool:
    x, y, z = point[0], point[1], point[2]
    if not -gripper.setback - APPROACH < z < 0:
        return False
    if z < -gripper.setback and x * x + y * y < gripper.body_radius**2:
        return True
    if gripper.is_round:
        return bool(x * x + y * y < gripper.half_x**2)
    return bool(abs(x) < gripper.half_x and abs(y) < gripper.half_y)


@inline_kernel
def _contains(solid: Voxels, point: Vector) -> bool:
    i, j, k = transform_point(solid.voxels_from_parent, point)
    shape = solid.filled.shape
    if 0 <= i < shape[0] and 0 <= j < shape[1] and 0 <= k < shape[2]:
        return bool(solid.filled[int(i), int(j), int(k)])
    return False
