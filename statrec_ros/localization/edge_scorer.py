"""Refining and verifying the poses of 3-D parts under their point mixtures."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from statrec_ros.appearance.posed import log_ratio as appearance_log_ratio
from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.part import same_pose
from statrec_ros.geometry.poses import Pose, PoseEstimate, rigid
from statrec_ros.geometry.silhouette import EMPTY_SILHOUETTE, Silhouette
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.covariance import pose_covariance, spread_covariance
from statrec_ros.localization.edge_fit import (
    EdgeHypothesis,
    occupied_by,
)
from statrec_ros.localization.edge_fitter import EdgeFitter
from statrec_ros.localization.hypothesis import (
    MIN_REPORTED,
    Candidate,
    SoFar,
)
from statrec_ros.localization.rivals import (
    chance_of_own_hand,
    likeliest_reflection,
)
from statrec_ros.localization.spot_fit import SpotFit, merged_by_spot
from statrec_ros.point_mixture.coarse_refinement import (
    RETRY_SCHEDULE,
    RIVAL_SCHEDULE,
    TRACK_SCHEDULE,
)
from statrec_ros.point_mixture.pose_refinement import SCORING_BLUR, select_octaves
from statrec_ros.tasks import run_and_flatten

IN_DOUBT = (-2.5, 6.0)  # log odds by the edges, between which the appearance can change the outcome
LOWEST_APPEARANCE = -0.3  # sine of the camera's elevation, below which that is not asked
VERIFIER_SHARE = 0.4  # of its log odds that the support does not repeat; fitted to true rivals
SIMILAR_SIZE = 0.15  # in the logarithm of each side of the box


class EdgeScorer(EdgeFitter):
    """Fits a pose by EM on the edges, and asks the appearance density where they leave doubt."""

    asks_appearance = True

    def verify(
        self, groups: Sequence[Sequence[Candidate]], proposer: str, so_far: SoFar
    ) -> list[EdgeHypothesis]:
        beside = proposer, so_far.standing, occupied_by(so_far.found)
        tasks = [partial(self._fit_spot, spot, *beside) for spot in merged_by_spot(groups)]
        return run_and_flatten(self.run_all, tasks)

    def follow(self, prediction: Candidate) -> list[EdgeHypothesis]:
        starts = self.prune(prediction.known, prediction.pose[None], TRACK_SCHEDULE)[:1]
        return self._with_appearance([self.fit(c.known, c.pose, "tracking") for c in starts])

    def alternatives(
        self, best: EdgeHypothesis, known: KnownClass, standing: Sequence[EdgeHypothesis]
    ) -> Callable[[], list[EdgeHypothesis]] | None:
        own, other = best.known.part, known.part
        gaps = (abs(math.log(a / b)) for a, b in zip(own.size, other.size, strict=True))
        if known is best.known or max(gaps) >= SIMILAR_SIZE:
            return None
        if any(each.known is known and same_pose(each.pose, best.pose, other) for each in standing):
            return None
        start = best.pose @ rigid(np.eye(3), np.subtract(own.center, other.center))
        return lambda: self._fit_spot(
            self.prune(known, start[None], RETRY_SCHEDULE), best.proposer, [best]
        )

    def finish(self, hypotheses: list[EdgeHypothesis]) -> list[EdgeHypothesis]:
        """Let each decision meet its mirror image, which is the commonest of untaught twins."""
        if any(len(known.reflections) for known in self.classes):
            self.run_all([partial(self._against_mirror_image, h) for h in self.winners(hypotheses)])
        return hypotheses

    def lead(self, best: EdgeHypothesis, rival: EdgeHypothesis) -> float:
        """Return the lead by support, which the taught light sways, and by the verifier's odds."""
        by_fits = best.fit.support - rival.fit.support
        by_priors = best.support - rival.support - by_fits
        by_verifier = best.log_odds - rival.log_odds - by_priors
        return max(by_fits / best.fit.temperature + VERIFIER_SHARE * by_verifier + by_priors, 0.0)

    def edge_support(self, hypothesis: EdgeHypothesis) -> float | None:
        plain, known = replace(self.edges.full, classify=False), hypothesis.known
        level, mixture = select_octaves(plain, known.octaves, hypothesis.pose)
        fit = replace(hypothesis.fit, level=level, scene=level.scene, mixture=mixture)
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

    def _fit_spot(
        self,
        candidates: Sequence[Candidate],
        proposer: str,
        standing: Sequence[EdgeHypothesis],
        occupied: Silhouette = EMPTY_SILHOUETTE,
    ) -> list[EdgeHypothesis]:
        if not candidates:
            return []
        return self._with_appearance(SpotFit(self, candidates, proposer, standing, occupied).run())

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


def _has_appearance(hypothesis: EdgeHypothesis) -> bool:
    """Near the direction from straight below, the density's views have no common roll."""
    return bool(hypothesis.known.part.direction_to_camera(hypothesis.pose)[2] > LOWEST_APPEARANCE)
