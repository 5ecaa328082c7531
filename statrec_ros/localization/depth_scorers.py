"""Refining and verifying 3-D parts' poses with a frame's depth: beside its image, or alone."""

import math
from dataclasses import replace

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.features.range_image import RangeImage
from statrec_ros.features.range_level import RangeLevel
from statrec_ros.geometry.frames import depth_misfit
from statrec_ros.geometry.poses import Pose, PoseEstimate
from statrec_ros.geometry.silhouette import EMPTY_SILHOUETTE, Silhouette
from statrec_ros.geometry.vectors import transform_point
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.depth_refinement import SOFTNESS, refine_with_depth, update_by_depth
from statrec_ros.localization.depth_scale import Scale
from statrec_ros.localization.depth_statistics import depth_statistics
from statrec_ros.localization.depth_verifier import DepthEvidence, judge_with_depth
from statrec_ros.localization.detection import DepthUse
from statrec_ros.localization.edge_fit import (
    EdgeFit,
    EdgeHypothesis,
    Evidence,
    RefinedPose,
    scene_without,
)
from statrec_ros.localization.frame_features import EdgeFeatures
from statrec_ros.localization.hypothesis import Refined
from statrec_ros.localization.piles import PileScorer
from statrec_ros.localization.surface_fit import fit_to_ranges
from statrec_ros.localization.verifier import Judgment
from statrec_ros.point_mixture.point_to_plane import sensor_covariance
from statrec_ros.point_mixture.pose_assignment import PackedMixture
from statrec_ros.point_mixture.pose_refinement import NOTHING_TO_BEAT, assess_pose, select_octaves
from statrec_ros.tasks import locked_cached_property

CONTOUR_BLUR = 1.3  # px; a sensor widens what is near, and is registered only so well
MIN_ANGLE_SIGMA = 0.008  # rad, by which that tilts a pose
MIN_KNOWN = 0.1  # of a part's states need a depth, for that to be asked
FAULTY_DEPTH = 0.01  # the chance that depth is misregistered, or in another unit


class RgbdScorer(PileScorer):
    """Fits a pose to the image, and lets any depth propose it, verify it and refine it."""

    @locked_cached_property
    def edges(self) -> EdgeFeatures:
        """The features of the rectified frame, with those of its depth."""
        ranges = self.features.ranges and self.features.ranges.cropped(self.window)
        return EdgeFeatures.of(self.frame, self.classes, self.features, self.window, ranges)

    def measured(self, known: KnownClass, refined: RefinedPose, occupied: Silhouette) -> EdgeFit:
        fit = super().measured(known, refined, occupied)
        if not self.edges.contours:
            return fit
        level, mixture = select_octaves(self.edges.contours, known.octaves, fit.pose)
        contours = self.evidence(known, _on_contours(level, mixture, fit.pose), occupied)
        depth = _depth_evidence(known, level, mixture, fit.pose, contours)
        return replace(fit, depth=depth) if depth.contacts.states.known > MIN_KNOWN else fit

    def judged(self, known: KnownClass, fit: EdgeFit) -> Judgment:
        """The depth may be at fault, so it takes only so much off the image's odds."""
        by_image = super().judged(known, fit)
        if not fit.depth:
            return by_image
        present = judge_with_depth(fit.depth, by_image.present).present
        if_faulty = by_image.present + math.log(FAULTY_DEPTH)
        return by_image._replace(present=float(np.logaddexp(present, if_faulty)))

    def with_depth(self, estimate: PoseEstimate, hypothesis: EdgeHypothesis) -> Refined:
        ranges, scale, fit = self.features.ranges, self.features.depth_scale, hypothesis.fit
        if not (ranges and scale):
            return Refined(estimate)
        by_image = super().judged(hypothesis.known, fit).present
        if fit.depth and judge_with_depth(fit.depth, by_image).present < 0:
            return Refined(estimate, DepthUse.CONTRADICTS)
        return refine_with_depth(ranges, scale, estimate, hypothesis.known, hypothesis.pose)


