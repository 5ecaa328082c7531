"""Whether a node drops all of its camera's frames, or some."""

import time
from collections import deque

from statrec_ros.errors import InputError
from statrec_ros.workflows.drops import Dropped

WINDOW = 3.0  # s in which a frame counts as recent
MAX_DROPPED = 0.2  # of the recent frames; more deserve a warning even after a good one
MIN_DROPS = 3  # fewer recent ones are over with the next good frame
MAX_FRAMES = 1000  # more than any camera sends in `WINDOW`


class DropMonitor:
    """Keeps the recent frames' outcomes. One thread may add while another reads."""

    def __init__(self) -> None:
        self._outcomes: deque[tuple[float, Dropped | None]] = deque(maxlen=MAX_FRAMES)

    def add(self, drop: Dropped | None) -> None:
        """Record why a frame was dropped, or None for one that was used."""
        self._outcomes.append((time.monotonic(), drop.without_traceback() if drop else None))

    @property
    def problem(self) -> Dropped | None:
        """The last frame's drop, if every recent frame was dropped."""
        recent = self._recent()
        return recent[-1] if recent and all(recent) else None

    @property
    def warning(self) -> InputError | None:
        """The newest drop, if it is the last frame's or one of many."""
        recent = self._recent()
        if not (drops := list(filter(None, recent))):
            return None
        if len(drops) < max(MIN_DROPS, MAX_DROPPED * len(recent)):
            return recent[-1]
        cause = f"{len(drops)} of the last {len(recent)} frames were dropped. {drops[-1].cause}"
        return InputError(cause, drops[-1].remedy)

    def _recent(self) -> list[Dropped | None]:
        """Return the outcomes within `WINDOW`, or else the last one."""
        outcomes, since = list(self._outcomes.copy()), time.monotonic() - WINDOW
        return [drop for _, drop in [each for each in outcomes if each[0] > since] or outcomes[-1:]]
