"""A bag that a node plays to itself, for `train_from_bag.launch.py`.

A message is sent only once the one before has arrived, and images wait by the bag's time. So the
node pairs them exactly as a command does, however fast the replay and however busy the host.
"""

import threading
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rclpy.utilities import remove_ros_args

from statrec_ros.errors import InputError
from statrec_ros.io.bags import IMAGE_TYPES, Bag, is_static, open_bag
from statrec_ros.nodes.base import CellNode
from statrec_ros.nodes.player import PATIENCE, Player, require_rate
from statrec_ros.settings import PartSettings
from statrec_ros.workflows.bag_tf import describe_tf_choice, find_tf_topics
from statrec_ros.workflows.bag_topics import find_depth_topic, find_image_topic, find_info_topic
from statrec_ros.workflows.lessons import reference_frame

PRIVATE = ("image", "camera_info", "depth", "/tf", "/tf_static", "/clock")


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
            names[depth] = "depth"
        return names


def _require_private_topics(node: CellNode) -> None:
    for name in PRIVATE:
        if node.resolve_topic_name(name) == node.resolve_topic_name(name, only_expand=True):
            raise InputError(
                f"Replaying a bag on {name} would disturb a live cell",
                f"Use train_from_bag.launch.py, or remap {', '.join(PRIVATE)}.",
            )
