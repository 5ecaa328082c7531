"""A lock that lets one writer at a time into a folder."""

import fcntl
import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from statrec_ros.errors import InputError
from statrec_ros.io.files import writing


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
