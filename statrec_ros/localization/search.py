"""The full search of a frame: each proposer in turn, beside the parts that are found so far."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from statrec_ros.geometry.part import same_pose, same_position
from statrec_ros.geometry.vectors import transform_point
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.hypothesis import Candidate, Hypothesis, Instance, Scorer, SoFar
from statrec_ros.tasks import run_and_flatten

S = TypeVar("S", bound=Scorer[Any], covariant=True)

SETTLED = 0.95  # probability from which a part's features need no further search
SURE = 0.99  # probability, below which a part in a crowd is searched for once more
MAX_INSTANCES = 1000  # a search stops once it has found this many
# Of candidates, that a frame's proposers may give for one class, and for each part that they find:
MAX_GROUPS, MAX_GROUPS_PER_PART = 200, 40

Groups = list[list[Candidate]]
"""Candidates in groups, each of one class and with its best first."""


class Search(Generic[S]):
    """One frame's search, as far as it has come. Proposers read it between their passes.

    Each keeps only its best few candidates, so a crowded frame is searched in several rounds.
    The work is bounded between proposers, so whatever is found has still met all of its rivals.
    """

    def __init__(self, scorer: S) -> None:
        self.scorer = scorer
        self.earlier: list[Hypothesis[Any]] = []  # the parts that earlier rounds have found
        self.hypotheses: list[Hypothesis[Any]] = []  # of this round
        self.classes = scorer.classes  # that this round looks for
        self.focus: list[Hypothesis[Any]] = []  # the parts whose places alone it searches, if any
        self.cut_short = False  # whether its bound on the work has ended the search for more parts
        self.axis_seconds = 0.0  # the wall time of the per-axis tasks
        self._winners: list[Hypothesis[Any]] = []  # among this round's hypotheses
        self._work = 0  # groups of candidates

    @property
    def found(self) -> list[Hypothesis[Any]]:
        """The parts that are surely there, so that their features need no further search."""
        return [*self.earlier, *(each for each in self._winners if each.probability > SETTLED)]

    @property
    def reported(self) -> list[Hypothesis[Any]]:
        """The parts that beat "nothing", sure or not."""
        return [*self.earlier, *self._winners]

    def run(
        self,
        kinds: Sequence[type["Proposer[Any]"]],
        crowd: int,
        tracked: Sequence[Instance] = (),
        expected: Sequence[Candidate] = (),
    ) -> list[Hypothesis[Any]]:
        """Return all hypotheses, with further rounds for a pile or from `crowd` parts on.

        What is `tracked` competes with the outcome, and spares no proposer any work. Parts
        that earlier views have shown are tried where they are `expected`, if they were missed.
        """
        proposers, scorer = [kind(self) for kind in kinds], self.scorer
        hypotheses = self._round(proposers)
        while len(self.earlier) < len(parts := scorer.winners(hypotheses)) and not self.cut_short:
            if len(parts) < crowd and not scorer.are_piled(parts):
                break
            self.earlier = parts
            self.classes = scorer.classes if len(parts) >= crowd else _classes_of(parts)
            hypotheses = hypotheses + self._round(proposers)
        hypotheses = hypotheses + self._second_look(proposers)
        followed = [hypothesis for instance in tracked for hypothesis in instance.hypotheses]
        hypotheses = hypotheses + followed
        hypotheses = scorer.suppress_duplicates(hypotheses + self._recalled(hypotheses, expected))
        return scorer.finish(
            scorer.suppress_duplicates(hypotheses + self._alternatives(hypotheses))
        )

    def _second_look(self, proposers: Sequence["Proposer[Any]"]) -> list[Hypothesis[Any]]:
        """Search a crowd's unsure parts again, since a rough fit may have kept a better one out."""
        self.focus = [part for part in self.earlier if part.probability <= SURE]
        self.earlier = [part for part in self.earlier if part.probability > SURE]
        if not (self.earlier and self.focus):
            return []
        self.classes = _classes_of(self.earlier + self.focus)
        return [new for new in self._round(proposers) if new.log_odds > self.scorer.min_log_odds]

    def _recalled(
        self, hypotheses: list[Hypothesis[Any]], expected: Sequence[Candidate]
    ) -> list[Hypothesis[Any]]:
        if not expected:
            return []
        parts = self.scorer.winners(hypotheses)
        missed = [each for each in expected if not any(_settles(p, each) for p in parts)]
        groups = list(map(self.scorer.recall, missed))
        return self.scorer.verify(groups, "tracking", SoFar(parts, parts))

    def _round(self, proposers: Sequence["Proposer[Any]"]) -> list[Hypothesis[Any]]:
        self.hypotheses, self._winners = [], []
        for proposer in proposers:
            for groups in [] if self.cut_short else proposer.passes():
                so_far = SoFar(self.found, [*self.earlier, *self.hypotheses])
                if newest := self.scorer.verify(groups, proposer.name, so_far):
                    self.hypotheses = self.scorer.suppress_duplicates(self.hypotheses + newest)
                    self._winners = self.scorer.winners(self.hypotheses)
                self._work += len(groups)
            self.cut_short |= self._is_spent()
        return self.hypotheses

    def _is_spent(self) -> bool:
        """Whether it has proposed all that it may, which is more for each part that it finds."""
        allowed = MAX_GROUPS * math.sqrt(len(self.scorer.classes))
        allowed += MAX_GROUPS_PER_PART * len(self.found)
        return self._work > allowed or len(self.reported) >= MAX_INSTANCES

    def _alternatives(self, hypotheses: list[Hypothesis[Any]]) -> list[Hypothesis[Any]]:
        """Try each near twin of each decision, so that none can lose for lack of a candidate."""
        scorer = self.scorer
        tasks = (
            scorer.alternatives(best, known, hypotheses)
            for best in scorer.winners(hypotheses)
            for known in scorer.classes
        )
        return run_and_flatten(scorer.run_all, [task for task in tasks if task])


def _classes_of(parts: Sequence[Hypothesis[Any]]) -> list[KnownClass]:
    return list(dict.fromkeys(part.known for part in parts))


def _settles(part: Hypothesis[Any], expected: Candidate) -> bool:
    """Whether it is the expected part, or surely another in that one's place."""
    own, other = part.known.part, expected.known.part
    if part.probability > SURE:
        centers = (
            transform_point(part.pose, own.center),
            transform_point(expected.pose, other.center),
        )
        return same_position(*centers, own.diameter)
    return own is other and same_pose(part.pose, expected.pose, own)


class Proposer(ABC, Generic[S]):
    """A source of candidates, made anew for each frame. Detections carry its `name`."""

    name: ClassVar[str]
    is_fallback: ClassVar[bool] = False  # whether it looks again where others have failed

    def __init__(self, search: Search[S]) -> None:
        self.search, self.scorer, self.run_all = search, search.scorer, search.scorer.run_all

    @abstractmethod
    def passes(self) -> Iterator[Groups]:
        """Yield one round's candidates in passes. Each is verified before the next is asked for."""
