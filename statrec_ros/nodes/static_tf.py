"""Finding out that the publisher of a rival static transform has stopped, which TF never says."""

import time
from contextlib import suppress
from typing import Any

from rclpy.node import Node
from tf2_msgs.msg import TFMessage

from statrec_ros.geometry.transform_buffer import TransformBuffer
from statrec_ros.geometry.transform_link import TransformError
from statrec_ros.io.messages import add_transform
from statrec_ros.nodes.subscriptions import STATIC_TF

MIN_WAIT, MAX_WAIT = 1.0, 10.0  # s for the latched messages; the second if a publisher has none


class StaticTfAudit:
    """Subscribes anew while there are rivals, since only living publishers send theirs again."""

    def __init__(self, node: Node, transforms: TransformBuffer) -> None:
        self._node, self._transforms = node, transforms
        self._subscription: Any = None
        self._latched, self._messages, self._started = TransformBuffer(), 0, 0.0

    def refresh(self) -> None:
        """Begin or end an audit, if it is time to."""
        node, waited = self._node, time.monotonic() - self._started
        if self._subscription:
            complete = self._messages >= node.count_publishers(self._subscription.topic_name)
            if waited > (MIN_WAIT if complete else MAX_WAIT):
                self._transforms.keep_static_of(self._latched)
                node.destroy_subscription(self._subscription)
                self._subscription = None
        elif self._transforms.has_static_conflicts:
            self._latched, self._messages, self._started = TransformBuffer(), 0, time.monotonic()
            self._subscription = node.create_subscription(
                TFMessage, "/tf_static", self._add, STATIC_TF
            )

    def _add(self, message: Any) -> None:
        self._messages += 1
        for stamped in message.transforms:
            with suppress(TransformError):  # the camera's own subscription reports it
                add_transform(self._latched, stamped, static=True)
