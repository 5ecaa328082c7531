"""Candidates, hypotheses, and the Bayes decision among them and "nothing" (section 5.3)."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from statrec_ros.arrays import Flags, Floats, Image, Integers
from statrec_ros.geometry.camera import WHOLE_IMAGE, Camera, Window
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import same_pose
from statrec_ros.geometry.poses import Pose, PoseEstimate
from statrec_ros.jit.decorators import short_kernel
from statrec_ros.jit.fast_math import logistic
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.detection import DepthUse, ImagePose
from statrec_ros.localization.frame_features import FrameFeatures
from statrec_ros.point_mixture.joint_fit import ImageEvidence
from statrec_ros.tasks import RunAll

F = TypeVar("F")
T = TypeVar("T")

MIN_REPORTED = float(np.log(3))  # log odds; a wrong pose costs three times as much as none
MIN_SUSPECT = -2.0  # log odds, from which a gripper stays clear of a part that is not reported
MIN_RIVAL = -3.0  # log odds against "nothing", below which a hypothesis is nobody's rival


class Candidate(NamedTuple):
    """A proposed pose. `start` is whatever else its scorer needs to refine it."""

    known: KnownClass
    pose: Pose
    score: float = 0.0
    start: Any = None


@dataclass(eq=False)
class Hypothesis(Generic[F]):
    """A class at a refined pose in the rectified frame's camera, with the evidence for it."""

    known: KnownClass
    proposer: str
    pose: Pose  # camera_from_object
    fit: F  # the scorer's own measurements
    log_odds: float  # that the part or a lookalike is there, against clutter
    support: float  # the log posterior against rivals for the same features, up to a constant
    genuine: float = 1.0  # the probability that it is not an untaught lookalike
    variance_factor: float = 1.0  # by which the errors of such fits exceed their covariance
    temperature: float = 1.0  # of support, over which the odds against a rival grow by e
    start: Any = None  # for the next frame's candidate
    face_support: float = 0.0  # of `support`, by a flat face's gray values, which other parts lack

    @property
    def probability(self) -> float:
        """The probability that it is the part, leaving the taught rivals aside."""
        return logistic(self.log_odds) * self.genuine


@dataclass(frozen=True, eq=False)
class Instance:
    """Hypotheses that compete for the same features, best first, with their posteriors."""

    hypotheses: tuple[Hypothesis[Any], ...]
    posteriors: tuple[float, ...]
    duplicates: tuple[Hypothesis[Any], ...]  # the best, and all that are the same to a gripper

    @property
    def best(self) -> Hypothesis[Any]:
        """The decision."""
        return self.hypotheses[0]


class Refined(NamedTuple):
    """An estimate in the camera's frame, and what depth did for it."""

    estimate: PoseEstimate
    depth: DepthUse = DepthUse.NONE
    scale: float = 1.0  # by which the depth was divided


class SoFar(NamedTuple):
    """What a scorer may know of the search so far."""

    found: Sequence[Hypothesis[Any]] = ()  # the parts that are surely there
    standing: Sequence[Hypothesis[Any]] = ()  # all hypotheses that new ones would only repeat


