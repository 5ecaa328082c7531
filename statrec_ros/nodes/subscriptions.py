"""A subscription that fits its publishers' quality of service."""

from collections.abc import Callable
from typing import Any

from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy


class MatchedSubscription:
    """Reliable unless a publisher is not, since best effort loses large images.

    With `latched`, it also asks for past messages if all publishers keep them.
    """

    def __init__(
        self,
        node: Node,
        kind: type,
        topic: str,
        callback: Callable[[Any], None],
        depth: int,
        latched: bool = False,
    ) -> None:
        self._node, self._latched = node, latched
        self._arguments, self._topic = (kind, topic, callback), topic
        self._subscription = self._subscribe(QoSProfile(depth=depth))

    def refresh(self) -> None:
        """Subscribe anew if the present publishers call for it."""
        offers = [info.qos_profile for info in self._node.get_publishers_info_by_topic(self._topic)]
        current = self._subscription.qos_profile
        wanted = QoSProfile(depth=current.depth)
        if any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers):
            wanted.reliability = ReliabilityPolicy.BEST_EFFORT
        if self._latched and all(o.durability == DurabilityPolicy.TRANSIENT_LOCAL for o in offers):
            wanted.durability = DurabilityPolicy.TRANSIENT_LOCAL
        if offers and wanted != current:
            self.close()
            self._subscription = self._subscribe(wanted)

    def close(self) -> None:
        """Unsubscribe."""
        self._node.destroy_subscription(self._subscription)

    def _subscribe(self, qos: QoSProfile) -> Any:
        # rclpy would warn of a mismatch that the next `refresh` resolves.
        events = SubscriptionEventCallbacks(use_default_callbacks=False)
        return self._node.create_subscription(*self._arguments, qos, event_callbacks=events)
