"""Writing that survives a crash, and names that are safe in paths and topics."""

import hashlib
import os
import re
import shutil
import unicodedata
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile, gettempdir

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


def has_content(path: Path) -> bool:
    """Return whether a file is there that is not empty."""
    return path.is_file() and path.stat().st_size > 0


def is_stream(path: Path) -> bool:
    """Return whether the path leads to a pipe or a device, which no draft can replace."""
    return path.exists() and not os.path.isfile(os.path.realpath(path))


def require_writable(path: Path) -> None:
    """Fail now, and not after long work, if no file can be written at `path`."""
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder", "Name a file.")
    if not is_stream(path):
        with writing(path):
            TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()


class Draft:
    """A hidden file at `path` that takes the place of `target` once it is whole.

    A link stays a link, and a pipe or a device gets the draft's content.
    """

    def __init__(self, target: Path, suffix: str = DRAFT) -> None:
        self.target, self._real = target, Path(os.path.realpath(target))
        folder = Path(gettempdir()) if is_stream(target) else self._real.parent
        self.path = folder / f".{uuid.uuid4().hex}{suffix}"

    def write(self, content: bytes) -> None:
        """Make this the draft's content. If that fails, there is no draft."""
        try:
            with writing(self.target):
                self.path.write_bytes(content)
        except BaseException:
            self.discard()
            raise

    def sync(self) -> None:
        """Wait until the content is on the disk."""
        with writing(self.target), self.path.open("rb") as file:
            os.fsync(file.fileno())

    def commit(self) -> None:
        """Replace the target in one step, and keep its permissions."""
        with writing(self.target):
            if is_stream(self.target):
                with self.path.open("rb") as file, self.target.open("wb") as stream:
                    shutil.copyfileobj(file, stream)
                return
            with suppress(OSError):  # it is new, or its file system has no permissions
                shutil.copymode(self._real, self.path)
            self.path.replace(self._real)

    def discard(self) -> None:
        """Delete the draft, if it is still there."""
        with suppress(OSError):
            self.path.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    """Whatever happens meanwhile, `path` holds either all of `content` or what it held before."""
    draft = Draft(path)
    try:
        draft.write(content)
        draft.sync()
        draft.commit()
    finally:
        draft.discard()
