"""Refining and verifying the poses of 3-D parts under their point mixtures."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from statrec_ros.appearance.posed import log_ratio as appearance_log_ratio
from statrec_ros.arrays import Floats, Image
from statrec_ros.features.pyramid import NO_COLORS, PyramidLevel
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.part import same_pose
from statrec_ros.geometry.poses import Pose, PoseEstimate, rigid
from statrec_ros.geometry.silhouette import EMPTY_SILHOUETTE, Silhouette, uncovered
from statrec_ros.geometry.vectors import dot, subtract, transform_point
from statrec_ros.jit.decorators import inline_kernel
from statrec_ros.jit.fast_math import logistic
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.covariance import pose_covariance, spread_covariance
from statrec_ros.localization.edge_fit import (
    EdgeFit,
    EdgeHypothesis,
    fit_and_measure,
    occupied_by,
    scene_without,
    share_edges,
)
from statrec_ros.localization.frame_features import EdgeFeatures
from statrec_ros.localization.hypothesis import (
    MIN_REPORTED,
    Candidate,
    Hypothesis,
    Scorer,
    SearchState,
)
from statrec_ros.localization.mismatches import Surroundings
from statrec_ros.localization.rivals import (
    chance_of_own_hand,
    likeliest_reflection,
    likeliest_rivals,
)
from statrec_ros.localization.verifier import Judgment, judge
from statrec_ros.point_mixture.coarse_refinement import (
    RETRY_SCHEDULE,
    RIVAL_SCHEDULE,
    TRACK_SCHEDULE,
    RankedPoses,
    Schedule,
    refine_and_prune,
)
from statrec_ros.point_mixture.pose_refinement import SCORING_BLUR, select_octaves
from statrec_ros.tasks import locked_cached_property, run_and_flatten

IN_DOUBT = (-2.5, 6.0)  # log odds by the edges, between which the appearance can change the outcome
LOWEST_APPEARANCE = -0.3  # sine of the camera's elevation, below which that is not asked
MAX_SCORE_GAP = 0.35  # of the best candidate's score, within which another may still win
SAME_SPOT = 0.25  # of the smaller box's apparent diagonal
SAME_START = (0.04, 0.03)  # rad, and box diagonals, within which a fit ends in the same place
MAX_RESTARTS = 4  # each has to improve the support by 1 for the next to follow
# The log odds and the coverage of a spot's best candidate, below which no other is fitted. An
# outline that fits is worth its near-symmetries, however unlikely its inside is.
HOPELESS = (-4.0, 0.55)
SUPPORT_NOISE = 0.015  # of a pose's support, by which a lead is unsure; fitted to true rivals
VERIFIER_SHARE = 0.4  # of its log odds that the support does not repeat; fitted likewise
SIMILAR_SIZE = 0.15  # in the logarithm of each side of the box


class EdgeScorer(Scorer[EdgeFit]):
    """Fits a pose by EM on the edges, and asks the appearance density where they leave doubt."""

    asks_appearance = True

    @locked_cached_property
    def edges(self) -> EdgeFeatures:
        """The features of the rectified frame."""
        return EdgeFeatures.of(self.frame, self.classes, self.features, self.window)

    def refine_coarsely(
        self,
        known: KnownClass,
        poses: Floats,
        schedule: Schedule,
        level: PyramidLevel | None = None,
    ) -> RankedPoses:
        """Return the poses (N, 4, 4) that survive the schedule's stages, best first.

        They are refined on a proposer's `level`, or else on all edges, with any depth.
        """
        if not len(poses):
            return RankedPoses(poses, np.empty(0))
        octave = known.search_octave(level or self.edges.with_depth or self.edges.weighted[known])
        colors, templates = (
            octave.color_likelihood if level else NO_COLORS,
            known.aspects.view_templates,
        )
        return refine_and_prune(
            octave.nearest,
            colors,
            octave.edge_depths,
            octave.camera.intrinsics,
            templates,
            poses,
            schedule,
            known.thresholds,
        )

    def prune(
        self,
        known: KnownClass,
        poses: Floats,
        schedule: Schedule,
        level: PyramidLevel | None = None,
    ) -> list[Candidate]:
        """Refine poses (N, 4, 4) coarsely, and return those that are worth a fit, best first."""
        poses, scores = self.refine_coarsely(known, poses, schedule, level)
        return [
            Candidate(known, poses[index], score)
            for index, score in enumerate(scores.tolist())
            if score >= (1 - MAX_SCORE_GAP) * scores[0]
        ]

    def fit(
        self, known: KnownClass, start: Pose, proposer: str, occupied: Silhouette = EMPTY_SILHOUETTE
    ) -> EdgeHypothesis:
        """Refine a pose, and score it beside what other parts have `occupied`."""
        return self.scored(known, proposer, self.fitted(known, start, occupied, EMPTY_SILHOUETTE))

    def fitted(
        self, known: KnownClass, start: Pose, occupied: Silhouette, hidden: Silhouette
    ) -> EdgeFit:
        """Refine a pose without the edges where it is `hidden`, and measure the evidence."""
        level, mixture = select_octaves(self.edges.weighted[known], known.octaves, start)
        pose, around = start.copy(), self.surroundings(level, occupied)
        camera, scene = self.edges.camera.intrinsics, scene_without(level, hidden)
        evidence = fit_and_measure(
            np.atleast_3d(level.image), scene, mixture, known.hull, pose, camera, around
        )
        layout = known.model.surface_colors
        colors = layout.log_ratio(level.image, level.camera, pose) if layout else 0.0
        return EdgeFit(pose, evidence, level, mixture, hidden, colors)

    @staticmethod
    def surroundings(level: PyramidLevel, occupied: Silhouette) -> Surroundings:
        """Return those of a fit in this level."""
        scale, shape = float(level.downscale), level.image.shape[:2]
        return Surroundings(EMPTY_SILHOUETTE, occupied, level.color_likelihood, scale, shape)

    def judged(self, known: KnownClass, fit: EdgeFit) -> Judgment:
        """Return what the verifier makes of a fit."""
        return judge(fit.inputs(known))

    def scored(self, known: KnownClass, proposer: str, fit: EdgeFit) -> EdgeHypothesis:
        """Return the hypothesis of a fit."""
        present, genuine, log_variance = self.judged(known, fit)
        prior, factor = known.log_prior - fit.color_penalty(known), math.exp(max(log_variance, 0))
        odds, support = present + prior, fit.support + prior
        return Hypothesis(known, proposer, fit.pose, fit, odds, support, logistic(genuine), factor)

    def verify(
        self, groups: Sequence[Sequence[Candidate]], proposer: str, so_far: SearchState
    ) -> list[EdgeHypothesis]:
        fit_group = partial(
            self._fit_group,
            proposer=proposer,
            standing=so_far.standing,
            occupied=occupied_by(so_far.found),
        )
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
            self.prune(known, start[None], RETRY_SCHEDULE), best.proposer, ()
        )

    def finish(self, hypotheses: list[EdgeHypothesis]) -> list[EdgeHypothesis]:
        """Let each decision meet its mirror image, which is the commonest of untaught twins."""
        if any(len(known.reflections) for known in self.classes):
            self.run_all([partial(self._against_mirror_image, h) for h in self.winners(hypotheses)])
        return hypotheses

    def conflicts(self, better: EdgeHypothesis, worse: EdgeHypothesis) -> bool:
        return share_edges(better.fit.evidence.explained, worse.fit.evidence.explained)

    def lead(self, best: EdgeHypothesis, rival: EdgeHypothesis) -> float:
        """Return the lead by support, which the taught light sways, and by the verifier's odds."""
        by_fits = best.fit.support - rival.fit.support
        by_priors = best.support - rival.support - by_fits
        by_verifier = best.log_odds - rival.log_odds - by_priors
        temperature = 1 + SUPPORT_NOISE * max(best.fit.support, 0.0)
        return max(by_fits / temperature + VERIFIER_SHARE * by_verifier + by_priors, 0.0)

    def edge_support(self, hypothesis: EdgeHypothesis) -> float | None:
        plain, known = replace(self.edges.full, classify=False), hypothesis.known
        level, mixture = select_octaves(plain, known.octaves, hypothesis.pose)
        fit = replace(hypothesis.fit, level=level, mixture=mixture)
        return float(fit.supports_at(hypothesis.pose[None], SCORING_BLUR)[0]) + known.log_prior

    def footprint(self, hypothesis: EdgeHypothesis) -> Floats:
        pixels, pinhole = hypothesis.fit.evidence.explained, self.edges.camera
        rays = np.column_stack([pixels, np.ones(len(pixels))]) @ np.linalg.inv(pinhole.matrix).T
        return self.frame.camera.project(rays)

    def pixels_of(self, hypothesis: EdgeHypothesis) -> tuple[Image, Camera] | None:
        return hypothesis.fit.level.image, hypothesis.fit.level.camera

    def estimate(self, duplicates: Sequence[EdgeHypothesis], pose: Pose) -> PoseEstimate:
        known, fit = duplicates[0].known, duplicates[0].fit
        measures = fit.information, fit.evidence.statistics.residual, fit.level.camera.fx
        covariance = pose_covariance(
            known, fit.pose, *measures, pose, duplicates[0].variance_factor
        )
        return PoseEstimate(pose, covariance + spread_covariance(duplicates, pose))

    def _fit_group(
        self,
        group: Sequence[Candidate],
        proposer: str,
        standing: Sequence[EdgeHypothesis],
        occupied: Silhouette = EMPTY_SILHOUETTE,
    ) -> list[EdgeHypothesis]:
        """Fit one class's candidates.

        Parallel edges and shadows make local maxima close to the true one, so the best fit is
        restarted from variants of itself, and from its mirror image in depth. Its near-symmetries
        are fitted too, so that it has to beat each of them where they differ.
        """
        hypotheses, tried = list[EdgeHypothesis](), list[Pose]()

        def fit(known: KnownClass, start: Pose) -> None:
            if not any(_is_same_start(start, old, known.part.diameter) for old in tried):
                hypotheses.append(self.fit(known, start, proposer, occupied))
                tried.extend((start, hypotheses[-1].pose))

        for candidate in group:
            fit(candidate.known, candidate.pose)
            if all(map(_is_hopeless, hypotheses)):
                return hypotheses
        if not hypotheses or any(_repeats(_best_of(hypotheses), each) for each in standing):
            return self._with_appearance(hypotheses)
        to_beat, rivaled = -math.inf, list[EdgeHypothesis]()
        for _ in range(MAX_RESTARTS):
            if (best := _best_of(hypotheses)).support < to_beat:
                break
            to_beat = best.support + 1
            for candidate in self.prune(best.known, best.pose[None], RETRY_SCHEDULE):
                fit(best.known, candidate.pose)
            best = _best_of(hypotheses)
            if not any(self.is_duplicate(best, each) for each in rivaled):
                for pose in self._rivals(best, with_spins=not rivaled):
                    fit(best.known, pose)
                rivaled.append(best)
        best = _best_of(hypotheses)
        if best.log_odds > 0:
            fit(best.known, best.fit.evidence.twin)
        return self._with_appearance(hypotheses)

    def _rivals(self, best: EdgeHypothesis, with_spins: bool) -> list[Pose]:
        known = best.known
        near = self.refine_coarsely(known, known.rival_poses(best.pose), RIVAL_SCHEDULE).poses
        return likeliest_rivals(best, np.r_[near, best.pose @ known.spins] if with_spins else near)

    def _against_mirror_image(self, best: EdgeHypothesis) -> None:
        known = best.known
        near = self.refine_coarsely(known, best.pose @ known.reflections, RIVAL_SCHEDULE).poses
        if (start := likeliest_reflection(best, near)) is not None:
            chance = chance_of_own_hand(best, self.fit(known, start, best.proposer))
            best.genuine = min(best.genuine, chance)

    def _with_appearance(self, hypotheses: Sequence[EdgeHypothesis]) -> list[EdgeHypothesis]:
        """The density is slow, so once a hypothesis stands, its rivals get the same ratio."""
        if not self.asks_appearance:
            return list(hypotheses)
        scored = [each for each in hypotheses if each.log_odds <= IN_DOUBT[0]]
        for group in self.conflict_groups(h for h in hypotheses if h.log_odds > IN_DOUBT[0]):
            ratio, stands = None, False
            for each in group:
                if not stands and each.log_odds < IN_DOUBT[1] and _has_appearance(each):
                    density, edges = each.known.model.posed_appearance, self.edges
                    ratio = appearance_log_ratio(
                        density, edges.observation, edges.camera, each.pose
                    )
                fit = replace(each.fit, appearance=ratio)
                scored.append(
                    self.scored(each.known, each.proposer, fit) if ratio is not None else each
                )
                stands = stands or scored[-1].log_odds > MIN_REPORTED
        return scored


