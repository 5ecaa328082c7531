"""What differs between Humble and the later distributions of ROS 2.

It goes by what rclpy has, since ROS wheels do not say which distribution they are.
"""

import os
from importlib import import_module
from importlib.util import find_spec

IS_HUMBLE = not find_spec("rclpy.event_handler")
HAS_MESSAGE_INFO = not IS_HUMBLE
"""Whether a subscription's callback may take the message's info, with its sequence number."""

_events = import_module("rclpy.qos_event" if IS_HUMBLE else "rclpy.event_handler")
SubscriptionEventCallbacks = _events.SubscriptionEventCallbacks
UnsupportedEventTypeError = _events.UnsupportedEventTypeError


def stay_on_loopback() -> None:
    """Keep the ROS traffic of this process and its children on this host."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if IS_HUMBLE:
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    else:
        os.environ.pop("ROS_LOCALHOST_ONLY", None)  # deprecated, and warned of
