"""The template search, after LINE-2D, over what the per-axis search leaves unexplained."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.features.pyramid import PyramidLevel
from statrec_ros.geometry.silhouette import Silhouette
from statrec_ros.jit.fast_math import argsort_descending
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import occupied_by
from statrec_ros.localization.edge_scorer import SAME_SPOT, EdgeScorer, free_features, free_poses
from statrec_ros.localization.hypothesis import Candidate
from statrec_ros.localization.search import Groups, Proposer, Search
from statrec_ros.point_mixture.aspects import Placements, placement_poses
from statrec_ros.point_mixture.coarse_refinement import (
    FLAT_SCHEDULE,
    PREFILTER_SCHEDULE,
    TEMPLATE_SCHEDULE,
    Schedule,
    refine_and_prune,
)
from statrec_ros.point_mixture.regions import MIN_EDGE_LENGTH
from statrec_ros.point_mixture.template_search import (
    CELLS,
    Edgels,
    extract_edgels,
    match_templates,
    response_maps,
)
from statrec_ros.tasks import run_and_flatten

MAX_PASSES = 8  # each has to find a new part for the next to run
MIN_DIAMETER = 30.0  # px on the box's diagonal; response maps for smaller parts would be huge
MAX_DIAMETER = 3.0  # image widths
MATCHES_PER_SCALE = 300
# For a part with soft edges, whose true pose stands out less, and for one with crisp ones:
MATCHES = (1200, 400)  # over all scales
POSES = (48, 24)  # of those, for each pass
FLAT_MATCHES = 1000  # over all scales


class TemplateProposer(Proposer[EdgeScorer]):
    """Ranks matches once a round. Each pass refines the best that no found part covers."""

    name = "joint"

    def passes(self) -> Iterator[Groups]:
        search, count = self.search, -1
        matches = self.matches(occupied_by(search.found))
        tasks = [partial(self._ranked, *each) for each in matches.items()]
        ranked = list(zip(matches, self.run_all(tasks), strict=True))
        search.unexplained += matches
        if search.earlier:  # each spot by itself, so that a few that fail cannot keep others out
            ranked = [(known, some) for known, poses in ranked for some in _by_spot(known, poses)]
        for _ in range(1 if search.earlier else MAX_PASSES):
            if len(search.found) <= count:
                return
            count, occupied = len(search.found), occupied_by(search.found)
            yield self.run_all([partial(self._pruned, *each, occupied) for each in ranked])

    def matches(self, occupied: Silhouette) -> dict[KnownClass, list[Placements]]:
        """Return each class's best matches at each scale, among the edges that are free."""
        tasks = []
        for level, classes in self.scorer.edges.classes_by_level.items():
            free = free_features(level, occupied)
            if level.features.weights @ free > MIN_EDGE_LENGTH:
                edgels = extract_edgels(level.features, free, level.camera.intrinsics)
                focal = level.camera.fx * level.downscale
                width = level.camera.width * level.downscale
                tasks += [
                    partial(_match_at_scale, classes, level, edgels, cell)
                    for cell in sorted({cell for known in classes for cell in known.scale_levels})
                    if MIN_DIAMETER < CELLS * cell * focal < MAX_DIAMETER * width
                ]
        matches: dict[KnownClass, list[Placements]] = {}
        for known, placements in run_and_flatten(self.run_all, tasks):
            if len(placements.scores):
                matches.setdefault(known, []).append(placements)
        return matches

    def refined(
        self, known: KnownClass, matches: Sequence[Placements], count: int, schedule: Schedule
    ) -> tuple[Floats, Floats]:
        """Return the poses (N, 4, 4) and scores of the best matches after coarse refinement."""
        merged = Placements._make(map(np.concatenate, zip(*matches, strict=True)))
        templates, level = known.aspects.view_templates, self.scorer.edges.search_level(known)
        poses = placement_poses(
            templates, merged, argsort_descending(merged.scores)[:count], (0.0, 0.0, 0.0)
        )
        return refine_and_prune(level, templates, poses, schedule, known.thresholds)

    def _ranked(self, known: KnownClass, matches: Sequence[Placements]) -> Floats:
        return self.refined(known, matches, round(known.by_crispness(MATCHES)), PREFILTER_SCHEDULE)[
            0
        ]

    def _pruned(self, known: KnownClass, ranked: Floats, occupied: Silhouette) -> list[Candidate]:
        poses = free_poses(known, self.scorer.edges.camera, ranked, occupied)
        return self.scorer.prune(
            known, poses[: round(known.by_crispness(POSES))], TEMPLATE_SCHEDULE
        )


class UnfilteredTemplateProposer(TemplateProposer):
    """Searches all the edges again, for the classes that were searched for by their colors."""

    def __init__(self, search: Search[EdgeScorer]) -> None:
        super().__init__(search)
        self.scorer = self.scorer.unfiltered


class FlatTemplateProposer(TemplateProposer):
    """Proposes all matches that pass coarse refinement, since flat parts may lie on each other."""

    def passes(self) -> Iterator[Groups]:
        matches = self.matches(occupied_by(self.search.found))
        yield self.run_all([partial(self._all, *each) for each in matches.items()])

    def _all(self, known: KnownClass, matches: Sequence[Placements]) -> list[Candidate]:
        refined = self.refined(known, matches, FLAT_MATCHES, FLAT_SCHEDULE)
        return [Candidate(known, *each) for each in zip(*refined, strict=True)]


def _by_spot(known: KnownClass, poses: Floats) -> Iterator[Floats]:
    """Split ranked poses (N, 4, 4) into those that lie at the best one in the image, and so on."""
    while len(poses):
        x, y, z = (poses[:, :3] @ (*known.part.center, 1)).T
        spots = (x + 1j * y) / z
        near = np.abs(spots - spots[0]) <= SAME_SPOT * known.part.diameter / abs(z[0])
        yield poses[near]
        poses = poses[~near]


def _match_at_scale(
    classes: Sequence[KnownClass], level: PyramidLevel, edgels: Edgels, cell: float
) -> list[tuple[KnownClass, Placements]]:
    responses, camera = response_maps(edgels, cell), level.camera.intrinsics
    return [
        (
            known,
            match_templates(
                responses, known.templates, level.color_likelihood, camera, MATCHES_PER_SCALE
            ),
        )
        for known in classes
        if cell in known.scale_levels
    ]
