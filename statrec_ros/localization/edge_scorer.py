"""Refining and verifying the poses of 3-D parts under their point mixtures.

Both densities treat features as nearly independent, so their raw likelihood ratios are far too sure
of themselves. A logistic model turns them and the other verification features into calibrated odds.
Its weights are the same for every part; `python -m benchmarks.calibration` fits them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import mul
from typing import NamedTuple

import numpy as np

from statrec_ros.appearance.posed import log_ratio as appearance_log_ratio
from statrec_ros.arrays import Flags, Floats, Image
from statrec_ros.features.lookup import PackedFeatures, point_bounds
from statrec_ros.features.pyramid import PyramidLevel
from statrec_ros.geometry.camera import Camera, Intrinsics
from statrec_ros.geometry.part import same_pose
from statrec_ros.geometry.poses import Pose, PoseEstimate, rigid
from statrec_ros.geometry.silhouette import (
    EMPTY_SILHOUETTE,
    Silhouette,
    dilate,
    render_silhouette,
    uncovered,
    union,
)
from statrec_ros.geometry.vectors import dot, subtract, transform_point
from statrec_ros.jit.decorators import inline_kernel, kernel, short_kernel
from statrec_ros.jit.fast_math import logistic
from statrec_ros.localization.classes import EdgeFeatures, KnownClass
from statrec_ros.localization.covariance import pose_covariance, spread_covariance
from statrec_ros.localization.depth_refinement import refine_with_depth
from statrec_ros.localization.hypothesis import (
    MIN_REPORTED,
    Candidate,
    Hypothesis,
    Refined,
    Scorer,
    SearchState,
)
from statrec_ros.localization.verification import RIM, EdgeStatistics, Surroundings, edge_statistics
from statrec_ros.point_mixture.coarse_refinement import (
    RETRY_SCHEDULE,
    TRACK_SCHEDULE,
    Schedule,
    refine_and_prune,
)
from statrec_ros.point_mixture.pose_assignment import PackedMixture, log_ratio
from statrec_ros.point_mixture.pose_refinement import (
    fit_pose,
    mirror_pose,
    pose_information,
    select_octaves,
)
from statrec_ros.tasks import locked_cached_property, run_and_flatten

WEIGHTS = {
    "constant": -31.0,
    "log ratio": 2.2,
    "lines": 7.8,
    "completeness": 3.5,
    "interior outliers": -0.4,
    "openness": -1.2,
    "crispness": -1.1,
    "appearance": 4.6,
    "color if soft": 1.5,
    "residual if crisp": -10.2,
    "appearance if crisp": -1.3,
    "coverage if crisp": 5.5,
    "missing share if crisp": -11.7,
}
APPEARANCE_RANGE = (-1.0, 2.0)  # hundreds of nats, beyond which its log ratio says no more
# Box diagonals of unexplained contours and missing edges. Light and shadow give nineteen of twenty
# true parts less than the first, which is odds of 99 to 1; one hole that differs gives more.
TOLERATED, EVEN_ODDS = 0.135, 0.33
USUALLY_MISSING = 0.35  # of the inner edges are creases that another light hides; a slot adds more
CORRELATION_LENGTH = 15.0  # px along a contour, over which features are far from independent
IN_DOUBT = (-2.5, 9.0)  # log odds by the edges, between which the appearance can change the outcome
MAX_SCORE_GAP = 0.3  # of the best candidate's score, within which another may still win
SAME_SPOT = 0.25  # of the smaller box's apparent diagonal
SAME_START = (0.04, 0.03)  # rad, and box diagonals, within which a fit ends in the same place
MAX_RESTARTS = 3  # each has to improve the log odds by 1 for the next to follow
MIN_RESTART_ODDS = -4.0  # log odds
SIMILAR_SIZE = 0.15  # in the logarithm of each side of the box
CLAIM_CELL = 2  # px; an edge claims its own cell and the eight around it
MAX_SHARED = 0.4  # of a hypothesis' features; two parts that touch share fewer


class Evidence(NamedTuple):
    """What the edges say about a refined pose. Pixels are those of the undistorted frame."""

    twin: Pose  # its mirror image in depth
    log_ratio: float
    silhouette: Silhouette
    statistics: EdgeStatistics
    explained: Floats  # (N, 2) the pixels of the inlier features


@dataclass(frozen=True, eq=False)
class EdgeFit:
    """A refined pose's evidence, with the octave and the mixture that it was fitted with."""

    pose: Pose
    evidence: Evidence
    level: PyramidLevel
    mixture: PackedMixture
    appearance: float = 0.0  # the appearance density's log ratio, where it has been asked

    @cached_property
    def information(self) -> Floats:
        """The Fisher information (6, 6) that the edges hold about the pose."""
        return pose_information(self.level.scene, self.mixture, self.pose)


