"""Where posed cameras look: the place of a part that nobody has measured."""

from collections.abc import Sequence

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import Pose, inverse, transform

MIN_AXIS_SPREAD = np.radians(4.0)  # rms angle of the optical axes; less leaves the distance open
TYPICAL_AIM_ERROR = 0.1  # rad by which a camera that is aimed by eye misses the part
MAX_AIM_ERROR = np.pi / 4  # rad; the median camera has the point in its image
MIN_DEPTH = 0.001  # m; the axes of a camera that only rotates meet in the camera itself
REWEIGHTINGS = 8  # each discounts the cameras that miss the last estimate


def focus_of(frame_from_cameras: Sequence[Pose]) -> Floats | None:
    """Return the point nearest to the optical axes, or None unless it is in front of the cameras.

    Cameras that look elsewhere, as on the way to the part, hardly count.
    """
    poses = np.reshape(frame_from_cameras, (-1, 4, 4))
    origins, axes = poses[:, :3, 3], poses[:, :3, 2]
    projectors, weights = np.eye(3) - axes[:, :, None] * axes[:, None], np.ones(len(poses))
    for _ in range(REWEIGHTINGS):
        normal = np.tensordot(weights, projectors, 1)
        if not np.linalg.eigvalsh(normal)[0] > MIN_AXIS_SPREAD**2 * weights.sum():
            return None
        point = np.linalg.solve(normal, np.einsum("n,nij,nj->i", weights, projectors, origins))
        depths = np.sum((point - origins) * axes, axis=1)
        errors = np.arctan2(np.linalg.norm(np.cross(point - origins, axes), axis=1), depths)
        weights = 1 / (1 + (errors / TYPICAL_AIM_ERROR) ** 2)
    is_seen = np.median(errors) < MAX_AIM_ERROR and np.median(depths) > MIN_DEPTH
    return point if is_seen else None


def field_at(point: Floats, frame_from_cameras: Sequence[Pose], camera: Camera) -> Floats:
    """Return the width and height, in meters, that the median camera sees at this point's depth."""
    depth = np.median([transform(inverse(pose), point)[2] for pose in frame_from_cameras])
    return np.asarray(depth * np.array([camera.width / camera.fx, camera.height / camera.fy]))


def aim_of(
    frame_from_cameras: Sequence[Pose], camera: Camera, hint: Floats | None
) -> Floats | None:
    """Return the hinted position if most cameras see it, or else their fixation point."""
    if hint is not None and len(frame_from_cameras):
        seen = np.array([transform(inverse(pose), hint) for pose in frame_from_cameras])
        offsets = np.abs(seen[:, :2]) * [camera.fx / camera.width, camera.fy / camera.height]
        if np.mean(2 * offsets.max(axis=1) < seen[:, 2]) > 0.5:
            return hint
    return focus_of(frame_from_cameras)
