"""A class at a refined pose, with the evidence for it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from statrec_ros.arrays import Flags, Floats, Image
from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.vectors import unit
from statrec_ros.points.fitting import Fit
from statrec_ros.recognition.known import KnownClass

CLAIM_CELL = 2  # px; an edge claims its own cell and the eight around it
OUTLINE_MARGIN = 3.0  # px
EDGE_MEMORY = 15.0  # px along a contour, over which features are far from independent


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """`search` names the stage that proposed it, and `full` is the frame's finest level."""

    known: KnownClass
    fit: Fit
    search: str
    full: Level

    @cached_property
    def coverage(self) -> float:
        """The share of the expected features that is there."""
        match = self.fit.match
        return float(np.minimum(match.found, match.expected).sum() / (match.expected.sum() + 1e-9))

    @cached_property
    def log_odds(self) -> float:
        """That the part is there, against a stranger or clutter."""
        return 40 * (self.coverage - 0.55) + self.known.log_prior

    @cached_property
    def support(self) -> float:
        """The log posterior against rivals for the same features, up to a constant."""
        octave = self.full.camera.fx / self.fit.level.camera.fx
        return self.fit.log_ratio * octave / EDGE_MEMORY + self.known.log_prior

    @cached_property
    def explained(self) -> Floats:
        """The features (N, 2) that are more likely the part's than not, in `full`'s pixels."""
        features, match = self.fit.level.features, self.fit.match
        own = np.bincount(match.pairs[:, 1], match.shares, len(features.weights)) > 0.5
        return features.points[own] * (self.full.camera.fx / self.fit.level.camera.fx)

    def claims(self, pixels: Floats) -> Flags:
        """Which of these places (N, 2) in `full` lie on an edge that the part explains."""
        columns, rows = (pixels / CLAIM_CELL).astype(int).T
        return np.asarray(self._claimed[rows, columns] > 0)

    def covers(self, pixels: Floats) -> Flags:
        """Which of these places (N, 2) in `full` lie within the part's outline, or just beside it."""
        sides = self._outline
        return np.asarray((pixels @ sides[:, :2].T + sides[:, 2]).max(axis=1) < OUTLINE_MARGIN)

    @cached_property
    def _outline(self) -> Floats:
        """The lines a x + b y + c = 0 (N, 3) around the explained features, negative inside."""
        corners = cv2.convexHull(self.explained.astype(np.float32))
        corners = cv2.approxPolyDP(corners, 1.0, True)[:, 0].astype(float)
        normals = unit(np.roll(corners, -1, axis=0) - corners)[:, ::-1] * [1, -1]
        sides = np.column_stack([normals, -np.sum(normals * corners, axis=1)])
        return sides * -np.sign(sides[0] @ [*corners.mean(axis=0), 1])

    @cached_property
    def _claimed(self) -> Image:
        claimed = np.zeros(np.array(self.full.image.shape[:2]) // CLAIM_CELL + 4, np.uint8)
        columns, rows = (self.explained / CLAIM_CELL).astype(int).T
        claimed[rows, columns] = 1
        return cv2.dilate(claimed, None)