EdgeHypothesis = Hypothesis[EdgeFit]


class EdgeScorer(Scorer[EdgeFit]):
    """Fits a pose by EM on the edges, and asks the appearance density where they leave doubt."""

    explains_edges = True
    weights: Mapping[str, float] = WEIGHTS

    @locked_cached_property
    def edges(self) -> EdgeFeatures:
        """The features of the rectified frame."""
        return EdgeFeatures(self.frame, self.classes, self.features, self.window)

    def prune(self, known: KnownClass, poses: Floats, schedule: Schedule) -> list[Candidate]:
        """Refine poses (N, 4, 4) coarsely, and return those that are worth a fit, best first."""
        if not len(poses):
            return []
        level, templates = self.edges.search_level(known), known.aspects.view_templates
        poses, scores = refine_and_prune(level, templates, poses, schedule, known.thresholds)
        return [
            Candidate(known, poses[index], score)
            for index, score in enumerate(scores.tolist())
            if score >= (1 - MAX_SCORE_GAP) * scores[0]
        ]

    def fit(
        self, known: KnownClass, start: Pose, proposer: str, occupied: Silhouette = EMPTY_SILHOUETTE
    ) -> EdgeHypothesis:
        """Refine a pose, and score its edges beside what other parts have `occupied`."""
        level, mixture = select_octaves(self.edges.fitting_levels[known], known.octaves, start)
        shape, pose = level.image.shape[:2], start.copy()
        around = Surroundings(
            EMPTY_SILHOUETTE, occupied, level.color_likelihood, float(level.downscale), shape
        )
        camera = self.edges.camera.intrinsics
        evidence = _fit(level.scene, mixture, known.hull, pose, camera, around)
        return self.scored(known, proposer, EdgeFit(pose, evidence, level, mixture))

    def scored(self, known: KnownClass, proposer: str, fit: EdgeFit) -> EdgeHypothesis:
        """Return the hypothesis of a fit."""
        odds, statistics = (
            sum(map(mul, self.weights.values(), self.terms(known, fit))),
            fit.evidence.statistics,
        )
        support = fit.evidence.log_ratio * fit.level.downscale / CORRELATION_LENGTH
        oddity = (
            statistics.unexplained_contours
            + statistics.missing_contours
            + max(statistics.missing_share - USUALLY_MISSING, 0)
        )
        slack = (EVEN_ODDS - known.crispness**2 * oddity) / (EVEN_ODDS - TOLERATED)
        prior, genuine = known.log_prior, logistic(math.log(99) * slack)
        return Hypothesis(known, proposer, fit.pose, fit, odds + prior, support + prior, genuine)

    @staticmethod
    def terms(known: KnownClass, fit: EdgeFit) -> tuple[float, ...]:
        """Return what `weights` multiply. More is asked of a part whose edges show reliably."""
        statistics, crispness = fit.evidence.statistics, known.crispness
        appearance = min(max(fit.appearance / 100, APPEARANCE_RANGE[0]), APPEARANCE_RANGE[1])
        return (
            1.0,
            statistics.log_ratio_per_feature,
            math.log(statistics.lines + 1),
            statistics.completeness,
            math.log(statistics.interior_outliers + 0.03),
            math.log(1.02 - statistics.closure),
            crispness,
            appearance,
            statistics.color * (1 - crispness),
            statistics.residual * crispness,
            appearance * crispness,
            statistics.coverage * crispness,
            statistics.missing_share**2 * crispness,
        )

    def verify(
        self, groups: Sequence[Sequence[Candidate]], proposer: str, so_far: SearchState
    ) -> list[EdgeHypothesis]:
        fit_group = partial(self._fit_group, proposer=proposer, occupied=occupied_by(so_far.found))
        return run_and_flatten(
            self.run_all, [partial(fit_group, group) for group in _unbeaten(groups)]
        )

    def follow(self, prediction: Candidate) -> list[EdgeHypothesis]:
        starts = self.prune(prediction.known, prediction.pose[None], TRACK_SCHEDULE)[:1]
        return self._with_appearance([self.fit(c.known, c.pose, "tracking") for c in starts])

    def alternatives(
        self, best: EdgeHypothesis, known: KnownClass, standing: Sequence[EdgeHypothesis]
    ) -> Callable[[], list[EdgeHypothesis]] | None:
        own, other = best.known.part, known.part
        if np.abs(np.log(np.divide(own.size, other.size))).max() >= SIMILAR_SIZE or any(
            each.known is known and same_pose(each.pose, best.pose, other) for each in standing
        ):
            return None
        start = best.pose @ rigid(np.eye(3), np.subtract(own.center, other.center))
        return lambda: self._fit_group(
            self.prune(known, start[None], RETRY_SCHEDULE), best.proposer
        )

    def conflicts(self, better: EdgeHypothesis, worse: EdgeHypothesis) -> bool:
        return share_edges(better.fit.evidence.explained, worse.fit.evidence.explained)

    def footprint(self, hypothesis: EdgeHypothesis) -> Floats:
        pixels, pinhole = hypothesis.fit.evidence.explained, self.edges.camera
        rays = np.column_stack([pixels, np.ones(len(pixels))]) @ np.linalg.inv(pinhole.matrix).T
        return self.frame.camera.project(rays)

    def pixels_of(self, hypothesis: EdgeHypothesis) -> tuple[Image, Camera] | None:
        return hypothesis.fit.level.image, hypothesis.fit.level.camera

    def estimate(self, duplicates: Sequence[EdgeHypothesis], pose: Pose) -> PoseEstimate:
        known, fit = duplicates[0].known, duplicates[0].fit
        roughness, focal = fit.evidence.statistics.residual, fit.level.camera.fx
        covariance = pose_covariance(known, fit.pose, fit.information, roughness, focal, pose)
        return PoseEstimate(pose, covariance + spread_covariance(duplicates, pose))

    def with_depth(self, estimate: PoseEstimate, hypothesis: EdgeHypothesis) -> Refined:
        ranges, scale = self.features.ranges, self.features.depth_scale
        if not (ranges and scale and hypothesis.known.model.is_posed):
            return Refined(estimate)
        return refine_with_depth(ranges, scale, estimate, hypothesis.known, hypothesis.pose)

    def _fit_group(
        self, group: Sequence[Candidate], proposer: str, occupied: Silhouette = EMPTY_SILHOUETTE
    ) -> list[EdgeHypothesis]:
        """Fit one class's candidates.

        Parallel edges and shadows make local maxima close to the true one, so the best fit is
        restarted from variants of itself, and from its mirror image in depth.
        """
        hypotheses, tried = list[EdgeHypothesis](), list[Pose]()

        def fit(known: KnownClass, start: Pose) -> None:
            if not any(_is_same_start(start, old, known.part.diameter) for old in tried):
                hypotheses.append(self.fit(known, start, proposer, occupied))
                tried.extend((start, hypotheses[-1].pose))

        for candidate in group:
            fit(candidate.known, candidate.pose)
        if not hypotheses:
            return []
        to_beat = MIN_RESTART_ODDS
        for _ in range(MAX_RESTARTS):
            best = max(hypotheses, key=lambda hypothesis: hypothesis.log_odds)
            if best.log_odds < to_beat:
                break
            for candidate in self.prune(best.known, best.pose[None], RETRY_SCHEDULE):
                fit(candidate.known, candidate.pose)
            to_beat = best.log_odds + 1
        best = max(hypotheses, key=lambda hypothesis: hypothesis.support)
        if best.log_odds > 0:
            fit(best.known, best.fit.evidence.twin)
        return self._with_appearance(hypotheses)

    def _with_appearance(self, hypotheses: Sequence[EdgeHypothesis]) -> list[EdgeHypothesis]:
        """The density is slow, so once a hypothesis stands, its rivals get the same ratio."""
        scored = [each for each in hypotheses if each.log_odds <= IN_DOUBT[0]]
        for group in self.conflict_groups(h for h in hypotheses if h.log_odds > IN_DOUBT[0]):
            ratio, stands = 0.0, False
            for each in group:
                if not stands and each.log_odds < IN_DOUBT[1]:
                    density, edges = each.known.model.posed_appearance, self.edges
                    ratio = appearance_log_ratio(
                        density, edges.observation, edges.camera, each.pose
                    )
                fit = replace(each.fit, appearance=ratio)
                scored.append(self.scored(each.known, each.proposer, fit) if ratio else each)
                stands = stands or scored[-1].log_odds > MIN_REPORTED
        return scored