class DepthScorer(RgbdScorer):
    """Does without the image. The error is then mostly the sensor's, so views are not fused."""

    fuses_views = False
    asks_appearance = False

    @locked_cached_property
    def scale(self) -> float:
        """The sensor's scale, if teaching has shown it. The depth is divided by this."""
        return float(np.median([k.model.ranges.scale for k in self.classes if k.model.ranges] or 1))

    @locked_cached_property
    def edges(self) -> EdgeFeatures:
        """The contours of the frame's depth."""
        if not (ranges := self.features.ranges):
            why = self.frame.depth_fault or depth_misfit(self.frame) or "The frame has no depth"
            raise InputError(why, "Without depth, set depth to refine or off.")
        ranges = RangeImage(ranges.depth / np.float32(self.scale), ranges.camera)
        return EdgeFeatures.of_depth(ranges.cropped(self.window), self.classes, self.features)

    def refined(
        self,
        known: KnownClass,
        start: Pose,
        hidden: Silhouette = EMPTY_SILHOUETTE,
        to_beat: tuple[float, float] = NOTHING_TO_BEAT,
    ) -> RefinedPose:
        assert self.edges.contours
        level, mixture = select_octaves(self.edges.contours, known.octaves, start)
        pose, scene = start.copy(), scene_without(level, hidden)
        fit_to_ranges(scene, level.ranges.filled, mixture, known.oriented_points, pose)
        return _on_contours(level, mixture, pose)._replace(scene=scene)

    def measured(self, known: KnownClass, refined: RefinedPose, occupied: Silhouette) -> EdgeFit:
        pose, _, level, scene, mixture = refined
        assert isinstance(level, RangeLevel)
        contours = self.evidence(known, refined._replace(scene=level.scene), occupied)
        depth = _depth_evidence(known, level, mixture, pose, contours)
        return EdgeFit(pose, contours, level, scene, mixture, depth=depth)

    def colors(self, known: KnownClass, pose: Pose) -> float:
        return 0.0

    def judged(self, known: KnownClass, fit: EdgeFit) -> Judgment:
        assert fit.depth
        return judge_with_depth(fit.depth, None)

    def pixels_of(self, hypothesis: EdgeHypothesis) -> None:
        return None

    def edge_support(self, hypothesis: EdgeHypothesis) -> None:
        return None

    def with_depth(self, estimate: PoseEstimate, hypothesis: EdgeHypothesis) -> Refined:
        ranges, sensor = self.features.ranges, self.features.depth_scale
        assert ranges and sensor
        scale = Scale(self.scale, sensor.nominal.sigma)
        center = np.array(transform_point(hypothesis.pose, hypothesis.known.part.center))
        errors = np.diag([0.0] * 3 + [MIN_ANGLE_SIGMA**2] * 3)
        softness = CONTOUR_BLUR + hypothesis.known.by_crispness(SOFTNESS)
        errors[:3, :3] = sensor_covariance(
            center, center[2] / ranges.camera.fx, scale.sigma, softness
        )
        estimate = estimate.widened(errors)
        updated = update_by_depth(ranges, scale, estimate, hypothesis.known, hypothesis.pose)
        return Refined(updated or estimate, DepthUse.USED, self.scale)


def _on_contours(level: RangeLevel, mixture: PackedMixture, pose: Pose) -> RefinedPose:
    fit = assess_pose(level.scene, mixture, pose, CONTOUR_BLUR)
    return RefinedPose(pose, fit, level, level.scene, mixture)


def _depth_evidence(
    known: KnownClass, level: RangeLevel, mixture: PackedMixture, pose: Pose, contours: Evidence
) -> DepthEvidence:
    camera, part = level.camera, known.part
    contacts = depth_statistics(
        level.ranges.filled, camera.intrinsics, mixture, known.surface, pose
    )
    size = camera.fx * part.diameter / math.hypot(*transform_point(pose, part.center))
    return DepthEvidence(contacts, contours.statistics, size)
