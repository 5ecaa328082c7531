"""How long work is spread over threads, and how it reports its progress."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import accumulate, pairwise
from queue import Empty, Queue, SimpleQueue
from threading import Lock
from typing import Any, Generic, Protocol, TypeVar, cast

import cv2
from threadpoolctl import threadpool_limits

T = TypeVar("T")
_TaskResult = tuple[int, Any, Exception | None]  # a task's index, and its result or its error
LINGER = 0.005  # s that a worker waits for a frame's next call

Progress = Callable[[float, str], None]
"""Takes the finished fraction and the current step's name. It may raise `Cancelled`."""
Notify = Callable[[str], object]
"""Takes a message for the user."""

MAX_DEFAULT_THREADS = 4  # a frame has too few tasks for more, and the robot has other work


def ignore_progress(fraction: float, step: str) -> None:
    """Do nothing: the `Progress` of callers that show none."""


def ignore_message(text: str) -> None:
    """Do nothing: the `Notify` of callers that show no messages."""


def split_progress(progress: Progress, costs: Sequence[float]) -> list[Progress]:
    """Return one `Progress` for each of the steps that have these costs."""
    marks = [mark / (sum(costs) or 1) for mark in accumulate(costs, initial=0.0)]
    return [sub_progress(progress, start, end) for start, end in pairwise(marks)]


def sub_progress(progress: Progress, start: float, end: float) -> Progress:
    """Return the `Progress` of a step that spans the fractions `start` to `end` of the whole."""
    return lambda fraction, step: progress(start + fraction * (end - start), step)


class RunAll(Protocol):
    """A function that runs independent tasks, waits for all, and returns their results in order.

    A task never calls `run_all` itself. If tasks raise, the caller gets the first one's exception.
    """

    def __call__(self, tasks: Sequence[Callable[[], T]]) -> list[T]: ...


def run_serially(tasks: Sequence[Callable[[], T]]) -> list[T]:
    """Run the tasks in the caller's thread: the simplest `RunAll`."""
    return [task() for task in tasks]


def run_and_flatten(run_all: RunAll, tasks: Sequence[Callable[[], Sequence[T]]]) -> list[T]:
    """Run tasks that each return a sequence, and concatenate the results."""
    return [item for found in run_all(tasks) for item in found]


class locked_cached_property(Generic[T]):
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


class ThreadPool:
    """A `RunAll` on `threads` threads: the caller's, and workers that `submit` starts.

    Each thread takes tasks until none are left, so a call ends even if no worker comes. A worker
    stays for a moment after its last task, since a frame's calls follow closely.
    """

    def __init__(self, submit: Callable[[Callable[[], None]], object], threads: int) -> None:
        self._submit, self._workers = submit, threads - 1
        self._waiting = deque[tuple[int, Callable[[], Any], SimpleQueue[_TaskResult]]]()
        # Before Python 3.13, a `SimpleQueue` that is woken after its timeout can wait forever.
        self._wakeups = Queue[None]()
        self._idle_slots = deque(range(self._workers))

    def __call__(self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        if len(tasks) < 2 or not self._workers:
            return run_serially(tasks)
        ended = SimpleQueue[_TaskResult]()
        self._waiting.extend((index, task, ended) for index, task in enumerate(tasks))
        for _ in range(min(self._workers, len(tasks) - 1) - self._wakeups.qsize()):
            self._wakeups.put(None)
        with suppress(IndexError):
            for _ in tasks[1:]:
                self._submit(partial(self._run_worker, self._idle_slots.pop()))
        self._drain_queue()
        outcomes = sorted(ended.get() for _ in tasks)
        for _, _, error in outcomes:
            if error:
                raise error
        return [result for _, result, _ in outcomes]

    def _run_worker(self, slot: int) -> None:
        with suppress(Empty):
            while True:
                self._wakeups.get(timeout=LINGER)
                self._drain_queue()
        self._idle_slots.append(slot)
        self._drain_queue()  # tasks that arrived just now have not started another worker

    def _drain_queue(self) -> None:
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
    """Yield a `RunAll` that is backed by that many threads."""
    with ThreadPoolExecutor(threads, thread_name_prefix="statrec") as pool:
        yield ThreadPool(pool.submit, threads)


def thread_count(wanted: int) -> int:
    """What the `threads` setting means on this machine."""
    return wanted or min(os.cpu_count() or 1, MAX_DEFAULT_THREADS)


def limit_library_threads() -> None:
    """Keep BLAS and OpenCV to their caller's thread, so that `run_all` alone spreads the work."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the copies that are loaded later
    threadpool_limits(1)
    cv2.setNumThreads(1)
