"""The library's values as ROS messages."""

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs import msg as geometry
from numpy.typing import ArrayLike
from sensor_msgs import msg as sensor
from std_msgs.msg import Header
from vision_msgs.msg import Detection2D, Detection3D, ObjectHypothesisWithPose

from statrec_ros.arrays import Image
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, rigid, to_quaternion
from statrec_ros.localization.detection import Detection, ImagePose, Rival, object_pose


def time_message(stamp_ns: int) -> Time:
    """A time in nanoseconds."""
    return Time(sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9)


def header(stamp_ns: int, frame_id: str) -> Header:
    """A stamp and a frame."""
    return Header(stamp=time_message(stamp_ns), frame_id=frame_id)


def xyzw(numbers: ArrayLike) -> dict[str, float]:
    """The fields of a point, a vector or a quaternion."""
    return dict(zip("xyzw", np.asarray(numbers, float).tolist(), strict=False))


def pose_message(pose: Pose) -> geometry.Pose:
    """A position and an orientation."""
    return geometry.Pose(
        position=geometry.Point(**xyzw(pose[:3, 3])),
        orientation=geometry.Quaternion(**xyzw(to_quaternion(pose))),
    )


def box_pose_message(pose: Pose, part: Part) -> geometry.Pose:
    """The pose of the box's centre, given that of the object frame."""
    return pose_message(pose @ rigid(np.eye(3), part.center))


def transform_message(stamp: Header, child: str, pose: Pose) -> geometry.TransformStamped:
    """The frame `child` under the header's."""
    transform = geometry.Transform(
        translation=geometry.Vector3(**xyzw(pose[:3, 3])), rotation=pose_message(pose).orientation
    )
    return geometry.TransformStamped(header=stamp, child_frame_id=child, transform=transform)


def image_message(stamp: Header, bgr: Image) -> sensor.Image:
    """A colour image."""
    height, width, _ = bgr.shape
    message = sensor.Image(
        header=stamp, height=height, width=width, encoding="bgr8", step=3 * width
    )
    message.data.frombytes(bgr.tobytes())
    return message


def detection_message(stamp: Header, found: Detection, part: Part) -> Detection3D:
    """The detection is the first hypothesis, and its rivals follow."""
    results = [_hypothesis(found), *map(_hypothesis, found.rivals)]
    message = Detection3D(header=stamp, results=results, id=str(found.instance))
    message.bbox.center = box_pose_message(object_pose(found, part), part)
    message.bbox.size = geometry.Vector3(**xyzw(part.size))
    return message


def image_detection_message(stamp: Header, found: Detection, pose: ImagePose) -> Detection2D:
    """The box lies about the reported pixel. Its hypothesis has no pose, since that is metric."""
    message = Detection2D(header=stamp, results=[_scored(found)], id=str(found.instance))
    center = message.bbox.center
    (center.position.x, center.position.y), center.theta = found.pixel, pose.angle
    message.bbox.size_x, message.bbox.size_y = pose.size
    return message


def _scored(candidate: Detection | Rival) -> ObjectHypothesisWithPose:
    message = ObjectHypothesisWithPose()
    message.hypothesis.class_id, message.hypothesis.score = candidate.label, float(candidate.score)
    return message


def _hypothesis(candidate: Detection | Rival) -> ObjectHypothesisWithPose:
    message = _scored(candidate)
    message.pose.pose = pose_message(candidate.pose)
    message.pose.covariance = candidate.covariance.astype(float).ravel()
    return message
