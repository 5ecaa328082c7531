"""From an image to the flat parts in it, by their point mixtures. No calibration is needed."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from statrec_ros.appearance.model import SCALES
from statrec_ros.geometry.afar import camera_for, similarity_of
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import AnyFrame, Frame
from statrec_ros.points.search.winnowing import FROM_TRACK
from statrec_ros.recognition.decision.hypothesis import Hypothesis
from statrec_ros.recognition.decision.identification import Instance, best_rejected, identify
from statrec_ros.recognition.detection import ImageDetection
from statrec_ros.recognition.flat.model import FlatModel
from statrec_ros.recognition.flat.search import (
    at_scales,
    behind_each_other,
    distinct,
    fitted,
    gap_in_image,
    grey_picture,
    search_flat,
    warm_up,
)
from statrec_ros.recognition.instances import PROCESS_IDS, Ids
from statrec_ros.recognition.known import log_priors
from statrec_ros.recognition.reasons import Reason
from statrec_ros.recognition.search.finalists import finalists
from statrec_ros.recognition.search.picture import Picture
from statrec_ros.recognition.tracking.tracker import Memory, Track, Tracker
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import RunAll, gathered, run_serially


class FlatLocalizer:
    """Finds flat parts in the image plane. One localizer serves one camera, a frame at a time.

    `best_rejected` is the label and score of the last frame's best fit that lost to "nothing".
    """

    def __init__(
        self,
        models: Sequence[FlatModel],
        settings: LocalizerSettings | None = None,
        run_all: RunAll = run_serially,
        ids: Ids = PROCESS_IDS,
    ) -> None:
        self._settings, self._run_all = settings or LocalizerSettings(), run_all
        scales = self._settings.scale_range if any(self._settings.scale_range) else SCALES
        priors = log_priors([model.part.name for model in models], self._settings)
        self._classes = [at_scales(m, scales, p) for m, p in zip(models, priors, strict=True)]
        self._tracker = Tracker(self._settings, ids, gap_in_image)
        self.best_rejected: tuple[str, float] | None = None
        warm_up(self._classes[0])

    def localize(self, frame: AnyFrame) -> list[ImageDetection]:
        """The detections, best first. Images without stamps are always searched whole."""
        tracker, camera = self._tracker, camera_for(frame.image.shape)
        afar = Frame(frame.image, camera, stamp_ns=frame.stamp_ns)
        picture = grey_picture(frame.image, camera, self._classes)
        tasks = [partial(_followed, memory, picture) for memory in tracker.predictions(afar)]
        hypotheses = behind_each_other(distinct(gathered(self._run_all, tasks)), picture)
        instances = tracker.confirmed(afar, identify(hypotheses))
        if tracker.search_is_due(afar) or len(instances) < len(tracker.tracks):
            hypotheses = search_flat(picture, self._run_all, instances)
            instances, tracker.searched_ns = identify(hypotheses), frame.stamp_ns
        self.best_rejected = best_rejected(hypotheses)
        pairs = zip(instances, tracker.update(afar, instances), strict=True)
        return [self._detection(instance, track, camera) for instance, track in pairs]

    def _detection(self, instance: Instance, track: Track, camera: Camera) -> ImageDetection:
        model, score = instance.best.known.flat, instance.posteriors[0]
        seen = similarity_of(track.pose, model.reference, camera)
        reach = np.abs(model.hull - model.reference).max(axis=0)
        width, height, _ = (2 * seen.magnification * reach).tolist()
        return ImageDetection(
            label=model.part.name,
            score=score,
            reason=None if score >= self._settings.min_score else Reason.LOW_SCORE,
            pixel=seen.pixel,
            angle=seen.angle,
            scale=seen.magnification * model.resolution,
            turn=None,
            size=(width, height),
            instance=track.number,
            search=instance.best.search,
        )


def _followed(earlier: Memory, picture: Picture) -> list[Hypothesis]:
    proposals = finalists(earlier.known, picture, earlier.pose[None], FROM_TRACK)
    return fitted(proposals[:1], picture, "tracking")
