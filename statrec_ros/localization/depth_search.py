"""Proposing and scoring poses in a range image alone."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.errors import InputError
from statrec_ros.features.range_image import RangeFeatures, RangeImage, find_range_edges
from statrec_ros.geometry.frames import depth_misfit
from statrec_ros.geometry.part import Part, same_pose
from statrec_ros.geometry.poses import Pose, PoseEstimate, rotate_covariance, transform
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.covariance import with_free_spin
from statrec_ros.localization.detection import DepthUse
from statrec_ros.localization.edge_fit import CORRELATION_LENGTH
from statrec_ros.localization.hypothesis import (
    MIN_REPORTED,
    Candidate,
    Hypothesis,
    Refined,
    Scorer,
    SearchState,
    non_maximum_suppression,
)
from statrec_ros.localization.search import Groups, Proposer
from statrec_ros.model import Model
from statrec_ros.point_mixture.point_to_plane import sensor_covariance
from statrec_ros.point_mixture.range_mixture import (
    RangeFit,
    features_in_box,
    fit_range_pose,
    in_object_frame,
    search_range_axes,
)
from statrec_ros.point_mixture.states import CLUSTER_DISTANCE, cluster_labels
from statrec_ros.tasks import locked_cached_property

GAPS = (14.0, 7.0, 4.0)  # px that a region bridges; the later ones separate close neighbors
PROPOSALS, CANDIDATES = 16, 4  # of a region, for each class
COARSE, FINE = (6.0, 4.0, 3.0, 2.0), (2.0, 1.5, 1.0, 1.0, 1.0, 1.0)  # px of blur at each step
COARSE_FEATURES = 150
MAX_MISSES = 40  # regions in a row that are searched in vain; it bounds the time in clutter
SAME_REGION = 0.85  # of a region's features
FILLING = (0.4, 3.0)  # of a part's edge length; a region with less is empty, with more crowded
# A whole part shows nine tenths of its edges, and they are nine tenths of those in its box.
EVEN_ODDS, STEEPNESS = 0.78, 40.0  # the lesser of the two shares; log odds for each unit of it
EDGE_SIGMA = 1.0  # px by which the edges of steps lie further in or out than taught
MIN_ANGLE_SIGMA = 0.008  # rad, likewise
TOO_CLUTTERED = InputError(
    f"The search in depth alone gave up after {MAX_MISSES} regions in a row that hold no taught "
    "part, so some parts may be missing",
    "Clear the clutter, narrow the distance range, or set depth to refine.",
)


def taught_without_depth(models: Iterable[Model]) -> InputError | None:
    """Return an error that names the posed models which depth alone cannot find, if any."""
    if not (names := [model.name for model in models if model.is_posed and not model.ranges]):
        return None
    return InputError(
        f"Depth alone cannot find what was taught without it: {', '.join(names)}",
        "Teach with depth that is registered to the images, or set depth to refine.",
    )


class RangeRegion(NamedTuple):
    """A chain of connected range edges, among all those that no part has explained yet."""

    own: RangeFeatures
    free: RangeFeatures


@dataclass(frozen=True, eq=False)
class DepthFit:
    """A fit to the free features near a region."""

    fit: RangeFit
    region: RangeRegion
    explained: Flags  # among the region's `free` features


DepthHypothesis = Hypothesis[DepthFit]


class DepthScorer(Scorer[DepthFit]):
    """Fits poses to range edges. Their error is mostly the sensor's, so views are not fused."""

    fuses_views = False

    @locked_cached_property
    def scale(self) -> float:
        """The sensor's scale, as teaching has shown it. The depth is divided by this."""
        return float(np.median([k.model.ranges.scale for k in self.classes if k.model.ranges]))

    def verify(
        self, groups: Sequence[Sequence[Candidate]], proposer: str, so_far: SearchState
    ) -> list[DepthHypothesis]:
        hypotheses = []
        for group in filter(None, groups):
            known, _, _, region = group[0]
            middle, free, part = region.own.points.mean(axis=0), region.free, known.part
            near = np.linalg.norm(free.points - middle, axis=1) < part.diameter
            starts, nearby = group if near.any() else [], free.subset(near)
            fits = [fit_range_pose(nearby, known.range_states, part, c.pose, FINE) for c in starts]
            hypotheses += [_scored(known, proposer, f, region, near) for f in _distinct(fits, part)]
        return hypotheses

    def conflicts(self, better: DepthHypothesis, worse: DepthHypothesis) -> bool:
        return better.fit.region is worse.fit.region

    def may_be_rival(self, hypothesis: DepthHypothesis) -> bool:
        return True

    def footprint(self, hypothesis: DepthHypothesis) -> Floats:
        return self.frame.camera.project(transform(hypothesis.pose, hypothesis.known.hull))

    def estimate(self, duplicates: Sequence[DepthHypothesis], pose: Pose) -> PoseEstimate:
        part, curvature = duplicates[0].known.part, duplicates[0].fit.fit.curvature
        covariance = rotate_covariance(pose, CORRELATION_LENGTH * np.linalg.inv(curvature))
        center, scale = transform(pose, np.array(part.center)), self.features.depth_scale
        pixel, sigma = center[2] / self.frame.camera.fx, scale.nominal.sigma if scale else 0.0
        covariance[:3, :3] += sensor_covariance(center, pixel, sigma, EDGE_SIGMA)
        covariance[3:, 3:] += MIN_ANGLE_SIGMA**2 * np.eye(3)
        return PoseEstimate(pose, with_free_spin(covariance, pose, part))

    def with_depth(self, estimate: PoseEstimate, hypothesis: DepthHypothesis) -> Refined:
        return Refined(estimate, DepthUse.USED, self.scale)


