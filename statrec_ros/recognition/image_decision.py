"""Which matches of image models are instances: each feature has one cause."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from statrec_ros.appearance.matching import Match, _overlap, rejection_threshold
from statrec_ros.appearance.observation import Observation
from statrec_ros.appearance.placement import DIRECTION, rotations
from statrec_ros.arrays import Floats
from statrec_ros.recognition.image_model import ImageModel

LEAST_INSIDE = 0.6  # of a part; beyond the image's border, the features are made up
# In shares of a class's typical log ratio. Things that merely resemble a smooth part reach 0.3, and
# seldom 0.4. A part that is a quarter hidden keeps over 0.5.
LEAST_SHARE = 0.3
DOUBT = 0.045  # the odds grow by e over this much, since neighbouring features are not independent
SHARED_REACH = 2.0  # nodes from a part, within which its outline still shapes the features


@dataclass(eq=False)
class Candidate:
    """A match, and by how much its log ratio beats "nothing"."""

    model: ImageModel
    match: Match
    margin: float

    @property
    def score(self) -> float:
        """Its posterior."""
        doubt = max(DOUBT * self.model.appearance.typical_log_ratio, 1.0)
        return float(expit(self.margin / doubt))

    @cached_property
    def offsets(self) -> Floats:
        """The nodes (N, 2) that the part covers, in pixels from its reference, before it turns."""
        return self.match.scale * self.model.covered(self.match.placement[DIRECTION])

    @cached_property
    def pixels(self) -> Floats:
        """Those nodes in the image."""
        return self.offsets @ rotations(np.array([self.match.angle]))[0] + self.match.pixel

    def evidence_under(self, other: "Candidate") -> float:
        """The share of this one's log ratio that comes from where the other lies."""
        reach = SHARED_REACH * other.match.scale * other.model.appearance.grids[-1].spacing
        distances, _ = KDTree(other.pixels).query(self.pixels, distance_upper_bound=reach)
        return float(np.isfinite(distances).mean() * self.match.log_ratio)


def decide(
    models: Sequence[ImageModel], matches: Sequence[Match], observation: Observation
) -> list[Candidate]:
    """One candidate for each place, best first. Those with a positive margin are instances.

    A piece of a part matches the whole part's model too, if less well. So a match does not get
    the evidence that better ones have taken. Individuals have no firm outline to tell that by.
    """
    densities, decided = [model.appearance for model in models], list[Candidate]()
    for match in sorted(matches, key=lambda match: -match.log_ratio):
        if any(_overlap(densities, match, better.match) for better in decided):
            continue
        model = models[match.index]
        threshold = rejection_threshold(model.appearance, observation)
        candidate = Candidate(model, match, match.log_ratio - threshold)
        if not model.appearance.options.individuals:
            inside = (candidate.pixels >= 0) & (candidate.pixels < observation.shape[::-1])
            if inside.all(axis=1).mean() < LEAST_INSIDE:
                continue
            least = LEAST_SHARE * model.appearance.typical_log_ratio
            candidate.margin = min(candidate.margin, match.log_ratio - least)
            if candidate.margin > 0:
                instances = (better for better in decided if better.margin > 0)
                candidate.margin -= sum(better.evidence_under(candidate) for better in instances)
        decided.append(candidate)
    return decided
