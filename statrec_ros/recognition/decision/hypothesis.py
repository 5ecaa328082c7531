"""A class at a refined pose, with the evidence for it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from statrec_ros.arrays import Flags, Floats
from statrec_ros.compiled import kernel
from statrec_ros.features.pyramid import Level
from statrec_ros.features.scene import Scene
from statrec_ros.geometry.camera import Intrinsics
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.silhouette import (
    NOWHERE,
    Silhouette,
    grown,
    silhouette_of,
    uncovered,
    union,
)
from statrec_ros.points.pose.assignment import log_ratio
from statrec_ros.points.pose.body import Stock
from statrec_ros.points.pose.fitting import fit_pose, paired_octaves
from statrec_ros.points.pose.mirror import mirrored
from statrec_ros.quick import logistic
from statrec_ros.recognition.decision.cues import RIM, Cues, Ground, cues_of
from statrec_ros.recognition.decision.verification import genuineness, presence, terms
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.search.picture import Picture

EDGE_MEMORY = 15.0  # px along a contour, over which features are far from independent


class Fit(NamedTuple):
    """A refined pose, and what its edges say."""

    pose: Pose  # camera_from_object
    twin: Pose  # its mirror image in depth
    log_ratio: float
    silhouette: Silhouette
    cues: Cues
    explained: Floats  # (N, 2) the places of the features that are the part's


@dataclass(eq=False)
class Hypothesis:
    """`search` names the stage that proposed it. Pixels are those of the undistorted frame."""

    known: KnownClass
    search: str
    level: Level  # that it was fitted on
    stock: Stock
    fit: Fit
    looks: float = 0.0  # the appearance density's log ratio, where it has been asked
    log_odds: float = field(init=False)
    """That the part or a lookalike is there, against clutter and strangers."""
    support: float = field(init=False)
    """The log posterior against rivals for the same features, up to a constant."""

    def __post_init__(self) -> None:
        self.log_odds = presence(self.terms) + self.known.log_prior
        self.support = (
            self.fit.log_ratio * self.level.shrinkage / EDGE_MEMORY + self.known.log_prior
        )

    @classmethod
    def fitted(
        cls, known: KnownClass, picture: Picture, start: Pose, search: str, taken: Silhouette
    ) -> "Hypothesis":
        """Refine a pose, and gather its edges' evidence beside what other parts have `taken`."""
        level, stock = paired_octaves(picture.fitting_levels[known], known.octaves, start)
        ground = Ground(NOWHERE, taken, level.suited, float(level.shrinkage), level.image.shape[:2])
        fit = _fit(level.scene, stock, known.hull, start.copy(), picture.camera.intrinsics, ground)
        return cls(known, search, level, stock, fit)

    @property
    def terms(self) -> tuple[float, ...]:
        """Those of the verification."""
        return terms(self.fit.cues, self.looks, self.known.crispness)

    @property
    def probability(self) -> float:
        """That it is the part, leaving the taught rivals aside."""
        return logistic(self.log_odds) * logistic(genuineness(self.fit.cues, self.known.crispness))


@kernel
def _fit(
    scene: Scene, stock: Stock, hull: Floats, pose: Pose, camera: Intrinsics, ground: Ground
) -> Fit:
    """All in one call, since threads wait for each other between calls."""
    body, match = fit_pose(scene, stock, pose)
    outline = silhouette_of(hull, stock.box.centre, 2 * stock.box.radius, pose, camera)
    ratio = log_ratio(scene, match)
    cues, explained = cues_of(scene, match, ratio, Ground(outline, *ground[1:]))
    return Fit(pose, mirrored(body, pose, match), ratio, outline, cues, explained)


def taken_by(found: Sequence[Hypothesis]) -> Silhouette:
    """These parts, and what lies just beside them."""
    return grown(union([hypothesis.fit.silhouette for hypothesis in found]), RIM)


def free_features(level: Level, taken: Silhouette) -> Flags:
    """Which of the level's features lie outside of what is taken."""
    return uncovered(taken, level.features.points, float(level.shrinkage))
