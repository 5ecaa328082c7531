"""The per-axis search and the template search, as flat parts need them."""

from collections.abc import Iterator, Sequence
from functools import partial

from statrec_ros.localization.axis_proposer import MAX_REGIONS, AxisProposer
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import occupied_by
from statrec_ros.localization.hypothesis import Candidate
from statrec_ros.localization.search import Groups
from statrec_ros.localization.template_proposer import TemplateProposer
from statrec_ros.point_mixture.aspects import Placements
from statrec_ros.point_mixture.coarse_refinement import FLAT_SCHEDULE

FLAT_MATCHES = 1000  # over all scales


class FlatAxisProposer(AxisProposer):
    """Makes one pass in each round, and keeps only the best pose in each region."""

    def passes(self) -> Iterator[Groups]:
        self._tried.clear()
        yield [group[:1] for group in self.candidates(occupied_by(self.search.found), MAX_REGIONS)]


class FlatTemplateProposer(TemplateProposer):
    """Proposes all matches that pass coarse refinement, since flat parts may lie on each other."""

    def passes(self) -> Iterator[Groups]:
        matches = self.matches(occupied_by(self.search.found))
        yield self.run_all([partial(self._all, *each) for each in matches.items()])

    def _all(self, known: KnownClass, matches: Sequence[Placements]) -> list[Candidate]:
        poses = self.poses_of(known, matches, FLAT_MATCHES)
        refined = self.scorer.refine_coarsely(known, poses, FLAT_SCHEDULE)
        return [Candidate(known, *each) for each in zip(*refined, strict=True)]
