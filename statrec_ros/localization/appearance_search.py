"""Proposing and scoring flat, turntable and boxed classes under the appearance density alone."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy

from statrec_ros.appearance.matching import (
    Match,
    follow,
    local_maxima,
    overlap,
    rejection_threshold,
)
from statrec_ros.appearance.model import DIRECTION, PIXEL, AppearanceModel, rotations
from statrec_ros.appearance.search import SAME_ANGLE
from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import Pose, from_rpy
from statrec_ros.geometry.virtual_camera import (
    WEAK_PERSPECTIVE_FOCAL,
    Similarity,
    pose_from_similarity,
)
from statrec_ros.localization.detection import ImagePose
from statrec_ros.localization.hypothesis import Candidate, Hypothesis, Scorer, SoFar
from statrec_ros.localization.search import MAX_INSTANCES, Groups, Proposer
from statrec_ros.model import NOMINAL_RESOLUTION
from statrec_ros.tasks import locked_cached_property

# Neighboring features are not independent, so log ratios overstate the odds. In shares of a class's
# typical ratio, things that merely resemble a smooth part reach 0.3 and seldom 0.4, while a part
# that is a quarter occluded keeps over 0.5.
MIN_SHARE = 0.3
SHARE_SCALE = 0.045  # over which the odds against "nothing" grow by e
RIVAL_SCALE = 0.25  # of that, between matches of the same features, whose errors mostly cancel
# Individuals differ too much to have a typical ratio. Half of the matches are right at this one.
INDIVIDUALS_RATIO, INDIVIDUALS_SCALE = 45.0, 10.0
MIN_INSIDE = 0.5  # of a part; beyond the image's border, the features are made up
MIN_SUPPORT = 0.5  # of the greatest; a node with more belongs to the part
SHARED_REACH = 2.0  # nodes from a part, within which its outline still shapes the features
INSTANCES = (3, 12, 80, 300, MAX_INSTANCES)  # searched for, each if the search for fewer ran full
FILLED = (80, 0.25)  # from this many on, that share have to be parts for a wider search to follow


@dataclass(frozen=True, eq=False)
class AppearanceFit:
    """A match, and by how much its log ratio beats "nothing", in units of `scale`."""

    density: AppearanceModel
    match: Match
    margin: float
    scale: float  # the log ratio over which the odds against "nothing" grow by e

    @cached_property
    def offsets(self) -> Floats:
        """The covered nodes (N, 2), in pixels from the part's reference, before it rotates."""
        density, grid = self.density, self.density.grids[-1]
        support = grid.nodes(density.basis(self.match.placement[DIRECTION][None]))[0, ..., -1]
        nodes = np.argwhere(support >= MIN_SUPPORT * support.max())[:, ::-1]
        return self.match.scale * (np.add(grid.corner, grid.spacing * nodes) - density.reference)

    @cached_property
    def pixels(self) -> Floats:
        """The pixels (N, 2) of the nodes that the part covers."""
        return self.offsets @ rotations(np.array([self.match.angle]))[0] + self.match.pixel

    @cached_property
    def extent(self) -> float:
        """The distance of the farthest node from the reference, in pixels."""
        return float(np.hypot(*self.offsets.T).max())

    def evidence_under(self, other: "AppearanceFit") -> float:
        """Return the part of this log ratio that comes from where the other part lies."""
        reach = SHARED_REACH * other.match.scale * other.density.grids[-1].spacing
        if math.dist(self.match.pixel, other.match.pixel) > self.extent + other.extent + reach:
            return 0.0
        tree = scipy.spatial.KDTree(other.pixels)
        distances, _ = tree.query(self.pixels, distance_upper_bound=reach)
        return float(np.isfinite(distances).mean() * self.match.log_ratio)


AppearanceHypothesis = Hypothesis[AppearanceFit]


