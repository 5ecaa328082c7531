"""How the localizer's callbacks hand images to its frame thread."""

import threading
import time

from statrec_ros.workflows.shots import Shot

RIGHT_OF_WAY = 0.025  # s of a frame's search, in which callbacks wait


class Mailbox:
    """Holds the newest shot only. `skipped` counts those that a newer one has replaced."""

    def __init__(self) -> None:
        self.skipped = 0
        self._newest: Shot | None = None
        self._filled = threading.Condition()
        self._idle, self._busy_until = threading.Event(), 0.0

    def put(self, shot: Shot) -> None:
        """From a callback."""
        with self._filled:
            self.skipped += self._newest is not None
            self._newest = shot
            if self._idle.is_set():
                self._idle.clear()
                self._busy_until = time.monotonic() + RIGHT_OF_WAY
            self._filled.notify()

    def take(self, seconds: float) -> Shot | None:
        """From the frame thread, which waits that long for one."""
        with self._filled:
            if not self._newest:
                self._idle.set()
            self._filled.wait_for(lambda: self._newest, seconds)
            shot, self._newest = self._newest, None
        return shot

    def give_way(self) -> None:
        """Wait for a search that has just begun."""
        if (left := self._busy_until - time.monotonic()) > 0:
            self._idle.wait(left)
