"""The errors that users see, and the count of the images that they have cost."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SETUP_FAULTS = (
    *("wrong_units", "not_optical", "fixed_camera", "tf_conflict"),
    *("bad_calibration", "unknown_baseline", "frozen"),
)


class InputError(Exception):
    """Input that cannot be used. The CLI and nodes show it as a message, without a traceback."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause.rstrip('.')}. {remedy}")
        self.cause = cause
        self.remedy = remedy

    def without_traceback(self) -> "InputError":
        """Return a copy to keep: a traceback would hold images and models alive, in a cycle."""
        return InputError(self.cause, self.remedy)


class Cancelled(Exception):
    """Raised by a progress callback to stop the work that calls it."""


class Dropped(InputError):
    """An image that was not used. `reason` is the short name that it is counted under."""

    def __init__(self, reason: str, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.reason = reason

    def without_traceback(self) -> "Dropped":
        """With its reason."""
        return Dropped(self.reason, self.cause, self.remedy)


@contextmanager
def dropping(reason: str) -> Iterator[None]:
    """Give bad input a reason to be counted under."""
    try:
        yield
    except InputError as error:
        raise Dropped(reason, error.cause, error.remedy) from error


class Drops:
    """Counts dropped images by reason, and remembers the last of each."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._last: dict[str, Dropped] = {}

    def add(self, drop: Dropped) -> None:
        """Count one."""
        self.counts[drop.reason] += 1
        self._last[drop.reason] = drop.without_traceback()

    def commonest(self) -> Dropped:
        """An example of the most frequent reason."""
        return self._last[self.counts.most_common(1)[0][0]]

    def report(self, used: int, warn: Callable[[str], object]) -> None:
        """Warn of a source's dropped frames, or raise if it had no others."""
        if self.counts:
            example = self.commonest()
            problem = InputError(f"Frames were dropped ({self}). {example.cause}", example.remedy)
            if not used:
                raise problem
            warn(str(problem))

    def setup_fault(self) -> Dropped | None:
        """The commonest drop that shows a wrong set-up, and not just one bad image."""
        faults = (reason for reason, _ in self.counts.most_common() if reason in SETUP_FAULTS)
        return self.last(next(faults, ""))

    def last(self, reason: str) -> Dropped | None:
        """The newest with that reason, if there is one."""
        return self._last.get(reason)

    def by_name(self) -> dict[str, int]:
        """The counts as diagnostics show them. Another thread may be adding."""
        return {f"dropped/{reason}": count for reason, count in self.counts.copy().items()}

    def __str__(self) -> str:
        return ", ".join(f"{count} {reason}" for reason, count in self.counts.most_common())
