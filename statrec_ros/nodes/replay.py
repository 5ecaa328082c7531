"""Publishes a bag's images, CameraInfo and TF: to other nodes, or from a node to itself."""

import math
import threading
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import rclpy
from rclpy.duration import Duration
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import remove_ros_args
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tf2_msgs.msg import TFMessage

from statrec_ros.errors import InputError
from statrec_ros.io.bags import (
    IMAGE_TYPES,
    INFO_TYPE,
    TF_TYPE,
    Bag,
    Record,
    describe_tf_choice,
    find_depth_topic,
    find_image_topic,
    find_info_topic,
    find_tf_topics,
    is_static,
    open_bag,
)
from statrec_ros.io.views import reference_frame
from statrec_ros.nodes.base import CellNode
from statrec_ros.nodes.outputs import time_message
from statrec_ros.nodes.subscriptions import STATIC_TF, TF_DEPTH
from statrec_ros.nodes.transport import prefer_image_profile
from statrec_ros.settings import PartSettings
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

PRIVATE = ("image", "camera_info", "depth", "/tf", "/tf_static", "/clock")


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


def replay_options() -> Namespace:
    """The process's arguments other than ROS's. `bag` is None for a live camera."""
    parser = ArgumentParser(description="Keeps the good views of a part.")
    parser.add_argument("--bag", type=Path, help="Replay this, and exit at its end.")
    parser.add_argument("--rate", type=float, default=1.0, help="The replay's greatest speed.")
    for flag in ("--image-topic", "--camera-info-topic", "--depth-topic"):
        parser.add_argument(flag, default="", help="That of the bag. Default: it is looked for.")
    parser.add_argument("--tf-topic", nargs="+", default=[], help="The robot's, among several.")
    return parser.parse_args(remove_ros_args()[1:])


class Replay:
    """`topic` is that of the bag's camera, and `now` the time of the last message that arrived.

    It has `ended` once all have come, or a `failure` has stopped it.
    """

    def __init__(self, node: CellNode, options: Namespace) -> None:
        require_rate(options.rate)
        _require_private_topics(node)
        self._node, self._path, self._rate = node, options.bag.expanduser(), options.rate
        with open_bag(self._path) as bag:
            for fault in bag.faults:
                node.get_logger().warning(fault)
            self.topic = find_image_topic(bag, options.image_topic)
            self._names = self._names_for(bag, options)
        self.now = self._sent_at = 0.0
        self.ended = False
        self.failure: InputError | None = None
        self._arrived = threading.Semaphore(0)

    def heard(self) -> None:
        """From the node's callback, for each message."""
        self.now = self._sent_at
        self._arrived.release()

    def play(self) -> None:
        """From a worker thread."""
        try:
            with open_bag(self._path) as bag:
                self._play(bag)
        except InputError as error:
            self.failure = error
        except Exception as error:  # or the views so far would pass for all
            self.failure = InputError(f"The replay failed: {error!r}", "Please report it.")
        self.ended = True

    def _play(self, bag: Bag) -> None:
        player = Player(self._node, clock=True)
        player.advertise(bag, wait=True, names=self._names)
        for record in player.when_due(bag, self._rate):
            if self._node.stopping.is_set():
                return
            bag.message(record)  # the middleware would drop a damaged one without a word
            self._sent_at = record.time_ns / 1e9
            player.publish(record)
            if not self._arrived.acquire(timeout=PATIENCE):
                raise InputError(
                    f"A replayed message from {record.topic} has not arrived",
                    "Check the middleware's set-up, or use 'statrec train', which needs none.",
                )

    def _names_for(self, bag: Bag, options: Namespace) -> dict[str, str]:
        """The node's topic for each of the bag's that it needs."""
        image = self._node.resolve_topic_name("image")
        raw = bag.types[self.topic] == IMAGE_TYPES[0]
        frame = reference_frame(self._node.settings[PartSettings])
        tf_topics = find_tf_topics(bag, self.topic, frame, options.tf_topic)
        if choice := describe_tf_choice(bag, tf_topics):
            self._node.get_logger().info(choice)
        names = {topic: "/tf_static" if is_static(topic) else "/tf" for topic in tf_topics}
        names[self.topic] = "image" if raw else f"{image}/compressed"
        names[find_info_topic(bag, self.topic, options.camera_info_topic)] = "camera_info"
        if depth := find_depth_topic(bag, self.topic, options.depth_topic):
            raw, own = bag.types[depth] == IMAGE_TYPES[0], self._node.resolve_topic_name("depth")
            names[depth] = "depth" if raw else f"{own}/compressedDepth"
        return names


def _require_private_topics(node: CellNode) -> None:
    for name in PRIVATE:
        if node.resolve_topic_name(name) == node.resolve_topic_name(name, only_expand=True):
            raise InputError(
                f"Replaying a bag on {name} would disturb a live cell",
                f"Use train_from_bag.launch.py, or remap {', '.join(PRIVATE)}.",
            )
