"""The template search, after LINE-2D, over what the per-axis search leaves unexplained."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.features.pyramid import PyramidLevel
from statrec_ros.geometry.silhouette import Silhouette
from statrec_ros.jit.fast_math import argsort_descending
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import occupied_by
from statrec_ros.localization.edge_proposer import EdgeProposer, Unfiltered, free_features
from statrec_ros.localization.edge_scorer import SAME_SPOT, free_poses
from statrec_ros.localization.hypothesis import Candidate
from statrec_ros.localization.search import Groups
from statrec_ros.point_mixture.aspects import Placements, placement_poses
from statrec_ros.point_mixture.coarse_refinement import (
    AXIS_SCHEDULE,
    PREFILTER_SCHEDULE,
    TEMPLATE_SCHEDULE,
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
MAX_SPOTS = 16  # in a pass; each is refined by itself, so that one that fails keeps no other out
THOROUGH_SPOTS = 4  # the best of them, whose poses are also perturbed
MIN_DIAMETER = 30.0  # px on the box's diagonal; response maps for smaller parts would be huge
MAX_DIAMETER = 3.0  # image widths
MAX_DRIFT = 1.25  # beyond the searched distances; a pose that goes further follows a few lines
MATCHES_PER_SCALE = 300
# For a part with soft edges, whose true pose stands out less, and for one with crisp ones:
MATCHES = (1200, 400)  # over all scales
POSES = (48, 24)  # of those, for each spot


class TemplateProposer(EdgeProposer):
    """Matches once a round. Each pass refines the best matches that no reported part covers."""

    name = "joint"
    max_spots = MAX_SPOTS  # which the classes share

    def passes(self) -> Iterator[Groups]:
        search, taken = self.search, self.search.found
        matches = self.matches(occupied_by(taken))
        search.unexplained += matches
        for _ in range(1 if search.earlier else MAX_PASSES):
            occupied = occupied_by(taken)
            tasks = [partial(self._ranked, *each, occupied) for each in matches.items()]
            ranked = zip(matches, self.run_all(tasks), strict=True)
            share = max(self.max_spots // max(len(matches), 1), THOROUGH_SPOTS)
            # Beside parts that are found, a rough fit to a neighbor would keep a good one out.
            spots = None if search.earlier else THOROUGH_SPOTS if taken else share
            yield self.run_all([
                partial(self._pruned, known, some, rank < THOROUGH_SPOTS or not spots)
                for known, poses in ranked
                for rank, some in enumerate(islice(_by_spot(known, poses), spots))
            ])  # fmt: skip
            if len(reported := search.reported) <= len(taken):
                return
            taken = reported

    def matches(self, occupied: Silhouette) -> dict[KnownClass, list[Placements]]:
        """Return each class's best matches at each scale, among the edges that are free."""
        tasks = []
        for level, classes in self.classes_by_octave.items():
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

    def poses_of(self, known: KnownClass, matches: Sequence[Placements], count: int) -> Floats:
        """Return the poses (N, 4, 4) of the best matches, best first."""
        merged = Placements._make(map(np.concatenate, zip(*matches, strict=True)))
        order = argsort_descending(merged.scores)[:count]
        return placement_poses(known.aspects.view_templates, merged, order, (0.0, 0.0, 0.0))

    def _ranked(
        self, known: KnownClass, matches: Sequence[Placements], occupied: Silhouette
    ) -> Floats:
        count = round(known.by_crispness(MATCHES))
        poses = self.poses_of(known, matches, count * (1 + len(occupied.rows)))
        poses = free_poses(known, self.scorer.edges.camera, poses, occupied)[:count]
        poses, _ = self.scorer.refine_coarsely(known, poses, PREFILTER_SCHEDULE, self.levels[known])
        distances = np.linalg.norm(poses[:, :3] @ (*known.part.center, 1), axis=1)
        near, far = known.distances
        return poses[(near / MAX_DRIFT < distances) & (distances < far * MAX_DRIFT)]

    def _pruned(self, known: KnownClass, ranked: Floats, thoroughly: bool) -> list[Candidate]:
        poses = ranked[: round(known.by_crispness(POSES))]
        schedule = TEMPLATE_SCHEDULE if thoroughly else AXIS_SCHEDULE
        return self.scorer.prune(known, poses, schedule, self.levels[known])


class UnfilteredTemplateProposer(Unfiltered, TemplateProposer):
    """The template search, without the color filter."""

    max_spots = THOROUGH_SPOTS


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
