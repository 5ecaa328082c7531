"""Groups of settings as a node's parameters."""

import sys
from array import array
from collections.abc import Callable, Mapping, Sequence
from dataclasses import Field, fields
from typing import Any, cast

from rcl_interfaces.msg import (
    FloatingPointRange,
    IntegerRange,
    ParameterDescriptor,
    SetParametersResult,
)
from rclpy.exceptions import InvalidParameterValueException
from rclpy.node import Node
from rclpy.parameter import Parameter

from statrec_ros.errors import InputError
from statrec_ros.nodes.spellings import spelling_of
from statrec_ros.settings import S, Settings, describe_limits, is_text, not_text_error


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
