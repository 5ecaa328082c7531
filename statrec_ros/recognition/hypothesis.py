"""A class at a refined pose, with the evidence for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.special import expit

from statrec_ros.appearance.posed import log_ratio
from statrec_ros.arrays import Flags, Floats, Image
from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.silhouette import Silhouette
from statrec_ros.points.fitting import Fit, fit_pose
from statrec_ros.recognition.cues import RIM, Cues, cues_of
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.picture import Picture
from statrec_ros.recognition.verification import genuineness, presence, terms

CLAIM_CELL = 2  # px; an edge claims its own cell and the eight around it
IN_DOUBT = (-6.5, 9.0)  # log odds by the edges, between which the appearance can change the outcome
EDGE_MEMORY = 15.0  # px along a contour, over which features are far from independent


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """`search` names the stage that proposed it. Pixels are those of the undistorted frame."""

    known: KnownClass
    fit: Fit
    search: str
    silhouette: Silhouette
    cues: Cues
    terms: Floats  # of the verification

    @classmethod
    def fitted(
        cls,
        known: KnownClass,
        picture: Picture,
        start: Pose,
        search: str,
        found: Sequence["Hypothesis"],
    ) -> "Hypothesis":
        """Refine a pose, and gather the evidence for it beside the parts `found` so far."""
        model = known.model
        fit = fit_pose(picture.fitting_levels[known], model.points, model.part, start)
        silhouette = Silhouette.of(model.hull, model.part, fit.pose, picture.camera)
        cues, looks = cues_of(fit, silhouette, [other.surroundings for other in found]), 0.0
        if IN_DOUBT[0] < presence(terms(cues, looks, known.crispness)) < IN_DOUBT[1]:
            looks = log_ratio(model.appearance, picture.observation, picture.camera, fit.pose)
        return cls(known, fit, search, silhouette, cues, terms(cues, looks, known.crispness))

    @cached_property
    def log_odds(self) -> float:
        """That the part or a lookalike is there, against clutter and strangers."""
        return presence(self.terms) + self.known.log_prior

    @property
    def probability(self) -> float:
        """That it is the part, leaving the taught rivals aside."""
        return float(expit(self.log_odds) * expit(genuineness(self.cues, self.known.crispness)))

    @cached_property
    def surroundings(self) -> Silhouette:
        """The part and what lies just beside it."""
        return self.silhouette.grown(RIM)

    @property
    def support(self) -> float:
        """The log posterior against rivals for the same features, up to a constant."""
        return self.fit.log_ratio * self.fit.level.shrinkage / EDGE_MEMORY + self.known.log_prior

    @cached_property
    def explained(self) -> Floats:
        """The places (N, 2) of the features that are the part's."""
        return self.fit.level.features.points[self.fit.explained] * self.fit.level.shrinkage

    def claims(self, pixels: Floats) -> Flags:
        """Which of these places (N, 2) lie on an edge that the part explains."""
        columns, rows = (pixels / CLAIM_CELL).astype(int).T
        return np.asarray(self._claimed[rows, columns] > 0)

    @cached_property
    def _claimed(self) -> Image:
        level = self.fit.level
        claimed = np.zeros(
            np.multiply(level.image.shape[:2], level.shrinkage) // CLAIM_CELL + 16, np.uint8
        )
        columns, rows = (self.explained / CLAIM_CELL).astype(int).T
        claimed[rows, columns] = 1
        return cv2.dilate(claimed, np.ones((3, 3), np.uint8))


def uncovered(level: Level, found: Sequence[Hypothesis]) -> Flags:
    """Which of the level's features lie outside all of these parts."""
    free = np.ones(len(level.features.weights), bool)
    for hypothesis in found:
        free &= ~hypothesis.surroundings.covers(level.features.points * level.shrinkage)
    return free
