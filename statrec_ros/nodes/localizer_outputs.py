"""The localizer's topics, and what each says of a frame's result."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache

from geometry_msgs.msg import Point, PoseArray, PoseStamped
from rclpy.node import Node
from std_msgs.msg import Header, String
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import (
    Detection2DArray,
    Detection3DArray,
    LabelInfo,
    VisionClass,
)

from statrec_ros.geometry.part import Part
from statrec_ros.io.files import safe_name
from statrec_ros.io.models import Library
from statrec_ros.io.results import result_line
from statrec_ros.localization.detection import Detection, Result
from statrec_ros.nodes.base import LATCHED
from statrec_ros.nodes.outputs import (
    DebugPublisher,
    detection_markers,
    detection_message,
    header,
    image_detection_message,
    pose_message,
    surface_points,
    transform_message,
)
from statrec_ros.report.overlay import (
    draw_result,
)

DEPTH = 10  # messages that a slow subscriber may fall behind


class PoseTopic:
    """The pose of one pickable instance: the same one while it stays so, and no pick fails."""

    def __init__(self, node: Node, topic: str) -> None:
        self._publisher = node.create_publisher(PoseStamped, topic, DEPTH)
        self._followed: tuple[str, int, int] | None = None

    def publish(self, stamp: Header, pickable: Sequence[Detection]) -> Detection | None:
        """Publish the chosen one, if there is any, and return it."""
        same = [found for found in pickable if _identity(found) == self._followed]
        chosen = next(iter(same or pickable), None)
        self._followed = _identity(chosen) if chosen else None
        if chosen:
            self._publisher.publish(PoseStamped(header=stamp, pose=pose_message(chosen.pose)))
        return chosen


def _identity(found: Detection) -> tuple[str, int, int]:
    return found.label, found.instance, found.failed_picks


class LocalizerOutputs:
    """Publishes results for the classes that were last announced."""

    def __init__(self, node: Node, publish_tf: bool) -> None:
        self._node, self._pictures = node, DebugPublisher(node)
        self._parts: Mapping[str, Part] = {}
        self._surface_of: Callable[[str], list[Point]] = lambda _: []
        self._best = PoseTopic(node, "~/pose")
        self._by_class: dict[str, PoseTopic] = {}
        self._label = node.create_publisher(String, "~/label", DEPTH)
        self._grasps = node.create_publisher(PoseArray, "~/grasps", DEPTH)
        self._next_view = node.create_publisher(PoseStamped, "~/next_view", DEPTH)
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
        grasps = [pose_message(grasp.pose) for grasp in best.grasps or ()] if best else []
        self._grasps.publish(PoseArray(header=stamp, poses=grasps))
        if result.next_view is not None:
            self._next_view.publish(PoseStamped(header=stamp, pose=pose_message(result.next_view)))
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
