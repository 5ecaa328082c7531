"""From a frame to the parts in it."""

from collections.abc import Sequence

import numpy as np

from statrec_ros.appearance.background import StaticBackground
from statrec_ros.appearance.observation import Observation
from statrec_ros.errors import InputError
from statrec_ros.features.ranges import RangeImage
from statrec_ros.geometry.camera import WHOLE, Window
from statrec_ros.geometry.frames import Frame, depth_misfit
from statrec_ros.recognition.decision.hypothesis import Hypothesis
from statrec_ros.recognition.decision.identification import Instance, best_rejected, identify
from statrec_ros.recognition.depth.range_search import RangeSearch
from statrec_ros.recognition.depth.refinement import Sensor
from statrec_ros.recognition.depth.scale import DepthScale
from statrec_ros.recognition.detection import Detection
from statrec_ros.recognition.instances import PROCESS_IDS, Ids
from statrec_ros.recognition.known import KnownClass, prepare
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.recognition.reporting import detection_of, range_detection_of
from statrec_ros.recognition.search.picture import Picture
from statrec_ros.recognition.search.stages import search_frame
from statrec_ros.recognition.tracking.following import follow, window_of
from statrec_ros.recognition.tracking.tracker import Memory, Tracker
from statrec_ros.recognition.warm_up import warm_up
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import RunAll, run_serially


class Localizer:
    """Finds taught parts. One localizer serves one camera, a frame at a time.

    Of the last frame, `search_seconds` is the wall time of the per-axis tasks, and `best_rejected`
    the label and score of the best hypothesis that lost to "nothing". New instances draw on `ids`.
    """

    def __init__(
        self,
        models: Sequence[ObjectModel],
        settings: LocalizerSettings | None = None,
        run_all: RunAll = run_serially,
        background: StaticBackground | None = None,
        ids: Ids = PROCESS_IDS,
    ) -> None:
        self._settings, self._background = settings or LocalizerSettings(), background
        self._classes, self._tracker = prepare(models, self._settings), Tracker(self._settings, ids)
        self.search_seconds = 0.0
        self.best_rejected: tuple[str, float] | None = None
        self._run_all = run_all
        self._shared: Picture | None = None
        self._depth_scale = DepthScale(self._settings.depth_uncertainty)
        only = self._settings.depth == "only"
        self._range_search = RangeSearch(self._classes, run_all) if only else None
        warm_up(self._classes, self._settings, background)

    @property
    def observation(self) -> Observation | None:
        """The last frame's against the background, if it was searched just as it was given."""
        return self._shared.observation if self._shared else None

    @property
    def gave_up(self) -> bool:
        """Whether the search in depth alone left regions of the last frame untried."""
        return bool(self._range_search and self._range_search.gave_up)

    def localize(self, frame: Frame) -> list[Detection]:
        """The frame's detections, best first."""
        _check(frame)
        ranges = None
        if frame.depth is not None and self._settings.depth != "off" and not depth_misfit(frame):
            ranges = RangeImage.of(frame.depth, frame.camera)
        if self._range_search:
            return self._in_depth_alone(self._range_search, frame, ranges)
        hypotheses, instances = self._tracked(frame) or self._searched(frame)
        self.best_rejected = best_rejected(hypotheses)
        tracks = self._tracker.update(frame, instances)
        sensor = Sensor(ranges, self._depth_scale) if ranges else None
        return [
            detection_of(i, t, frame, self._settings, sensor)
            for i, t in zip(instances, tracks, strict=True)
        ]

    def _in_depth_alone(
        self, search: RangeSearch, frame: Frame, ranges: RangeImage | None
    ) -> list[Detection]:
        if ranges is None:
            why = frame.depth_fault or depth_misfit(frame) or "The frame has no depth"
            raise InputError(why, "Without depth, set depth to refine or off.")
        rivalries, self.search_seconds = search.search(ranges), search.seconds
        decisions = [[Memory(h.known, h.fit.pose, share) for h, share in r] for r in rivalries]
        return [
            range_detection_of(rivalry, track, frame, self._settings, search.scale)
            for rivalry, track in zip(rivalries, self._tracker.renew(frame, decisions), strict=True)
        ]

    def _tracked(self, frame: Frame) -> tuple[list[Hypothesis], list[Instance]] | None:
        """What a window around the tracks shows, unless the frame needs a full search."""
        if self._tracker.search_is_due(frame):
            return None
        predictions, self.search_seconds = self._tracker.predictions(frame), 0.0
        window = WHOLE if self._background else window_of(predictions, frame.camera)
        classes = list({memory.known: None for memory in predictions})
        hypotheses = follow(predictions, self._picture(frame, classes, window), self._run_all)
        confirmed = self._tracker.confirmed(frame, identify(hypotheses))
        return (hypotheses, confirmed) if len(confirmed) == len(self._tracker.tracks) else None

    def _searched(self, frame: Frame) -> tuple[list[Hypothesis], list[Instance]]:
        picture = self._picture(frame, self._classes)
        self._tracker.searched_ns = frame.stamp_ns
        followed = follow(self._tracker.predictions(frame), picture, self._run_all)
        confirmed = self._tracker.confirmed(frame, identify(followed))
        hypotheses, self.search_seconds = search_frame(
            picture, self._settings.method, self._run_all, confirmed
        )
        return hypotheses, identify(hypotheses)

    def _picture(
        self, frame: Frame, classes: Sequence[KnownClass], window: Window = WHOLE
    ) -> Picture:
        picture = Picture(frame, classes, self._background, window)
        as_given = not (frame.camera.fisheye or any(frame.camera.distortion))
        self._shared = picture if self._background and as_given else None
        return picture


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
