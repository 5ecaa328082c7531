"""Where posed cameras look: the place of a part that nobody has measured."""

from collections.abc import Sequence

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import Pose, inverse, transform

LEAST_SPREAD = np.radians(4.0)  # rms angle of the optical axes; less leaves the distance open
USUAL_MISS = 0.1  # rad by which a camera that is aimed by eye misses the part
MOST_MISS = np.pi / 4  # rad; the median camera has the focus in its image
NEAREST = 0.001  # m; the axes of a camera that only turns meet in the camera itself
REWEIGHTINGS = 8  # each discounts the cameras that miss the last focus


def focus_of(frame_from_cameras: Sequence[Pose]) -> Floats | None:
    """The point that the optical axes pass closest to. None unless it lies before the cameras.

    Cameras that look elsewhere, as on the way to the part, hardly count.
    """
    poses = np.reshape(frame_from_cameras, (-1, 4, 4))
    origins, axes = poses[:, :3, 3], poses[:, :3, 2]
    across, weights = np.eye(3) - axes[:, :, None] * axes[:, None], np.ones(len(poses))
    for _ in range(REWEIGHTINGS):
        normal = np.tensordot(weights, across, 1)
        if not np.linalg.eigvalsh(normal)[0] > LEAST_SPREAD**2 * weights.sum():
            return None
        focus = np.linalg.solve(normal, np.einsum("n,nij,nj->i", weights, across, origins))
        depths = np.sum((focus - origins) * axes, axis=1)
        misses = np.arctan2(np.linalg.norm(np.cross(focus - origins, axes), axis=1), depths)
        weights = 1 / (1 + (misses / USUAL_MISS) ** 2)
    return focus if np.median(misses) < MOST_MISS and np.median(depths) > NEAREST else None


def field_at(point: Floats, frame_from_cameras: Sequence[Pose], camera: Camera) -> Floats:
    """The width and height, in metres, of what the median camera sees at this point's depth."""
    depth = np.median([transform(inverse(pose), point)[2] for pose in frame_from_cameras])
    return np.asarray(depth * np.array([camera.width / camera.fx, camera.height / camera.fy]))


def aim_of(
    frame_from_cameras: Sequence[Pose], camera: Camera, hint: Floats | None
) -> Floats | None:
    """The hinted place if most cameras see it, or else their focus."""
    if hint is not None and len(frame_from_cameras):
        seen = np.array([transform(inverse(pose), hint) for pose in frame_from_cameras])
        slopes = np.abs(seen[:, :2]) * [camera.fx / camera.width, camera.fy / camera.height]
        if np.mean(2 * slopes.max(axis=1) < seen[:, 2]) > 0.5:
            return hint
    return focus_of(frame_from_cameras)
