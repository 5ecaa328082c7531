"""Values from a YAML file that a person has written, with the line of each for messages."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import yaml

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.part import MAX_SIDE

_SYNTAX = "Correct its YAML: indent with plain spaces, put one after each colon, close brackets."


@dataclass(frozen=True)
class Entry:
    """A value in a file, with the name and the line of its key."""

    path: Path
    name: str
    line: int
    node: yaml.Node | None

    @classmethod
    def read(cls, path: Path) -> "Entry":
        """Return the whole of a file."""
        try:
            return cls(path, "the file", 1, yaml.compose(path.read_bytes(), yaml.BaseLoader))
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}", "Check the path.") from error
        except yaml.MarkedYAMLError as error:
            marks = filter(None, (error.context_mark, error.problem_mark))
            lines = " to ".join(dict.fromkeys(str(mark.line + 1) for mark in marks))
            raise InputError(f"{path}, line {lines}: {error.problem}", _SYNTAX) from error
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{path} is not YAML text", "Save it as UTF-8.") from error

    def error(self, fault: str, remedy: str) -> InputError:
        """Return the error that says this about the value."""
        return InputError(f"{self.path}, line {self.line}: {self.name} {fault}", remedy)

    def entries(self, example: str) -> dict[str, "Entry"]:
        """Return a mapping's values by their keys. The remedy for anything else names `example`."""
        if not (isinstance(self.node, yaml.MappingNode) and self.node.value):
            raise self.error("has no named entries", f"Write lines such as '{example}'.")
        entries: dict[str, Entry] = {}
        for key, value in self.node.value:
            name = Entry(self.path, "a key", key.start_mark.line + 1, key).text()
            entry = Entry(self.path, f"'{name}'", key.start_mark.line + 1, value)
            if entries.setdefault(name, entry) is not entry:
                raise entry.error("is given twice", "Remove or rename one.")
        return entries

    def fields(
        self, required: Collection[str], optional: Collection[str] = ()
    ) -> dict[str, "Entry"]:
        """Return a mapping that has all of the `required` keys, and only `optional` others."""
        keys = [*required, *optional]
        entries = self.entries(f"{keys[0]}: ...")
        for key, entry in entries.items():
            if key not in keys:
                raise entry.error("is not known here", f"Use {', '.join(keys)}, equally indented.")
        if missing := [key for key in required if key not in entries]:
            raise self.error(f"has no '{missing[0]}'", f"Give {', '.join(required)}.")
        return entries

    def text(self) -> str:
        """Return a single value as it is written."""
        if not isinstance(self.node, yaml.ScalarNode):
            raise self.error("is not a single value", "Write it without brackets.")
        return str(self.node.value).strip()

    def flag(self) -> bool:
        """Return a truth value."""
        truth = yaml.SafeLoader.bool_values.get(self.text().lower())
        if truth is None:
            raise self.error(f"is '{self.text()}'", "Write true or false.")
        return bool(truth)

    def vector(self) -> Floats:
        """Return a list of three numbers."""
        items = self.node.value if isinstance(self.node, yaml.SequenceNode) else []
        if len(items) != 3:
            raise self.error("is not three numbers", "Write it as [0.1, 0, -0.25].")
        return np.array([Entry(self.path, self.name, self.line, n)._number() for n in items])

    def length(self, most: float = MAX_SIDE) -> float:
        """Return a number above zero, in meters."""
        if not 0 < (value := self._number()) <= most:
            raise self.error(f"is {value:g}", f"Give it in meters, above 0 and up to {most:g}.")
        return value

    def count(self, least: int) -> int:
        """Return a whole number."""
        if (value := self._number()) < least or value % 1:
            raise self.error(f"is {value:g}", f"Give a whole number, from {least} on.")
        return int(value)

    def _number(self) -> float:
        try:
            value = float(self.text())
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"has '{self.text()}'", "Write a number such as 0.025, with no unit.")
        return value