class AppearanceScorer(Scorer[AppearanceFit]):
    """Turns the density's log ratios into odds. Its matches come refined already."""

    min_log_odds = 0.0

    @locked_cached_property
    def densities(self) -> list[AppearanceModel]:
        """The classes' densities, which a match's index refers to."""
        return [known.model.appearance for known in self.classes]

    def candidate(self, match: Match) -> Candidate:
        """Return a match as a pose before the weak-perspective camera, with its turntable angle."""
        known, (x, y) = self.classes[match.index], match.placement[PIXEL].tolist()
        seen = Similarity((x, y), match.angle, match.scale / NOMINAL_RESOLUTION)
        turn = from_rpy((0, 0, 0), 0, match.turn * known.model.has_turntable_angle, 0)
        pose = pose_from_similarity(seen, (0.0, 0.0, 0.0), self.frame.camera) @ turn
        return Candidate(known, pose, match.log_ratio, match)

    def scored(self, candidate: Candidate, proposer: str) -> AppearanceHypothesis:
        """Return the hypothesis of a candidate by itself."""
        known, pose, ratio, match = candidate
        density, individuals = known.model.appearance, known.model.has_individuals
        least = INDIVIDUALS_RATIO if individuals else MIN_SHARE * density.typical_log_ratio
        margin = ratio - max(least, rejection_threshold(density, self.features.observation))
        scale = max(
            SHARE_SCALE * density.typical_log_ratio, INDIVIDUALS_SCALE if individuals else 1
        )
        fit, temperature = AppearanceFit(density, match, margin, scale), RIVAL_SCALE * scale
        support = ratio + temperature * known.log_prior
        return Hypothesis(
            known,
            proposer,
            pose,
            fit,
            margin / scale,
            support,
            temperature=temperature,
            start=match,
        )

    def verify(
        self, groups: Sequence[Sequence[Candidate]], proposer: str, so_far: SoFar
    ) -> list[AppearanceHypothesis]:
        return [self.scored(candidate, proposer) for group in groups for candidate in group]

    def follow(self, prediction: Candidate) -> list[AppearanceHypothesis]:
        match = follow(
            prediction.known.model.appearance, self.features.observation, prediction.start
        )
        return [self.scored(self.candidate(match), "tracking")]

    def conflicts(self, better: AppearanceHypothesis, worse: AppearanceHypothesis) -> bool:
        return overlap(self.densities, worse.fit.match, better.fit.match)

    def is_duplicate(self, first: AppearanceHypothesis, second: AppearanceHypothesis) -> bool:
        one, other = first.fit.match, second.fit.match
        cosines = np.cos([one.angle - other.angle, one.turn - other.turn])
        return first.known is second.known and bool(cosines.min() > np.cos(SAME_ANGLE))

    def may_be_rival(self, hypothesis: AppearanceHypothesis) -> bool:
        if hypothesis.known.model.has_individuals:  # which have no fixed outline
            return True
        pixels, (height, width) = hypothesis.fit.pixels, self.frame.image.shape[:2]
        return bool(np.all((pixels >= 0) & (pixels < (width, height)), 1).mean() >= MIN_INSIDE)

    def conflict_groups(
        self, hypotheses: Iterable[AppearanceHypothesis]
    ) -> list[list[AppearanceHypothesis]]:
        """Group the hypotheses, and deny each group the evidence that better parts have taken.

        A piece of a part matches the whole part's model too, if less well.
        """
        groups, parts = super().conflict_groups(hypotheses), list[AppearanceFit]()
        for group in groups:
            fit, reliable = group[0].fit, not group[0].known.model.has_individuals
            taken = sum(part.evidence_under(fit) for part in parts) if reliable else 0.0
            group[0] = replace(group[0], log_odds=(fit.margin - taken) / fit.scale)
            parts += [fit] * (fit.margin > taken)
        return groups

    def footprint(self, hypothesis: AppearanceHypothesis) -> Floats:
        return hypothesis.fit.pixels

    def pixels_of(self, hypothesis: AppearanceHypothesis) -> tuple[Image, Camera] | None:
        return self.frame.image, self.frame.camera

    def image_pose(
        self, hypothesis: AppearanceHypothesis, pose: Pose
    ) -> tuple[tuple[float, float], ImagePose]:
        match = hypothesis.fit.match
        width, height = (2 * np.abs(hypothesis.fit.offsets).max(axis=0)).tolist()
        turn = match.turn if hypothesis.known.model.has_turntable_angle else None
        return match.pixel, ImagePose(match.angle, match.scale, turn, (width, height))


class AppearanceProposer(Proposer[AppearanceScorer]):
    """The density's global search, widened until its weakest match loses to "nothing"."""

    name = "appearance"

    def passes(self) -> Iterator[Groups]:
        scorer, (near, far) = self.scorer, self.scorer.classes[0].distances
        taught = WEAK_PERSPECTIVE_FOCAL * NOMINAL_RESOLUTION
        scales = (taught / far, taught / near) if far else None
        for wanted in INSTANCES:
            observation = scorer.features.observation
            matches = local_maxima(scorer.densities, observation, wanted, scales, self.run_all)
            candidates = [scorer.candidate(match) for match in matches]
            hypotheses = [scorer.scored(candidate, self.name) for candidate in candidates]
            if min((each.log_odds for each in hypotheses), default=0) <= 0 or (
                wanted >= FILLED[0] and len(scorer.decide(hypotheses)) < FILLED[1] * wanted
            ):
                break
        yield [candidates]
