"""Searching a frame for models of every kind, as both fronts do it."""

import time
from collections import deque
from collections.abc import Sequence

from statrec_ros.appearance.background import StaticBackground
from statrec_ros.appearance.observation import Observation
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import AnyFrame, Frame
from statrec_ros.io.models import Model
from statrec_ros.io.results import Result
from statrec_ros.recognition.image_localizer import ImageLocalizer
from statrec_ros.recognition.image_model import ImageModel
from statrec_ros.recognition.localizer import Localizer
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import RunAll

RECENT_FRAMES = 5
FALLBACK = InputError(
    "The scene no longer matches the static background, which is therefore not used",
    "Put the camera and the scene back, or learn the background again.",
)


class Searcher:
    """A localizer for the posed models, and one for the image models."""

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
        self._in_image = ImageLocalizer(in_image, settings, run_all) if in_image else None
        self._background = background

    def search(self, frame: AnyFrame) -> Result:
        """Localize, and time it."""
        start = time.perf_counter()
        detections, image_detections, search_seconds, background = [], [], 0.0, ""
        if self._posed:
            if not isinstance(frame, Frame):
                raise InputError(
                    "A model with metric poses needs the camera's calibration",
                    "Give the calibration file with --camera, or publish CameraInfo.",
                )
            detections, search_seconds = self._posed.localize(frame), self._posed.search_seconds
        if self._in_image or self._background:
            observation = Observation(frame.image, self._background)
            if self._background:
                background = "static" if observation.static else "fallback"
            if self._in_image:
                image_detections = self._in_image.localize(observation, frame.stamp_ns)
        seconds, rejected = time.perf_counter() - start, self._best_rejected
        return Result(
            frame, detections, image_detections, seconds, search_seconds, background, rejected
        )

    @property
    def _best_rejected(self) -> tuple[str, float] | None:
        each = (one.best_rejected for one in (self._posed, self._in_image) if one)
        return max(filter(None, each), key=lambda rejected: rejected[1], default=None)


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
