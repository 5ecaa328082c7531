"""Searching a frame for models of every kind, as both fronts do it."""

import time
from collections import deque
from collections.abc import Sequence
from functools import cache, partial
from operator import itemgetter

from statrec_ros.appearance.background import StaticBackground
from statrec_ros.appearance.observation import Observation
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import AnyFrame, Frame
from statrec_ros.io.models import Model
from statrec_ros.io.results import Result
from statrec_ros.recognition.image_model import ImageModel
from statrec_ros.recognition.localizer import Localizer
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import RunAll
from statrec_ros.workflows.image_searching import ImageSearcher, merged

RECENT_FRAMES = 5
FALLBACK = InputError(
    "The scene no longer matches the static background, which is therefore not used",
    "Put the camera and the scene back, or learn the background again.",
)


class Searcher:
    """A localizer for the posed models, and those for the image models."""

    def __init__(
        self,
        models: Sequence[Model],
        settings: LocalizerSettings,
        run_all: RunAll,
        background: StaticBackground | None = None,
    ) -> None:
        posed = [model for model in models if isinstance(model, ObjectModel)]
        in_image = [model for model in models if isinstance(model, ImageModel)]
        self._posed = Localizer(posed, settings, run_all, background) if posed else None
        self._in_image = ImageSearcher(in_image, settings, run_all)
        self._background = background

    def search(self, frame: AnyFrame) -> Result:
        """Localize, and time it."""
        start = time.perf_counter()
        groups, rejected, search_seconds, background = [], [], 0.0, ""
        observe = cache(partial(Observation, frame.image, self._background))
        if self._posed:
            if not isinstance(frame, Frame):
                raise InputError(
                    "A model with metric poses needs the camera's calibration",
                    "Give the calibration file with --camera, or publish CameraInfo.",
                )
            groups.append(self._posed.localize(frame))
            search_seconds, rejected = self._posed.search_seconds, [self._posed.best_rejected]
        if self._background:
            background = "static" if observe().static else "fallback"
        found = self._in_image.search(frame, observe)
        if self._in_image.is_metric:
            groups.append(found.metric)
        best = max(filter(None, rejected + found.rejected), key=itemgetter(1), default=None)
        seconds = time.perf_counter() - start
        return Result(
            frame, merged(groups), found.in_image, seconds, search_seconds, background, best
        )


class Tally:
    """Counts searched frames and which stage gave their answers, and keeps the last results."""

    def __init__(self) -> None:
        self.frames = self.answers = self.fallbacks = self._by_axes = 0
        self.recent: deque[Result] = deque(maxlen=RECENT_FRAMES)

    def add(self, result: Result) -> None:
        """Count one."""
        self.frames += 1
        self.answers += len(result.found)
        self.fallbacks += result.background == "fallback"
        self._by_axes += sum(found.search == "axes" for found in result.detections)
        self.recent.append(result)

    @property
    def axes_share(self) -> float:
        """The share of the answers that the per-axis search gave."""
        return self._by_axes / max(self.answers, 1)
