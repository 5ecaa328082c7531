"""From an image to the flat and turntable parts in it. No calibration is needed."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import count

import numpy as np

from statrec_ros.appearance.matching import Match, follow, local_maxima, overlap
from statrec_ros.appearance.observation import Observation
from statrec_ros.recognition.detection import ImageDetection
from statrec_ros.recognition.images.decision import Candidate, decide, instances
from statrec_ros.recognition.images.model import ImageModel
from statrec_ros.recognition.reasons import Reason
from statrec_ros.recognition.tracking.tracker import SEARCH_PERIOD_NS
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import RunAll, run_serially

INSTANCES = (3, 12, 80)  # that are searched for, each only if the search for fewer ran full
LEAST_KEPT = 0.7  # of its log ratio, below which a followed match may have slipped
WARM_UP_SIDE = 64  # px


class ImageLocalizer:
    """Finds image models. One localizer serves one camera, a frame at a time.

    `best_rejected` is the label and score of the last frame's best match that lost to "nothing".
    """

    def __init__(
        self,
        models: Sequence[ImageModel],
        settings: LocalizerSettings | None = None,
        run_all: RunAll = run_serially,
    ) -> None:
        self._models, self._settings = models, settings or LocalizerSettings()
        self._densities, self._run_all = [model.appearance for model in models], run_all
        self._tracks: dict[int, Candidate] = {}  # by instance
        self._numbers, self._searched_ns = count(), 0
        self.best_rejected: tuple[str, float] | None = None
        # Compiles or loads the kernels, so that the first frame need not.
        local_maxima(self._densities[:1], Observation(np.zeros((WARM_UP_SIDE,) * 2, np.uint8)))

    def localize(self, observation: Observation, stamp_ns: int = 0) -> list[ImageDetection]:
        """The detections, best first. Images without stamps are always searched whole."""
        previous = self._tracks if self._settings.tracking else {}
        starts = {c.match: number for number, track in previous.items() for c in track.contenders}
        tasks = [partial(follow, self._densities[m.index], observation, m) for m in starts]
        followed = dict(zip(self._run_all(tasks), starts.values(), strict=True))
        candidates = self._candidates(followed, observation)
        decided = decide(self._models, candidates, observation.shape)
        if not self._suffices(instances(decided), followed, stamp_ns):
            candidates += self._search(observation)
            decided = decide(self._models, candidates, observation.shape)
            self._searched_ns = stamp_ns
        rejected = ((each.model.name, each.score) for each in decided if each.margin <= 0)
        self.best_rejected, self._tracks = next(rejected, None), {}
        for each in instances(decided):
            self._tracks[self._number_of(each.match, followed)] = each
        return [
            self._detection(n, each, each.match in followed) for n, each in self._tracks.items()
        ]

    def _candidates(self, matches: Iterable[Match], observation: Observation) -> list[Candidate]:
        priors = [self._settings.priors.get(model.name, 1.0) for model in self._models]
        return [
            Candidate.of(self._models[m.index], m, observation, priors[m.index]) for m in matches
        ]

    def _suffices(self, found: list[Candidate], followed: dict[Match, int], stamp_ns: int) -> bool:
        """Whether the local searches make a global one needless."""
        recent = 0 < stamp_ns - self._searched_ns < SEARCH_PERIOD_NS
        if not (recent and 0 < len(found) == len(self._tracks)):
            return False
        pairs = ((each.match, self._tracks[followed[each.match]].match) for each in found)
        return all(new.log_ratio > LEAST_KEPT * old.log_ratio for new, old in pairs)

    def _search(self, observation: Observation) -> list[Candidate]:
        """The global search, widened until its weakest match loses to "nothing"."""
        scales = self._settings.scale_range if any(self._settings.scale_range) else None
        for wanted in INSTANCES:
            matches = local_maxima(self._densities, observation, wanted, scales, self._run_all)
            candidates = self._candidates(matches, observation)
            if min((each.margin for each in candidates), default=0) <= 0:
                break
        return candidates

    def _number_of(self, match: Match, followed: dict[Match, int]) -> int:
        """That of the followed instance in the match's place, or else a new one."""
        for other, number in followed.items():
            same = other.index == match.index and overlap(self._densities, match, other)
            if same and number not in self._tracks:
                return number
        return next(self._numbers)

    def _detection(self, number: int, instance: Candidate, followed: bool) -> ImageDetection:
        model, match = instance.model, instance.match
        width, height = (2 * np.abs(instance.offsets).max(axis=0)).tolist()
        return ImageDetection(
            label=model.name,
            score=instance.score,
            reason=None if instance.score >= self._settings.min_score else Reason.LOW_SCORE,
            pixel=match.pixel,
            angle=match.angle,
            scale=match.scale,
            turn=match.turn if model.turns else None,
            size=(width, height),
            instance=number,
            search="tracking" if followed else "appearance",
        )
