"""The template search, after LINE-2D, over what the per-axis search leaves unexplained."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.features.pyramid import PyramidLevel
from statrec_ros.geometry.part import same_pose
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.silhouette import Silhouette, dilate
from statrec_ros.jit.fast_math import argsort_descending
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import EdgeHypothesis, occupied_by
from statrec_ros.localization.edge_fitter import MAX_SCORE_GAP
from statrec_ros.localization.edge_proposer import (
    FIRST_CLASSES,
    EdgeProposer,
    Unfiltered,
    are_free,
    box_centers,
)
from statrec_ros.localization.edge_scorer import EdgeScorer
from statrec_ros.localization.hypothesis import Candidate
from statrec_ros.localization.search import Groups, Search
from statrec_ros.localization.spot_fit import SAME_SPOT, spot_of
from statrec_ros.point_mixture.aspects import Placements, placement_poses
from statrec_ros.point_mixture.coarse_refinement import (
    AXIS_SCHEDULE,
    PREFILTER_SCHEDULE,
    TEMPLATE_SCHEDULE,
    RankedPoses,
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
MAX_SPREAD = 3.0  # times as many spots, for as many classes as its square or more
THOROUGH_SPOTS = 4  # the best of them, whose poses are also perturbed
MIN_DIAMETER = 30.0  # px on the box's diagonal; response maps for smaller parts would be huge
MAX_DIAMETER = 3.0  # image widths
MAX_DRIFT = 1.25  # beyond the searched distances; a pose that goes further follows a few lines
MATCHES_PER_SCALE = 300
FULL_SHARES = 4  # classes that each get all their `MATCHES`
DEPTH_REACH = (0.3, 0.08)  # of the box's diagonal and of its distance, by which an edge's differs
# For a part with soft edges, whose true pose stands out less, and for one with crisp ones:
MATCHES = (1200, 400)  # over all scales
POSES = (48, 24)  # of those, for each spot


class TemplateProposer(EdgeProposer):
    """Matches once a round. Each pass refines the best matches that no reported part covers."""

    name = "joint"
    max_spots = MAX_SPOTS

    def __init__(self, search: Search[EdgeScorer]) -> None:
        super().__init__(search)
        self._tried: dict[tuple[KnownClass, int], list[tuple[Pose, bool]]] = {}

    def passes(self) -> Iterator[Groups]:
        search, taken = self.search, self.search.found
        # In a crowd, a part may lie on one that is found, so only that one's own edges are taken.
        claims = np.vstack([h.fit.evidence.explained for h in taken]) if search.earlier else None
        matches = self.matches(occupied_by(taken), claims)
        spread = min(math.sqrt(len(matches)), MAX_SPREAD)
        for _ in range(1 if search.earlier else MAX_PASSES):
            occupied = occupied_by(taken)
            occupied = dilate(occupied, -CORE) if search.earlier else occupied
            chosen = self._best_free(matches, occupied)
            ranked = self.run_all([partial(self._ranked, *each) for each in chosen.items()])
            spots = _by_spot(dict(zip(chosen, ranked, strict=True)))
            # Beside parts that are found, a rough fit to a neighbor would keep a good one out.
            count = (THOROUGH_SPOTS if taken else self.max_spots) * spread
            tried = list(islice(spots, None if search.earlier else round(count)))
            yield self.run_all([
                partial(self._pruned, known, poses, thoroughly)
                for rank, spot in enumerate(tried)
                for thoroughly in [rank < THOROUGH_SPOTS * spread or bool(search.earlier)]
                for known, poses in spot[:FIRST_CLASSES]
                if self._is_new(known, poses[0], thoroughly, taken)
            ])  # fmt: skip
            yield self.run_all([
                partial(self._pruned, known, poses, True)
                for spot in tried
                for known, poses in spot[FIRST_CLASSES:]
                if self.shows_part(*spot_of(known, poses[0]))
            ])  # fmt: skip
            if len(reported := search.reported) <= len(taken):
                return
            taken = reported

    def matches(
        self, occupied: Silhouette, claims: Floats | None = None
    ) -> dict[KnownClass, Placements]:
        """Return each class's best matches at all scales, among the edges that are free.

        Those lie outside of what is occupied, or else off any `claims` (N, 2).
        """
        tasks = []
        for level, classes in self.classes_by_octave.items():
            free = self.free_features(level, occupied, claims)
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
        return {
            known: Placements._make(map(np.concatenate, zip(*scales, strict=True)))
            for known, scales in matches.items()
        }

    def _best_free(
        self, matches: dict[KnownClass, Placements], occupied: Silhouette
    ) -> dict[KnownClass, Placements]:
        """The best matches whose centers are free. Their number grows slower than the classes."""
        camera, best = self.scorer.edges.camera, {}
        for known, found in matches.items():
            free = np.flatnonzero(are_free(found.centers, camera, occupied))
            order = argsort_descending(found.scores[free])
            best[known] = found.subset(free[order[: round(known.by_crispness(MATCHES))]])
        if len(best) > FULL_SHARES:
            scores = np.sort(np.concatenate([each.scores for each in best.values()]))[::-1]
            shared = sum(k.by_crispness(MATCHES) for k in best) * math.sqrt(FULL_SHARES / len(best))
            least = scores[round(shared) :].max(initial=-np.inf)
            best = {known: each.subset(each.scores >= least) for known, each in best.items()}
        return {known: each for known, each in best.items() if len(each.scores)}

    def _ranked(self, known: KnownClass, matches: Placements) -> RankedPoses:
        starts = best_poses(known, matches, len(matches.scores))
        level, (near, far) = self.levels[known], known.distances
        poses, scores = self.scorer.refine_coarsely(known, starts, PREFILTER_SCHEDULE, level)
        distances = np.linalg.norm(box_centers(known, poses), axis=1)
        keep = (near / MAX_DRIFT < distances) & (distances < far * MAX_DRIFT)
        return RankedPoses(poses[keep], scores[keep])

    def _is_new(
        self, known: KnownClass, pose: Pose, thoroughly: bool, parts: Sequence[EdgeHypothesis]
    ) -> bool:
        """Note a spot's best pose. Return whether it was not yet tried so, beside as many parts."""
        spot, scale = spot_of(known, pose)
        neighbors = sum(abs(each.fit.spot - spot) < scale for each in parts)
        tried = self._tried.setdefault((known, neighbors), [])
        if any(was >= thoroughly and same_pose(pose, old, known.part) for old, was in tried):
            return False
        tried.append((pose, thoroughly))
        return True

    def _pruned(self, known: KnownClass, ranked: Floats, thoroughly: bool) -> list[Candidate]:
        poses = ranked[: round(known.by_crispness(POSES))]
        schedule = TEMPLATE_SCHEDULE if thoroughly else AXIS_SCHEDULE
        return self.scorer.prune(known, poses, schedule, self.levels[known])


