"""The per-axis search over a frame's uncrowded regions, as independent tasks (section 5.2)."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from statrec_ros.features.pyramid import PyramidLevel
from statrec_ros.geometry.silhouette import Silhouette
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import occupied_by
from statrec_ros.localization.edge_proposer import FIRST_CLASSES, EdgeProposer, Unfiltered
from statrec_ros.localization.edge_scorer import EdgeScorer
from statrec_ros.localization.hypothesis import Candidate
from statrec_ros.localization.search import Groups, Search
from statrec_ros.localization.spot_fit import spot_of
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
MAX_CLASS_GAP = 0.3  # nats for each feature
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
            regions = self.searched(occupied_by(self.search.found), count)
            first = [job for jobs in regions for job in jobs[:FIRST_CLASSES]]
            yield (groups := self.candidates(first))
            with_parts = {
                id(job.region)
                for job, group in zip(first, groups, strict=True)
                if group and self.shows_part(*spot_of(group[0].known, group[0].pose))
            }
            rest = (job for jobs in regions for job in jobs[FIRST_CLASSES:])
            yield self.candidates([job for job in rest if id(job.region) in with_parts])

    def candidates(self, jobs: Sequence[_Job]) -> Groups:
        """Return a group for each of these classes in its region."""
        return self.run_all([partial(self._recombined, job) for job in jobs])

    def searched(
        self, occupied: Silhouette, count: int, any_size: bool = False
    ) -> list[list[_Job]]:
        """Return for each free region the classes of its size that score well in it, best first.

        A region that comes up again is halved.
        """
        by_level = self.classes_by_octave
        tasks: list[Callable[[], Any]] = [
            partial(self._regions, level, occupied, count) for level in by_level
        ]
        if not self._tried:  # meanwhile, another thread can make the tables that pruning reads
            tasks += [partial(getattr, level, "nearest") for level in by_level]
        jobs = [
            _jobs_in(region, [known for known in classes if _fits(known, region) or any_size])
            for classes, free in zip(by_level.values(), self.run_all(tasks), strict=False)
            for region in free
        ]
        start = time.perf_counter()
        self.run_all([
            partial(_search_axes, group, shared)
            for shared in filter(None, jobs)
            for group in range(axis_search.GROUPS)
        ])  # fmt: skip
        self.search.axis_seconds += time.perf_counter() - start
        return list(map(_likeliest, jobs))

    def _regions(self, level: PyramidLevel, occupied: Silhouette, count: int) -> list[Region]:
        features, camera = level.features, level.camera.intrinsics
        groups, regions = connected_edges(features, self.free_features(level, occupied), count), []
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


def _fits(known: KnownClass, region: Region) -> bool:
    shape = region.shape
    return axis_search.could_be_part(known.profiles, shape.radius, shape.length, known.distances)


def _jobs_in(region: Region, classes: Sequence[KnownClass]) -> list[_Job]:
    """They share the region's histograms."""
    histograms = axis_search.empty_histograms()
    return [_Job(k, region, axis_search.empty_scores(histograms, k.profiles)) for k in classes]


def _search_axes(group: int, jobs: Sequence[_Job]) -> None:
    axis_search.project_on_axes(jobs[0].region.shape, group, jobs[0].scores.histograms)
    for job in jobs:
        axis_search.search_axes(group, job.known.profiles, job.scores)


def _likeliest(jobs: list[_Job]) -> list[_Job]:
    """Those of one region whose class is not far behind the best, best first."""
    if len(jobs) < 2:
        return jobs
    peaks = np.array([job.scores.sums.sum(axis=0).max() for job in jobs])
    return [jobs[i] for i in np.argsort(-peaks) if peaks[i] >= peaks.max() - MAX_CLASS_GAP]
