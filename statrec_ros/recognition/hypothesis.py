"""A class at a refined pose, with the evidence for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from statrec_ros.appearance.posed import log_ratio
from statrec_ros.arrays import Flags, Floats, Image
from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.poses import Pose, angle_between, distance_between
from statrec_ros.geometry.silhouette import Silhouette
from statrec_ros.points.fitting import Fit, fit_pose
from statrec_ros.points.winnowing import AGAIN, FROM_TRACK, Heat, winnow
from statrec_ros.recognition.cues import RIM, Cues, cues_of
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.picture import Picture
from statrec_ros.recognition.verification import APPEARANCE_RANGE, log_odds, terms

CLAIM_CELL = 2  # px; an edge claims its own cell and the eight around it
HOPELESS = -7.0  # log odds with a good appearance; below them, the appearance is not read
SECOND_LOOKS = 3
EDGE_MEMORY = 15.0  # px along a contour, over which features are far from independent


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """`search` names the stage that proposed it. Pixels are those of the undistorted frame."""

    known: KnownClass
    fit: Fit
    search: str
    silhouette: Silhouette
    cues: Cues
    terms: Floats | None  # of the verification, unless the fit is hopeless

    @classmethod
    def fitted(cls, known: KnownClass, picture: Picture, start: Pose, search: str) -> "Hypothesis":
        """Refine a pose, and gather the evidence for it."""
        model = known.model
        fit = fit_pose(picture.levels[known], model.points, model.part, start)
        silhouette = Silhouette.of(model.hull, model.part, fit.pose, picture.camera)
        cues, values = cues_of(fit, silhouette), None
        if log_odds(terms(cues, APPEARANCE_RANGE[1] / 2, model.repeatability)) > HOPELESS:
            looks = log_ratio(model.appearance, picture.observation, picture.camera, fit.pose)
            values = terms(cues, looks, model.repeatability)
        return cls(known, fit, search, silhouette, cues, values)

    @cached_property
    def log_odds(self) -> float:
        """That the part is there, against a stranger or clutter."""
        return (HOPELESS if self.terms is None else log_odds(self.terms)) + self.known.log_prior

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

    def covers(self, pixels: Floats) -> Flags:
        """Which of these places (N, 2) lie on the part, or just beside it."""
        return self.silhouette.grown(RIM).covers(pixels)

    @cached_property
    def _claimed(self) -> Image:
        level = self.fit.level
        claimed = np.zeros(
            np.multiply(level.image.shape[:2], level.shrinkage) // CLAIM_CELL + 16, np.uint8
        )
        columns, rows = (self.explained / CLAIM_CELL).astype(int).T
        claimed[rows, columns] = 1
        return cv2.dilate(claimed, np.ones((3, 3), np.uint8))


def contenders(
    known: KnownClass, picture: Picture, poses: Floats, heats: tuple[Heat, ...], search: str
) -> list[Hypothesis]:
    """The hypotheses that are left of a search's ranked poses (N, 4, 4)."""
    level = known.search_level(picture.levels[known])
    finalists = winnow(level, known.part, known.aspects, poses, heats)
    found = [Hypothesis.fitted(known, picture, pose, search) for pose in finalists]
    for _ in range(SECOND_LOOKS if heats is not FROM_TRACK else 0):
        best = max(found, key=lambda h: h.log_odds, default=None)
        if best is None or best.terms is None:
            break
        tried = [*finalists, *(h.fit.pose for h in found)]
        finalists = winnow(level, known.part, known.aspects, best.fit.pose[None], AGAIN)
        finalists = [
            p
            for p in finalists
            if not any(
                angle_between(p, q) < 0.04 and distance_between(p, q) < 0.03 * known.part.diameter
                for q in tried
            )
        ]
        new = [Hypothesis.fitted(known, picture, pose, search) for pose in finalists]
        found += new
        if not any(h.log_odds > best.log_odds + 1 for h in new):
            break
    return found


def uncovered(level: Level, found: Sequence[Hypothesis]) -> Flags:
    """Which of the level's features lie outside all of these parts."""
    free = np.ones(len(level.features.weights), bool)
    for hypothesis in found:
        free &= ~hypothesis.covers(level.features.points * level.shrinkage)
    return free
