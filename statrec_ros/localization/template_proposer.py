"""The template search, after LINE-2D, over what the per-axis search leaves unexplained."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.features.pyramid import PyramidLevel
from statrec_ros.geometry.silhouette import Silhouette, dilate
from statrec_ros.jit.fast_math import argsort_descending
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import claimed_by, occupied_by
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

CORE = 7  # cells within a found part's outline, from where no other part's center is tried
MAX_PASSES = 8  # each has to find a new part for the next to run
MAX_SPOTS = 16  # in a pass; each is refined by itself, so that one that fails keeps no other out
THOROUGH_SPOTS = 4  # the best of them, whose poses are also perturbed
MIN_DIAMETER = 30.0  # px on the box's diagonal; response maps for smaller parts would be huge
MAX_DIAMETER = 3.0  # image widths
MAX_DRIFT = 1.25  # beyond the searched distances; a pose that goes further follows a few lines
MATCHES_PER_SCALE = 300
DEPTH_REACH = (0.3, 0.08)  # of the box's diagonal and of its distance, by which an edge's differs
# For a part with soft edges, whose true pose stands out less, and for one with crisp ones:
MATCHES = (1200, 400)  # over all scales
POSES = (48, 24)  # of those, for each spot


class TemplateProposer(EdgeProposer):
    """Matches once a round. Each pass refines the best matches that no reported part covers."""

    name = "joint"
    max_spots = MAX_SPOTS  # which the classes share

    def passes(self) -> Iterator[Groups]:
        search, taken = self.search, self.search.found
        # In a crowd, a part may lie on one that is found, so only that one's own edges are taken.
        claims = np.vstack([h.fit.evidence.explained for h in taken]) if search.earlier else None
        matches = self.matches(occupied_by(taken), claims)
        search.unexplained += matches
        for _ in range(1 if search.earlier else MAX_PASSES):
            occupied = occupied_by(taken)
            occupied = dilate(occupied, -CORE) if search.earlier else occupied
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

    def matches(
        self, occupied: Silhouette, claims: Floats | None = None
    ) -> dict[KnownClass, list[Placements]]:
        """Return each class's best matches at each scale, among the edges that are free.

        Those lie outside of what is occupied, or else off any `claims` (N, 2).
        """
        tasks = []
        for level, classes in self.classes_by_octave.items():
            free = free_features(level, occupied)
            if claims is not None:
                free |= ~claimed_by(claims, level.features.points * level.downscale)
            if level.features.weights @ free > MIN_EDGE_LENGTH:
                edgels = extract_edgels(level.features, free, level.camera.intrinsics)
                depths = _depths_of(level, free)
                focal = level.camera.fx * level.downscale
                width = level.camera.width * level.downscale
                tasks += [
                    partial(
                        _match_at_scale,
                        classes,
                        level,
                        _within_reach(edgels, depths, classes, cell),
                        cell,
                    )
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


def _depths_of(level: PyramidLevel, free: Flags) -> Floats | None:
    """The distance of each free edge point, or 0 where it is unknown. None without depth."""
    if not level.edge_depths.size:
        return None
    points, camera = level.features.points[free & level.features.is_edge], level.camera
    x, y = points.round().clip(0, (camera.width - 1, camera.height - 1)).astype(int).T
    slopes = np.hypot((x - camera.cx) / camera.fx, (y - camera.cy) / camera.fy)
    return np.asarray(level.edge_depths[y, x] * np.hypot(slopes, 1))


def _within_reach(
    edgels: Edgels, distances: Floats | None, classes: Sequence[KnownClass], cell: float
) -> Edgels:
    """The edgels whose distances suit a class at the one that the cell stands for."""
    if distances is None:
        return edgels
    keep = distances == 0
    for diameter in {known.part.diameter for known in classes if cell in known.scale_levels}:
        middle = diameter / CELLS / cell
        keep |= np.abs(distances - middle) < DEPTH_REACH[0] * diameter + DEPTH_REACH[1] * middle
    return edgels.subset(keep)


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
