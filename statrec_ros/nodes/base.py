"""What the three nodes share: parameters, diagnostics, services that wait, start and end.

A node's callbacks run on one thread and never block. A MultiThreadedExecutor would cost a
millisecond a message, which a fast /tf or /clock cannot afford. Long work has a thread of its own.
"""

import gc
import math
import os
import re
import signal
import sys
import threading
import time
from array import array
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import Field, dataclass, field, fields
from inspect import isawaitable
from itertools import pairwise
from pathlib import Path
from typing import Any, cast

import rclpy
import yaml
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidParameterValueException
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future
from std_srvs.srv import Trigger

from statrec_ros.errors import InputError
from statrec_ros.settings import NODE_SETTINGS
from statrec_ros.settings_base import S, Settings, describe_limits, is_text, not_text_error
from statrec_ros.tasks import limit_library_threads

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
WARNING_REPEAT = 30.0  # s after which a lasting problem is logged again
EXIT_GRACE = 1.0  # s that a worker thread gets to end

Reply = tuple[bool, str]
"""A Trigger's `success` and `message`."""

_TRUTH_VALUES = {
    **dict.fromkeys(("y", "yes", "true", "on"), True),
    **dict.fromkeys(("n", "no", "false", "off"), False),
}


@dataclass(frozen=True)
class Status:
    """What a node is doing, and its figures.

    A `problem` keeps it from doing its job, and is an ERROR. With a `warning` it works, but less
    well than it could, which is a WARN. The graver one takes the place of the `message`.
    """

    message: str
    problem: InputError | None = None
    values: dict[str, object] = field(default_factory=dict)
    warning: InputError | None = None

    @property
    def level(self) -> bytes:
        """The level of the node's diagnostics."""
        if self.problem:
            return bytes(DiagnosticStatus.ERROR)
        return bytes(DiagnosticStatus.WARN if self.warning else DiagnosticStatus.OK)


def first_of(*problems: InputError | None) -> InputError | None:
    """Return the first problem that there is."""
    return next(filter(None, problems), None)


def all_of(*problems: InputError | None) -> InputError | None:
    """Return the problems that there are as one: their causes, and then their remedies."""
    if not (present := list(filter(None, problems))):
        return None
    causes = ". ".join(problem.cause.rstrip(".") for problem in present)
    return InputError(causes, " ".join(problem.remedy for problem in present))


class CellNode(Node):
    """A node that says once a second how it is."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.settings = Parameters(self, NODE_SETTINGS[name])
        self.stopping = threading.Event()
        self.exit_code = 0
        self._workers: list[threading.Thread] = []
        self._waiters: list[tuple[Callable[[], object], float, Future]] = []
        self._warned: tuple[str, float] = ("", -math.inf)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._news = self.create_guard_condition(self._resume_waiters)
        self.every(0.1, self._resume_waiters)
        self.every(1.0, self._diagnose)

    def status(self) -> Status:
        """How the node is."""
        raise NotImplementedError

    def give_way(self) -> None:
        """Called before each callback. A node may wait here for a worker that is more urgent."""

    def every(self, seconds: float, callback: Callable[[], None]) -> None:
        """A timer that runs even while simulated time stands still."""
        self.create_timer(seconds, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))

    def offer(self, name: str, handler: Callable[[], Reply | Awaitable[Reply]]) -> None:
        """A Trigger service. Its handler may wait with `until`, and fails by `InputError`."""

        async def serve(_: Any, response: Any) -> Any:
            try:
                reply = handler()
                response.success, response.message = await reply if isawaitable(reply) else reply
            except InputError as error:
                response.success, response.message = False, str(error)
            return response

        self.create_service(Trigger, name, serve, callback_group=ReentrantCallbackGroup())

    async def until(self, condition: Callable[[], object], seconds: float) -> bool:
        """Whether the condition came true in time. Other callbacks go on meanwhile."""
        future = Future()
        self._waiters.append((condition, time.monotonic() + seconds, future))
        self.announce()
        return bool(await future)

    def announce(self) -> None:
        """Say, from any thread, that a condition of `until` may have come true."""
        if self._waiters:
            self._news.trigger()

    def start_worker(self, work: Callable[[], None]) -> None:
        """Run `work` on a thread of its own. It should return soon after `stopping` is set."""
        worker = threading.Thread(target=work, daemon=True)
        self._workers = [*filter(threading.Thread.is_alive, self._workers), worker]
        worker.start()

    def stop(self) -> bool:
        """Ask the workers to end, and say whether they have."""
        self.stopping.set()
        deadline = time.monotonic() + EXIT_GRACE
        for worker in self._workers:
            worker.join(max(deadline - time.monotonic(), 0))
        return not any(worker.is_alive() for worker in self._workers)

    def _resume_waiters(self) -> None:
        for waiter in list(self._waiters):
            condition, deadline, future = waiter
            if (met := condition()) or time.monotonic() > deadline:
                self._waiters.remove(waiter)
                future.set_result(bool(met))

    def _diagnose(self) -> None:
        status = self.status()
        fault = status.problem or status.warning
        entry = DiagnosticStatus(
            level=status.level,
            name=self.get_fully_qualified_name(),
            message=str(fault or status.message),
            hardware_id="none",
            values=[KeyValue(key=key, value=str(value)) for key, value in status.values.items()],
        )
        message = DiagnosticArray(status=[entry])
        message.header.stamp = self.get_clock().now().to_msg()
        self._diagnostics.publish(message)
        if fault:
            self.warn_of(fault)

    def warn_of(self, problem: InputError) -> None:
        """Log a problem, unless its like was logged just before. Causes vary; remedies do not."""
        remedy, logged = self._warned
        if problem.remedy != remedy or time.monotonic() > logged + WARNING_REPEAT:
            self.get_logger().warning(str(problem))
            self._warned = (problem.remedy, time.monotonic())


def run(create: Callable[[], CellNode]) -> None:
    """Be the process of one node, until a signal or the node itself stops it."""
    gc.freeze()  # or loading the kernels would have all imported modules collected over and over
    limit_library_threads()
    interrupted = _catch_signals()
    try:
        _start_ros()
        node = create()
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
    executor = rclpy.get_global_executor()
    executor.add_node(node)
    while not (interrupted.is_set() or node.stopping.is_set()):
        node.give_way()
        executor.spin_once()
    if not node.stop():
        os._exit(node.exit_code)  # a kernel is running, and would crash a finalizing interpreter
    node.destroy_node()
    rclpy.shutdown()
    sys.exit(node.exit_code)


def _catch_signals() -> threading.Event:
    """rclpy's own handlers would shut ROS down under a worker that is publishing."""
    interrupted = threading.Event()

    def on_signal(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # Ctrl-C comes from the terminal and from launch
        interrupted.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, on_signal)
    return interrupted