class DepthProposer(Proposer[DepthScorer]):
    """The per-axis search in each region of connected range edges, one region a pass."""

    name = "axes"

    def passes(self) -> Iterator[Groups]:
        frame, ranges = self.scorer.frame, self.scorer.features.ranges
        if ranges is None:
            why = frame.depth_fault or depth_misfit(frame) or "The frame has no depth"
            raise InputError(why, "Without depth, set depth to refine or off.")
        free = find_range_edges(RangeImage(ranges.depth / self.scorer.scale, ranges.camera))
        classes, tried = [k for k in self.scorer.classes if k.model.ranges], list[RangeFeatures]()
        for gap in GAPS:
            misses = 0
            for own in _regions(free, gap / ranges.camera.fx):
                fitting = [known for known in classes if _suits(known, own)]
                if not fitting or any(_is_alike(own, earlier) for earlier in tried):
                    continue
                if misses == MAX_MISSES:
                    self.search.warnings = [TOO_CLUTTERED]
                    break
                tried.append(own)
                region = RangeRegion(own, free)
                yield [self.candidates(known, region) for known in fitting]
                best = max(self.search.newest, key=lambda each: each.support, default=None)
                if best and best.log_odds > MIN_REPORTED:
                    free, misses = free.subset(~best.fit.explained), 0
                else:
                    misses += 1

    def candidates(self, known: KnownClass, region: RangeRegion) -> list[Candidate]:
        """Return a class's best poses in a region, after coarse refinement on a sample of it."""
        start, own = time.perf_counter(), region.own
        poses = search_range_axes(own, known.range_table, PROPOSALS, self.run_all)
        self.search.axis_seconds += time.perf_counter() - start
        stride = max(len(own.points) // COARSE_FEATURES, 1)
        few = own.subset(np.arange(0, len(own.points), stride))
        few = few._replace(lengths=stride * few.lengths)
        fits = [fit_range_pose(few, known.range_states, known.part, pose, COARSE) for pose in poses]
        best = _distinct(fits, known.part)[:CANDIDATES]
        return [Candidate(known, fit.pose, fit.log_ratio, region) for fit in best]


def _regions(features: RangeFeatures, gap: float) -> Iterator[RangeFeatures]:
    """Chains of features, in which each is seen within this angle of the next."""
    if len(features.points):
        labels = cluster_labels(
            features.points * CLUSTER_DISTANCE / (gap * np.median(features.points[:, 2]))
        )
        yield from (features.subset(labels == label) for label in np.unique(labels))


def _is_alike(region: RangeFeatures, earlier: RangeFeatures) -> bool:
    """Whether a region is most of an earlier one, and would propose the same poses."""
    most = len(region.points) > SAME_REGION * len(earlier.points)
    return most and bool((earlier.points == region.points[0]).all(axis=1).any())


def _suits(known: KnownClass, region: RangeFeatures) -> bool:
    lengths, (near, far) = known.range_aspects.view_templates.lengths, known.distances
    if not FILLING[0] * lengths.min() < region.lengths.sum() < FILLING[1] * lengths.max():
        return False
    return bool(near < np.linalg.norm(region.points.mean(axis=0)) < far)


def _distinct(fits: list[RangeFit], part: Part) -> list[RangeFit]:
    ranked = sorted(fits, key=lambda fit: -fit.log_ratio)
    return non_maximum_suppression(ranked, lambda fit, best: same_pose(fit.pose, best.pose, part))


def _scored(
    known: KnownClass, proposer: str, fit: RangeFit, region: RangeRegion, near: Flags
) -> DepthHypothesis:
    """Score a fit to the `near` ones of the free features."""
    explained = np.zeros(len(near), bool)
    explained[near] = fit.explained
    boxed = features_in_box(in_object_frame(region.free, fit.pose), known.part) | explained
    purity = explained.sum() / max(boxed.sum(), 1)
    log_odds = float(STEEPNESS * (min(fit.completeness, purity) - EVEN_ODDS))
    support = fit.log_ratio / CORRELATION_LENGTH + known.log_prior
    return Hypothesis(
        known, proposer, fit.pose, DepthFit(fit, region, explained), log_odds, support
    )
