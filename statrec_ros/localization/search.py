"""The full search of a frame: each proposer in turn, beside the parts that are found so far."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from statrec_ros.geometry.part import same_pose, same_position
from statrec_ros.geometry.vectors import transform_point
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.hypothesis import Candidate, Hypothesis, Instance, Scorer
from statrec_ros.tasks import run_and_flatten

S = TypeVar("S", bound=Scorer[Any], covariant=True)

SETTLED = 0.95  # probability from which a part's features need no further search
SURE = 0.99  # probability, below which a part in a crowd is searched for once more
MAX_INSTANCES = 1000  # a search stops once it has found this many

Groups = list[list[Candidate]]
"""Candidates in groups, each of one class and with its best first."""


class Search(Generic[S]):
    """One frame's search, as far as it has come. Proposers read it between their passes.

    Each keeps only its best few candidates, so a crowded frame is searched in several rounds.
    """

    def __init__(self, scorer: S) -> None:
        self.scorer = scorer
        self.earlier: list[Hypothesis[Any]] = []  # the parts that earlier rounds have found
        self.hypotheses: list[Hypothesis[Any]] = []  # of this round
        self.unexplained: list[KnownClass] = []  # the classes that the remaining edges might show
        self.axis_seconds = 0.0  # the wall time of the per-axis tasks
        self._winners: list[Hypothesis[Any]] = []  # among this round's hypotheses

    @property
    def found(self) -> list[Hypothesis[Any]]:
        """The parts that are surely there, so that their features need no further search."""
        return [*self.earlier, *(each for each in self._winners if each.probability > SETTLED)]

    @property
    def reported(self) -> list[Hypothesis[Any]]:
        """The parts that beat "nothing", sure or not."""
        return [*self.earlier, *self._winners]

    @property
    def standing(self) -> list[Hypothesis[Any]]:
        """The earlier rounds' parts and all of this round's hypotheses."""
        return [*self.earlier, *self.hypotheses]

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
        while len(self.earlier) < len(parts := scorer.winners(hypotheses)) < MAX_INSTANCES:
            if len(parts) < crowd and not scorer.are_piled(parts):
                break
            self.earlier = parts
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
        parts = self.earlier
        self.earlier = [part for part in parts if part.probability > SURE]
        if not 0 < len(self.earlier) < len(parts):
            return []
        return [new for new in self._round(proposers) if new.log_odds > self.scorer.min_log_odds]

    def _recalled(
        self, hypotheses: list[Hypothesis[Any]], expected: Sequence[Candidate]
    ) -> list[Hypothesis[Any]]:
        if not expected:
            return []
        parts = self.scorer.winners(hypotheses)
        missed = [each for each in expected if not any(_settles(p, each) for p in parts)]
        self.earlier, self.hypotheses, self._winners = parts, [], []
        return self.scorer.verify(list(map(self.scorer.recall, missed)), "tracking", self)

    def _round(self, proposers: Sequence["Proposer[Any]"]) -> list[Hypothesis[Any]]:
        self.hypotheses, self.unexplained, self._winners = [], [], []
        for proposer in proposers:
            for groups in proposer.passes():
                if newest := self.scorer.verify(groups, proposer.name, self):
                    self.hypotheses = self.scorer.suppress_duplicates(self.hypotheses + newest)
                    self._winners = self.scorer.winners(self.hypotheses)
        return self.hypotheses

    def _alternatives(self, hypotheses: list[Hypothesis[Any]]) -> list[Hypothesis[Any]]:
        """Try each near twin of each decision, so that none can lose for lack of a candidate."""
        scorer = self.scorer
        tasks = (
            scorer.alternatives(best, known, hypotheses)
            for best in scorer.winners(hypotheses)
            for known in scorer.classes
        )
        return run_and_flatten(scorer.run_all, [task for task in tasks if task])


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

    def __init__(self, search: Search[S]) -> None:
        self.search, self.scorer, self.run_all = search, search.scorer, search.scorer.run_all

    @abstractmethod
    def passes(self) -> Iterator[Groups]:
        """Yield one round's candidates in passes. Each is verified before the next is asked for."""
