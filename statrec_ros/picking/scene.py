"""What a frame tells about its scene besides the parts: which way is up, and what depth shows."""

from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.region import Region
from statrec_ros.geometry.vectors import unit_vectors
from statrec_ros.picking.occlusion import Body

MIN_LOOK_DOWN = 0.2  # sine of the angle by which the camera looks down on anything that is level
UPRIGHT = np.cos(np.radians(10.0))  # between the taught z of parts that stand alike
LAYER = (0.25, 4.0)  # a layer of parts' least spread in box diagonals, and over its thickness
POINT_SPACING = 0.003  # m between the depth's points, at the parts' distance
MIN_LEFTOVER = (0.004, 0.1)  # m from a bin's floor and walls; and of a box's smallest face


def up_direction(frame: Frame, bodies: Sequence[Body]) -> Floats:
    """Return the unit vector against gravity in the camera's frame, from the best source there is.

    That is a bin, the table's plane or the target frame; then the parts; and else the camera.
    """
    bin_pose = frame.region.pose if frame.region and frame.region.walls else None
    given = [pose[:3, 2] for pose in (bin_pose, frame.camera_from_plane) if pose is not None]
    for up in (*given, frame.camera_pose[2, :3]):
        if up[2] < -MIN_LOOK_DOWN:
            return np.array(up)
    for guess in (_common_z, _layer_normal):
        if (guessed := guess(bodies)) is not None and guessed[2] < -MIN_LOOK_DOWN:
            return guessed
    return np.array([0.0, 0.0, -1.0])


def _common_z(bodies: Sequence[Body]) -> Floats | None:
    """The z of the parts, if most stand as they were taught. A symmetry may leave theirs open."""
    axes = [pose[:3, 2] for model, pose in bodies if abs(model.part.axis[2]) > UPRIGHT]
    if not axes:
        return None
    alike = np.array(axes) @ np.transpose(axes) > UPRIGHT
    most = alike[alike.sum(axis=1).argmax()]
    return unit_vectors(most @ np.array(axes)) if 2 * most.sum() > len(bodies) else None


def _layer_normal(bodies: Sequence[Body]) -> Floats | None:
    """The normal of the plane that the parts are spread over, if they are."""
    if len(bodies) < 4:
        return None
    variances, axes = np.linalg.eigh(np.cov([body.center for body in bodies], rowvar=False))
    least = max(LAYER[0] ** 2 * bodies[0].model.part.diameter ** 2, LAYER[1] ** 2 * variances[0])
    return -np.sign(axes[2, 0]) * axes[:, 0] if variances[1] > least else None


def depth_points(depth: Floats, camera: Camera, distance: float) -> Floats:
    """Return a depth map's points (N, 3) without specks, `POINT_SPACING` apart at that distance."""
    stride = max(int(POINT_SPACING * camera.fx / max(distance, POINT_SPACING)), 1)
    sampled = np.nan_to_num(depth[::stride, ::stride].astype(np.float32), posinf=0)
    z = cv2.medianBlur(sampled, 3).ravel()
    return np.asarray((_rays(camera, stride) * z[:, None])[z > 0])


@lru_cache(maxsize=8)
def _rays(camera: Camera, stride: int) -> Floats:
    pixels = np.mgrid[: camera.height : stride, : camera.width : stride][::-1].reshape(2, -1).T
    return np.column_stack([camera.rays(pixels), np.ones(len(pixels))])


def holds_something(region: Region, points: Floats, parts: Sequence[Part]) -> bool:
    """Return whether `depth_points` show something in a bin that may be one of these parts."""
    thickness, width, _ = np.sort([part.size for part in parts]).min(axis=0)
    inside = region.contains(points, max(MIN_LEFTOVER[0], thickness / 4))
    return bool(inside.sum() * POINT_SPACING**2 > MIN_LEFTOVER[1] * thickness * width)
