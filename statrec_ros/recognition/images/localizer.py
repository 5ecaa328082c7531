"""From an image to the flat and turntable parts in it. No calibration is needed."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from statrec_ros.appearance.matching import Match, follow, local_maxima, overlap
from statrec_ros.appearance.observation import Observation
from statrec_ros.appearance.placement import PIXEL, rotations
from statrec_ros.arrays import Image
from statrec_ros.recognition.detection import ImageDetection
from statrec_ros.recognition.images.decision import Candidate, decide, instances, is_alike
from statrec_ros.recognition.images.model import ImageModel
from statrec_ros.recognition.instances import MAX_INSTANCES, PROCESS_IDS, Ids
from statrec_ros.recognition.reasons import Reason
from statrec_ros.recognition.tracking.change_detection import Patch, has_changed
from statrec_ros.recognition.tracking.tracker import PLAUSIBLE, SAME_ORIENTATION, SEARCH_PERIOD_NS
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import RunAll, run_serially

INSTANCES = (3, 12, 80, 300, MAX_INSTANCES)  # searched for, each if the search for fewer ran full
FILLED = (80, 0.25)  # from this many on, that share have to be parts for a wider search to follow
WARM_UP_SIDE = 64  # px


class _Sighting(NamedTuple):
    """An instance in the previous frame, and the pixels at it."""

    instance: Candidate
    patch: Patch


class ImageLocalizer:
    """Finds image models. One localizer serves one camera, a frame at a time.

    `best_rejected` is the label and score of the last frame's best match that lost to "nothing".
    """

    def __init__(
        self,
        models: Sequence[ImageModel],
        settings: LocalizerSettings | None = None,
        run_all: RunAll = run_serially,
        ids: Ids = PROCESS_IDS,
    ) -> None:
        self._models, self._settings = models, settings or LocalizerSettings()
        self._densities, self._run_all = [model.appearance for model in models], run_all
        self._tracks: dict[int, _Sighting] = {}  # by instance
        self._ids, self._searched_ns = ids, 0
        self.best_rejected: tuple[str, float] | None = None
        # Compiles or loads the kernels, so that the first frame need not.
        local_maxima(self._densities[:1], Observation(np.zeros((WARM_UP_SIDE,) * 2, np.uint8)))

    def localize(
        self, image: Image, observation: Observation, stamp_ns: int = 0
    ) -> list[ImageDetection]:
        """The detections, best first. Images without stamps are always searched whole."""
        starts = {c.match: n for n, t in self._tracks.items() for c in t.instance.contenders}
        tasks = [partial(follow, self._densities[m.index], observation, m) for m in starts]
        followed = dict(zip(self._run_all(tasks), starts.values(), strict=True))
        decided = decide(self._models, self._candidates(followed, observation), observation.shape)
        found = [c for c in instances(decided) if self._is_confirmed(c, followed[c.match], image)]
        recent = 0 < stamp_ns - self._searched_ns < SEARCH_PERIOD_NS
        if not (recent and 0 < len(found) == len(self._tracks)):
            tracked = self._candidates((c.match for f in found for c in f.contenders), observation)
            decided = decide(self._models, tracked + self._search(observation), observation.shape)
            found, self._searched_ns = instances(decided), stamp_ns
        rejected = ((each.model.name, each.score) for each in decided if each.margin <= 0)
        self.best_rejected = next(rejected, None)
        numbered = {self._take_number(each.match, followed): each for each in found}
        if self._settings.tracking:
            self._tracks = {n: _Sighting(c, _patch_of(c, image)) for n, c in numbered.items()}
        return [self._detection(n, each, each.match in followed) for n, each in numbered.items()]

    def _candidates(self, matches: Iterable[Match], observation: Observation) -> list[Candidate]:
        priors = [self._settings.priors.get(model.name, 1.0) for model in self._models]
        return [
            Candidate.of(self._models[m.index], m, observation, priors[m.index]) for m in matches
        ]

    def _is_confirmed(self, now: Candidate, number: int, image: Image) -> bool:
        """Whether the last global search still speaks for it, as in `Tracker.confirmed`."""
        (before, patch), min_score = self._tracks[number], self._settings.min_score
        if (before.score < min_score) != (now.score < min_score):
            return False
        parallax = now.extent * abs(math.remainder(now.match.turn - before.match.turn, math.tau))
        return not has_changed(patch, _patch_of(now, image), parallax)

    def _search(self, observation: Observation) -> list[Candidate]:
        """The global search, widened until its weakest match loses to "nothing"."""
        scales = self._settings.scale_range if any(self._settings.scale_range) else None
        for wanted in INSTANCES:
            matches = local_maxima(self._densities, observation, wanted, scales, self._run_all)
            candidates = self._candidates(matches, observation)
            if min((each.margin for each in candidates), default=0) <= 0:
                break
            if wanted >= FILLED[0]:
                found = instances(decide(self._models, candidates, observation.shape))
                if len(found) < FILLED[1] * wanted:
                    break
        return candidates

    def _take_number(self, match: Match, followed: dict[Match, int]) -> int:
        """Remove the track that the match continues and give its number, or else a new one."""
        for other, number in followed.items():
            same = other.index == match.index and overlap(self._densities, match, other)
            if same and number in self._tracks and _may_be(self._tracks[number].instance, match):
                del self._tracks[number]
                return number
        return next(self._ids)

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


def _may_be(before: Candidate, match: Match) -> bool:
    """Whether the match has the class and rotation of an earlier decision or of a close rival."""
    pairs = zip(before.rivals, before.posteriors[1:], strict=True)
    plausible = [before, *(rival for rival, posterior in pairs if posterior > PLAUSIBLE)]
    return any(is_alike(each.match, match, SAME_ORIENTATION) for each in plausible)


def _patch_of(instance: Candidate, image: Image) -> Patch:
    """Return the pixels under its model's finest grid, which holds the part in every view."""
    match, grid = instance.match, instance.model.appearance.grids[-1]
    rows, columns = np.subtract(grid.support.shape[1:3], 1)
    nodes = np.array([(0, 0), (columns, 0), (columns, rows), (0, rows)])
    linear = match.scale * rotations(np.array([match.angle]))[0]
    corners = np.add(grid.corner, grid.spacing * nodes) @ linear + match.placement[PIXEL]
    return Patch.around(image, corners)
