"""What an output may replace: an earlier output of its own kind, and never an input."""

import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from statrec_ros.errors import InputError
from statrec_ros.io.files import has_content, require_writable
from statrec_ros.io.records import INVALID

MAX_TEXT_BYTES = 16 * 2**20  # that are read to recognize a file; no report or line is longer
CHOOSE_ANOTHER = "Choose another path, or move that file away."


@dataclass(frozen=True)
class OutputKind:
    """A kind of output, and how to recognize one by its content.

    `name` completes "it is not ...". `recognizes` may raise on a file that it cannot parse.
    """

    name: str
    recognizes: Callable[[Path], bool]

    def matches(self, path: Path) -> bool:
        """Return whether the file is an output of this kind."""
        try:
            return path.is_file() and self.recognizes(path)
        except (OSError, *INVALID):
            return False


class Inputs:
    """The files and folders that a run reads, by whatever name or link they are reached."""

    def __init__(self, paths: Iterable[Path] = ()) -> None:
        self._inodes = {_inode(path): path for path in paths if os.path.exists(path)}

    def find(self, path: Path) -> Path | None:
        """Return the input that is the same file or folder as `path`, if there is one."""
        return self._inodes.get(_inode(path)) if os.path.exists(path) else None

    def folder_around(self, path: Path) -> Path | None:
        """Return the input folder that holds `path` at any depth, if there is one."""
        return next(filter(None, map(self.find, Path(os.path.realpath(path)).parents)), None)


NO_INPUTS = Inputs()


def require_replaceable(path: Path, kind: OutputKind, inputs: Inputs = NO_INPUTS) -> None:
    """Refuse a path at which an output of this kind cannot be written, or would destroy a file.

    It may be new, a pipe, an earlier output of the kind, or an empty file outside the inputs.
    """
    if path.is_file():
        if same := inputs.find(path):
            raise InputError(
                f"{path} would be overwritten, and it is the input {same}",
                "Give the output a path of its own.",
            )
        if (has_content(path) or inputs.folder_around(path)) and not kind.matches(path):
            cause = f"{path} would be overwritten, and it is not {kind.name}"
            raise InputError(cause, CHOOSE_ANOTHER)
    require_writable(path)


def head_of(path: Path) -> bytes:
    """Return a file's content, up to the length of any text that statrec writes whole."""
    with path.open("rb") as file:
        return file.read(MAX_TEXT_BYTES)


def first_line_of(path: Path) -> bytes:
    """Return a file's first line, with its end."""
    with path.open("rb") as file:
        return file.readline(MAX_TEXT_BYTES)


def has_json_keys(text: bytes, *keys: str) -> bool:
    """Return whether a JSON text is an object with at least these keys."""
    value = json.loads(text)
    return isinstance(value, dict) and value.keys() >= set(keys)


def ends_with(path: Path, tail: bytes) -> bool:
    """Return whether these are a file's last bytes."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(tail), 0))
        return file.read() == tail


def _inode(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
