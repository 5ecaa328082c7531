"""From a frame to the parts in it."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import Pose
from statrec_ros.recognition.axis_stage import AxisStage
from statrec_ros.recognition.detection import Detection
from statrec_ros.recognition.hypothesis import Hypothesis
from statrec_ros.recognition.identification import Instance, identify
from statrec_ros.recognition.known import KnownClass, prepare
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.recognition.reporting import detection_of
from statrec_ros.recognition.tracking import Tracker
from statrec_ros.recognition.warm_up import sketch
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import RunAll, run_serially

AXIS_PASSES = 3  # whole regions; their halves; what the parts found in those leave over


class Localizer:
    """Finds taught parts. One localizer serves one camera, a frame at a time.

    `search_seconds` is the wall time of the last frame's per-axis tasks.
    """

    def __init__(
        self,
        models: Sequence[ObjectModel],
        settings: LocalizerSettings | None = None,
        run_all: RunAll = run_serially,
    ) -> None:
        self._settings, self._run_all = settings or LocalizerSettings(), run_serially
        self._classes = prepare(models, self._settings)
        self._tracker = Tracker()
        self.search_seconds = 0.0
        if self._classes:  # compiles or loads every kernel, so that the first frame need not
            frame = sketch(self._classes[0])
            self._search(Level(frame.image, frame.camera), [])
        self._run_all = run_all

    def localize(self, frame: Frame) -> list[Detection]:
        """The frame's detections, best first."""
        _check(frame)
        full = Level(frame.camera.undistort(frame.image), frame.camera.pinhole)
        if not self._settings.tracking:
            self._tracker.tracks = []
        tasks = [
            partial(_follow, full, *prediction) for prediction in self._tracker.predictions(frame)
        ]
        followed = [hypothesis for found in self._run_all(tasks) for hypothesis in found]
        instances, self.search_seconds = identify(followed), 0.0
        if not self._tracker.suffices(frame, instances):
            instances = self._search(full, followed)
        instances.sort(key=lambda instance: -instance.posteriors[0])
        tracks = self._tracker.update(frame, instances)
        return [
            detection_of(i, t, frame, self._settings)
            for i, t in zip(instances, tracks, strict=True)
        ]

    def _search(self, full: Level, followed: list[Hypothesis]) -> list[Instance]:
        """Search the whole frame. Followed parts are searched for too, since one may be a swap."""
        stage = AxisStage(full, self._classes, self._run_all)
        hypotheses, instances = list(followed), list[Instance]()
        for _ in range(AXIS_PASSES):
            hypotheses += stage.search([instance.best for instance in instances])
            instances = identify(hypotheses)
        self.search_seconds = stage.seconds
        return instances


def _follow(full: Level, known: KnownClass, predicted: Pose) -> list[Hypothesis]:
    fitter = known.fitter
    poses = fitter.winnow(fitter.search_level(full, known.usual_distance), predicted[None].copy())
    return [Hypothesis(known, fitter.fit(full, pose), "tracking", full) for pose in poses]


def _check(frame: Frame) -> None:
    image, camera = frame.image, frame.camera
    if image.dtype != np.uint8 or image.shape[2:] not in ((), (3,)) or image.ndim < 2:
        raise InputError(
            f"The image is an array {image.shape} of {image.dtype}", "Give 8-bit grey or BGR."
        )
    if image.shape[:2] != (camera.height, camera.width):
        raise InputError(
            f"The image has {image.shape[1]}x{image.shape[0]} pixels, but the camera is calibrated "
            f"for {camera.width}x{camera.height}",
            "Use the calibration of this image size.",
        )
