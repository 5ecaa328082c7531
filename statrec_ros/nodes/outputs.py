"""What the nodes publish: detections, poses, RViz markers and debug images."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs import msg as geometry
from geometry_msgs.msg import Point, PoseStamped, Vector3
from numpy.typing import ArrayLike
from rclpy.node import Node
from sensor_msgs import msg as sensor
from std_msgs.msg import ColorRGBA, Header, String
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import (
    Detection2D,
    Detection2DArray,
    Detection3D,
    Detection3DArray,
    LabelInfo,
    ObjectHypothesisWithPose,
    VisionClass,
)
from visualization_msgs.msg import Marker, MarkerArray

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, rigid, to_quaternion
from statrec_ros.io.files import safe_name
from statrec_ros.io.models import Library
from statrec_ros.io.results import result_line
from statrec_ros.localization.detection import Detection, ImagePose, Result, Rival, object_pose
from statrec_ros.model import Model
from statrec_ros.nodes.base import LATCHED
from statrec_ros.report.overlay import (
    AXIS_COLORS,
    COVERED,
    GOOD,
    MISSING,
    NEXT,
    Color,
    axes_of,
    caption_of,
    color_of,
    draw_result,
)
from statrec_ros.training.view_planning import Plan

BOX_OPACITY = 0.4
# rclpy converts a marker point by point, so the surfaces are coarse, and few:
SURFACE_TRIANGLES, MAX_SURFACES = 600, 12

DEPTH = 10  # messages that a slow subscriber may fall behind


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
    """A box, a caption and the axes of the reported frame for each; the first get a surface."""
    markers = []
    for index, found in enumerate(detections):
        part, color = parts[found.label], color_of(found)
        around = _Around(object_pose(found, part), part)
        markers += [around.box(color), around.caption(caption_of(found), color), around.axes()]
        if index < MAX_SURFACES:
            markers.append(around.surface(surface_of(found.label), color))
    return _array(stamp, markers)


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


class PoseTopic:
    """The pose of one pickable instance: the same one for as long as it stays pickable."""

    def __init__(self, node: Node, topic: str) -> None:
        self._publisher = node.create_publisher(PoseStamped, topic, DEPTH)
        self._followed: tuple[str, int] | None = None

    def publish(self, stamp: Header, pickable: Sequence[Detection]) -> Detection | None:
        """Publish the chosen one, if there is any, and return it."""
        same = [found for found in pickable if (found.label, found.instance) == self._followed]
        chosen = next(iter(same or pickable), None)
        self._followed = (chosen.label, chosen.instance) if chosen else None
        if chosen:
            self._publisher.publish(PoseStamped(header=stamp, pose=pose_message(chosen.pose)))
        return chosen


class LocalizerOutputs:
    """Publishes results for the classes that were last announced."""

    def __init__(self, node: Node, publish_tf: bool) -> None:
        self._node, self._pictures = node, DebugPublisher(node)
        self._parts: Mapping[str, Part] = {}
        self._surface_of: Callable[[str], list[Point]] = lambda _: []
        self._best = PoseTopic(node, "~/pose")
        self._by_class: dict[str, PoseTopic] = {}
        self._label = node.create_publisher(String, "~/label", DEPTH)
        self._detections = node.create_publisher(Detection3DArray, "~/detections", DEPTH)
        self._in_image = node.create_publisher(Detection2DArray, "~/detections_2d", DEPTH)
        self._line = node.create_publisher(String, "~/result", DEPTH)
        self._label_info = node.create_publisher(LabelInfo, "~/label_info", LATCHED)
        self._tf = node.create_publisher(TFMessage, "/tf", DEPTH) if publish_tf else None

    def announce(self, library: Library, min_score: float) -> None:
        """Say which classes there are, and give each that has metric poses its topic."""
        self._parts = parts = library.parts
        self._surface_of = cache(lambda name: surface_points(library.files[name].model))
        for name in parts.keys() - self._by_class.keys():
            self._by_class[name] = PoseTopic(self._node, f"~/objects/{safe_name(name)}/pose")
        classes = [VisionClass(class_id=i, class_name=name) for i, name in enumerate(library.files)]
        now = header(self._node.get_clock().now().nanoseconds, "")
        self._label_info.publish(LabelInfo(header=now, class_map=classes, threshold=min_score))

    def publish(self, result: Result, optical_frame: str) -> None:
        """Publish a frame's result, poses first."""
        frame, detections, parts = result.frame, result.metric, self._parts
        stamp = header(frame.stamp_ns, frame.frame_id)
        pickable = [found for found in detections if found.pickable]
        if best := self._best.publish(stamp, pickable):
            self._label.publish(String(data=best.label))
        for name, topic in self._by_class.items():
            topic.publish(stamp, [found for found in pickable if found.label == name])
        messages = [detection_message(stamp, found, parts[found.label]) for found in detections]
        self._detections.publish(Detection3DArray(header=stamp, detections=messages))
        if self._tf and pickable:
            frames = [
                transform_message(stamp, f"{safe_name(found.label)}_{found.instance}", found.pose)
                for found in pickable
            ]
            self._tf.publish(TFMessage(transforms=frames))
        seen = header(frame.stamp_ns, optical_frame)
        boxes = [
            image_detection_message(seen, d, d.image_pose)
            for d in result.detections
            if d.image_pose
        ]
        self._in_image.publish(Detection2DArray(header=seen, detections=boxes))
        if self._line.get_subscription_count():
            self._line.publish(String(data=result_line(result)))
        self._pictures.show_markers(
            lambda: detection_markers(stamp, detections, parts, self._surface_of)
        )
        self._pictures.show_image(seen, lambda: draw_result(result, parts))
