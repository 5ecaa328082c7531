"""From an image to the flat and turntable parts in it. No calibration is needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

import numpy as np

from statrec_ros.appearance.matching import Match, _overlap, best_matches, follow
from statrec_ros.appearance.observation import Observation
from statrec_ros.recognition.image_decision import Candidate, decide
from statrec_ros.recognition.image_model import ImageModel
from statrec_ros.recognition.tracking import SEARCH_PERIOD_NS
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import RunAll, run_serially

INSTANCES = (5, 20, 80)  # that are searched for, each only if the search for fewer was crowded
CROWDED = 0.5  # sure instances per match wanted; pieces of parts take up many of the others
SURE = 0.99
LEAST_KEPT = 0.7  # of its log ratio, below which a followed match may have slipped
WARM_UP_SIDE = 64  # px


@dataclass(frozen=True)
class ImageDetection:
    """A part's class and its pose in the image.

    `pixel` is where the first taught image's centre lies, and `size` that of a box about it which
    holds the part. `angle` is counter-clockwise as displayed. `turn` counts from the first
    turntable image, and is None for a flat part. The rest is as in `Detection`.
    """

    label: str
    score: float
    pickable: bool
    pixel: tuple[float, float]
    angle: float
    scale: float
    turn: float | None
    size: tuple[float, float]
    instance: int
    search: str


class ImageLocalizer:
    """Finds image models. One localizer serves one camera, a frame at a time.

    `best_rejected` is the label and score of the last frame's best match that was not present.
    """

    def __init__(
        self,
        models: Sequence[ImageModel],
        settings: LocalizerSettings | None = None,
        run_all: RunAll = run_serially,
    ) -> None:
        self._models, self._settings = models, settings or LocalizerSettings()
        self._densities, self._run_all = [model.appearance for model in models], run_all
        self._tracks: dict[int, Match] = {}  # by instance
        self._numbers, self._searched_ns = count(), 0
        self.best_rejected: tuple[str, float] | None = None
        # Compiles or loads the kernels, so that the first frame need not.
        best_matches(self._densities[:1], Observation(np.zeros((WARM_UP_SIDE,) * 2, np.uint8)))

    def localize(self, observation: Observation, stamp_ns: int = 0) -> list[ImageDetection]:
        """The detections, best first. Images without stamps are always searched whole."""
        previous = self._tracks if self._settings.tracking else {}
        followed = self._run_all(
            [partial(follow, self._densities[m.index], observation, m) for m in previous.values()]
        )
        candidates = decide(self._models, followed, observation)
        if not self._suffices(candidates, followed, stamp_ns):
            candidates, self._searched_ns = self._search(observation, followed), stamp_ns
        rejected = ((each.model.name, each.score) for each in candidates if each.margin <= 0)
        self.best_rejected = next(rejected, None)
        unclaimed = dict(zip(previous, followed, strict=True))
        instances = {self._claim(each.match, unclaimed): each for each in _instances(candidates)}
        self._tracks = {number: each.match for number, each in instances.items()}
        return [self._detection(*numbered, followed) for numbered in instances.items()]

    def _suffices(self, decided: list[Candidate], followed: list[Match], stamp_ns: int) -> bool:
        """Whether the local searches make a global one needless."""
        recent = 0 < stamp_ns - self._searched_ns < SEARCH_PERIOD_NS
        if not (recent and 0 < len(followed) == len(_instances(decided))):
            return False
        pairs = zip(followed, self._tracks.values(), strict=True)
        return all(new.log_ratio > LEAST_KEPT * old.log_ratio for new, old in pairs)

    def _search(self, observation: Observation, followed: list[Match]) -> list[Candidate]:
        scales = self._settings.scale_range if any(self._settings.scale_range) else None
        for wanted in INSTANCES:
            matches = best_matches(self._densities, observation, wanted, scales, self._run_all)
            candidates = decide(self._models, followed + matches, observation)
            if sum(each.score > SURE for each in candidates) < wanted * CROWDED:
                break
        return candidates

    def _claim(self, match: Match, unclaimed: dict[int, Match]) -> int:
        """The number of the followed instance that is in the match's place, or else a new one."""
        for number, followed in unclaimed.items():
            if followed.index == match.index and _overlap(self._densities, match, followed):
                del unclaimed[number]
                return number
        return next(self._numbers)

    def _detection(self, number: int, instance: Candidate, followed: list[Match]) -> ImageDetection:
        model, match = instance.model, instance.match
        width, height = (2 * np.abs(instance.offsets).max(axis=0)).tolist()
        return ImageDetection(
            label=model.name,
            score=instance.score,
            pickable=instance.score >= self._settings.min_score,
            pixel=match.pixel,
            angle=match.angle,
            scale=match.scale,
            turn=match.turn if model.turns else None,
            size=(width, height),
            instance=number,
            search="tracking" if match in followed else "appearance",
        )


def _instances(candidates: list[Candidate]) -> list[Candidate]:
    return [candidate for candidate in candidates if candidate.margin > 0]
