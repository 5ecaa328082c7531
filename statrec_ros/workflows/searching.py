"""Searching a frame for models of every kind, as both fronts do it."""

import math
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
from statrec_ros.recognition.detection import Shift
from statrec_ros.recognition.images.model import ImageModel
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

    @property
    def problem(self) -> InputError | None:
        """Why some classes could get no metric pose in the last frame, if so."""
        return self._in_image.problem

    def search(self, frame: AnyFrame) -> Result:
        """Localize, and time it."""
        start = time.perf_counter()
        groups, rejected, search_seconds, background = [], [], 0.0, ""
        if self._posed:
            if not isinstance(frame, Frame):
                raise InputError(
                    "A model with metric poses needs the camera's calibration",
                    "Give the calibration file with --camera, or publish CameraInfo.",
                )
            groups.append(self._posed.localize(frame))
            search_seconds, rejected = self._posed.search_seconds, [self._posed.best_rejected]
        observe = cache(partial(self._observed, frame))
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

    def _observed(self, frame: AnyFrame) -> Observation:
        made = self._posed.observation if self._posed else None
        return made or Observation(frame.image, self._background)


class Tally:
    """Counts searched frames and which stage gave their answers, and keeps the last results.

    `shift` is what the last metric detection knew of parts that shift with the viewpoint.
    """

    def __init__(self) -> None:
        self.frames = self.answers = self.fallbacks = self._by_axes = 0
        self.shift: Shift | None = None
        self.recent: deque[Result] = deque(maxlen=RECENT_FRAMES)

    def add(self, result: Result) -> None:
        """Count one."""
        self.frames += 1
        self.answers += len(result.found)
        self.fallbacks += result.background == "fallback"
        self._by_axes += sum(found.search == "axes" for found in result.detections)
        if result.detections:
            self.shift = next(filter(None, (found.shift for found in result.detections)), None)
        self.recent.append(result)

    @property
    def axes_share(self) -> float:
        """The share of the answers that the per-axis search gave."""
        return self._by_axes / max(self.answers, 1)

    @property
    def shift_problem(self) -> InputError | None:
        """`shift` with its remedy."""
        if not (shift := self.shift):
            return None
        return InputError(
            f"Resting parts seem to shift with the viewpoint, by {1000 * shift.distance:.1f} mm "
            f"and {math.degrees(shift.angle):.2f} degrees, so covariances are widened",
            "Check the hand-eye transform, for which training again prints a correction, "
            "and time_offset. The target frame must be one in which the parts rest.",
        )

    @property
    def shift_warning(self) -> str:
        """`shift_problem` as text, or empty."""
        return str(self.shift_problem or "")
