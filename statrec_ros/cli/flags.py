"""Groups of settings as command-line flags."""

from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from dataclasses import asdict, fields
from typing import Any, get_args, get_origin, get_type_hints

from statrec_ros.settings import S, Settings

_FLAGS = {"distance_range": "distance", "scale_range": "scale"}
_VALUES = {
    "size": ("X", "Y", "Z"),
    "center": ("X", "Y", "Z"),
    "object_pose": ("X", "Y", "Z", "ROLL", "PITCH", "YAW"),
    "distance_range": ("MIN", "MAX"),
    "scale_range": ("MIN", "MAX"),
    "hand_eye_uncertainty": ("METRES", "RADIANS"),
}


def add_flags(parser: ArgumentParser, title: str, kind: type[Settings], *only: str) -> Any:
    """A flag for each setting, or for those named. One that is not given leaves no option."""
    group, hints = parser.add_argument_group(title), get_type_hints(kind)
    for entry in fields(kind):
        if only and entry.name not in only:
            continue
        hint, text = hints[entry.name], entry.metadata["description"]
        shape: dict[str, Any] = {"type": hint, "choices": entry.metadata["choices"]}
        if hint is bool:
            shape = {"action": BooleanOptionalAction}
        elif get_origin(hint) is tuple:
            names = _VALUES.get(entry.name)
            shape = {"type": get_args(hint)[0], "nargs": len(names or ()) or "+", "metavar": names}
        if entry.default and not isinstance(entry.default, tuple):
            text += f" Default: {entry.default}."
        flag = "--" + _FLAGS.get(entry.name, entry.name).replace("_", "-")
        group.add_argument(
            flag, dest=entry.name, default=SUPPRESS, help=text.replace("%", "%%"), **shape
        )
    return group


def overridden(settings: S, options: Namespace) -> S:
    """`settings` with the values of the flags that were given."""
    return type(settings).parse(asdict(settings) | vars(options))
