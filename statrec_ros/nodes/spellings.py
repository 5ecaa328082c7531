"""How the user spelled a text parameter that ROS has read as a number or a truth value.

ROS reads `no` as false, `007` as 7 and `1e3` as 1000.0. The arguments and the parameter files
still hold the text.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

_TRUTH_VALUES = {
    **dict.fromkeys(("y", "yes", "true", "on"), True),
    **dict.fromkeys(("n", "no", "false", "off"), False),
}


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
