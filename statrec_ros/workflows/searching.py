"""Searching a frame, as both fronts do it."""

import time
from collections import deque

from statrec_ros.geometry.frames import Frame
from statrec_ros.io.results import Result
from statrec_ros.recognition.localizer import Localizer

RECENT_FRAMES = 5


def search(localizer: Localizer, frame: Frame) -> Result:
    """Localize, and time it."""
    start = time.perf_counter()
    detections = localizer.localize(frame)
    return Result(frame, detections, time.perf_counter() - start, localizer.search_seconds)


class Tally:
    """Counts searched frames and which stage gave their answers, and keeps the last results."""

    def __init__(self) -> None:
        self.frames = self.answers = self._by_axes = 0
        self.recent: deque[Result] = deque(maxlen=RECENT_FRAMES)

    def add(self, result: Result) -> None:
        """Count one."""
        self.frames += 1
        self.answers += len(result.detections)
        self._by_axes += sum(found.search == "axes" for found in result.detections)
        self.recent.append(result)

    @property
    def axes_share(self) -> float:
        """The share of the answers that the per-axis search gave."""
        return self._by_axes / max(self.answers, 1)