def occupied_by(found: Sequence[EdgeHypothesis]) -> Silhouette:
    """Return the silhouette of these parts, and of what lies just beside them."""
    return dilate(union([hypothesis.fit.evidence.silhouette for hypothesis in found]), RIM)


def free_features(level: PyramidLevel, occupied: Silhouette) -> Flags:
    """Return which of the level's features lie outside of what is occupied."""
    return uncovered(occupied, level.features.points, float(level.downscale))


def free_poses(known: KnownClass, camera: Camera, poses: Floats, occupied: Silhouette) -> Floats:
    """Return the poses (N, 4, 4) that put the box's center outside of what is occupied."""
    rays = poses[:, :3] @ (*known.part.center, 1) @ camera.matrix.T
    return poses[uncovered(occupied, rays[:, :2] / rays[:, 2:], 1.0)]


def share_edges(better: Floats, worse: Floats) -> bool:
    """Return whether too many of the worse edge points (N, 2) lie on the better ones."""
    return _count_claimed(better, worse) > MAX_SHARED * len(worse)


def _unbeaten(groups: Sequence[Sequence[Candidate]]) -> list[list[Candidate]]:
    """The groups without the candidates that are far behind another in the same spot."""
    if sum(map(bool, groups)) < 2:
        return [list(group) for group in groups if group]
    candidates = [candidate for group in groups for candidate in group]
    centers = np.array([transform_point(each.pose, each.known.part.center) for each in candidates])
    spots = centers[:, :2] @ [1, 1j] / centers[:, 2]
    scores = np.array([each.score for each in candidates])
    reach = SAME_SPOT * np.array([each.known.part.diameter for each in candidates]) / centers[:, 2]
    near = np.abs(spots[:, None] - spots) < np.minimum.outer(reach, reach)
    standing = iter((scores >= (1 - MAX_SCORE_GAP) * (near * scores).max(axis=1)).tolist())
    return list(filter(None, ([each for each in group if next(standing)] for group in groups)))


