"""Finding parts in a range image alone."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from statrec_ros.arrays import Flags
from statrec_ros.errors import InputError
from statrec_ros.features.ranges import RangeFeatures, RangeImage, find_range_edges
from statrec_ros.geometry.estimates import Estimate
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, rotate_covariance, transform
from statrec_ros.geometry.symmetry import same_pose
from statrec_ros.points.depth.contact import sensor_covariance
from statrec_ros.points.depth.range_axes import RangeTable, range_table, search_range_axes
from statrec_ros.points.depth.range_fitting import RangeFit, fit_range_pose
from statrec_ros.points.depth.range_learning import in_box, in_object_frame
from statrec_ros.points.learning.grouping import LINK, groups_of
from statrec_ros.points.pose.body import Stock
from statrec_ros.points.search.aspects import aspects_of
from statrec_ros.points.states import States
from statrec_ros.quick import logistic
from statrec_ros.recognition.decision.hypothesis import EDGE_MEMORY
from statrec_ros.recognition.decision.identification import REPORTED, distinct_ones, posteriors_of
from statrec_ros.recognition.decision.uncertainty import with_free_turn
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.tasks import RunAll

GAPS = (14.0, 7.0, 4.0)  # px that a region bridges; the later ones part close neighbours
PROPOSALS, FINALISTS = 16, 4  # of a region, for each class
HEAT, FINAL = (6.0, 4.0, 3.0, 2.0), (2.0, 1.5, 1.0, 1.0, 1.0, 1.0)  # px of blur at each step
MOST_STRANGERS = 40  # regions in a row that are searched in vain; it bounds the time in clutter
HEAT_FEATURES = 150
MOST_OF = 0.85  # of a region's features
FILLING = (0.4, 3.0)  # of a part's edge length; a region with less is empty, with more crowded
# A whole part shows nine tenths of its edges, and they are nine tenths of those in its box.
EVEN_ODDS, STEEPNESS = 0.78, 40.0  # the lesser of the two shares; log odds for each unit of it
EDGE_SIGMA = 1.0  # px by which the edges of steps lie further in or out than taught
LEAST_ANGLE_SIGMA = 0.008  # rad, likewise


def taught_without_depth(models: Sequence[object]) -> InputError | None:
    """Which of the posed models cannot be found in depth alone, if any."""
    names = [m.part.name for m in models if isinstance(m, ObjectModel) and m.ranges is None]
    if not names:
        return None
    return InputError(
        f"Depth alone cannot find what was taught without it: {', '.join(names)}",
        "Teach with depth that is registered to the images, or set depth to refine.",
    )


@dataclass(frozen=True, eq=False)
class RangeClass:
    """A class that was taught with depth."""

    known: KnownClass
    states: States
    table: RangeTable
    lengths: tuple[float, float]  # m of edges in a region that may be the part

    @classmethod
    def of(cls, known: KnownClass, states: States) -> "RangeClass":
        """Derive its tables."""
        sketches = aspects_of(states, known.hull, known.part, known.usual_distance).sketches
        lengths = FILLING[0] * sketches.lengths.min(), FILLING[1] * sketches.lengths.max()
        plain = States(*Stock.of(states, known.part)[:-1])  # as every other class has its arrays
        return cls(known, plain, range_table(sketches), lengths)


@dataclass(frozen=True, eq=False)
class RangeHypothesis:
    """A class at a refined pose. The numbers mean what they do in a `Hypothesis`."""

    known: KnownClass
    fit: RangeFit
    explained: Flags  # among the features that were free
    log_odds: float
    support: float

    def estimate(self, pose: Pose, focal: float, scale_sigma: float) -> Estimate:
        """At the fit's pose, or at its symmetric equal."""
        covariance = rotate_covariance(pose, EDGE_MEMORY * np.linalg.inv(self.fit.curvature))
        centre = transform(pose, np.array(self.known.part.center))
        covariance[:3, :3] += sensor_covariance(centre, centre[2] / focal, scale_sigma, EDGE_SIGMA)
        covariance[3:, 3:] += LEAST_ANGLE_SIGMA**2 * np.eye(3)
        return Estimate(pose, with_free_turn(covariance, pose, self.known.part))


Rivalry = list[tuple[RangeHypothesis, float]]
"""Hypotheses for the same features with their posteriors, best first."""


