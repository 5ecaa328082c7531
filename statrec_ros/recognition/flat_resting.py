"""Whether a flat part lies on the table, and its pose if it does."""

from dataclasses import replace

import numpy as np

from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import Pose, inverse, rigid, rotate_covariance
from statrec_ros.geometry.virtual_camera import facing
from statrec_ros.recognition.detection import Detection
from statrec_ros.recognition.resting import MOST_TILT
from statrec_ros.recognition.tracking import camera_pose

AGREEING = 3.0  # standard deviations of the free fit


def rested(found: Detection, thickness: float, frame: Frame, camera_from_plane: Pose) -> Detection:
    """The detection, moved along its line of sight onto the table if it rests there.

    It does if the free fit allows for that, and lies nearer to the table than to the top of an
    equal part. The covariance stays that of the free fit, so it covers a wrong decision too.
    """
    target_from_plane = camera_pose(frame) @ camera_from_plane
    plane_from_target = inverse(target_from_plane)
    pose = plane_from_target @ found.pose
    variances = np.diag(rotate_covariance(plane_from_target, found.covariance))
    lift, tilt = pose[2, 3] - thickness / 2, np.arccos(min(pose[2, 2], 1.0))
    agrees = lift**2 < AGREEING**2 * variances[2] and tilt**2 < AGREEING**2 * variances[3:5].sum()
    if not (agrees and lift < thickness / 2 and tilt < MOST_TILT):
        return found
    sight = pose[:3, 3] - inverse(camera_from_plane)[:3, 3]
    level = rigid(facing(pose[:3, 2].copy()) @ pose[:3, :3], pose[:3, 3] - sight * lift / sight[2])
    return replace(found, pose=target_from_plane @ level, resting=True)