class Scorer(ABC, Generic[F]):
    """Refines and verifies one frame's candidates under one density.

    `frame` is rectified for the pose space, and `features` are those of the frame as it was given.
    """

    min_log_odds = MIN_REPORTED
    fuses_views = True

    def __init__(
        self,
        frame: Frame,
        features: FrameFeatures,
        classes: Sequence[KnownClass],
        run_all: RunAll,
        window: Window = WHOLE_IMAGE,
    ) -> None:
        self.frame, self.features, self.classes, self.run_all = frame, features, classes, run_all
        self.window = window

    @abstractmethod
    def verify(
        self, groups: Sequence[Sequence[Candidate]], proposer: str, so_far: SoFar
    ) -> list[Hypothesis[F]]:
        """Refine and score groups of one class's candidates, each with the best first."""

    @abstractmethod
    def conflicts(self, better: Hypothesis[F], worse: Hypothesis[F]) -> bool:
        """Return whether two hypotheses explain the same features."""

    @abstractmethod
    def footprint(self, hypothesis: Hypothesis[F]) -> Floats:
        """Return the pixels (N, 2) that the hypothesis explains, in the image as it was given."""

    def extent(self, hypothesis: Hypothesis[F]) -> tuple[float, float, float, float]:
        """Return the left, top, right and bottom, beyond which it has no conflict with another."""
        return -math.inf, -math.inf, math.inf, math.inf

    def follow(self, prediction: Candidate) -> list[Hypothesis[F]]:
        """Refine and score a track's prediction. A scorer that cannot follow gives nothing."""
        return []

    def recall(self, expected: Candidate) -> list[Candidate]:
        """Return the candidates for a part that another view has shown at about this pose."""
        return []

    def pixels_of(self, hypothesis: Hypothesis[F]) -> tuple[Image, Camera] | None:
        """Return the image that the hypothesis was fitted to, if the scorer can follow it."""
        return None

    def alternatives(
        self, best: Hypothesis[F], known: KnownClass, standing: Sequence[Hypothesis[F]]
    ) -> Callable[[], list[Hypothesis[F]]] | None:
        """Return a task that tries a class in the place of a decision, if it is a near twin."""
        return None

    def are_piled(self, parts: Sequence[Hypothesis[F]]) -> bool:
        """Return whether some of these parts touch, so that more may lie among them."""
        return False

    def suppress_duplicates(self, hypotheses: list[Hypothesis[F]]) -> list[Hypothesis[F]]:
        """Return the hypotheses that are worth keeping."""
        return hypotheses

    def finish(self, hypotheses: list[Hypothesis[F]]) -> list[Hypothesis[F]]:
        """Return a frame's hypotheses as they stand once all are known."""
        return hypotheses

    def estimate(self, duplicates: Sequence[Hypothesis[F]], pose: Pose) -> PoseEstimate:
        """Return the first one's covariance at its pose or a symmetric equal, in a metric space."""
        raise NotImplementedError

    def image_evidence(self, hypothesis: Hypothesis[F]) -> ImageEvidence | None:
        """Return what a joint fit with other views needs, if the scorer allows one."""
        return None

    def with_depth(self, estimate: PoseEstimate, hypothesis: Hypothesis[F]) -> Refined:
        """Return the estimate after the frame's depth has had its say."""
        return Refined(estimate)

    def image_pose(
        self, hypothesis: Hypothesis[F], pose: Pose
    ) -> tuple[tuple[float, float], ImagePose]:
        """Return the pixel and the image pose at its pose or a symmetric equal, in image space."""
        raise NotImplementedError

    def is_duplicate(self, first: Hypothesis[F], second: Hypothesis[F]) -> bool:
        """Return whether two hypotheses are the same to a gripper."""
        return first.known is second.known and same_pose(first.pose, second.pose, first.known.part)

    def conflict_groups(self, hypotheses: Iterable[Hypothesis[F]]) -> list[list[Hypothesis[F]]]:
        """Group hypotheses so that each feature has one cause: the best takes its own first."""
        ranked = sorted(hypotheses, key=lambda each: -each.support)
        extents = np.array([self.extent(each) for each in ranked], float).reshape(-1, 4)
        groups, free = [], np.ones(len(ranked), bool)
        for i, best in enumerate(ranked):
            if free[i]:
                groups.append([best])
                for j in _later_overlapping(extents, i, free).tolist():
                    if self.conflicts(best, ranked[j]):
                        groups[-1].append(ranked[j])
                        free[j] = False
        return groups

    def decide(self, hypotheses: Sequence[Hypothesis[F]]) -> list[Instance]:
        """Return the instances that beat "nothing", best first."""
        instances = map(self._instance, self._standing_groups(hypotheses))
        return sorted(instances, key=lambda instance: -instance.posteriors[0])

    def winners(self, hypotheses: Sequence[Hypothesis[F]]) -> list[Hypothesis[F]]:
        """Return the best hypothesis of each instance, without weighing its rivals."""
        return [group[0] for group in self._standing_groups(hypotheses)]

    def suspects(self, hypotheses: Sequence[Hypothesis[F]]) -> list[Hypothesis[F]]:
        """Return the best of each group that loses to "nothing", but only narrowly."""
        groups = self.conflict_groups(filter(self.may_be_rival, hypotheses))
        return [best for best, *_ in groups if MIN_SUSPECT < best.log_odds <= self.min_log_odds]

    def lead(self, best: Hypothesis[F], rival: Hypothesis[F]) -> float:
        """Return the log odds of a hypothesis against a rival for the same features."""
        return (best.support - rival.support) / best.temperature

    def edge_support(self, hypothesis: Hypothesis[F]) -> float | None:
        """Return its support by Canny's plain edges, or None if its `footprint` is an area."""
        return None

    def may_be_rival(self, hypothesis: Hypothesis[F]) -> bool:
        """Return whether a hypothesis is likely enough to take part in the decision."""
        return hypothesis.log_odds > MIN_RIVAL

    def _standing_groups(self, hypotheses: Sequence[Hypothesis[F]]) -> list[list[Hypothesis[F]]]:
        groups = self.conflict_groups(filter(self.may_be_rival, hypotheses))
        return [group for group in groups if group[0].log_odds > self.min_log_odds]

    def _instance(self, group: list[Hypothesis[F]]) -> Instance:
        best, rivals = group[0], non_maximum_suppression(group, self.is_duplicate)
        shares = [math.exp(-self.lead(best, rival)) for rival in rivals]
        posteriors = tuple(best.probability * share / sum(shares) for share in shares)
        duplicates = tuple(each for each in group if self.is_duplicate(each, best))
        return Instance(tuple(rivals), posteriors, duplicates)


@short_kernel
def _later_overlapping(extents: Floats, first: int, free: Flags) -> Integers:
    """The free rectangles (N, 4) after the `first` that overlap it."""
    found, count = np.empty(len(free), np.int32), 0
    for k in range(first + 1, len(free)):
        overlaps = free[k]
        for axis in range(2):
            overlaps &= extents[k, axis] <= extents[first, axis + 2]
            overlaps &= extents[k, axis + 2] >= extents[first, axis]
        found[count], count = k, count + overlaps
    return found[:count]


def non_maximum_suppression(ranked: Iterable[T], alike: Callable[[T, T], bool]) -> list[T]:
    """Return the items that are not `alike` a better one that is kept. The best come first."""
    kept: list[T] = []
    for each in ranked:
        if not any(alike(each, better) for better in kept):
            kept.append(each)
    return kept