def _best_of(hypotheses: Sequence[EdgeHypothesis]) -> EdgeHypothesis:
    return max(hypotheses, key=lambda hypothesis: hypothesis.support)


def _is_hopeless(hypothesis: EdgeHypothesis) -> bool:
    coverage = hypothesis.fit.evidence.statistics.coverage
    return hypothesis.log_odds < HOPELESS[0] and coverage < HOPELESS[1]


def _repeats(new: EdgeHypothesis, old: EdgeHypothesis) -> bool:
    """Whether it is no better than one in the same place, which has met all their rivals."""
    part = new.known.part
    centers = (transform_point(each.pose, part.center) for each in (new, old))
    is_there = new.known is old.known and math.dist(*centers) < SAME_START[1] * part.diameter
    return is_there and new.support < old.support + 1


def _has_appearance(hypothesis: EdgeHypothesis) -> bool:
    """Near the direction from straight below, the density's views have no common roll."""
    return bool(hypothesis.known.part.direction_to_camera(hypothesis.pose)[2] > LOWEST_APPEARANCE)


def free_poses(known: KnownClass, camera: Camera, poses: Floats, occupied: Silhouette) -> Floats:
    """Return the poses (N, 4, 4) that put the box's center outside of what is occupied."""
    rays = poses[:, :3] @ (*known.part.center, 1) @ camera.matrix.T
    return poses[uncovered(occupied, rays[:, :2] / rays[:, 2:], 1.0)]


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


@inline_kernel
def _is_same_start(first: Pose, second: Pose, diameter: float) -> bool:
    gap, cosine = subtract(first[:, 3], second[:, 3]), -0.5
    for i in range(3):
        cosine += 0.5 * dot(first[i], second[i])
    return bool(dot(gap, gap) < (SAME_START[1] * diameter) ** 2 and cosine > np.cos(SAME_START[0]))
