"""From an image to the flat parts in it, by their point mixtures. No calibration is needed."""

from collections.abc import Sequence
from functools import partial
from itertools import count

import numpy as np

from statrec_ros.appearance.model import SCALES
from statrec_ros.geometry.afar import camera_for, similarity_of
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import AnyFrame
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.symmetry import facing_x, nearest_equivalent
from statrec_ros.points.winnowing import FROM_TRACK
from statrec_ros.recognition.finalists import finalists
from statrec_ros.recognition.flat_model import FlatModel
from statrec_ros.recognition.flat_search import (
    at_scales,
    behind_each_other,
    best_rejected,
    distinct,
    fitted,
    gap_between,
    grey_picture,
    search_flat,
    warm_up,
)
from statrec_ros.recognition.hypothesis import Hypothesis
from statrec_ros.recognition.identification import Instance, identify, settled
from statrec_ros.recognition.image_localizer import ImageDetection
from statrec_ros.recognition.known import log_priors
from statrec_ros.recognition.picture import Picture
from statrec_ros.recognition.tracking import SAME_INSTANCE, SEARCH_PERIOD_NS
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
    ) -> None:
        self._settings, self._run_all = settings or LocalizerSettings(), run_all
        scales = self._settings.scale_range if any(self._settings.scale_range) else SCALES
        priors = log_priors([model.part.name for model in models], self._settings)
        self._classes = [at_scales(m, scales, p) for m, p in zip(models, priors, strict=True)]
        self._tracks: dict[int, tuple[Instance, Pose]] = {}  # by number, with the reported pose
        self._numbers, self._searched_ns = count(), 0
        self.best_rejected: tuple[str, float] | None = None
        warm_up(self._classes[0])

    def localize(self, frame: AnyFrame) -> list[ImageDetection]:
        """The detections, best first. Images without stamps are always searched whole."""
        previous = self._tracks if self._settings.tracking else {}
        camera = camera_for(frame.image.shape)
        picture = grey_picture(frame.image, camera, self._classes)
        before = [instance for instance, _ in previous.values()]
        tasks = [partial(_followed, h, picture) for each in before for h in each.hypotheses]
        hypotheses = behind_each_other(distinct(gathered(self._run_all, tasks)), picture)
        instances = identify(hypotheses)
        recent = 0 < frame.stamp_ns - self._searched_ns < SEARCH_PERIOD_NS
        kept = 0 < len(instances) == len(before) and len(settled(instances)) >= len(settled(before))
        if not (recent and kept):
            hypotheses = search_flat(picture, self._run_all, hypotheses)
            instances, self._searched_ns = identify(hypotheses), frame.stamp_ns
        self.best_rejected, self._tracks = best_rejected(hypotheses), {}
        for instance in instances:
            number, pose = self._continued(instance.best, previous)
            self._tracks[number] = instance, pose
        return [self._detection(n, *track, camera) for n, track in self._tracks.items()]

    def _continued(
        self, best: Hypothesis, previous: dict[int, tuple[Instance, Pose]]
    ) -> tuple[int, Pose]:
        """The number of the nearest earlier instance, and the symmetric pose nearest to its."""
        part, pose = best.known.part, best.fit.pose
        gaps = {
            number: gap_between(instance.best, best)
            for number, (instance, _) in previous.items()
            if instance.best.known is best.known and number not in self._tracks
        }
        nearest = min(gaps, key=gaps.__getitem__, default=None)
        if nearest is None or gaps[nearest] > SAME_INSTANCE:
            return next(self._numbers), facing_x(pose, part)
        return nearest, nearest_equivalent(pose, previous[nearest][1], part)

    def _detection(
        self, number: int, instance: Instance, pose: Pose, camera: Camera
    ) -> ImageDetection:
        model, score = instance.best.known.flat, instance.posteriors[0]
        seen = similarity_of(pose, model.reference, camera)
        reach = np.abs(model.hull - model.reference).max(axis=0)
        width, height, _ = (2 * seen.magnification * reach).tolist()
        return ImageDetection(
            label=model.part.name,
            score=score,
            pickable=score >= self._settings.min_score,
            pixel=seen.pixel,
            angle=seen.angle,
            scale=seen.magnification * model.resolution,
            turn=None,
            size=(width, height),
            instance=number,
            search=instance.best.search,
        )


def _followed(earlier: Hypothesis, picture: Picture) -> list[Hypothesis]:
    proposals = finalists(earlier.known, picture, earlier.fit.pose[None], FROM_TRACK)
    return fitted(proposals[:1], picture, "tracking")
