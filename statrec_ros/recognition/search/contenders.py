"""From a search's finalists to hypotheses."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from statrec_ros.appearance.posed import log_ratio
from statrec_ros.compiled import formula
from statrec_ros.geometry.poses import Pose, rigid
from statrec_ros.geometry.silhouette import NOWHERE, Silhouette
from statrec_ros.geometry.symmetry import same_pose
from statrec_ros.geometry.vectors import dot, minus
from statrec_ros.points.search.winnowing import AGAIN
from statrec_ros.recognition.decision.hypothesis import Hypothesis
from statrec_ros.recognition.decision.identification import REPORTED, rivalries
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.search.finalists import Finalist, finalists, unbeaten
from statrec_ros.recognition.search.picture import Picture
from statrec_ros.tasks import RunAll, gathered

SECOND_LOOKS = 3  # at most; each has to improve the log odds by 1 for the next to follow
WORTH_A_LOOK = -4.0  # log odds
IN_DOUBT = (-2.5, 9.0)  # log odds by the edges, between which the appearance can change the outcome
LIKE_SIZE = 0.15  # in the logarithm of each side of the box
SAME_START = (0.04, 0.03)  # rad, and box diagonals, within which a fit ends in the same place


def contest(
    groups: Sequence[Sequence[Finalist]], picture: Picture, search: str, taken: Silhouette,
    run_all: RunAll,
) -> list[Hypothesis]:  # fmt: skip
    """The `contenders` of each group that has not been beaten already."""
    return gathered(
        run_all, [partial(contenders, g, picture, search, taken) for g in unbeaten(groups)]
    )


def contenders(
    group: Sequence[Finalist], picture: Picture, search: str, taken: Silhouette = NOWHERE
) -> list[Hypothesis]:
    """Fit one class's finalists of a `search`, beside what other parts have `taken`.

    Parallel edges and shadows make local maxima close to the true one, so the best fit gets a
    second look from variants of itself, and from its mirror image in depth.
    """
    hypotheses, tried = list[Hypothesis](), list[Pose]()

    def fit(known: KnownClass, start: Pose) -> None:
        if not any(_close(start, old, known.part.diameter) for old in tried):
            hypotheses.append(Hypothesis.fitted(known, picture, start, search, taken))
            tried.extend((start, hypotheses[-1].fit.pose))

    for known, pose, _ in group:
        fit(known, pose)
    if not hypotheses:
        return []
    to_beat = WORTH_A_LOOK
    for _ in range(SECOND_LOOKS):
        best = max(hypotheses, key=lambda hypothesis: hypothesis.log_odds)
        if best.log_odds < to_beat:
            break
        for known, pose, _ in finalists(best.known, picture, best.fit.pose[None], AGAIN):
            fit(known, pose)
        to_beat = best.log_odds + 1
    best = max(hypotheses, key=lambda hypothesis: hypothesis.support)
    if best.log_odds > 0:
        fit(best.known, best.fit.twin)
    return looked_at(hypotheses, picture)


def challengers(leader: Hypothesis, known: KnownClass, picture: Picture) -> list[Hypothesis]:
    """A class from the leader's pose: its near twins must not lack for a proposal."""
    start = leader.fit.pose @ rigid(
        np.eye(3), np.subtract(leader.known.part.center, known.part.center)
    )
    return contenders(finalists(known, picture, start[None], AGAIN), picture, leader.search)


def may_challenge(leader: Hypothesis, known: KnownClass, standing: Sequence[Hypothesis]) -> bool:
    """Whether the class is of the leader's size, and has not been fitted at its pose."""
    sides = zip(leader.known.part.size, known.part.size, strict=True)
    return all(abs(math.log(own / other)) < LIKE_SIZE for own, other in sides) and not any(
        h.known is known and same_pose(h.fit.pose, leader.fit.pose, known.part) for h in standing
    )


def looked_at(hypotheses: Sequence[Hypothesis], picture: Picture) -> list[Hypothesis]:
    """Ask the appearance density where the edges leave doubt.

    That is slow, so once a hypothesis stands, its rivals are granted the same looks.
    """
    judged = [hypothesis for hypothesis in hypotheses if hypothesis.log_odds <= IN_DOUBT[0]]
    for rivals in rivalries([h for h in hypotheses if h.log_odds > IN_DOUBT[0]]):
        looks, stands = 0.0, False
        for hypothesis in rivals:
            if not stands and hypothesis.log_odds < IN_DOUBT[1]:
                appearance, pose = hypothesis.known.model.appearance, hypothesis.fit.pose
                looks = log_ratio(appearance, picture.observation, picture.camera, pose)
            judged.append(replace(hypothesis, looks=looks) if looks else hypothesis)
            stands = stands or judged[-1].log_odds > REPORTED
    return judged


@formula
def _close(first: Pose, second: Pose, diameter: float) -> bool:
    gap, cosine = minus(first[:, 3], second[:, 3]), -0.5
    for i in range(3):
        cosine += 0.5 * dot(first[i], second[i])
    return bool(dot(gap, gap) < (SAME_START[1] * diameter) ** 2 and cosine > np.cos(SAME_START[0]))
