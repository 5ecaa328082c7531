"""Publishes a bag's images, CameraInfo and TF."""

import math
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import rclpy
from rclpy.duration import Duration
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tf2_msgs.msg import TFMessage

from statrec_ros.errors import InputError
from statrec_ros.io.bags import IMAGE_TYPES, INFO_TYPE, TF_TYPE, Bag, Record, is_static
from statrec_ros.nodes.conversions import time_message
from statrec_ros.nodes.subscriptions import STATIC_TF, TF_DEPTH
from statrec_ros.nodes.transport import prefer_image_profile
from statrec_ros.tasks import Progress, ignore_progress

_CLASSES = dict(
    zip(
        (*IMAGE_TYPES, INFO_TYPE, TF_TYPE),
        (Image, CompressedImage, CameraInfo, TFMessage),
        strict=True,
    )
)
CAMERA_DEPTH = 30  # messages: a second of a usual camera's
CLOCK_PERIOD = 0.01  # s
DISCOVERY = 0.5  # s in which subscribers learn of a new publisher
PATIENCE = 60.0  # s for subscribers to appear, and to acknowledge the last message


def require_rate(rate: float) -> None:
    """Raise unless a bag can be played that many times as fast as it was recorded."""
    if not 0 < rate < math.inf:
        raise InputError(f"The rate is {rate}", "Give a number above 0.")


class Player:
    """Publishers, made as they are needed, with every topic under `prefix`."""

    def __init__(self, node: Node, prefix: str = "", clock: bool = False) -> None:
        self._node, self._prefix = node, f"/{prefix.strip('/')}".rstrip("/")
        self._clock = node.create_publisher(Clock, f"{self._prefix}/clock", 1) if clock else None
        self._publishers: dict[str, Any] = {}  # by the bag's topic

    def advertise(
        self,
        bag: Bag,
        wait: bool = False,
        names: Mapping[str, str] | None = None,
        nodes: Collection[str] = (),
    ) -> None:
        """Offer the bag's topics, or only those of `names` under these names.

        With `wait`, go on only once a camera has a subscriber, and all of `nodes`, given by their
        full names, are among them. A node gets nothing that is sent before it has been discovered.
        """
        if not bag.types:
            raise InputError(f"{bag.path} has no images or TF", "Use 'ros2 bag play' for the rest.")
        names = names or {topic: self._prefix + topic for topic in bag.types}
        new = names.keys() - self._publishers.keys()
        for topic in new:
            kind = bag.types[topic]
            qos = STATIC_TF if is_static(topic) else TF_DEPTH if kind == TF_TYPE else CAMERA_DEPTH
            self._publishers[topic] = self._node.create_publisher(_CLASSES[kind], names[topic], qos)
        if wait:
            for types in (IMAGE_TYPES, [INFO_TYPE], [TF_TYPE]):
                self._await_subscribers([t for t in bag.topics(*types) if t in names], nodes)
            if nodes and "/tf_static" in new:
                self._await_subscribers(["/tf_static"], nodes)
        time.sleep(DISCOVERY if new else 0)

    def withdraw(self, topic: str) -> None:
        """Stop offering a topic, and with it the messages that it keeps for late subscribers."""
        self._node.destroy_publisher(self._publishers.pop(topic))

    def play(self, bag: Bag, rate: float = 1.0, progress: Progress = ignore_progress) -> None:
        """Publish the advertised bag once, `rate` times as fast as it was recorded."""
        total = bag.counts.total()
        for number, record in enumerate(self.when_due(bag, rate), start=1):
            self.publish(record)
            progress(number / total, "playing")

    def when_due(self, bag: Bag, rate: float) -> Iterator[Record]:
        """The records on the advertised topics, none before its time. The clock runs meanwhile."""
        started, first_ns = time.monotonic(), None
        for record in bag.records(self._publishers):
            first_ns = record.time_ns if first_ns is None else first_ns
            due = started + (record.time_ns - first_ns) / 1e9 / rate
            while (early := due - time.monotonic()) > CLOCK_PERIOD:
                self._tell_time(record.time_ns - round(early * rate * 1e9))
                time.sleep(CLOCK_PERIOD)
            time.sleep(max(early, 0))
            self._tell_time(record.time_ns)
            yield record

    def publish(self, record: Record) -> None:
        """Send one record."""
        self._publishers[record.topic].publish(record.data)

    def flush(self) -> None:
        """Wait until the reliable subscribers have everything."""
        for publisher in self._publishers.values():
            publisher.wait_for_all_acked(Duration(seconds=PATIENCE))

    def _tell_time(self, time_ns: int) -> None:
        if self._clock:
            self._clock.publish(Clock(clock=time_message(time_ns)))

    def _await_subscribers(self, topics: list[str], nodes: Collection[str]) -> None:
        deadline = time.monotonic() + PATIENCE
        while topics:
            present = {name for topic in topics for name in self._subscribers(topic)}
            missing = ", ".join(sorted(set(nodes) - present))
            if present and not missing:
                return
            if time.monotonic() > deadline:
                who = f"{missing} has not" if missing else "Nobody has"
                raise InputError(
                    f"{who} subscribed to {' or '.join(self._prefix + t for t in topics)}",
                    "Start the node that should, and check its topics.",
                )
            time.sleep(0.05)

    def _subscribers(self, topic: str) -> list[str]:
        """Return the full names of the nodes that subscribe to a topic, once any is matched."""
        publisher = self._publishers[topic]
        if not publisher.get_subscription_count():
            return []
        endpoints = self._node.get_subscriptions_info_by_topic(publisher.topic_name)
        return [f"{each.node_namespace.rstrip('/')}/{each.node_name}" for each in endpoints]


@contextmanager
def open_player(prefix: str, clock: bool) -> Iterator[Player]:
    """A player with a node of its own. Signals keep their usual effect."""
    prefer_image_profile()
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("player")
    try:
        player = Player(node, prefix, clock)
        yield player
        player.flush()
    except InvalidTopicNameException as error:
        raise InputError(str(error), "Use letters, digits and underscores in topics.") from error
    finally:
        node.destroy_node()
        rclpy.shutdown()
