"""The full search of a frame: each proposer in turn, beside the parts that are found so far."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from statrec_ros.errors import InputError
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.hypothesis import Candidate, Hypothesis, Instance, Scorer, settled
from statrec_ros.tasks import run_and_flatten

S = TypeVar("S", bound=Scorer[Any])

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
        self.newest: list[Hypothesis[Any]] = []  # of the last pass
        self.unexplained: list[KnownClass] = []  # the classes that the remaining edges might show
        self.axis_seconds = 0.0  # the wall time of the per-axis tasks
        self.warnings: list[InputError] = []
        self._found: list[Hypothesis[Any]] | None = []

    @property
    def found(self) -> list[Hypothesis[Any]]:
        """The parts that are surely there, so that their features need no further search."""
        if self._found is None:
            self._found = [*self.earlier, *settled(self.scorer.decide(self.hypotheses))]
        return self._found

    @property
    def reported(self) -> list[Hypothesis[Any]]:
        """The parts that beat "nothing", sure or not."""
        return [*self.earlier, *(each.best for each in self.scorer.decide(self.hypotheses))]

    @property
    def standing(self) -> list[Hypothesis[Any]]:
        """The earlier rounds' parts and all of this round's hypotheses."""
        return [*self.earlier, *self.hypotheses]

    def run(
        self, kinds: Sequence[type["Proposer[Any]"]], crowd: int, tracked: Sequence[Instance] = ()
    ) -> list[Hypothesis[Any]]:
        """Return all hypotheses, with further rounds from `crowd` parts on.

        What is `tracked` competes with the outcome, and spares no proposer any work.
        """
        proposers, scorer = [kind(self) for kind in kinds], self.scorer
        hypotheses = self._round(proposers)
        while len(hypotheses) >= crowd:
            instances = scorer.decide(hypotheses)
            if not max(crowd, len(self.earlier) + 1) <= len(instances) < MAX_INSTANCES:
                break
            self.earlier = [instance.best for instance in instances]
            hypotheses = hypotheses + self._round(proposers)
        hypotheses = hypotheses + self._second_look(proposers)
        followed = [hypothesis for instance in tracked for hypothesis in instance.hypotheses]
        hypotheses = scorer.suppress_duplicates(hypotheses + followed)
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

    def _round(self, proposers: Sequence["Proposer[Any]"]) -> list[Hypothesis[Any]]:
        self.hypotheses, self.unexplained, self._found = [], [], self.earlier
        for proposer in proposers:
            for groups in proposer.passes():
                self.newest = proposer.scorer.verify(groups, proposer.name, self)
                if self.newest:
                    self.hypotheses = self.scorer.suppress_duplicates(self.hypotheses + self.newest)
                    self._found = None
        return self.hypotheses

    def _alternatives(self, hypotheses: list[Hypothesis[Any]]) -> list[Hypothesis[Any]]:
        """Try each near twin of each decision, so that none can lose for lack of a candidate."""
        scorer = self.scorer
        tasks = (
            scorer.alternatives(instance.best, known, hypotheses)
            for instance in scorer.decide(hypotheses)
            for known in scorer.classes
        )
        return run_and_flatten(scorer.run_all, [task for task in tasks if task])


class Proposer(ABC, Generic[S]):
    """A source of candidates, made anew for each frame. Detections carry its `name`."""

    name: ClassVar[str]

    def __init__(self, search: Search[S]) -> None:
        self.search, self.scorer, self.run_all = search, search.scorer, search.scorer.run_all

    @abstractmethod
    def passes(self) -> Iterator[Groups]:
        """Yield one round's candidates in passes. Each is verified before the next is asked for."""
