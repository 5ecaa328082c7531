"""How a setting is declared, checked, and read from what people type."""

from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np

from statrec_ros.errors import InputError

S = TypeVar("S", bound="Settings")

_WORDS = {bool: "true or false", int: "a whole number", float: "a number"}
_TRUTH_WORDS = {True: ("true", "on", "yes"), False: ("false", "off", "no")}


def setting(
    default: Any,
    description: str,
    *,
    bounds: tuple[float, float] | None = None,
    choices: tuple[str, ...] | None = None,
) -> Any:
    """A dataclass field with its description and its valid values."""
    metadata = {"description": description, "bounds": bounds, "choices": choices}
    return field(default=default, metadata=metadata)


def describe_limits(entry: Field[Any]) -> str:
    """A setting's valid values as a sentence, which is empty if any will do."""
    if bounds := entry.metadata["bounds"]:
        return f"Use values from {bounds[0]:g} to {bounds[1]:g}."
    choices = entry.metadata["choices"]
    return f"Use one of {', '.join(choices)}." if choices else ""


def is_text(entry: Field[Any]) -> bool:
    """Whether a setting holds text, or a list of texts."""
    return entry.type in (str, tuple[str, ...])


def not_text_error(name: str, value: object) -> InputError:
    """Return the error for text that YAML has read as something else."""
    return InputError(
        f"{name} is {value!r}, which is not text",
        "YAML reads no, on, 007 and 1e3 as truth values and numbers. "
        "Put the text in quotes, which a shell needs twice: \"'007'\".",
    )


@dataclass(frozen=True)
class Settings:
    """A group of settings that refuses values outside their bounds or choices."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            value = getattr(self, entry.name)
            bounds, choices = entry.metadata["bounds"], entry.metadata["choices"]
            outside = bounds and not all(bounds[0] <= x <= bounds[1] for x in np.ravel(value))
            if outside or (choices and value not in choices):
                raise InputError(f"{entry.name} is {value!r}", describe_limits(entry))

    @classmethod
    def parse(cls: type[S], values: Mapping[str, Any]) -> S:
        """This group from values as people type them. Names of other groups are passed over."""
        hints = get_type_hints(cls)
        given = {f.name: _as_choice(values[f.name], f) for f in fields(cls) if f.name in values}
        return cls(**{name: _convert(name, value, hints[name]) for name, value in given.items()})


def _as_choice(value: Any, entry: Field[Any]) -> Any:
    """Return the choice that a truth value stands for, such as "off". Others stay as they are."""
    if not (isinstance(value, bool) and (choices := entry.metadata["choices"])):
        return value
    words = _TRUTH_WORDS[value]
    return next((word for word in words if word in choices), words[0])


def _convert(name: str, value: Any, hint: Any) -> Any:
    """`value` as a `hint`. YAML reads 1 where 1.0 is meant, and 7 where text is."""
    if get_origin(hint) is tuple:
        kinds = get_args(hint)
        if not isinstance(value, list | tuple) or (... not in kinds and len(value) != len(kinds)):
            count = "" if ... in kinds else f" of {len(kinds)} numbers"
            raise InputError(f"{name} is {value!r}", f"Give a list{count}.")
        return tuple(_convert(name, item, kinds[0]) for item in value)
    if type(value) is hint or (hint, type(value)) == (float, int):
        return hint(value)
    if hint is str:
        if type(value) is not int:
            raise not_text_error(name, value)
        return str(value)
    raise InputError(f"{name} is {value!r}", f"Give {_WORDS[hint]}.")
