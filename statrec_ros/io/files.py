"""Writing that survives a crash, and names that are safe in paths and topics."""

import hashlib
import os
import re
import unicodedata
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from statrec_ros.errors import InputError

CHECK_DISK = "Check the path, its permissions and the free space."
DRAFT = ".draft"  # the suffix of a file that is being written, or that a crash has left
_PLAIN_NAME = re.compile(r"[A-Za-z](_?[A-Za-z0-9]){0,48}")


def safe_name(name: str) -> str:
    """A valid file and topic name for a class. Different classes get different ones."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    words = re.findall(r"[A-Za-z0-9]+", letters[:48])
    if not words or words[0][0].isdigit():
        words.insert(0, "part")
    digest = hashlib.sha256(name.encode(errors="surrogateescape")).hexdigest()
    return "_".join([*words, digest[:8]])


def naturally_sorted(files: Iterable[Path]) -> list[Path]:
    """The files in the order of their names, with 2 before 10."""
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda n: n[0].zfill(20), file.name))


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the folder of `path`, and turn a failure to write into a message."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}", CHECK_DISK) from error


def require_writable(path: Path) -> None:
    """Fail now, and not after long work, if no file can be written at `path`."""
    if path.is_dir():
        raise InputError(f"{path} is a folder", "Name a file.")
    with writing(path):
        TemporaryFile(dir=path.parent).close()


def require_report_file(path: Path, *suffixes: str) -> None:
    """Refuse a path that cannot be written, or a file there that is of another kind."""
    if path.is_file() and path.suffix.lower() not in suffixes:
        raise InputError(f"{path} would be overwritten", f"Name a file that ends in {suffixes[0]}.")
    require_writable(path)


def write_atomically(path: Path, content: bytes) -> None:
    """Whatever happens meanwhile, `path` holds either all of `content` or what it held before.

    A link stays a link, and a pipe or a device is written to as it is.
    """
    with writing(path):
        if path.exists() and not path.is_file():
            path.write_bytes(content)
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".{uuid.uuid4().hex}{DRAFT}")
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
