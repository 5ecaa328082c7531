"""What RViz shows. Each array replaces the one before."""

from collections.abc import Mapping, Sequence

import numpy as np
from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from statrec_ros.arrays import Floats
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose
from statrec_ros.nodes.conversions import box_pose_message, xyzw
from statrec_ros.recognition.detection import Detection
from statrec_ros.report.overlay import GOOD, Colour, caption_of, colour_of

BOX_OPACITY = 0.4


def detection_markers(
    stamp: Header, detections: Sequence[Detection], parts: Mapping[str, Part]
) -> MarkerArray:
    """A box and a caption for each detection."""
    markers = []
    for found in detections:
        part, colour = parts[found.label], colour_of(found)
        caption = _marker(
            Marker.TEXT_VIEW_FACING, found.pose, part, [part.diameter / 5] * 3, colour
        )
        caption.text = caption_of(found)
        markers += [_marker(Marker.CUBE, found.pose, part, part.size, colour, BOX_OPACITY), caption]
    return _array(stamp, markers)


def teaching_markers(
    stamp: Header, pose: Pose, part: Part, directions: Sequence[Floats]
) -> MarkerArray:
    """The box, and around it a dot for each direction that has a view."""
    box = _marker(Marker.CUBE, pose, part, part.size, GOOD, BOX_OPACITY)
    dots = _marker(Marker.SPHERE_LIST, pose, part, [part.diameter / 12] * 3, GOOD)
    dots.points = [Point(**xyzw(direction * part.diameter)) for direction in directions]
    return _array(stamp, [box, dots] if directions else [box])


def _marker(
    shape: int, pose: Pose, part: Part, size: Sequence[float], colour: Colour, opacity: float = 1.0
) -> Marker:
    blue, green, red = np.divide(colour, 255).tolist()
    return Marker(
        type=shape,
        pose=box_pose_message(pose, part),
        scale=Vector3(**xyzw(size)),
        color=ColorRGBA(r=red, g=green, b=blue, a=opacity),
    )


def _array(stamp: Header, markers: list[Marker]) -> MarkerArray:
    markers = [Marker(action=Marker.DELETEALL), *markers]
    for number, marker in enumerate(markers):
        marker.header, marker.id = stamp, number
    return MarkerArray(markers=markers)
