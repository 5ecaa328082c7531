"""The Bayes decision among the matches of image models and "nothing"."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import scipy

from statrec_ros.appearance.matching import Match, overlap, rejection_threshold
from statrec_ros.appearance.observation import Observation
from statrec_ros.appearance.placement import DIRECTION, rotations
from statrec_ros.appearance.search import SAME_ANGLE
from statrec_ros.arrays import Floats
from statrec_ros.recognition.images.model import ImageModel

# Neighbouring features are not independent, so log ratios overstate the odds. In shares of a
# class's typical ratio, things that merely resemble a smooth part reach 0.3 and seldom 0.4, while
# a part that is a quarter hidden keeps over 0.5.
LEAST_SHARE = 0.3
DOUBT = 0.045  # the share over which the odds against "nothing" grow by e
RIVAL_DOUBT = 0.25  # of that, between matches of the same features, whose errors mostly cancel
# Individuals differ too much to have a typical ratio. Half of the matches are right at this one.
INDIVIDUALS_RATIO, INDIVIDUALS_DOUBT = 45.0, 10.0
LEAST_INSIDE = 0.5  # of a part; beyond the image's border, the features are made up
SHARED_REACH = 2.0  # nodes from a part, within which its outline still shapes the features
LEAST_RIVAL = 0.001  # posterior from which a rival is followed


@dataclass(eq=False)
class Candidate:
    """A match, by how much its log ratio beats "nothing", and its rivals for the same place."""

    model: ImageModel
    match: Match
    margin: float
    log_prior: float
    rivals: list["Candidate"] = field(default_factory=list)

    @classmethod
    def of(
        cls, model: ImageModel, match: Match, observation: Observation, prior: float
    ) -> "Candidate":
        """The match by itself."""
        density = model.appearance
        least = INDIVIDUALS_RATIO if model.individuals else LEAST_SHARE * density.typical_log_ratio
        threshold = max(least, rejection_threshold(density, observation))
        return cls(model, match, match.log_ratio - threshold, float(np.log(prior)))

    @property
    def doubt(self) -> float:
        """The log ratio over which the odds against "nothing" grow by e."""
        least = INDIVIDUALS_DOUBT if self.model.individuals else 1.0
        return max(DOUBT * self.model.appearance.typical_log_ratio, least)

    @property
    def posteriors(self) -> Floats:
        """Its own, then those of its rivals."""
        ratios, priors = np.transpose([(c.match.log_ratio, c.log_prior) for c in self.contenders])
        among = scipy.special.softmax(ratios / (RIVAL_DOUBT * self.doubt) + priors)
        return np.asarray(scipy.special.expit(self.margin / self.doubt) * among)

    @property
    def contenders(self) -> list["Candidate"]:
        """Itself, then its rivals."""
        return [self, *self.rivals]

    @property
    def score(self) -> float:
        """Its posterior."""
        return float(self.posteriors[0])

    @cached_property
    def offsets(self) -> Floats:
        """The nodes (N, 2) that the part covers, in pixels from its reference, before it turns."""
        return self.match.scale * self.model.covered(self.match.placement[DIRECTION])

    @cached_property
    def pixels(self) -> Floats:
        """Those nodes in the image."""
        return self.offsets @ rotations(np.array([self.match.angle]))[0] + self.match.pixel

    @cached_property
    def extent(self) -> float:
        """The distance of its farthest node from its reference, in pixels."""
        return float(np.hypot(*self.offsets.T).max())

    def evidence_under(self, other: "Candidate") -> float:
        """The part of this one's log ratio that comes from where the other lies."""
        reach = SHARED_REACH * other.match.scale * other.model.appearance.grids[-1].spacing
        if math.dist(self.match.pixel, other.match.pixel) > self.extent + other.extent + reach:
            return 0.0
        distances, _ = scipy.spatial.KDTree(other.pixels).query(
            self.pixels, distance_upper_bound=reach
        )
        return float(np.isfinite(distances).mean() * self.match.log_ratio)


def decide(
    models: Sequence[ImageModel], candidates: Sequence[Candidate], shape: tuple[int, ...]
) -> list[Candidate]:
    """One candidate for each place, best first. Those with a positive margin are instances.

    A piece of a part matches the whole part's model too, if less well. So a match does not get
    the evidence that better ones have taken. Individuals have no firm outline to tell that by.
    """
    densities, decided = [model.appearance for model in models], list[Candidate]()
    for each in sorted(candidates, key=lambda candidate: -_support(candidate)):
        firm = not each.model.individuals
        if (
            firm
            and np.all((each.pixels >= 0) & (each.pixels < shape[::-1]), 1).mean() < LEAST_INSIDE
        ):
            continue
        better = next((b for b in decided if overlap(densities, each.match, b.match)), None)
        if better is None:
            taken = sum(b.evidence_under(each) for b in instances(decided)) if firm else 0.0
            decided.append(replace(each, margin=each.margin - taken, rivals=[]))
        elif not any(is_alike(each.match, other.match, SAME_ANGLE) for other in better.contenders):
            better.rivals.append(each)
    for each in decided:
        pairs = zip(each.rivals, each.posteriors[1:], strict=True)
        each.rivals = [rival for rival, posterior in pairs if posterior >= LEAST_RIVAL]
    return decided


def instances(decided: Sequence[Candidate]) -> list[Candidate]:
    """Those that beat "nothing"."""
    return [candidate for candidate in decided if candidate.margin > 0]


def _support(candidate: Candidate) -> float:
    return candidate.match.log_ratio + RIVAL_DOUBT * candidate.doubt * candidate.log_prior


def is_alike(first: Match, second: Match, angle: float) -> bool:
    """Return whether two matches are of one class, and rotated alike to within this angle."""
    cosines = np.cos([first.angle - second.angle, first.turn - second.turn])
    return first.index == second.index and bool(cosines.min() > np.cos(angle))
