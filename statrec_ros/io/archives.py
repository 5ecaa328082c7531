"""Records under the schema's keys, and the archives of models and backgrounds.

An archive is one tree of records in one versioned zip of JSON and NumPy arrays, with no pickle.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial
from inspect import signature
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import numpy as np

from statrec_ros.appearance.observation import StaticBackground, learn_static
from statrec_ros.arrays import Image
from statrec_ros.errors import InputError
from statrec_ros.io.files import (
    INVALID,
    NO_INPUTS,
    Inputs,
    OutputKind,
    has_content,
    require_replaceable,
    write_atomically,
)
from statrec_ros.io.schema import FORMATS, MIGRATIONS, RECORDS

MAX_BYTES = 256 * 2**20  # packed or unpacked
_INDEX = "statrec.json"
_DAMAGED = (*INVALID, zipfile.BadZipFile, zlib.error, EOFError, MemoryError, NotImplementedError)

BACKGROUND = OutputKind("a background that statrec can read", lambda p: bool(load_background(p)))

STEADY_SHARE = 0.8  # of a static scene's pixels; passers-by keep the others busy
MAX_STEADY_SIGMA = 0.25  # log units; noise and flicker make 0.1, a moving camera 0.5


def to_plain(value: Any, put_array: Callable[[Any], Any] = np.ndarray.tolist) -> Any:
    """`value` as dicts, lists and scalars, with `put_array(array)` in place of each array."""
    if type(value) in RECORDS:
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
    if isinstance(hint, type) and hint in RECORDS:
        hints, names = get_type_hints(hint), RECORDS[hint]
        needed = {p.name for p in signature(hint).parameters.values() if p.default is p.empty}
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

            def get_array(name: str) -> Any:
                return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)

            index = json.loads(archive.read(_INDEX))
            found, tree = (index["kind"], index["version"]), index["tree"]
            while found in MIGRATIONS:
                found, migrate = MIGRATIONS[found]
                tree = migrate(tree, partial(from_plain, get_array=get_array))
            kind, version = FORMATS[wanted]
            if found[0] != kind:
                raise ValueError(f"it holds a {found[0]}")
            if found[1] != version:
                raise ValueError(f"its format is {found[1]}, and this one reads up to {version}")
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


def save_background(background: StaticBackground, path: Path) -> None:
    """Write it atomically, and keep the one before."""
    save(background, path)


def load_background(path: Path) -> StaticBackground:
    """Read a file that `save_background` wrote."""
    return unpack(read(path), path, StaticBackground)


def learn_and_save_background(images: Sequence[Image], path: Path) -> None:
    """Refuses images that have too little in common."""
    require_savable(path, BACKGROUND, NO_INPUTS)
    background = learn_static(images)
    if np.quantile(background.sigma[..., 0], STEADY_SHARE) > MAX_STEADY_SIGMA:
        raise InputError(
            "The images do not show one and the same scene",
            "Take them with a fixed camera, while little moves before it.",
        )
    save_background(background, path)
