"""Searching a frame for models of every kind, as both fronts do it."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from operator import attrgetter, itemgetter

from statrec_ros.appearance.background import StaticBackground
from statrec_ros.appearance.observation import Observation
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import AnyFrame, Frame
from statrec_ros.io.models import Model
from statrec_ros.io.results import Result
from statrec_ros.recognition.depth.range_search import MOST_STRANGERS
from statrec_ros.recognition.images.model import ImageModel
from statrec_ros.recognition.instances import MAX_INSTANCES, PROCESS_IDS, Ids
from statrec_ros.recognition.localizer import Localizer
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import RunAll
from statrec_ros.workflows.image_searching import ImageSearcher

TOO_MANY = InputError(
    f"The search stops at {MAX_INSTANCES} parts in a frame, so some may be missing",
    "Show the camera fewer parts at a time.",
)
TOO_CLUTTERED = InputError(
    f"The search in depth alone gave up after {MOST_STRANGERS} regions in a row that hold no "
    "taught part, so some parts may be missing",
    "Clear the clutter, narrow the distance range, or set depth to refine.",
)


class Searcher:
    """A localizer for the posed models, and those for the image models.

    `problem` says what the last frame's result lacks, if anything. By default, instance ids go on
    from those of earlier searchers; `ids=itertools.count()` makes a run reproducible.
    """

    def __init__(
        self,
        models: Sequence[Model],
        settings: LocalizerSettings,
        run_all: RunAll,
        background: StaticBackground | None = None,
        ids: Ids = PROCESS_IDS,
    ) -> None:
        posed = [model for model in models if isinstance(model, ObjectModel)]
        in_image = [model for model in models if isinstance(model, ImageModel)]
        self._posed = Localizer(posed, settings, run_all, background, ids) if posed else None
        self._in_image = ImageSearcher(in_image, settings, run_all, ids)
        self._background = background
        self.problem: InputError | None = None
        self._frames, self._problems = 0, Counter[str]()

    @property
    def warnings(self) -> list[str]:
        """The problems of all frames so far, each with how often it came up."""
        return [f"In {n} of {self._frames} frames: {text}" for text, n in self._problems.items()]

    def search(self, frame: AnyFrame) -> Result:
        """Localize, and time it."""
        start = time.perf_counter()
        posed, rejected, search_seconds, background = [], [], 0.0, ""
        if self._posed:
            if not isinstance(frame, Frame):
                raise InputError(
                    "A model with metric poses needs the camera's calibration",
                    "Give the calibration file with --camera, or publish CameraInfo.",
                )
            posed = self._posed.localize(frame)
            search_seconds, rejected = self._posed.search_seconds, [self._posed.best_rejected]
        observe = cache(partial(self._observed, frame))
        if self._background:
            background = "static" if observe().static else "fallback"
        found = self._in_image.search(frame, observe)
        metric, in_image = posed + found.metric, found.in_image
        for detections in (metric, in_image):
            detections.sort(key=attrgetter("score"), reverse=True)
        self._note(
            found.problem,
            TOO_MANY if len(metric) + len(in_image) >= MAX_INSTANCES else None,
            TOO_CLUTTERED if self._posed and self._posed.gave_up else None,
        )
        best = max(filter(None, rejected + found.rejected), key=itemgetter(1), default=None)
        seconds = time.perf_counter() - start
        return Result(frame, metric, in_image, seconds, search_seconds, background, best)

    def _note(self, *problems: InputError | None) -> None:
        self.problem = next(filter(None, problems), None)
        self._problems.update(map(str, filter(None, problems)))
        self._frames += 1

    def _observed(self, frame: AnyFrame) -> Observation:
        made = self._posed.observation if self._posed else None
        return made or Observation(frame.image, self._background)
