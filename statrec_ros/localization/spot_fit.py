"""The exact fits at one spot of the image: its candidates, and all that may beat the best of them.

Parallel edges and shadows make local maxima close to the true one, so a part's best fit is
restarted from variants of itself, and from its mirror image in depth. Its near-symmetries are
fitted too, so that it has to beat each of them where they differ. Fits race: one that falls too far
behind to take any of the posterior is given up.
"""

import math
from collections.abc import Sequence

import numpy as np

from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.silhouette import Silhouette
from statrec_ros.geometry.vectors import dot, subtract, transform_point
from statrec_ros.jit.decorators import inline_kernel
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import EdgeHypothesis
from statrec_ros.localization.edge_fitter import MAX_SCORE_GAP, EdgeFitter
from statrec_ros.localization.hypothesis import MIN_REPORTED, Candidate
from statrec_ros.localization.rivals import likeliest_rivals
from statrec_ros.point_mixture.coarse_refinement import RETRY_SCHEDULE, RIVAL_SCHEDULE

SAME_SPOT = 0.25  # of the smaller box's apparent diagonal
SAME_START = (0.04, 0.03)  # rad, and box diagonals, within which a fit ends in the same place
MAX_RESTARTS = 4  # each has to improve the support by 1 for the next to follow
MAX_LEAD = 9.0  # nats by the support alone, beyond which a rival is given up
# The log odds and the coverage of a class's best candidate, below which no other is fitted. An
# outline that fits is worth its near-symmetries, however unlikely its inside is.
HOPELESS = (-4.0, 0.55)
MIN_CONTINUED = -8.0  # log odds, likewise for any outline
MIN_CHALLENGED = -6.0  # log odds; no restart has made a part of a fit with less
MIN_GAIN = 0.25  # nats for each expected feature, which 99% of parts reach and half of all clutter
MIN_HIDDEN_GAIN = -0.1  # likewise, beside another part
MAX_COLOR_PENALTY = 20.0  # nats; no odds of the verifier make up for more
MAX_FAILED_CLASSES = 3  # that are fitted at a spot where no part shows


