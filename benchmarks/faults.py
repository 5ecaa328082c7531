"""What goes wrong in real cells, as changes to a recording's events."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import replace
from typing import Any

from statrec_ros.geometry.poses import Pose
from statrec_ros.io.messages import stamp_of
from statrec_ros.simulation.cell import Event, hand_eye

Fault = Callable[[Iterable[Event]], list[Event]]
"""It leaves its input as it is, and gives the events in the order of their arrival."""


def lost(topic: str) -> Fault:
    """Nothing comes on the topic."""
    return lambda events: [event for event in events if event.topic != topic]


def late(topic: str, seconds: float) -> Fault:
    """The topic's messages keep their stamps, but arrive later."""

    def fault(events: Iterable[Event]) -> list[Event]:
        delay_ns = round(seconds * 1e9)
        moved = (replace(e, time_ns=e.time_ns + delay_ns * (e.topic == topic)) for e in events)
        return sorted(moved, key=lambda event: event.time_ns)

    return fault


def altered(topic: str, change: Callable[[Any], object]) -> Fault:
    """`change` is applied to a copy of each of the topic's messages."""

    def copy_of(event: Event) -> Event:
        change(message := deepcopy(event.message))
        return replace(event, message=message)

    return lambda events: [copy_of(event) if event.topic == topic else event for event in events]


def restamped(topic: str, stamp_for: Callable[[int], int]) -> Fault:
    """The topic's messages arrive as before, with other stamps in nanoseconds."""

    def change(message: Any) -> None:
        stamp = message.header.stamp
        stamp.sec, stamp.nanosec = divmod(stamp_for(stamp_of(message)), 10**9)

    return altered(topic, change)


def calibrated_as(tool_from_camera: Pose) -> Fault:
    """This is published as the hand-eye transform, while the camera stays where it is."""

    def published(event: Event) -> Event:
        wrong = hand_eye(event.time_ns, tool_from_camera)
        same = event.topic == wrong.topic and _child_of(event) == _child_of(wrong)
        return wrong if same else event

    return lambda events: [published(event) for event in events]


def _child_of(event: Event) -> str:
    return str(event.message.transforms[0].child_frame_id)
