"""The odds that a fitted flat part is there.

The cues are those of 3-D parts, but their weights differ: with four parameters, true edges are
met exactly and false ones are not, so a flat part may be half hidden. The weights are the same for
every part; `python -m benchmarks.papers.flat_calibration` fits them.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from statrec_ros.geometry.part import CONTINUOUS, direction_to_camera
from statrec_ros.geometry.vectors import moved
from statrec_ros.points.pose.information import information
from statrec_ros.quick import logistic
from statrec_ros.recognition.decision.hypothesis import Hypothesis
from statrec_ros.recognition.decision.verification import genuineness, presence

WEIGHTS = {
    "constant": -22.8,
    "lines": 2.3,
    "completeness": 14.0,
    "coverage": -12.6,
    "openness": -1.7,
    "roughness": -3.6,
    "intrusion": -0.3,
    "grip": 1.2,
}
HIDDEN = (0.7, 0.85)  # coverages of a part that is surely partly hidden, and of one that is not
BLAMED = 0.9  # the chance that a hidden part owes its odd holes and marks to what hides it


@dataclass(eq=False)
class FlatHypothesis(Hypothesis):
    """A flat part before the far camera."""

    def __post_init__(self) -> None:
        super().__post_init__()
        odds = presence(self.terms, WEIGHTS)
        self.log_odds = odds + self.known.log_prior
        self.support += min(odds, 0.0)  # or long lines of clutter would take a part's features

    @property
    def terms(self) -> tuple[float, ...]:
        """What `WEIGHTS` multiply. Coverage counts against: for its lines, a part has less."""
        cues = self.fit.cues
        return (
            1.0,
            math.log(cues.lines + 1),
            cues.completeness,
            cues.coverage,
            math.log(1.02 - cues.closure),
            math.log(cues.roughness / (1 + self._wall**2) + 0.02),
            math.log(cues.intrusion + 0.03),
            math.log(self._grip + 1),
        )

    @property
    def _wall(self) -> float:
        """How high the walls show, in px. An edge may lie anywhere on them."""
        part, pose = self.known.part, self.fit.pose
        sine = math.hypot(*direction_to_camera(pose, part.centre)[:2])
        return float(part.size[2] * sine * self.level.camera.fx / pose[2, 3])

    @cached_property
    def _grip(self) -> float:
        """The information on the motion that the found edges hold least, for each px of the rim.

        An arc or a pair of parallel lines lets a pose slide, and is one coincidence however long.
        """
        part, pose = self.known.part, self.fit.pose
        x, y, z = moved(pose, part.centre)
        radius = part.diameter / 2
        motions = np.zeros((4, 6))
        motions[:3, :3] = *pose[:3, :2].T, (x / radius, y / radius, z / radius)
        motions[3, 3:] = pose[:3, 2] / radius
        motions = motions[: 3 if part.symmetry == CONTINUOUS else 4] * z / self.level.camera.fx
        held = motions @ information(self.level.scene, self.stock, pose) @ motions.T
        return max(float(np.linalg.eigvalsh(held)[0]), 0.0)

    @property
    def probability(self) -> float:
        """That it is the part, leaving the taught rivals aside."""
        genuine = logistic(genuineness(self.fit.cues, self.known.crispness))
        excused = float(np.interp(self.fit.cues.coverage, HIDDEN, (BLAMED, 0)))
        return logistic(self.log_odds) * (genuine + (1 - genuine) * excused)
