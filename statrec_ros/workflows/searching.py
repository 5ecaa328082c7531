"""Searching a frame for models of every kind, as both fronts do it."""

import time
from collections.abc import Sequence
from functools import cache, partial
from operator import itemgetter

from statrec_ros.appearance.background import StaticBackground
from statrec_ros.appearance.observation import Observation
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import AnyFrame, Frame
from statrec_ros.io.models import Model
from statrec_ros.io.results import Result
from statrec_ros.recognition.images.model import ImageModel
from statrec_ros.recognition.localizer import Localizer
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import RunAll
from statrec_ros.workflows.image_searching import ImageSearcher, merged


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
