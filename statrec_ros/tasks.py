"""How long work is spread over threads, and how it reports its progress."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Protocol, TypeVar

T = TypeVar("T")

Progress = Callable[[float, str], None]
"""Takes the finished fraction and the current step's name. It may raise `Cancelled`."""


def ignore_progress(fraction: float, step: str) -> None:
    """The `Progress` of callers that show none."""


def part_of(progress: Progress, start: float, end: float) -> Progress:
    """The `Progress` of a step that makes up this stretch of the whole."""
    return lambda fraction, step: progress(start + fraction * (end - start), step)


class RunAll(Protocol):
    """Runs independent tasks, blocks until all have ended, and gives their results in order.

    A task never calls `run_all` itself. If tasks raise, the caller gets the first one's exception.
    """

    def __call__(self, tasks: Sequence[Callable[[], T]]) -> list[T]: ...


def run_serially(tasks: Sequence[Callable[[], T]]) -> list[T]:
    """The `RunAll` that uses only the caller's thread."""
    return [task() for task in tasks]


@contextmanager
def thread_pool(threads: int) -> Iterator[RunAll]:
    """A `RunAll` backed by that many threads."""
    with ThreadPoolExecutor(threads, thread_name_prefix="statrec") as pool:

        def run_all(tasks: Sequence[Callable[[], T]]) -> list[T]:
            return [future.result() for future in [pool.submit(task) for task in tasks]]

        yield run_all if threads > 1 else run_serially