@kernel
def _fit(
    scene: PackedFeatures,
    mixture: PackedMixture,
    hull: Floats,
    pose: Pose,
    camera: Intrinsics,
    around: Surroundings,
) -> Evidence:
    """Refine the pose in place. It is one call, since threads wait for each other between calls."""
    visible, match = fit_pose(scene, mixture, pose)
    outline = render_silhouette(hull, mixture.box.center, 2 * mixture.box.radius, pose, camera)
    ratio = log_ratio(scene, match)
    statistics, explained = edge_statistics(scene, match, ratio, Surroundings(outline, *around[1:]))
    return Evidence(mirror_pose(visible, pose, match), ratio, outline, statistics, explained)


@inline_kernel
def _is_same_start(first: Pose, second: Pose, diameter: float) -> bool:
    gap, cosine = subtract(first[:, 3], second[:, 3]), -0.5
    for i in range(3):
        cosine += 0.5 * dot(first[i], second[i])
    return bool(dot(gap, gap) < (SAME_START[1] * diameter) ** 2 and cosine > np.cos(SAME_START[0]))


@short_kernel
def _count_claimed(claims: Floats, pixels: Floats) -> int:
    """How many pixels (N, 2) lie on the edge whose points (M, 2) make the claims."""
    left, top, right, bottom = point_bounds(claims)
    rows, columns = int((bottom - top) / CLAIM_CELL) + 3, int((right - left) / CLAIM_CELL) + 3
    claimed, count = np.zeros((rows, columns), np.uint8), 0
    for k in range(len(claims)):
        row = int((claims[k, 1] - top) / CLAIM_CELL)
        column = int((claims[k, 0] - left) / CLAIM_CELL)
        for i in range(3):
            for j in range(3):
                claimed[row + i, column + j] = 1
    for k in range(len(pixels)):
        y, x = (pixels[k, 1] - top) / CLAIM_CELL + 1, (pixels[k, 0] - left) / CLAIM_CELL + 1
        if 0 <= y < rows and 0 <= x < columns:
            count += claimed[int(y), int(x)]
    return count
