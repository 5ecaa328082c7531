"""Writing that survives a crash, and replaces only an earlier output of its own kind."""

import fcntl
import hashlib
import json
import os
import re
import shutil
import unicodedata
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import TextIO

from statrec_ros.errors import InputError

CHECK_DISK = "Check the path, its permissions and the free space."
DRAFT = ".draft"  # the suffix of a file that is being written, or that a crash has left
_PLAIN_NAME = re.compile(r"[A-Za-z](_?[A-Za-z0-9]){0,48}")

INVALID = (ValueError, TypeError, LookupError, RecursionError, InputError)
"""What reading a damaged record raises. Dataclasses refuse their fields with the first or last."""

MAX_TEXT_BYTES = 16 * 2**20  # that are read to recognize a file; no report or line is longer
CHOOSE_ANOTHER = "Choose another path, or move that file away."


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


class StagedOutput:
    """One output of a run, in one draft or many. `has_earlier` if it replaces earlier results."""

    def __init__(self, has_earlier: bool) -> None:
        self.has_earlier = has_earlier
        self.drafts: list[Draft] = []

    def finish(self) -> None:
        """Bring the drafts onto the disk, whole. This is the last step that a full disk fails."""
        for draft in self.drafts:
            draft.sync()

    def discard(self) -> None:
        """Delete the drafts that have not been committed."""
        while self.drafts:
            self.drafts.pop().discard()


class StagedText(StagedOutput):
    """A text file. A pipe gets the text as it comes, since it has no earlier content to keep."""

    def __init__(self, path: Path, kind: OutputKind, inputs: Inputs) -> None:
        require_replaceable(path, kind, inputs)
        super().__init__(has_content(path))
        self._path = path
        self._file: TextIO | None = None

    def write(self, texts: Iterable[str]) -> None:
        """Append to the file."""
        try:
            with writing(self._path):
                self._opened().writelines(texts)
        except InputError:
            self.discard()  # its last line is cut off
            raise

    def finish(self) -> None:
        with writing(self._path):
            self._opened().close()
        super().finish()

    def discard(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
        super().discard()

    def _opened(self) -> TextIO:
        if not self._file:
            self.drafts = [] if is_stream(self._path) else [Draft(self._path)]
            self._file = (self.drafts[0].path if self.drafts else self._path).open("w")
        return self._file


def commit(outputs: Sequence[StagedOutput]) -> None:
    """Put the outputs in place. If one of them cannot be finished, none is."""
    for output in outputs:
        output.finish()
    for output in outputs:
        for draft in output.drafts:
            draft.commit()


def salvage(outputs: Sequence[StagedOutput]) -> None:
    """Keep what a failed run has written, wherever that replaces no earlier results."""
    for output in outputs:
        if not output.has_earlier:
            with suppress(InputError):  # the run's own failure is the one to report
                commit([output])


class FolderLock:
    """An `flock` on the folder itself. It needs no file, and never outlives its process."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: tuple[os.stat_result, Callable[[], object]] | None = None

    def acquire(self) -> bool:
        """Lock the folder that has the path now, and make it if need be.

        Return whether the lock is new, in which case others may have written there before.
        """
        if self._is_current():
            return False
        self.release()
        with writing(self._folder):
            self._folder.resolve().mkdir(parents=True, exist_ok=True)
            descriptor = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
            close = weakref.finalize(self, os.close, descriptor)
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._held = os.fstat(descriptor), close
        if not self._is_current():  # it is locked, or its holder has just moved it aside
            self._held = None
            close()
            raise InputError(
                f"Another collector is writing to {self._folder}",
                "Stop that one or wait for it, or choose another name or folder.",
            )
        return True

    def release(self) -> None:
        """Let others in. Does nothing unless the lock is held."""
        if self._held:
            _, close = self._held
            self._held = None
            close()

    def _is_current(self) -> bool:
        try:
            return bool(self._held and os.path.samestat(self._held[0], self._folder.stat()))
        except OSError:
            return False
