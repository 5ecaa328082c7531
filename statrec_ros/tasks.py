"""How long work is spread over threads, and how it reports its progress."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import accumulate, pairwise
from queue import Empty, SimpleQueue
from threading import Lock
from typing import Any, Generic, Protocol, TypeVar, cast

T = TypeVar("T")
Outcome = tuple[int, Any, Exception | None]  # a task's place, and its result or its error
LINGER = 0.005  # s that a lent thread waits for a frame's next call

Progress = Callable[[float, str], None]
"""Takes the finished fraction and the current step's name. It may raise `Cancelled`."""


def ignore_progress(fraction: float, step: str) -> None:
    """The `Progress` of callers that show none."""


def shares_of(progress: Progress, costs: Sequence[float]) -> list[Progress]:
    """One for each of the steps that have these costs."""
    marks = [mark / sum(costs) for mark in accumulate(costs, initial=0.0)]
    return [part_of(progress, start, end) for start, end in pairwise(marks)]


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


def gathered(run_all: RunAll, tasks: Sequence[Callable[[], Sequence[T]]]) -> list[T]:
    """All that these tasks find, in one list."""
    return [item for found in run_all(tasks) for item in found]


class once(Generic[T]):
    """A `cached_property` for tasks: threads that ask at the same time wait for one result.

    Python's own has no lock or, before 3.12, one for all instances.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: object, _: type | None = None) -> T:
        if instance is None:
            return cast(T, self)
        values, name = vars(instance), self._compute.__name__
        with values.setdefault(f"{name} lock", Lock()):
            if name not in values:
                values[name] = self._compute(instance)
        return cast(T, values[name])


class Crew:
    """The `RunAll` of `threads` threads: the caller's, and others that `lend` runs a function on.

    Each thread takes tasks until none are left, so a call ends even if no other thread comes. A
    lent thread stays for a moment after its last task, since a frame's calls follow closely.
    """

    def __init__(self, lend: Callable[[Callable[[], None]], object], threads: int) -> None:
        self._lend, self._helpers = lend, threads - 1
        self._waiting = deque[tuple[int, Callable[[], Any], SimpleQueue[Outcome]]]()
        self._calls = SimpleQueue[None]()
        self._vacancies = deque(range(self._helpers))

    def __call__(self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        if len(tasks) < 2 or not self._helpers:
            return run_serially(tasks)
        ended = SimpleQueue[Outcome]()
        self._waiting.extend((index, task, ended) for index, task in enumerate(tasks))
        for _ in range(min(self._helpers, len(tasks) - 1) - self._calls.qsize()):
            self._calls.put(None)
        with suppress(IndexError):
            for _ in tasks[1:]:
                self._lend(partial(self._help, self._vacancies.pop()))
        self._work()
        outcomes = sorted(ended.get() for _ in tasks)
        for _, _, error in outcomes:
            if error:
                raise error
        return [result for _, result, _ in outcomes]

    def _help(self, place: int) -> None:
        with suppress(Empty):
            while True:
                self._calls.get(timeout=LINGER)
                self._work()
        self._vacancies.append(place)
        self._work()  # what came just now has not called for this thread again

    def _work(self) -> None:
        while True:
            try:
                index, task, ended = self._waiting.popleft()
            except IndexError:
                return
            try:
                ended.put((index, task(), None))
            except Exception as error:
                ended.put((index, None, error))


@contextmanager
def thread_pool(threads: int) -> Iterator[RunAll]:
    """A `RunAll` backed by that many threads."""
    with ThreadPoolExecutor(threads, thread_name_prefix="statrec") as pool:
        yield Crew(pool.submit, threads)
