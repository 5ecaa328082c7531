"""How many threads a front's process uses."""

import os

import cv2
from threadpoolctl import threadpool_limits

MAX_DEFAULT_THREADS = 4  # a frame has too few tasks for more, and the robot has other work


def thread_count(wanted: int) -> int:
    """What the `threads` setting means on this machine."""
    return wanted or min(os.cpu_count() or 1, MAX_DEFAULT_THREADS)


def limit_library_threads() -> None:
    """Keep BLAS and OpenCV to their caller's thread, so that `run_all` alone spreads the work."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the copies that are loaded later
    threadpool_limits(1)
    cv2.setNumThreads(1)
