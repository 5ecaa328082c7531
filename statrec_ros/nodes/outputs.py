"""The messages that the nodes publish: detections, poses, RViz markers and debug images."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs import msg as geometry
from geometry_msgs.msg import Point, Vector3
from numpy.typing import ArrayLike
from rclpy.node import Node
from sensor_msgs import msg as sensor
from std_msgs.msg import ColorRGBA, Header
from vision_msgs.msg import (
    Detection2D,
    Detection3D,
    ObjectHypothesisWithPose,
)
from visualization_msgs.msg import Marker, MarkerArray

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, rigid, to_quaternion, transform
from statrec_ros.localization.detection import Detection, ImagePose, Rival, object_pose
from statrec_ros.model import Model
from statrec_ros.picking.grasps import Grasp
from statrec_ros.report.captions import Color
from statrec_ros.report.overlay import (
    AXIS_COLORS,
    COVERED,
    GOOD,
    MISSING,
    NEXT,
    axes_of,
    caption_of,
    color_of,
    gripper_lines,
)
from statrec_ros.training.view_planning import Plan

BOX_OPACITY = 0.4
LINE_WIDTH = 0.001  # m
APPROACH_LINE = np.array([(0, 0, -0.03), (0, 0, 0)])  # m, in a grasp's frame
# rclpy converts a marker point by point, so the surfaces are coarse, and few:
SURFACE_TRIANGLES, MAX_SURFACES = 600, 12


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
    """The pose of the box's center, given that of the object frame."""
    return pose_message(pose @ rigid(np.eye(3), part.center))


def transform_message(stamp: Header, child: str, pose: Pose) -> geometry.TransformStamped:
    """The frame `child` under the header's."""
    transform = geometry.Transform(
        translation=geometry.Vector3(**xyzw(pose[:3, 3])), rotation=pose_message(pose).orientation
    )
    return geometry.TransformStamped(header=stamp, child_frame_id=child, transform=transform)


def image_message(stamp: Header, bgr: Image) -> sensor.Image:
    """A color image."""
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


def detection_markers(
    stamp: Header,
    detections: Sequence[Detection],
    parts: Mapping[str, Part],
    surface_of: Callable[[str], list[Point]],
) -> MarkerArray:
    """A box, a caption and the axes of the reported frame for each; the first get a surface.

    Those also get each free grasp's approach, and the outline of the best one's gripper.
    """
    markers = []
    for index, found in enumerate(detections):
        part, color = parts[found.label], color_of(found)
        around = _Around(object_pose(found, part), part)
        markers += [
            around.box(color),
            around.caption(caption_of(found, index), color),
            around.axes(),
        ]
        if index < MAX_SURFACES:
            markers.append(around.surface(surface_of(found.label), color))
            markers += _grasp_markers(found.grasps) if found.grasps else []
    return _array(stamp, markers)


def _grasp_markers(grasps: Sequence[Grasp]) -> list[Marker]:
    approaches = [transform(grasp.pose, APPROACH_LINE) for grasp in grasps]
    lines = {"gripper": gripper_lines(grasps[0]), "grasps": np.array(approaches)}
    return [
        Marker(
            ns=name,
            type=Marker.LINE_LIST,
            pose=pose_message(np.eye(4)),
            scale=Vector3(x=LINE_WIDTH),
            color=_rgba(NEXT),
            points=_points(ends.reshape(-1, 3)),
        )
        for name, ends in lines.items()
    ]


def surface_points(model: Model) -> list[Point]:
    """The corners of a coarse surface's triangles, from the box's center."""
    vertices, triangles = model.surface_with(SURFACE_TRIANGLES)
    return _points(vertices[triangles.ravel()] - model.part.center)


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
    """Makes markers about the center of a box, given the pose of its object frame."""

    def __init__(self, pose: Pose, part: Part) -> None:
        self._pose, self._part = pose, part

    def box(self, color: Color) -> Marker:
        marker = self._marker("box", Marker.CUBE, 0, color)
        marker.scale, marker.color.a = Vector3(**xyzw(self._part.size)), BOX_OPACITY
        return marker

    def surface(self, points: list[Point], color: Color) -> Marker:
        marker = self._marker("surface", Marker.TRIANGLE_LIST, 0, color)
        marker.scale, marker.points = Vector3(x=1.0, y=1.0, z=1.0), points
        return marker

    def caption(self, text: str, color: Color, height: float = 0.0) -> Marker:
        marker = self._marker("caption", Marker.TEXT_VIEW_FACING, 1 / 5, color)
        marker.text = text
        marker.pose.position.z += height * self._part.diameter
        return marker

    def axes(self) -> Marker:
        marker = self._marker("axes", Marker.LINE_LIST, 1 / 50, GOOD)
        marker.points = _points(axes_of(self._part)[[0, 1, 0, 2, 0, 3]] - self._part.center)
        marker.colors = [_rgba(color) for color in AXIS_COLORS for _ in range(2)]
        return marker

    def dots(self, name: str, directions: Floats, color: Color) -> Marker:
        marker = self._marker(name, Marker.SPHERE_LIST, 1 / 12, color)
        marker.points = _points(directions * self._part.diameter)
        return marker

    def arrow(self, direction: Floats, color: Color) -> Marker:
        """It points at the box, as the camera should."""
        marker = self._marker("next", Marker.ARROW, np.array([1, 2, 3]) / 20, color)
        marker.points = _points(np.outer([1.7, 1.05], direction * self._part.diameter))
        return marker

    def _marker(self, name: str, shape: int, diagonals: Floats | float, color: Color) -> Marker:
        return Marker(
            ns=name,
            type=shape,
            pose=box_pose_message(self._pose, self._part),
            scale=Vector3(**xyzw(np.full(3, self._part.diameter) * diagonals)),
            color=_rgba(color),
        )


def _points(points: Floats) -> list[Point]:
    return [Point(**xyzw(point)) for point in points]


def _rgba(color: Color) -> ColorRGBA:
    blue, green, red = np.divide(color, 255).tolist()
    return ColorRGBA(r=red, g=green, b=blue, a=1.0)


def _array(stamp: Header, markers: list[Marker]) -> MarkerArray:
    markers = [Marker(action=Marker.DELETEALL), *markers]
    for number, marker in enumerate(markers):
        marker.header, marker.id = stamp, number
    return MarkerArray(markers=markers)


class DebugPublisher:
    """The two publishers."""

    def __init__(self, node: Node) -> None:
        self._markers = node.create_publisher(MarkerArray, "~/markers", 1)
        self._image = node.create_publisher(sensor.Image, "~/debug_image", 1)

    def show_markers(self, build: Callable[[], MarkerArray]) -> None:
        """Publish what `build` returns, if it is wanted."""
        if self._markers.get_subscription_count():
            self._markers.publish(build())

    def show_image(self, stamp: Header, draw: Callable[[], Image]) -> None:
        """Publish what `draw` returns, if it is wanted."""
        if self._image.get_subscription_count():
            self._image.publish(image_message(stamp, draw()))
