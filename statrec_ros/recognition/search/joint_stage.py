"""The joint search over what the per-axis search leaves unexplained, as independent tasks."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.silhouette import Silhouette
from statrec_ros.points.search.aspects import Placements, poses_of
from statrec_ros.points.search.charts import Strokes, chart_of, strokes_of
from statrec_ros.points.search.joint import CELLS, search_jointly
from statrec_ros.points.search.regions import LEAST_EDGE
from statrec_ros.points.search.winnowing import FROM_JOINT, QUALIFYING, winnow
from statrec_ros.quick import best_first
from statrec_ros.recognition.decision.hypothesis import Hypothesis, free_features, taken_by
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.search.contenders import contest
from statrec_ros.recognition.search.finalists import SAME_SPOT, Finalist, finalists, not_taken
from statrec_ros.recognition.search.picture import Picture
from statrec_ros.tasks import RunAll, gathered

SMALLEST = 30.0  # px on the box's diagonal; charts for smaller parts would be huge
LARGEST = 3.0  # image widths
PER_DISTANCE = 300  # placements kept from each
# For a part with soft edges, whose true pose stands out less, and for one with crisp ones:
QUALIFIERS = (1200, 400)  # placements over all distances
ENTRIES = (48, 24)  # of those, for each pass


class JointStage:
    """Ranks placements once. Each pass refines the best of those that no found part covers."""

    def __init__(self, picture: Picture, run_all: RunAll) -> None:
        self._picture, self._run_all = picture, run_all
        self._ranked: dict[KnownClass, Floats] = {}
        self._found = -1

    @property
    def searched(self) -> list[KnownClass]:
        """The classes for which enough unexplained edges were left somewhere."""
        return list(self._ranked)

    def search(self, found: Sequence[Hypothesis]) -> list[Hypothesis]:
        """New hypotheses; none if the last pass found no new part."""
        if len(found) <= self._found:
            return []
        taken = taken_by(found)
        if self._found < 0:
            self._rank(taken)
        self._found = len(found)
        groups = self._run_all([partial(self._finalists, *r, taken) for r in self._ranked.items()])
        return contest(groups, self._picture, "joint", taken, self._run_all)

    def search_crowd(self, found: Sequence[Hypothesis]) -> list[Hypothesis]:
        """Try each place by itself, so that a few that fail cannot keep the others out."""
        taken = taken_by(found)
        self._rank(taken)
        tasks = [
            partial(self._finalists, known, poses, taken)
            for known, ranked in self._ranked.items()
            for poses in _by_place(known, ranked)
        ]
        return contest(self._run_all(tasks), self._picture, "joint", taken, self._run_all)

    def placed(self, taken: Silhouette) -> dict[KnownClass, list[Placements]]:
        """Each class's best placements at each distance, among the edges that are not taken."""
        tasks = []
        for level, classes in self._picture.searched.items():
            free = free_features(level, taken)
            if level.features.weights @ free > LEAST_EDGE:
                strokes = strokes_of(level.features, free, level.camera.intrinsics)
                focal = level.camera.fx * level.shrinkage
                width = level.camera.width * level.shrinkage
                tasks += [
                    partial(_place, classes, level, strokes, cell)
                    for cell in sorted({cell for known in classes for cell in known.ladder})
                    if SMALLEST < CELLS * cell * focal < LARGEST * width
                ]
        placed: dict[KnownClass, list[Placements]] = {}
        for known, placements in gathered(self._run_all, tasks):
            if len(placements.scores):
                placed.setdefault(known, []).append(placements)
        return placed

    def _rank(self, taken: Silhouette) -> None:
        placed = self.placed(taken)
        ranked = self._run_all([partial(self._qualified, *each) for each in placed.items()])
        self._ranked = dict(zip(placed, ranked, strict=True))

    def _qualified(self, known: KnownClass, placed: Sequence[Placements]) -> Floats:
        poses = best_poses(known, placed, round(known.between(QUALIFIERS)))
        level = self._picture.search_level(known)
        return winnow(level, known.aspects.sketches, poses, QUALIFYING, known.bar).poses

    def _finalists(self, known: KnownClass, ranked: Floats, taken: Silhouette) -> list[Finalist]:
        poses = not_taken(known, self._picture, ranked, taken)
        return finalists(known, self._picture, poses[: round(known.between(ENTRIES))], FROM_JOINT)


def best_poses(known: KnownClass, placed: Sequence[Placements], count: int) -> Floats:
    """Those (N, 4, 4) of the `count` best placements."""
    placements = Placements._make(map(np.concatenate, zip(*placed, strict=True)))
    order = best_first(placements.scores)[:count]
    return poses_of(known.aspects.sketches, placements, order, (0.0, 0.0, 0.0))


def _by_place(known: KnownClass, poses: Floats) -> Iterator[Floats]:
    """Split ranked poses (N, 4, 4) into those that lie at the best one in the image, and so on."""
    while len(poses):
        x, y, z = (poses[:, :3] @ (*known.part.centre, 1)).T
        spots = (x + 1j * y) / z
        near = np.abs(spots - spots[0]) <= SAME_SPOT * known.part.diameter / abs(z[0])
        yield poses[near]
        poses = poses[~near]


def _place(
    classes: Sequence[KnownClass], level: Level, strokes: Strokes, cell: float
) -> list[tuple[KnownClass, Placements]]:
    chart, camera = chart_of(strokes, cell), level.camera.intrinsics
    return [
        (known, search_jointly(chart, known.templates, level.suited, camera, PER_DISTANCE))
        for known in classes
        if cell in known.ladder
    ]
