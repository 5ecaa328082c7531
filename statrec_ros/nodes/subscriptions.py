"""Subscriptions that match their publishers' quality of service, and count lost messages."""

import os
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from statrec_ros.errors import InputError

IS_HUMBLE = not find_spec("rclpy.event_handler")
HAS_MESSAGE_INFO = not IS_HUMBLE
"""Whether a subscription's callback may take the message's info, with its sequence number."""

_events = import_module("rclpy.qos_event" if IS_HUMBLE else "rclpy.event_handler")
SubscriptionEventCallbacks = _events.SubscriptionEventCallbacks
UnsupportedEventTypeError = _events.UnsupportedEventTypeError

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


def stay_on_loopback() -> None:
    """Keep the ROS traffic of this process and its children on this host."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if IS_HUMBLE:
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    else:
        os.environ.pop("ROS_LOCALHOST_ONLY", None)  # deprecated, and warned of


class MatchedSubscription:
    """Reliable unless a publisher is not, since best effort loses large images.

    With `latched`, it also asks for past messages if all publishers keep them. `losses` counts
    the messages that have not come.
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
        self._node, self._callback, self._latched, self._open = node, callback, latched, False
        self._arguments = (kind, topic, self._on_message if HAS_MESSAGE_INFO else callback)
        self.topic, self.losses = node.resolve_topic_name(topic), LossCounter(self._publishers)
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
        self.losses.refresh()
        offers, current = self.offers, self._subscription.qos_profile
        policies = {"depth": current.depth}
        if any(offer.reliability == ReliabilityPolicy.BEST_EFFORT for offer in offers):
            policies["reliability"] = ReliabilityPolicy.BEST_EFFORT
        if self._latched and all(o.durability == DurabilityPolicy.TRANSIENT_LOCAL for o in offers):
            policies["durability"] = DurabilityPolicy.TRANSIENT_LOCAL
        wanted = QoSProfile(**policies | self._overrides)
        if offers and (wanted != current or not self._open):
            for _ in range(current.depth):  # what is queued would go with the subscription
                if not self.take():
                    break
            self.close()
            self._subscription = self._subscribe(wanted)

    def take(self) -> bool:
        """Give the next queued message to the callback at once, and say whether there was one."""
        if taken := self._open and take_message(self._subscription):
            self._on_message(*taken)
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
        try:
            return self._node.create_subscription(*self._arguments, qos, event_callbacks=events)
        except UnsupportedEventTypeError:  # not every middleware reports losses
            events.message_lost = None
            return self._node.create_subscription(*self._arguments, qos, event_callbacks=events)

    def _publishers(self) -> set[bytes]:
        endpoints = self._node.get_publishers_info_by_topic(self.topic)
        return {bytes(endpoint.endpoint_gid) for endpoint in endpoints}

    def _on_message(self, message: Any, info: dict[str, Any]) -> None:
        if number := info.get("publication_sequence_number"):
            self.losses.receive(number)
        self._callback(message)

    def _on_lost(self, event: Any) -> None:
        self.losses.report(event.total_count_change)


def take_message(subscription: Any) -> tuple[Any, dict[str, Any]] | None:
    """Return the next queued message and its info, without waiting for the executor."""
    with subscription.handle:
        return subscription.handle.take_message(subscription.msg_type, False)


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


class LossCounter:
    """Counts what the middleware reports as lost, and the gaps in the sequence numbers.

    Only the gaps show a message that arrived and was pushed out of a full queue. A sequence number
    does not name its publisher, so they count only while `publishers` gives the same single one.
    `before_first` is how many messages that one had sent before the first that came.
    """

    def __init__(self, publishers: Callable[[], set[bytes]]) -> None:
        self._publishers, self._known = publishers, set[bytes]()
        self._reported = self._gaps = self.before_first = 0
        self._last: int | None = None

    @property
    def lost(self) -> int:
        """How many messages were lost at least. Both counts may hold the same message."""
        return max(self._reported, self._gaps)

    def report(self, count: int) -> None:
        """Add messages that the middleware knows to be lost."""
        self._reported += count

    def receive(self, sequence_number: int) -> None:
        """Record a message that has come."""
        missing = sequence_number - 1 - (self._last or 0)
        if missing or self._last is None:
            self.refresh()
        if missing > 0 and len(self._known) == 1:
            if self._last is None:
                self.before_first = sequence_number - 1
            else:
                self._gaps += missing
        self._last = sequence_number if len(self._known) < 2 else None

    def refresh(self) -> None:
        """Begin a new sequence if other publishers have come. A queue outlasts its publisher."""
        if (present := self._publishers()) and present != self._known:
            self._known, self._last = present, None if self._known else self._last