class UnfilteredTemplateProposer(Unfiltered, TemplateProposer):
    """The template search, without the color filter."""

    max_spots = THOROUGH_SPOTS


def best_poses(known: KnownClass, matches: Placements, count: int) -> Floats:
    """Return the poses (N, 4, 4) of so many of the best matches, best first."""
    order = argsort_descending(matches.scores)[:count]
    return placement_poses(known.aspects.view_templates, matches, order, (0.0, 0.0, 0.0))


def _by_spot(ranked: dict[KnownClass, RankedPoses]) -> Iterator[list[tuple[KnownClass, Floats]]]:
    """Yield the classes' poses that lie at the best one in the image, and so on for the rest.

    A class that is far behind at a spot is left out there.
    """
    if not ranked:
        return
    classes, (poses, scores) = list(ranked), map(np.concatenate, zip(*ranked.values(), strict=True))
    owners = np.repeat(np.arange(len(classes)), [len(each.scores) for each in ranked.values()])
    x, y, z = np.concatenate([box_centers(k, each.poses) for k, each in ranked.items()]).T
    diameters = np.array([known.part.diameter for known in classes])[owners]
    spots, reach, left = (x + 1j * y) / z, SAME_SPOT * diameters / abs(z), np.argsort(-scores)
    while len(left):
        near = np.abs(spots[left] - spots[left[0]]) <= np.minimum(reach[left], reach[left[0]])
        here, left = left[near], left[~near]
        rivals = here[scores[here] >= (1 - MAX_SCORE_GAP) * scores[here[0]]]
        yield [
            (classes[owner], poses[here[owners[here] == owner]])
            for owner in dict.fromkeys(owners[rivals].tolist())
        ]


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
