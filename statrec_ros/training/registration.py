"""Where a known part lies in the views of another side, which all share that one pose.

Aligning the side's states with the known ones proposes poses. Each is refined on all views at
once, and scored by the share of the due features that is found. Poses that score about alike are
compared where they differ.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.axis import Axis
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import Part, canonical_pose, same_pose
from statrec_ros.geometry.poses import ZERO_XYZ_RPY, Pose, inverse, rigid
from statrec_ros.localization.hypothesis import non_maximum_suppression
from statrec_ros.localization.localizer import Localizer
from statrec_ros.model import Model
from statrec_ros.point_mixture.states import STATE_SPACING
from statrec_ros.settings import LocalizerSettings
from statrec_ros.training.alignment import EdgeCloud, rotation_grid
from statrec_ros.training.side_fit import Placed, Side, counts, refine_side
from statrec_ros.training.symmetry import MIN_DUE, MISSING, marking_strength
from statrec_ros.training.view_checks import has_states

MIN_SIDE_VIEWS = 3  # from different directions; two may share a mirror-like mistake
SEARCHED = LocalizerSettings(tracking=False, depth="off", method="points")
EXTENT = (0.02, 0.98)  # quantiles of the states' coordinates; those beyond may be outliers

ALIGNMENTS = 32  # that are refined on the views, best first
NEAR_SYMMETRIES = 12  # of the model's, that are tried on the best pose
FINALISTS = 6  # that are refined until they have converged
COARSE_BLURS = (3.0, 2.0, 1.4, 1.0)  # px
FINE_BLURS = (1.4, 1.0, 1.0, 0.8, 0.8, 0.6, 0.6, 0.5)  # px
# Print on a round part has local optima about its axis, and a thread has them along it.
RESTART_ANGLES = np.radians([-10, -5, 5, 10])
RESTART_SHIFTS = np.array([-0.1, -0.075, -0.05, -0.025, 0.025, 0.05, 0.075, 0.1])  # box diagonals
MAX_RESTARTS = 3

PRIOR_MISSES = 100.0  # features, so that a pose which is hardly tested cannot score well
MIN_SHARE = 0.5  # true poses in other light score up to 0.85
MIN_UNRIVALED_SHARE = 0.4  # of a rounded casting's, down to 0.45; a local optimum has rivals
MAX_MISSING = 0.35  # other light takes up to 0.26; a wedge's base laid on its slope has 0.5
CLOSE = 0.88  # of the best share; light alone makes symmetric equivalents differ by this
FOUND = 0.6  # of its due features, from which a state has a counterpart


@dataclass(frozen=True, eq=False)
class SidePose:
    """A pose of the new side, and how it fits the known ones."""

    placed: Placed
    known: Sequence[Placed]
    part: Part

    def refined(self, blurs: Sequence[float]) -> "SidePose":
        """Return the candidate after one EM step for each blur."""
        return replace(self, placed=refine_side(self.placed, self.known, self.part, blurs))

    @cached_property
    def counts(self) -> list[Floats]:
        """The found and the due features (2, L) of the new side's edges, then of each known's."""
        theirs = [counts(old, [self.placed], self.part) for old in self.known]
        return [counts(self.placed, self.known, self.part), *theirs]

    @cached_property
    def share(self) -> float:
        """The share of the due features that is found."""
        return float(
            np.mean([found.sum() / (due.sum() + PRIOR_MISSES) for found, due in self._ways])
        )

    @property
    def missing(self) -> float:
        """The share of the due features whose states have no counterpart at all."""
        shares = [due @ (found < MISSING * due) / (due.sum() + 1) for found, due in self._ways]
        return float(np.mean(shares))

    @property
    def _ways(self) -> list[Floats]:
        """The counts (2, L) of the known edges, and of the new ones if there are views for them."""
        mutual = self.counts[0].size and any(old.side.views for old in self.known)
        return [np.hstack(self.counts[1:]), *([self.counts[0]] if mutual else [])]

    def misses_marking_of(self, rival: "SidePose") -> bool:
        """Return whether a marking has a counterpart at the rival's pose, and none at this."""
        for (side, _), (found, due), (other, other_due) in zip(
            [self.placed, *self.known], self.counts, rival.counts, strict=True
        ):
            differs = (found < MISSING * due) & (other > FOUND * other_due)
            missing = side.edges.subset(differs & (np.minimum(due, other_due) > MIN_DUE))
            if marking_strength(missing, missing.weights.mean(axis=1) / STATE_SPACING) > 1:
                return True
        return False


