"""One tree of dataclasses in one versioned file: a zip of JSON and NumPy arrays, with no pickle."""

import io
import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.io.files import has_content, write_atomically
from statrec_ros.io.outputs import Inputs, OutputKind, require_replaceable
from statrec_ros.io.records import INVALID, from_plain, to_plain
from statrec_ros.io.schema import FORMATS, MIGRATIONS

MAX_BYTES = 256 * 2**20  # packed or unpacked
_INDEX = "statrec.json"
_DAMAGED = (*INVALID, zipfile.BadZipFile, zlib.error, EOFError, MemoryError, NotImplementedError)


def pack(tree: Any) -> bytes:
    """Return the file's content. Equal trees give equal bytes."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:

        def put_array(array: Any) -> str:
            name = f"{len(archive.filelist)}.npy"
            with archive.open(name, "w") as member:
                np.save(member, array, allow_pickle=False)
            return name

        kind, version = FORMATS[type(tree)]
        index = {"version": version, "kind": kind, "tree": to_plain(tree, put_array)}
        with archive.open(_INDEX, "w") as member:
            member.write(json.dumps(index).encode())
        _check_size("The model", _unpacked_size(archive))
    return content.getvalue()


def previous_of(path: Path) -> Path:
    """Where `save` keeps the file that it replaces."""
    return path.with_name(f"{path.name}.previous")


def require_savable(path: Path, kind: OutputKind, inputs: Inputs) -> None:
    """Refuse a path at which `save` would destroy a file: that one, or the previous one."""
    require_replaceable(path, kind, inputs)
    if has_content(path):
        require_replaceable(previous_of(path), kind, inputs)


def save(tree: Any, path: Path, keep: bool = True) -> None:
    """Write the file atomically. With `keep`, one that was there becomes the previous one."""
    content = pack(tree)
    if keep and has_content(path):
        write_atomically(previous_of(path), read(path))
    write_atomically(path, content)


def read(path: Path) -> bytes:
    """The file's content, unless it is too large."""
    try:
        _check_size(str(path), path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}", "Check the path.") from error


def unpack(content: bytes, origin: Path, wanted: type) -> Any:
    """Return the tree in the content of the file `origin`, migrated to today's version."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_size("Its content", _unpacked_size(archive))
            index = json.loads(archive.read(_INDEX))
            found, tree = (index["kind"], index["version"]), index["tree"]
            while found in MIGRATIONS:
                found, migrate = MIGRATIONS[found]
                tree = migrate(tree)
            kind, version = FORMATS[wanted]
            if found[0] != kind:
                raise ValueError(f"it holds a {found[0]}")
            if found[1] != version:
                raise ValueError(f"its format is {found[1]}, and this one reads up to {version}")

            def get_array(name: str) -> Any:
                return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)

            return from_plain(wanted, tree, get_array)
    except _DAMAGED as error:
        raise InputError(
            f"This statrec cannot use {origin}: {getattr(error, 'cause', error)}",
            "Copy the file again, or make it again with this version.",
        ) from error


def _unpacked_size(archive: zipfile.ZipFile) -> int:
    return sum(member.file_size for member in archive.filelist)


def _check_size(what: str, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{what} has {size / 2**20:.0f} MiB", f"Use models of up to {MAX_BYTES // 2**20} MiB."
        )