def _start_ros() -> None:
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:
        raise InputError(
            f"ROS refuses the arguments: {error}",
            "Check them and the parameter file. A list must not mix 0 and 0.5: write 0.0.",
        ) from error


class Parameters:
    """Declares a node's groups, and gives their current values."""

    def __init__(self, node: Node, liveness: Mapping[type[Settings], bool]) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self._kinds = list(liveness)
        self._values: dict[str, Any] = {}
        self._groups: dict[type[Settings], Settings] = {}
        self._names = {f.name for kind in liveness for f in fields(kind) if _is_name(f)}
        self._update([_declare(node, f, liveness[kind]) for kind in liveness for f in fields(kind)])
        node.add_on_set_parameters_callback(self._on_set)

    def __getitem__(self, kind: type[S]) -> S:
        return cast(S, self._groups[kind])

    def _update(self, parameters: Sequence[Parameter]) -> None:
        changes = {parameter.name: _value_of(parameter) for parameter in parameters}
        for name in self._names & changes.keys():
            if _is_misread(changes[name]):
                raise not_text_error(name, changes[name])
        values = {name: v for name, v in (self._values | changes).items() if v is not None}
        self._groups = {kind: kind.parse(values) for kind in self._kinds}
        self._values = values

    def _on_set(self, parameters: Sequence[Parameter]) -> SetParametersResult:
        try:
            self._update(parameters)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.on_change()
        return SetParametersResult(successful=True)


def _declare(node: Node, entry: Field[Any], live: bool) -> Parameter:
    """Types are left to `Settings.parse`, since ROS would refuse 1 for 1.0."""
    default = list(entry.default) if isinstance(entry.default, tuple) else entry.default
    descriptor = ParameterDescriptor(
        description=entry.metadata["description"],
        additional_constraints=describe_limits(entry),
        read_only=not live,
        dynamic_typing=True,
    )
    if bounds := entry.metadata["bounds"]:
        if isinstance(default, float):
            descriptor.floating_point_range = [_range(FloatingPointRange, *bounds)]
        elif isinstance(default, int):
            descriptor.integer_range = [_range(IntegerRange, *bounds)]
    try:
        parameter = node.declare_parameter(entry.name, default, descriptor)
    except InvalidParameterValueException as error:
        raise InputError(f"{entry.name} is out of range", describe_limits(entry)) from error
    value = _value_of(parameter)
    if _is_name(entry) and _is_misread(value):
        return Parameter(entry.name, value=spelling_of(entry.name, value, sys.argv) or value)
    return parameter


def _value_of(parameter: Parameter) -> Any:
    return list(parameter.value) if isinstance(parameter.value, array) else parameter.value


def _is_name(entry: Field[Any]) -> bool:
    """Whether a setting is text whose spelling matters: neither a choice nor a count."""
    return is_text(entry) and not (entry.metadata["choices"] or str(entry.default).isdigit())


def _is_misread(value: object) -> bool:
    """Whether a name has come as numbers or truth values."""
    return any(isinstance(x, int | float) for x in (value if isinstance(value, list) else [value]))


def _range(kind: type, least: float, most: float) -> Any:
    return kind(from_value=least, to_value=most)


def spelling_of(name: str, value: object, arguments: Sequence[str]) -> Any:
    """Return the text, or list of texts, that ROS read as `value`, or None if that is unclear."""
    texts = [text for text in _assignments(name, arguments) if _as_ros_reads(text) == value]
    return texts[0] if texts and texts.count(texts[0]) == len(texts) else None


def _assignments(name: str, arguments: Sequence[str]) -> Iterator[Any]:
    """Yield all that the arguments and their files assign to the parameter, of whichever node."""
    for flag, argument in pairwise(arguments):
        target, _, text = argument.partition(":=")
        with suppress(OSError, yaml.YAMLError):
            if flag == "--params-file":
                yield from _entries(name, yaml.load(Path(argument).read_bytes(), yaml.BaseLoader))
            elif flag in ("-p", "--param") and target.rpartition(":")[2] == name:
                yield yaml.load(text, yaml.BaseLoader)


def _entries(name: str, tree: object) -> Iterator[Any]:
    if isinstance(tree, dict):
        for key, branch in tree.items():
            yield from [branch] if key == name else _entries(name, branch)


def _as_ros_reads(text: Any) -> object:
    if isinstance(text, list):
        return list(map(_as_ros_reads, text))
    if not isinstance(text, str):
        return None
    with suppress(ValueError):
        return int(text, 8 if re.fullmatch(r"[-+]?0\d+", text) else 0)
    with suppress(ValueError):
        return float(text)
    return _TRUTH_VALUES.get(text.lower(), text)