def register(side: Side, known: Sequence[Placed], model: Model) -> SidePose | None:
    """Return the side in the object frame of `model`, or None if no one pose fits the known sides.

    Aligning the states is quick. Where that fails, or the side has none, its views are searched.
    """
    for by_search in (False, True) if has_states(side.states) else (True,):
        ranked = candidates(side, known, model, by_search)
        close = [each for each in ranked if each.share > CLOSE * ranked[0].share]
        least = MIN_SHARE if len(_ranked(close, model.part)) > 1 else MIN_UNRIVALED_SHARE
        close.sort(key=lambda one: one.missing - one.share)  # light changes a share, but no edge
        for one in close:
            fits = one.share > least and one.missing < MAX_MISSING
            if fits and not any(map(one.misses_marking_of, close)):
                return one
    return None


def candidates(
    side: Side, known: Sequence[Placed], model: Model, by_search: bool
) -> list[SidePose]:
    """Return the poses that fit best, best first.

    Symmetric equivalents must not crowd out other poses. Yet a later side may break the first
    one's symmetry. So the search runs both with that symmetry and without.
    """
    part = model.part
    readings = dict.fromkeys([part, plain := replace(part, symmetry=1, flip=None)])

    def tried(poses: Iterable[Pose]) -> list[SidePose]:
        return [SidePose(Placed(side, pose), known, part).refined(COARSE_BLURS) for pose in poses]

    def best() -> Pose:
        return _ranked(found, plain)[0].refined(FINE_BLURS).placed.object_from_side

    if not by_search:
        found = tried(pose for each in readings for pose in _aligned(side, known, each))
    elif not (found := tried(_searched(side, model))):
        return []
    found += tried(model.near_symmetries[:NEAR_SYMMETRIES] @ best())
    for _ in range(MAX_RESTARTS):
        leader = _ranked(found, plain)[0]
        found += tried(_nearby(part) @ best())
        if leader.share > CLOSE * _ranked(found, plain)[0].share:
            break
    finalists = dict.fromkeys(one for each in readings for one in _ranked(found, each)[:FINALISTS])
    return _ranked([one.refined(FINE_BLURS) for one in finalists], plain)


def _ranked(found: Sequence[SidePose], part: Part) -> list[SidePose]:
    def alike(a: SidePose, b: SidePose) -> bool:
        first, second = (inverse(each.placed.object_from_side) for each in (a, b))
        return same_pose(first, second, part)

    return non_maximum_suppression(sorted(found, key=lambda each: -each.share), alike)


def _nearby(part: Part) -> Floats:
    """Small motions (N, 4, 4) about and along the axes of the object frame."""
    turns = [Axis(np.array(part.center), axis).rotations(RESTART_ANGLES) for axis in np.eye(3)]
    shifts = np.multiply.outer(part.diameter * RESTART_SHIFTS, np.eye(3)).reshape(-1, 3)
    return np.concatenate([*turns, [rigid(np.eye(3), shift) for shift in shifts]])


def _aligned(side: Side, known: Sequence[Placed], part: Part) -> Floats:
    """Poses `object_from_side` (N, 4, 4) at which the states coincide, one of each symmetric set.

    Two sides show different faces, so their centroids differ. Their extents start in one place.
    """
    target = EdgeCloud.of_sides([old.states for old in known], part.diameter)
    source, rotations = EdgeCloud(side.states, part.diameter), rotation_grid()
    shifts = np.quantile(target.sample(300).means @ rotations, EXTENT, axis=1).mean(axis=0)
    shifts -= np.quantile(source.sample(300).means, EXTENT, axis=0).mean(axis=0)
    starts = [
        inverse(canonical_pose(rigid(rotation.T, -shift), part))
        for rotation, shift in zip(rotations, shifts, strict=True)
    ]
    return target.align_from(source, np.array(starts))[0][:ALIGNMENTS]


def _searched(side: Side, model: Model) -> list[Pose]:
    """Poses `object_from_side` of what the localizer finds in single views, whatever the score."""
    if len(side.views) < MIN_SIDE_VIEWS:
        return []
    localizer = Localizer([replace(model, part=replace(model.part, origin=ZERO_XYZ_RPY))], SEARCHED)
    frames = (
        Frame(view.image, view.camera, target_from_camera=inverse(view.camera_from_object))
        for view in side.views[:ALIGNMENTS]
    )
    return [inverse(each.pose) for frame in frames for each in localizer.localize(frame)]