class RangeSearch:
    """Searches each region of connected range edges. `seconds` is the per-axis tasks' wall time.

    The depth is divided by `scale`, which teaching has shown the sensor to have. `gave_up` says
    that the last search left regions untried, after too many in a row held no part.
    """

    def __init__(self, classes: Sequence[KnownClass], run_all: RunAll) -> None:
        self._classes = [RangeClass.of(k, k.model.ranges.states) for k in classes if k.model.ranges]
        scales = [known.model.ranges.scale for known in classes if known.model.ranges]
        self.scale = float(np.median(scales or [1.0]))
        self._run_all, self.seconds, self.gave_up = run_all, 0.0, False
        if not self._classes and (refusal := taught_without_depth([k.model for k in classes])):
            raise refusal
        for taught in self._classes[:1]:  # compiles the kernels
            means = taught.states.means + np.array([0, 0, taught.known.usual_distance])
            lengths = np.full(len(means), taught.states.resolution)
            sketch = RangeFeatures(means, taught.states.tangents, lengths)
            self._hypotheses(taught, sketch, sketch)

    def search(self, image: RangeImage) -> list[Rivalry]:
        """The instances that beat "nothing", best first."""
        self.seconds, self.gave_up = 0.0, False
        instances: list[Rivalry] = []
        free = find_range_edges(RangeImage(image.depth / self.scale, image.camera))
        tried: list[RangeFeatures] = []
        for gap in GAPS:
            strangers = 0
            for region in _regions(free, gap / image.camera.fx):
                suited = any(_suits(taught, region) for taught in self._classes)
                if not suited or any(_alike(region, earlier) for earlier in tried):
                    continue
                if strangers == MOST_STRANGERS:
                    self.gave_up = True
                    break
                tried.append(region)
                rivalry = self._identify(region, free)
                strangers = 0 if rivalry else strangers + 1
                if rivalry:
                    instances.append(rivalry)
                    free = free.subset(~rivalry[0][0].explained)
        return sorted(instances, key=lambda rivalry: -rivalry[0][1])

    def _identify(self, region: RangeFeatures, free: RangeFeatures) -> Rivalry:
        hypotheses = [
            hypothesis
            for taught in self._classes
            if _suits(taught, region)
            for hypothesis in self._hypotheses(taught, region, free)
        ]
        hypotheses.sort(key=lambda hypothesis: -hypothesis.support)
        if not hypotheses or (best := hypotheses[0]).log_odds <= REPORTED:
            return []
        posteriors = posteriors_of([h.support for h in hypotheses], logistic(best.log_odds))
        return list(zip(hypotheses, posteriors, strict=True))

    def _hypotheses(
        self, taught: RangeClass, region: RangeFeatures, free: RangeFeatures
    ) -> list[RangeHypothesis]:
        """The region proposes poses, and all free features near it judge them."""
        start, states, part = time.perf_counter(), taught.states, taught.known.part
        poses = search_range_axes(region, taught.table, PROPOSALS, self._run_all)
        self.seconds += time.perf_counter() - start
        stride = max(len(region.points) // HEAT_FEATURES, 1)
        few = region.subset(np.arange(0, len(region.points), stride))
        few = few._replace(lengths=stride * few.lengths)
        heats = _distinct([fit_range_pose(few, states, part, p, HEAT) for p in poses], part)
        near = np.linalg.norm(free.points - region.points.mean(axis=0), axis=1) < part.diameter
        if not near.any():
            return []
        nearby = free.subset(near)
        finals = [fit_range_pose(nearby, states, part, h.pose, FINAL) for h in heats[:FINALISTS]]
        return [_judged(taught.known, fit, free, near) for fit in _distinct(finals, part)]


def _regions(features: RangeFeatures, gap: float) -> Iterator[RangeFeatures]:
    """Chains of features, in which each is seen within this angle of the next."""
    if len(features.points):
        labels = groups_of(features.points * LINK / (gap * np.median(features.points[:, 2])))
        yield from (features.subset(labels == label) for label in np.unique(labels))


def _alike(region: RangeFeatures, earlier: RangeFeatures) -> bool:
    """Whether a region is most of an earlier one, and would propose the same poses."""
    most = len(region.points) > MOST_OF * len(earlier.points)
    return most and bool((earlier.points == region.points[0]).all(axis=1).any())


def _suits(taught: RangeClass, region: RangeFeatures) -> bool:
    if not taught.lengths[0] < region.lengths.sum() < taught.lengths[1]:
        return False
    near, far = taught.known.distances
    return bool(near < np.linalg.norm(region.points.mean(axis=0)) < far)


def _distinct(fits: list[RangeFit], part: Part) -> list[RangeFit]:
    """The best of those that are the same to a gripper, best first."""
    ranked = sorted(fits, key=lambda fit: -fit.log_ratio)
    return distinct_ones(ranked, lambda fit, better: same_pose(fit.pose, better.pose, part))


def _judged(known: KnownClass, fit: RangeFit, free: RangeFeatures, near: Flags) -> RangeHypothesis:
    """A fit to the `near` ones of the free features."""
    explained = np.zeros(len(near), bool)
    explained[near] = fit.explained
    boxed = in_box(in_object_frame(free, fit.pose), known.part) | explained
    purity = explained.sum() / max(boxed.sum(), 1)
    log_odds = STEEPNESS * (min(fit.completeness, purity) - EVEN_ODDS)
    support = fit.log_ratio / EDGE_MEMORY + known.log_prior
    return RangeHypothesis(known, fit, explained, float(log_odds), support)
