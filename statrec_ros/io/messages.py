"""Headers, topic names and TF messages, from rclpy or from a bag, as the library's values."""

import re
from typing import Any

from statrec_ros.geometry.transform_buffer import TransformBuffer


def stamp_of(message: Any) -> int:
    """The header's stamp in nanoseconds."""
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def frame_of(message: Any) -> str:
    """The header's frame, without ROS 1's leading slash."""
    return str(message.header.frame_id).lstrip("/")


def is_rectified(choice: str, topic: str) -> bool:
    """What the `rectified` setting means for images on that topic."""
    return bool(re.search(r"(^|[/_])rect", topic)) if choice == "auto" else choice == "true"


def add_transform(buffer: TransformBuffer, stamped: Any, static: bool) -> None:
    """Put a TransformStamped into the buffer."""
    p, q = stamped.transform.translation, stamped.transform.rotation
    parent, child = stamped.header.frame_id, stamped.child_frame_id
    buffer.add(parent, child, stamp_of(stamped), (p.x, p.y, p.z), (q.x, q.y, q.z, q.w), static)
