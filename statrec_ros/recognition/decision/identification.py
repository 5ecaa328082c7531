"""The Bayes decision among classes, poses and "nothing" (section 5.3), for several instances."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.compiled import brief
from statrec_ros.features.nearest import bounds
from statrec_ros.geometry.symmetry import same_pose
from statrec_ros.recognition.decision.hypothesis import Hypothesis

T = TypeVar("T")

CLAIM_CELL = 2  # px; an edge claims its own cell and the eight around it
SHARED = 0.4  # of a hypothesis' features; two parts that touch share fewer
REPORTED = float(np.log(3))  # log odds; a wrong pose costs three times as much as none
SETTLED = 0.95  # probability
LEAST_ODDS = -3.0  # log odds against "nothing", below which a hypothesis is nobody's rival


@dataclass(frozen=True, eq=False)
class Instance:
    """Hypotheses that compete for the same features, best first, with their posteriors."""

    hypotheses: tuple[Hypothesis, ...]
    posteriors: tuple[float, ...]
    echoes: tuple[Hypothesis, ...]  # the best, and all that are the same to a gripper

    @property
    def best(self) -> Hypothesis:
        """The decision."""
        return self.hypotheses[0]


def identify(hypotheses: Sequence[Hypothesis]) -> list[Instance]:
    """The instances that beat "nothing", best first."""
    groups = rivalries(
        [hypothesis for hypothesis in hypotheses if hypothesis.log_odds > LEAST_ODDS]
    )
    instances = [_instance(group) for group in groups if group[0].log_odds > REPORTED]
    return sorted(instances, key=lambda instance: -instance.posteriors[0])


def rivalries(hypotheses: Sequence[Hypothesis]) -> list[list[Hypothesis]]:
    """Each feature has one cause: the best hypothesis takes its features, and so on down."""
    groups: list[list[Hypothesis]] = []
    for hypothesis in sorted(hypotheses, key=lambda h: -h.support):
        group = next((g for g in groups if _compete(g[0], hypothesis)), None)
        if group is None:
            groups.append([hypothesis])
        else:
            group.append(hypothesis)
    return groups


def settled(instances: Sequence[Instance]) -> list[Hypothesis]:
    """The parts that are surely there, so that their features need no further search."""
    return [instance.best for instance in instances if instance.best.probability > SETTLED]


def distinct_ones(ranked: Iterable[T], alike: Callable[[T, T], bool]) -> list[T]:
    """Those that are not `alike` a better one that is kept. The best come first."""
    kept: list[T] = []
    for each in ranked:
        if not any(alike(each, better) for better in kept):
            kept.append(each)
    return kept


def posteriors_of(supports: Sequence[float], probability: float) -> list[float]:
    """Rivals, the best first, share the probability that anything is there by their supports."""
    shares = [math.exp(support - supports[0]) for support in supports]
    return [probability * share / sum(shares) for share in shares]


def best_rejected(hypotheses: Sequence[Hypothesis]) -> tuple[str, float] | None:
    """The label and score of the best that lost to "nothing"."""
    rejected = (h for h in hypotheses if h.log_odds <= REPORTED)
    best = max(rejected, key=lambda h: h.log_odds, default=None)
    return (best.known.part.name, best.probability) if best else None


def _instance(group: list[Hypothesis]) -> Instance:
    rivals = distinct_ones(group, _same)
    posteriors = posteriors_of([rival.support for rival in rivals], group[0].probability)
    echoes = tuple(hypothesis for hypothesis in group if _same(hypothesis, group[0]))
    return Instance(tuple(rivals), tuple(posteriors), echoes)


def _compete(better: Hypothesis, worse: Hypothesis) -> bool:
    return _claimed(better.fit.explained, worse.fit.explained) > SHARED * len(worse.fit.explained)


@brief
def _claimed(claims: Floats, places: Floats) -> int:
    """How many places (N, 2) lie on the edge whose points (M, 2) make the claims."""
    left, top, right, bottom = bounds(claims)
    rows, columns = int((bottom - top) / CLAIM_CELL) + 3, int((right - left) / CLAIM_CELL) + 3
    claimed, count = np.zeros((rows, columns), np.uint8), 0
    for k in range(len(claims)):
        row = int((claims[k, 1] - top) / CLAIM_CELL)
        column = int((claims[k, 0] - left) / CLAIM_CELL)
        for i in range(3):
            for j in range(3):
                claimed[row + i, column + j] = 1
    for k in range(len(places)):
        y, x = (places[k, 1] - top) / CLAIM_CELL + 1, (places[k, 0] - left) / CLAIM_CELL + 1
        if 0 <= y < rows and 0 <= x < columns:
            count += claimed[int(y), int(x)]
    return count


def _same(first: Hypothesis, second: Hypothesis) -> bool:
    part = first.known.part
    return first.known is second.known and same_pose(first.fit.pose, second.fit.pose, part)
