"""The per-axis search over a frame's uncrowded regions, as independent tasks (section 5.2)."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from statrec_ros.features.pyramid import PyramidLevel
from statrec_ros.geometry.silhouette import Silhouette
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import occupied_by
from statrec_ros.localization.edge_proposer import EdgeProposer, Unfiltered, free_features
from statrec_ros.localization.edge_scorer import EdgeScorer
from statrec_ros.localization.hypothesis import Candidate
from statrec_ros.localization.search import Groups, Search
from statrec_ros.point_mixture import axis_search
from statrec_ros.point_mixture.axis_search import recombine
from statrec_ros.point_mixture.coarse_refinement import AXIS_SCHEDULE
from statrec_ros.point_mixture.regions import (
    Region,
    connected_edges,
    rectify_region,
    split_at_waist,
)

PASSES = 2  # regions; then their halves, and what the parts found in them leave over
MAX_REGIONS = 12  # a frame with more is crowded
MAX_CROWD_REGIONS = 100  # in each further round, so that a few strangers cannot keep parts out
MAX_SPLIT = 2  # regions; with more left, the template search has to run anyway
POSES = (96, 32)  # of a region that are refined coarsely, for a soft part and for a crisp one


class _Job(NamedTuple):
    """One class to look for in one region."""

    known: KnownClass
    region: Region
    scores: axis_search.AxisScores


class AxisProposer(EdgeProposer):
    """Searches the longest regions of connected edges that the found parts leave unexplained."""

    name = "axes"

    def __init__(self, search: Search[EdgeScorer]) -> None:
        super().__init__(search)
        self._tried: set[tuple[PyramidLevel, bytes]] = set()

    def passes(self) -> Iterator[Groups]:
        for count in [MAX_CROWD_REGIONS] if self.search.earlier else [MAX_REGIONS] * PASSES:
            yield self.candidates(occupied_by(self.search.found), count)

    def candidates(self, occupied: Silhouette, count: int, any_size: bool = False) -> Groups:
        """Return a group for each class in each free region of its size.

        A region that comes up again is halved.
        """
        by_level = self.classes_by_octave
        tasks: list[Callable[[], Any]] = [
            partial(self._regions, level, occupied, count) for level in by_level
        ]
        if not self._tried:  # meanwhile, another thread can make the tables that pruning reads
            tasks += [partial(getattr, level, "nearest") for level in by_level]
        jobs = [
            _Job(known, region, axis_search.empty_scores(known.profiles))
            for classes, free in zip(by_level.values(), self.run_all(tasks), strict=False)
            for region in free
            for known in classes
            if axis_search.could_be_part(
                known.profiles, region.shape.radius, region.shape.length, known.distances
            )
            or any_size
        ]
        start = time.perf_counter()
        self.run_all([
            partial(axis_search.search_axes, region.shape, group, known.profiles, scores)
            for group in range(axis_search.GROUPS)
            for known, region, scores in jobs
        ])  # fmt: skip
        self.search.axis_seconds += time.perf_counter() - start
        return self.run_all([partial(self._recombined, job) for job in jobs])

    def _regions(self, level: PyramidLevel, occupied: Silhouette, count: int) -> list[Region]:
        features, camera = level.features, level.camera.intrinsics
        groups, regions = connected_edges(features, free_features(level, occupied), count), []
        for group in groups:
            if (key := (level, group.tobytes())) not in self._tried:
                self._tried.add(key)
                regions.append(rectify_region(features, group, camera))
            elif len(groups) <= MAX_SPLIT:
                halves = split_at_waist(rectify_region(features, group, camera).shape, group)
                regions += [rectify_region(features, half, camera) for half in halves]
        return regions

    def _recombined(self, job: _Job) -> list[Candidate]:
        known, region, scores = job
        templates, count = known.aspects.view_templates, round(known.by_crispness(POSES))
        poses = recombine(scores, known.profiles, templates, region, known.distances, count)
        return self.scorer.prune(known, poses, AXIS_SCHEDULE, self.levels[known])


class UnfilteredAxisProposer(Unfiltered, AxisProposer):
    """The per-axis search, without the color filter."""
