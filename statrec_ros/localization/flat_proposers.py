"""The searches for flat parts: per axis, by templates on edges, and on smooth regions' borders."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

from statrec_ros.geometry.silhouette import Silhouette
from statrec_ros.localization.axis_proposer import MAX_REGIONS, AxisProposer
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import occupied_by
from statrec_ros.localization.flat_scorer import BY_FACE, FlatScorer
from statrec_ros.localization.frame_features import Levels
from statrec_ros.localization.hypothesis import MIN_RIVAL, Candidate
from statrec_ros.localization.search import Groups, Proposer
from statrec_ros.localization.smooth_borders import SmoothBorders
from statrec_ros.localization.template_proposer import TemplateProposer, best_poses
from statrec_ros.point_mixture.aspects import Placements
from statrec_ros.point_mixture.coarse_refinement import FLAT_SCHEDULE

FLAT_CROWD = 8  # parts, from which the search goes on for another round
FLAT_MATCHES = 1000  # over all scales
BORDER_MATCHES = 300  # likewise; smooth regions have far fewer borders than an image has edges
MAX_FACE_MISSES = 2  # poses in a row that show no face, after which the worse ones are dropped


class FlatAxisProposer(AxisProposer):
    """Makes one pass in each round, and keeps only the best pose in each region."""

    def passes(self) -> Iterator[Groups]:
        self._tried.clear()
        regions = self.searched(occupied_by(self.search.found), MAX_REGIONS)
        yield [group[:1] for group in self.candidates([job for jobs in regions for job in jobs])]


class FlatTemplateProposer(TemplateProposer):
    """Proposes all matches that pass coarse refinement, since flat parts may lie on each other."""

    def passes(self) -> Iterator[Groups]:
        yield self.candidates(occupied_by(self.search.found), FLAT_MATCHES)

    def candidates(self, occupied: Silhouette, count: int) -> Groups:
        """Return a group for each class, from that many of its best matches."""
        matches = self.matches(occupied)
        return self.run_all([partial(self._all, *each, count) for each in matches.items()])

    def _all(self, known: KnownClass, matches: Placements, count: int) -> list[Candidate]:
        poses = best_poses(known, matches, count)
        refined = self.scorer.refine_coarsely(known, poses, FLAT_SCHEDULE, self.levels[known])
        return [Candidate(known, *each) for each in zip(*refined, strict=True)]


class _BorderTemplates(FlatTemplateProposer):
    @cached_property
    def levels(self) -> Levels:
        full, classes = self.scorer.edges.full, self.scorer.classes
        octaves = {known: known.search_octave(full) for known in classes if known.face}
        borders = {octave: SmoothBorders.at(octave) for octave in octaves.values()}
        return {known: borders[octave] for known, octave in octaves.items()}


class FaceProposer(Proposer[FlatScorer]):
    """Matches the templates of parts with a plain face to the borders of smooth regions.

    In a crowd, it waits for a round in which the edges give no more parts.
    """

    name = BY_FACE

    def passes(self) -> Iterator[Groups]:
        if len(self.search.found) < max(FLAT_CROWD, len(self.search.earlier) + 1):
            groups = self.coarse_candidates()
            yield self.run_all([partial(self._with_face, group) for group in groups])

    def coarse_candidates(self) -> Groups:
        """Return a group for each class that matches some of the free borders."""
        return _BorderTemplates(self.search).candidates(
            occupied_by(self.search.found), BORDER_MATCHES
        )

    def _with_face(self, group: Sequence[Candidate]) -> list[Candidate]:
        candidates, misses = [], 0
        for known, start, *_ in group:
            pose, seen = self.scorer.fit_face(known, start)
            if seen.log_odds > MIN_RIVAL:
                candidates.append(Candidate(known, pose, seen.log_odds))
            misses = 0 if seen.log_odds > 0 else misses + 1
            if misses == MAX_FACE_MISSES:
                break
        return sorted(candidates, key=lambda each: -each.score)
