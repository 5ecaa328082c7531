"""The joint search over what the per-axis search leaves unexplained, as independent tasks."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.features.points import PointFeatures
from statrec_ros.features.pyramid import Level
from statrec_ros.points.joint import ladder, search_jointly
from statrec_ros.points.regions import LEAST_EDGE
from statrec_ros.recognition.contenders import contenders
from statrec_ros.recognition.hypothesis import Hypothesis, uncovered
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.picture import Picture
from statrec_ros.tasks import RunAll

SMALLEST = 30.0  # px on the box's diagonal; charts for smaller parts would be huge
LARGEST = 3.0  # image widths
PER_DISTANCE = 300  # placements kept from each


class JointStage:
    """Ranks placements once. Each pass refines the best of those that no found part covers."""

    def __init__(self, picture: Picture, run_all: RunAll) -> None:
        self._picture, self._run_all = picture, run_all
        self._ranked: dict[KnownClass, Floats] = {}
        self._found = -1

    @property
    def searched(self) -> list[KnownClass]:
        """The classes for which enough unexplained edges were left somewhere."""
        return [known for known, poses in self._ranked.items() if len(poses)]

    def search(self, found: Sequence[Hypothesis]) -> list[Hypothesis]:
        """New hypotheses; none if the last pass found no new part."""
        if len(found) <= self._found:
            return []
        if self._found < 0:
            self._rank(found)
        self._found = len(found)
        tasks = [partial(self._finish, known, found) for known in self._ranked]
        return [hypothesis for fits in self._run_all(tasks) for hypothesis in fits]

    def _rank(self, found: Sequence[Hypothesis]) -> None:
        free: dict[Level, PointFeatures] = {}
        jobs = []
        for known, full in self._picture.levels.items():
            for distance in ladder(known.distances):
                size = known.part.diameter / distance * full.camera.fx
                if not SMALLEST < size < LARGEST * full.camera.width:
                    continue
                level = known.search_level(full, distance)
                if level not in free:
                    free[level] = level.features.subset(uncovered(level, found))
                if free[level].weights.sum() > LEAST_EDGE:
                    jobs.append((known, level, free[level], distance))
        results = self._run_all([partial(_place, *job) for job in jobs])
        for known in dict.fromkeys(job[0] for job in jobs):
            own = [result for job, result in zip(jobs, results, strict=True) if job[0] is known]
            poses, scores = map(np.concatenate, zip(*own, strict=True))
            self._ranked[known] = poses[np.argsort(-scores, kind="stable")]

    def _finish(self, known: KnownClass, found: Sequence[Hypothesis]) -> list[Hypothesis]:
        full, poses = self._picture.levels[known], self._ranked[known]
        rays = (poses[:, :3, :3] @ known.part.center + poses[:, :3, 3]) @ full.camera.matrix.T
        for hypothesis in found:
            keep = ~hypothesis.surroundings.covers(rays[:, :2] / rays[:, 2:])
            poses, rays = poses[keep], rays[keep]
        return contenders(known, self._picture, poses, "joint", found)


def _place(
    known: KnownClass, level: Level, features: PointFeatures, distance: float
) -> tuple[Floats, Floats]:
    part = known.part
    placements, scores = search_jointly(
        features, level, known.templates, part.diameter, distance, PER_DISTANCE
    )
    return known.aspects.poses(placements, np.array(part.center)), scores
