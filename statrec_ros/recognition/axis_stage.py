"""The per-axis search over a frame's uncrowded regions, as independent tasks."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from statrec_ros.arrays import Integers
from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.poses import rigid
from statrec_ros.points import axes
from statrec_ros.points.recombination import recombine
from statrec_ros.points.regions import Region, connected, parted, region_of
from statrec_ros.recognition.contenders import contenders
from statrec_ros.recognition.hypothesis import Hypothesis, uncovered
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.picture import Picture
from statrec_ros.tasks import RunAll

AXIS_TASKS = np.arange(axes.AXES).reshape(4, -1)  # one axis alone is too short for a task
MOST_REGIONS = 12  # a frame with more is crowded


@dataclass(frozen=True, eq=False)
class _Job:
    """One class to look for in one region."""

    known: KnownClass
    region: Region
    shape: axes.Normalised
    scores: axes.AxisScores


class AxisStage:
    """Searches one frame's regions in passes. `seconds` is the wall time of the axes' tasks."""

    def __init__(self, picture: Picture, run_all: RunAll) -> None:
        self._picture, self._run_all = picture, run_all
        self._classes: dict[Level, list[KnownClass]] = {}
        for known, full in picture.levels.items():
            level = known.search_level(full)
            self._classes.setdefault(level, []).append(known)
        self._tried: dict[Level, list[Integers]] = {level: [] for level in self._classes}
        self.seconds = 0.0

    def search(self, found: Sequence[Hypothesis]) -> list[Hypothesis]:
        """Look at what `found` leaves unexplained. A region that comes up again is cut in two."""
        jobs = [job for level in self._classes for job in self._jobs(level, found)]
        start = time.perf_counter()
        self._run_all([
            partial(axes.search_axes, job.shape, chosen, job.known.profiles.log_ratios, job.scores)
            for job in jobs
            for chosen in AXIS_TASKS
        ])  # fmt: skip
        self.seconds += time.perf_counter() - start
        return [
            h
            for fits in self._run_all([partial(self._finish, job, found) for job in jobs])
            for h in fits
        ]

    def _jobs(self, level: Level, found: Sequence[Hypothesis]) -> list[_Job]:
        features, jobs = level.features, []
        free = uncovered(level, found)
        for group in connected(features, free)[:MOST_REGIONS]:
            again = any(np.array_equal(group, other) for other in self._tried[level])
            self._tried[level].append(group)
            for members in parted(features, group) if again else [group]:
                region = region_of(features, members, level.camera)
                shape = axes.normalised(region.points, region.normals, region.weights)
                length = region.weights.sum() / (shape.radius * level.camera.fx)
                jobs += [
                    _Job(known, region, shape, axes.empty_scores(known.profiles))
                    for known in self._classes[level]
                    if known.profiles.suits(shape.radius, length, known.distances)
                ]
        return jobs

    def _finish(self, job: _Job, found: Sequence[Hypothesis]) -> list[Hypothesis]:
        known = job.known
        placements = recombine(job.scores, known.profiles, job.shape, known.distances)
        poses = known.aspects.poses(placements, np.array(known.part.center))
        poses = rigid(job.region.virtual_from_real.T) @ poses
        return contenders(known, self._picture, poses, "axes", found)
