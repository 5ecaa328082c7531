"""Records as JSON values and back, under the schema's keys and with their types checked."""

from collections.abc import Callable
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.io.schema import RECORDS

INVALID = (ValueError, TypeError, LookupError, RecursionError, InputError)
"""What reading a damaged record raises. Dataclasses refuse their fields with the first or last."""


def to_plain(value: Any, put_array: Callable[[Any], Any] = np.ndarray.tolist) -> Any:
    """`value` as dicts, lists and scalars, with `put_array(array)` in place of each array."""
    if is_dataclass(value):
        keys = RECORDS[type(value)]
        return {key: to_plain(getattr(value, name), put_array) for key, name in keys.items()}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, tuple):
        return [to_plain(item, put_array) for item in value]
    if isinstance(value, np.ndarray):
        return put_array(value)
    return value.item() if isinstance(value, np.generic) else value


def from_plain(hint: Any, plain: Any, get_array: Callable[[Any], Any] = np.array) -> Any:
    """The value of type `hint` that `to_plain` turned into `plain`.

    A field with a default may be missing, so files stay readable when such a field is added.
    """
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        (required,) = set(arguments) - {NoneType}
        return None if plain is None else from_plain(required, plain, get_array)
    if origin is tuple:
        count = len(_checked(plain, list))
        kinds = arguments[:1] * count if ... in arguments else arguments
        if count != len(kinds):
            raise ValueError(f"found {count} values in place of {len(kinds)}")
        return tuple(from_plain(*pair, get_array) for pair in zip(kinds, plain, strict=True))
    if is_dataclass(hint) and isinstance(hint, type):
        hints, names = get_type_hints(hint), RECORDS[hint]
        needed = {f.name for f in fields(hint) if f.default is f.default_factory is MISSING}
        _check_keys(set(_checked(plain, dict)), {key: names[key] in needed for key in names})
        return hint(**{names[k]: _field(k, hints[names[k]], plain[k], get_array) for k in plain})
    if isinstance(hint, type) and issubclass(hint, Enum):
        return hint(plain)
    if hint in (bool, int, float, str):
        return _checked(float(plain) if (hint, type(plain)) == (float, int) else plain, hint)
    return get_array(plain)


def _field(name: str, hint: Any, plain: Any, get_array: Callable[[Any], Any]) -> Any:
    try:
        return from_plain(hint, plain, get_array)
    except ValueError as error:
        raise ValueError(f"in '{name}', {error}") from error


def _check_keys(given: set[str], needed: dict[str, bool]) -> None:
    faults = [f"'{key}' is missing" for key in sorted(needed.keys() - given) if needed[key]]
    faults += [f"'{key}' is unknown" for key in sorted(given - needed.keys())]
    if faults:
        raise ValueError(" and ".join(faults))


def _checked(plain: Any, kind: type) -> Any:
    if type(plain) is not kind:
        raise ValueError(f"found {type(plain).__name__} in place of {kind.__name__}")
    return plain
