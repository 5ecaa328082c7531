"""What RViz shows. Each array replaces the one before."""

from collections.abc import Mapping, Sequence

import numpy as np
from geometry_msgs.msg import Point, Vector3
from std_msgs.msg import ColorRGBA, Header
from visualization_msgs.msg import Marker, MarkerArray

from statrec_ros.arrays import Floats
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose
from statrec_ros.localization.detection import Detection, object_pose
from statrec_ros.nodes.conversions import box_pose_message, xyzw
from statrec_ros.report.guidance import COVERED, MISSING, NEXT
from statrec_ros.report.overlay import AXIS_COLOURS, GOOD, Colour, axes_of, caption_of, colour_of
from statrec_ros.workflows.guidance import Plan

BOX_OPACITY = 0.4


def detection_markers(
    stamp: Header, detections: Sequence[Detection], parts: Mapping[str, Part]
) -> MarkerArray:
    """A box, a caption and the axes of the reported frame for each detection."""
    markers = []
    for found in detections:
        part, colour = parts[found.label], colour_of(found)
        around = _Around(object_pose(found, part), part)
        markers += [around.box(colour), around.caption(caption_of(found), colour), around.axes()]
    return _array(stamp, markers)


def teaching_markers(stamp: Header, plan: Plan | None) -> MarkerArray:
    """The box, and around it a dot for each missing direction and each view, and the way on."""
    if plan is None:
        return _array(stamp, [])
    around, missing = _Around(plan.frame_from_object, plan.part), plan.wanted[plan.tour]
    markers = [around.box(GOOD), around.caption(str(plan), GOOD, height=1.3)]
    if len(missing):
        markers += [around.arrow(missing[0], NEXT), around.dots("missing", missing, MISSING)]
    if len(plan.taken):
        markers.append(around.dots("covered", plan.taken, COVERED))
    return _array(stamp, markers)


class _Around:
    """Makes markers about the centre of a box, given the pose of its object frame."""

    def __init__(self, pose: Pose, part: Part) -> None:
        self._pose, self._part = pose, part

    def box(self, colour: Colour) -> Marker:
        marker = self._marker("box", Marker.CUBE, 0, colour)
        marker.scale, marker.color.a = Vector3(**xyzw(self._part.size)), BOX_OPACITY
        return marker

    def caption(self, text: str, colour: Colour, height: float = 0.0) -> Marker:
        marker = self._marker("caption", Marker.TEXT_VIEW_FACING, 1 / 5, colour)
        marker.text = text
        marker.pose.position.z += height * self._part.diameter
        return marker

    def axes(self) -> Marker:
        marker = self._marker("axes", Marker.LINE_LIST, 1 / 50, GOOD)
        marker.points = _points(axes_of(self._part)[[0, 1, 0, 2, 0, 3]] - self._part.center)
        marker.colors = [_rgba(colour) for colour in AXIS_COLOURS for _ in range(2)]
        return marker

    def dots(self, name: str, directions: Floats, colour: Colour) -> Marker:
        marker = self._marker(name, Marker.SPHERE_LIST, 1 / 12, colour)
        marker.points = _points(directions * self._part.diameter)
        return marker

    def arrow(self, direction: Floats, colour: Colour) -> Marker:
        """It points at the box, as the camera should."""
        marker = self._marker("next", Marker.ARROW, np.array([1, 2, 3]) / 20, colour)
        marker.points = _points(np.outer([1.7, 1.05], direction * self._part.diameter))
        return marker

    def _marker(self, name: str, shape: int, diagonals: Floats | float, colour: Colour) -> Marker:
        return Marker(
            ns=name,
            type=shape,
            pose=box_pose_message(self._pose, self._part),
            scale=Vector3(**xyzw(np.full(3, self._part.diameter) * diagonals)),
            color=_rgba(colour),
        )


def _points(points: Floats) -> list[Point]:
    return [Point(**xyzw(point)) for point in points]


def _rgba(colour: Colour) -> ColorRGBA:
    blue, green, red = np.divide(colour, 255).tolist()
    return ColorRGBA(r=red, g=green, b=blue, a=1.0)


def _array(stamp: Header, markers: list[Marker]) -> MarkerArray:
    markers = [Marker(action=Marker.DELETEALL), *markers]
    for number, marker in enumerate(markers):
        marker.header, marker.id = stamp, number
    return MarkerArray(markers=markers)
