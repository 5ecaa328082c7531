"""The per-axis search over a frame's uncrowded regions, as independent tasks."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.silhouette import Silhouette
from statrec_ros.points.search import axes
from statrec_ros.points.search.recombination import recombine
from statrec_ros.points.search.regions import Region, connected, parted, region_of
from statrec_ros.points.search.winnowing import FROM_AXES
from statrec_ros.recognition.decision.hypothesis import Hypothesis, free_features, taken_by
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.search.contenders import contest
from statrec_ros.recognition.search.finalists import Finalist, finalists
from statrec_ros.recognition.search.picture import Picture
from statrec_ros.tasks import RunAll

MOST_REGIONS = 12  # a frame with more is crowded
CROWD_REGIONS = 100  # for each further round in such a frame
MOST_PARTED = 2  # with more regions left, the joint search has to run anyway
ENTRIES = (96, 32)  # poses in a region that go into the heats, of a soft part and a crisp one


class _Job(NamedTuple):
    """One class to look for in one region."""

    known: KnownClass
    region: Region
    scores: axes.AxisScores


class AxisStage:
    """Searches one frame's regions in passes. `seconds` is the wall time of the axes' tasks."""

    def __init__(self, picture: Picture, run_all: RunAll) -> None:
        self._picture, self._run_all = picture, run_all
        self._tried: set[tuple[Level, bytes]] = set()
        self.seconds = 0.0

    def search(self, found: Sequence[Hypothesis], regions: int = MOST_REGIONS) -> list[Hypothesis]:
        """Look at the longest `regions` that `found` leaves unexplained."""
        taken = taken_by(found)
        proposals = self.proposals(taken, regions=regions)
        return contest(proposals, self._picture, "axes", taken, self._run_all)

    def search_crowd(self, found: Sequence[Hypothesis]) -> list[Hypothesis]:
        """Look at so many regions that a few strangers cannot keep the parts out."""
        return self.search(found, CROWD_REGIONS)

    def proposals(
        self, taken: Silhouette, any_size: bool = False, regions: int = MOST_REGIONS
    ) -> list[list[Finalist]]:
        """For each class in each free region of its size. One that comes up again is halved."""
        searched = self._picture.searched
        tasks: list[Callable[[], Any]] = [
            partial(self._regions, each, taken, regions) for each in searched
        ]
        if not self._tried:  # meanwhile, another thread can make the tables that the heats read
            tasks += [partial(getattr, level, "nearest") for level in searched]
        jobs = [
            _Job(known, region, axes.empty_scores(known.profiles))
            for classes, free in zip(searched.values(), self._run_all(tasks), strict=False)
            for region in free
            for known in classes
            if axes.suits(known.profiles, region.shape.radius, region.shape.length, known.distances)
            or any_size
        ]
        start = time.perf_counter()
        self._run_all([
            partial(axes.search_axes, region.shape, group, known.profiles, scores)
            for group in range(axes.GROUPS)
            for known, region, scores in jobs
        ])  # fmt: skip
        self.seconds += time.perf_counter() - start
        return self._run_all([partial(self._finalists, job) for job in jobs])

    def _regions(self, level: Level, taken: Silhouette, most: int) -> list[Region]:
        features, camera = level.features, level.camera.intrinsics
        groups = connected(features, free_features(level, taken), most)
        regions = []
        for group in groups:
            if (key := (level, group.tobytes())) not in self._tried:
                self._tried.add(key)
                regions.append(region_of(features, group, camera))
            elif len(groups) <= MOST_PARTED:
                halves = parted(region_of(features, group, camera).shape, group)
                regions += [region_of(features, half, camera) for half in halves]
        return regions

    def _finalists(self, job: _Job) -> list[Finalist]:
        known, region, scores = job
        sketches, count = known.aspects.sketches, round(known.between(ENTRIES))
        poses = recombine(scores, known.profiles, sketches, region, known.distances, count)
        return finalists(known, self._picture, poses, FROM_AXES)
