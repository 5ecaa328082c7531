"""The `RunAll` that a MultiThreadedExecutor backs."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import TypeVar

from rclpy.executors import Executor

T = TypeVar("T")


class ExecutorTasks:
    """Runs tasks on `threads` threads: the caller's, and the others from a spinning executor.

    The executor gets one job for each helping thread, not one for each task, and each thread takes
    tasks until none are left. So a call costs little, and ends even if the executor has stopped.
    """

    def __init__(self, executor: Executor, threads: int) -> None:
        self._executor, self._threads = executor, threads

    def __call__(self, tasks: Sequence[Callable[[], T]]) -> list[T]:
        futures: list[Future[T]] = [Future() for _ in tasks]
        queue = deque(zip(tasks, futures, strict=True))
        for _ in range(min(self._threads, len(tasks)) - 1):
            self._executor.create_task(_drain, queue)
        _drain(queue)
        wait(futures)
        return [future.result() for future in futures]


def _drain(queue: deque[tuple[Callable[[], T], Future[T]]]) -> None:
    while True:
        try:
            task, future = queue.popleft()
        except IndexError:
            return
        try:
            future.set_result(task())
        except Exception as error:
            future.set_exception(error)
