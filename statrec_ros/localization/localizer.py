"""From a frame to the parts in it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np

from statrec_ros.appearance.observation import StaticBackground
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame
from statrec_ros.localization.depth_scale import DepthScale
from statrec_ros.localization.detection import Detection, Result
from statrec_ros.localization.distance_monitor import DistanceMonitor
from statrec_ros.localization.frame_features import FrameFeatures
from statrec_ros.localization.picker import FailedPicks, Picker
from statrec_ros.localization.pipeline import Pipeline, PipelineResult, decide_among
from statrec_ros.localization.recipes import WITHOUT_PLANE, Recipe, recipe_for
from statrec_ros.localization.search import MAX_INSTANCES
from statrec_ros.localization.setup_monitor import SetupGuard
from statrec_ros.localization.tracking import PROCESS_IDS, Ids
from statrec_ros.localization.warm_up import WarmUpOptions
from statrec_ros.model import Model, PoseSpace
from statrec_ros.picking.grasps import Grasp
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import RunAll, run_serially

MAX_CLASSES = 100
MIN_REPORTED_SCORE = 0.01  # a pose that shares its posterior with so many rivals tells nothing
CUT_SHORT = InputError(
    "The search has reached its bound on the work for one frame, so parts may be missing",
    f"Show the camera less clutter and at most {MAX_INSTANCES} parts, or set a region.",
)


class Localizer:
    """Finds taught parts in the frames of one camera, which it takes one at a time and in order.

    Making one derives the models' tables and loads the kernels, so that no frame waits for those.

    Args:
        models: One for each class, of any kinds. All compete for the same pixels.
        settings: What to search for, and what to call pickable.
        run_all: Spreads a frame's tasks over threads; see `statrec_ros.tasks.thread_pool`.
        background: A fixed camera's static background.
        ids: The source of instance ids. The default never repeats one within a process.
        guard: That of an earlier localizer for this camera, so that no set-up fault is forgotten.
        grasps: Each class's, if it has any; see `statrec_ros.read_grasps`.
        failures: Those of an earlier localizer, so that no failed pick is forgotten.
    """

    def __init__(
        self,
        models: Sequence[Model],
        settings: LocalizerSettings | None = None,
        run_all: RunAll = run_serially,
        background: StaticBackground | None = None,
        ids: Ids = PROCESS_IDS,
        guard: SetupGuard | None = None,
        grasps: Mapping[str, Sequence[Grasp]] | None = None,
        failures: FailedPicks | None = None,
    ) -> None:
        _check_models(models)
        self._settings = settings = settings or LocalizerSettings()
        self._background, self._guard = background, guard or SetupGuard()
        self._parts = {model.name: model.part for model in models}
        self._failures = failures or FailedPicks()
        self._picker = Picker(models, settings, grasps or {}, self._failures)
        self._depth_scale = (
            None if settings.depth == "off" else DepthScale(settings.depth_uncertainty)
        )
        by_recipe: dict[Recipe, list[Model]] = {}
        for model in models:
            by_recipe.setdefault(recipe_for(model, models, settings), []).append(model)
        rest = WarmUpOptions(settings, background is not None), run_all, ids
        self._pipelines = [Pipeline(recipe, some, *rest) for recipe, some in by_recipe.items()]
        self._distances = DistanceMonitor(self._pipelines, settings.min_score)
        on_plane = [model for model in models if model.pose_space is PoseSpace.PLANE]
        self._no_plane = _no_plane(on_plane, settings.method) if on_plane else None
        falls_back = on_plane and settings.method != "appearance"
        self._without_plane = Pipeline(WITHOUT_PLANE, on_plane, *rest) if falls_back else None

    def localize(self, frame: Frame) -> list[Detection]:
        """Return the frame's detections in pick order. Act only on those that are `pickable`."""
        return list(self.process(frame).detections)

    def process(self, frame: Frame) -> Result:
        """Return the frame's detections together with its timing, warnings and any set-up fault."""
        start = time.perf_counter()
        _check_frame(frame)
        result = self._guard.search(self._search, frame, self._parts, self._settings)
        warnings = result.warnings + self._distances.warnings(result)
        result = self._picker.ranked(replace(result, warnings=warnings))
        return replace(result, seconds=time.perf_counter() - start)

    def report_failed_pick(self, instance: int) -> None:
        """Send the part of a detection's `instance` to the back of the pick order."""
        self._failures.add(instance)

    def _search(self, frame: Frame) -> Result:
        features = FrameFeatures(frame, self._background, self._depth_scale)
        outcomes = [pipeline.run(features) for pipeline in self._pipelines]
        lacks_plane = None in outcomes or not self._without_plane  # or the method ignores it
        if self._without_plane and lacks_plane:
            outcomes.append(self._without_plane.run(features))
        results: list[PipelineResult] = list(filter(None, outcomes))
        decided = decide_among([each.found for each in results], self._settings.min_score)
        detections = [found for found in decided if found.score >= MIN_REPORTED_SCORE]

        warnings = [self._no_plane] if self._no_plane and lacks_plane else []
        cut_short = any(each.cut_short for each in results) or len(decided) >= MAX_INSTANCES
        warnings += [CUT_SHORT] if cut_short else []
        rejected = [each.best_rejected for each in results if each.best_rejected]
        rejected += [(found.label, found.score) for found in decided[len(detections) :]]
        return Result(
            frame,
            detections,
            search_seconds=sum(each.axis_seconds for each in results),
            background=_background_status(features),
            best_rejected=max(rejected, key=itemgetter(1), default=None),
            warnings=tuple(warnings),
            suspects=tuple(body for each in results for body in each.suspects),
            cut_short=cut_short,
        )


def _background_status(features: FrameFeatures) -> str:
    if not features.background:
        return ""
    return "static" if features.observation.static else "fallback"


def _no_plane(models: Sequence[Model], method: str) -> InputError:
    outcome = "these flat parts get pixels but no metric pose, and are not pickable: "
    outcome += ", ".join(model.name for model in models)
    if method == "appearance":
        return InputError(
            f"The method 'appearance' does not use the table's plane, so {outcome}",
            "Set method to auto or points.",
        )
    return InputError(
        f"Without a table below the camera, {outcome}",
        "Set plane_frame to the table's TF frame, and let the camera look down on it.",
    )


def _check_models(models: Sequence[Model]) -> None:
    names = [model.name for model in models]
    if len(names) > MAX_CLASSES:
        raise InputError(f"There are {len(names)} models", f"Load at most {MAX_CLASSES} at a time.")
    if doubled := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(
            f"Several models are named {doubled[0]!r}", "Load one model for each class."
        )


def _check_frame(frame: Frame) -> None:
    image, camera = frame.image, frame.camera
    if image.dtype != np.uint8 or image.shape[2:] not in ((), (3,)) or image.ndim < 2:
        raise InputError(
            f"The image is an array {image.shape} of {image.dtype}", "Give 8-bit gray or BGR."
        )
    if frame.region and not frame.is_calibrated:
        raise InputError(
            "A region needs the camera's calibration",
            "Give the calibration file with --camera, or publish CameraInfo.",
        )
    if frame.is_calibrated and image.shape[:2] != (camera.height, camera.width):
        raise InputError(
            f"The image has {image.shape[1]}x{image.shape[0]} pixels, but the camera is calibrated "
            f"for {camera.width}x{camera.height}",
            "Use the calibration of this image size.",
        )