class SpotFit:
    """Fits one spot's candidates, beside the `standing` hypotheses and what is `occupied`."""

    def __init__(
        self,
        fitter: EdgeFitter,
        candidates: Sequence[Candidate],
        proposer: str,
        standing: Sequence[EdgeHypothesis],
        occupied: Silhouette,
    ) -> None:
        self._fitter, self._candidates = fitter, candidates
        self._proposer, self._occupied = proposer, occupied
        spot, scale = spot_of(candidates[0].known, candidates[0].pose)
        self._standing = [each for each in standing if abs(each.fit.spot - spot) < scale]
        may_be_hidden = any(each.log_odds > MIN_REPORTED for each in self._standing)
        self._min_gain = MIN_HIDDEN_GAIN if may_be_hidden else MIN_GAIN
        self._hypotheses: list[EdgeHypothesis] = []
        self._tried: dict[KnownClass, list[Pose]] = {}

    def run(self) -> list[EdgeHypothesis]:
        """Return the hypotheses that come of the candidates, which are given best first."""
        hopeless = set[KnownClass]()
        for known, pose, *_ in self._candidates:
            is_new = known not in self._tried
            if is_new and len(self._tried) >= MAX_FAILED_CLASSES and not self._shows_part():
                continue
            if is_new and self._fitter.rough_color_penalty(known, pose) > MAX_COLOR_PENALTY:
                continue
            if known not in hopeless:
                incumbent = self._incumbent(known, pose)
                found = self._fit(known, pose, incumbent)
                if is_new and (_is_hopeless(found) if found else not incumbent):
                    hopeless.add(known)
        leaders: list[EdgeHypothesis] = []
        for each in sorted(self._hypotheses, key=lambda each: -each.support):
            if each.known not in hopeless and self._leads(each, leaders):
                is_old = any(_repeats(each, old) for old in self._standing)
                leaders.append(each if is_old else self._challenged(each))
        return self._hypotheses

    def _shows_part(self) -> bool:
        return any(map(self._fitter.may_be_rival, self._hypotheses))

    def _leads(self, hypothesis: EdgeHypothesis, leaders: Sequence[EdgeHypothesis]) -> bool:
        """Whether it is the spot's best, or else may be another part, or another class."""
        own = (each for each in leaders if each.known is hypothesis.known)
        return hypothesis.log_odds > (MIN_REPORTED if leaders else MIN_CHALLENGED) and not any(
            self._fitter.conflicts(each, hypothesis) for each in own
        )

    def _incumbent(self, known: KnownClass, pose: Pose) -> EdgeHypothesis | None:
        """The best hypothesis so far whose center is too near for that of another part."""
        part, (spot, scale) = known.part, spot_of(known, pose)
        reach = scale * min(SAME_SPOT, sorted(part.size)[1] / 2 / part.diameter)
        near = (
            each
            for each in (*self._standing, *self._hypotheses)
            if self._fitter.may_be_rival(each) and abs(each.fit.spot - spot) < reach
        )
        return max(near, key=lambda each: each.support, default=None)

    def _challenged(self, best: EdgeHypothesis) -> EdgeHypothesis:
        """Fit all that may beat it, and return the winner."""
        fitter, known, rivaled = self._fitter, best.known, list[EdgeHypothesis]()
        for _ in range(MAX_RESTARTS):
            before = best.support
            starts = fitter.prune(known, best.pose[None], RETRY_SCHEDULE)
            best = self._race(best, [each.pose for each in starts])
            if not any(fitter.is_duplicate(best, each) for each in rivaled):
                winner = self._race(best, self._rivals(best, with_spins=not rivaled))
                rivaled, best = [*rivaled, best], winner
            if best.support < before + 1:
                break
        return self._race(best, [best.fit.evidence.twin]) if best.log_odds > 0 else best

    def _rivals(self, best: EdgeHypothesis, with_spins: bool) -> list[Pose]:
        known = best.known
        near = self._fitter.refine_coarsely(known, known.rival_poses(best.pose), RIVAL_SCHEDULE)
        spins = best.pose @ known.spins[: None if with_spins else 0]
        return likeliest_rivals(best, np.concatenate([near.poses, spins]))

    def _race(self, best: EdgeHypothesis, starts: Sequence[Pose]) -> EdgeHypothesis:
        for start in starts:
            found = self._fit(best.known, start, best if self._fitter.may_be_rival(best) else None)
            best = found if found and found.support > best.support else best
        return best

    def _fit(
        self, known: KnownClass, start: Pose, incumbent: EdgeHypothesis | None
    ) -> EdgeHypothesis | None:
        """Add a start's hypothesis, unless that has been tried or cannot matter."""
        fitter, tried, to_beat = self._fitter, self._tried.setdefault(known, []), -math.inf
        if any(_is_same_start(start, old, known.part.diameter) for old in tried):
            return None
        if incumbent:
            to_beat = incumbent.fit.support_to_beat - MAX_LEAD * incumbent.fit.temperature
            to_beat += incumbent.known.log_prior - known.log_prior - fitter.colors(known, start)
        refined = fitter.refined(known, start, to_beat=(to_beat, self._min_gain))
        tried += start, refined.pose
        if refined.support <= to_beat:
            return None
        fit = fitter.measured(known, refined, self._occupied)
        found = fitter.scored(known, self._proposer, fit)
        self._hypotheses.append(found)
        return found


def spot_of(known: KnownClass, pose: Pose) -> tuple[complex, float]:
    """Return where the box's center shows, and the box's apparent diagonal, at unit depth."""
    x, y, z = transform_point(pose, known.part.center)
    return complex(x, y) / z, known.part.diameter / abs(z)


def merged_by_spot(groups: Sequence[Sequence[Candidate]]) -> list[list[Candidate]]:
    """Return each spot's candidates, best first, without those that are far behind the best."""
    merged: list[tuple[complex, float, list[Candidate]]] = []
    for group in sorted(filter(None, groups), key=lambda group: -group[0].score):
        spot, scale = spot_of(*group[0][:2])
        for other, size, members in merged:
            if abs(spot - other) < SAME_SPOT * min(scale, size):
                least = (1 - MAX_SCORE_GAP) * members[0].score
                members += [each for each in group if each.score >= least]
                break
        else:
            merged.append((spot, scale, list(group)))
    return [sorted(members, key=lambda each: -each.score) for _, _, members in merged]


def _is_hopeless(hypothesis: EdgeHypothesis) -> bool:
    coverage = hypothesis.fit.evidence.statistics.coverage
    return hypothesis.log_odds < (HOPELESS[0] if coverage < HOPELESS[1] else MIN_CONTINUED)


def _repeats(new: EdgeHypothesis, old: EdgeHypothesis) -> bool:
    """Whether it is no better than one in the same place, which has met all their rivals."""
    if new.known is not old.known or new.support >= old.support + 1:
        return False
    part = new.known.part
    centers = (transform_point(each.pose, part.center) for each in (new, old))
    return math.dist(*centers) < SAME_START[1] * part.diameter


@inline_kernel
def _is_same_start(first: Pose, second: Pose, diameter: float) -> bool:
    gap, cosine = subtract(first[:, 3], second[:, 3]), -0.5
    for i in range(3):
        cosine += 0.5 * dot(first[i], second[i])
    return bool(dot(gap, gap) < (SAME_START[1] * diameter) ** 2 and cosine > np.cos(SAME_START[0]))
