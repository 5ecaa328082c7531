"""A subscription that fits its publishers' quality of service, unless parameters override it."""

from collections.abc import Callable
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.event_handler import SubscriptionEventCallbacks
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from statrec_ros.errors import InputError

STATIC_TF = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)  # as in tf2
TF_DEPTH = 1000  # messages: a few seconds of a fast arm's
UPKEEP = 0.2  # s between looks at the publishers
MAX_DEPTH = 10_000  # messages that an override may queue
_POLICIES: dict[str, dict[Any, Any]] = {
    "reliability": {
        "reliable": ReliabilityPolicy.RELIABLE,
        "best_effort": ReliabilityPolicy.BEST_EFFORT,
    },
    "durability": {
        "volatile": DurabilityPolicy.VOLATILE,
        "transient_local": DurabilityPolicy.TRANSIENT_LOCAL,
    },
    "depth": {},
}


class MatchedSubscription:
    """Reliable unless a publisher is not, since best effort loses large images.

    With `latched`, it also asks for past messages if all publishers keep them. `lost` counts the
    messages that the middleware knows to have missed.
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
        self._node, self._latched, self.lost, self._open = node, latched, 0, False
        self._arguments, self.topic = (kind, topic, callback), node.resolve_topic_name(topic)
        self._overrides = _declare_overrides(node, self.topic)
        self._subscription = self._subscribe(QoSProfile(**{"depth": depth} | self._overrides))

    @property
    def best_effort(self) -> bool:
        """Whether messages may be lost for good."""
        return bool(self._subscription.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT)

    @property
    def offers(self) -> list[QoSProfile]:
        """What each of the present publishers offers."""
        return [info.qos_profile for info in self._node.get_publishers_info_by_topic(self.topic)]

    def refresh(self) -> None:
        """Subscribe anew if the present publishers call for it, or after `close`."""
        offers, current = self.offers, self._subscription.qos_profile
        policies = {"depth": current.depth}
        if any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers):
            policies["reliability"] = ReliabilityPolicy.BEST_EFFORT
        if self._latched and all(o.durability == DurabilityPolicy.TRANSIENT_LOCAL for o in offers):
            policies["durability"] = DurabilityPolicy.TRANSIENT_LOCAL
        wanted = QoSProfile(**policies | self._overrides)
        if offers and (wanted != current or not self._open):
            self.close()
            self._subscription = self._subscribe(wanted)

    def take(self) -> bool:
        """Give the next queued message to the callback at once, and say whether there was one."""
        if not self._open:
            return False
        kind, _, callback = self._arguments
        with self._subscription.handle:
            taken = self._subscription.handle.take_message(kind, False)
        if taken:
            callback(taken[0])
        return bool(taken)

    def close(self) -> None:
        """Unsubscribe."""
        if self._open:
            self._node.destroy_subscription(self._subscription)
        self._open = False

    def _subscribe(self, qos: QoSProfile) -> Any:
        self._open = True
        # By default, rclpy would warn of a mismatch that the next `refresh` resolves.
        events = SubscriptionEventCallbacks(message_lost=self._on_lost, use_default_callbacks=False)
        return self._node.create_subscription(*self._arguments, qos, event_callbacks=events)

    def _on_lost(self, event: Any) -> None:
        self.lost += event.total_count_change


def _declare_overrides(node: Node, topic: str) -> dict[str, Any]:
    """ROS's usual parameters. rclpy's own would pin each policy to that of the first attempt."""
    overrides = {}
    for policy, choices in _POLICIES.items():
        name = f"qos_overrides.{topic}.subscription.{policy}"
        valid = f"Use auto, or {' or '.join(choices) or f'a number from 1 to {MAX_DEPTH}'}."
        descriptor = ParameterDescriptor(
            description=f"The {policy} of the subscription to {topic}.",
            additional_constraints=valid,
            read_only=True,
            dynamic_typing=True,
        )
        value = node.declare_parameter(name, "auto", descriptor).value
        if str(value) in choices or (not choices and value in range(1, MAX_DEPTH + 1)):
            overrides[policy] = choices.get(value) or int(value)
        elif value != "auto":
            raise InputError(f"{name} is {value!r}", valid)
    return overrides
