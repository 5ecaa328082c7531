"""A part's symmetries and near-symmetries, about any axis.

Aligning the states with themselves proposes rotations. The taught views then test each: a symmetry
puts the part's edges where the views show edges, whatever the light did to them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from statrec_ros.appearance.surface_colors import SurfaceColors
from statrec_ros.arrays import Floats
from statrec_ros.features.lookup import PackedFeatures, pack_features
from statrec_ros.geometry.axis import Axis, screw_axes
from statrec_ros.geometry.part import CONTINUOUS, Part, triple
from statrec_ros.geometry.vectors import unit_vectors
from statrec_ros.localization.hypothesis import non_maximum_suppression
from statrec_ros.point_mixture.pose_assignment import (
    PackedMixture,
    assign,
    empty_assignment,
    select_states,
)
from statrec_ros.point_mixture.states import (
    STATE_SPACING,
    States,
    cluster_labels,
    state_reliability,
)
from statrec_ros.point_mixture.training_views import ViewFeatures
from statrec_ros.training.alignment import EdgeCloud
from statrec_ros.training.near_symmetry import near_symmetries, reflections, self_alignments
from statrec_ros.training.segmentation import heights_above_table

MAX_ORDER = 72  # teeth; finer ones are not resolved, so the part counts as round
AXES = 4  # that are tried, best first
SAME_AXIS = np.cos(np.radians(10.0))
CONVERGED = np.cos(np.radians(3.0))  # an axis that refinement moves further is no axis of its own
EXACT = np.cos(np.radians(0.15))  # from an axis of the object frame, within which it is that one
IRREGULAR_ANGLES = np.radians([25, 41, 67, 97, 131, 173])  # only a round part fits all of them
MAX_ANGLES = 12  # of a discrete symmetry's, that are tested
PROFILE = np.radians(np.arange(0.0, 360.0, 0.5))  # rotations at which the inliers are counted
MIN_MODULATION = 0.12  # of the inliers that an order loses between its angles; noise makes 0.07
MIN_FACETED = 0.2  # likewise, up to `MAX_ANGLES`: a shaft makes up to 0.13, a hex head 0.3 or more
MIN_HARMONIC = 0.6  # of the strongest order's loss; twice the true order has under a half
FINE_SCALES = (0.012, 0.008, 0.006, 0.005, 0.004)  # box diagonals

MAX_VIEWS = 60  # that test a rotation
TESTED_RELIABILITY = 0.5
ON_TABLE = 3.0  # px above the lowest edges; a lower one that never shows from below may be a shadow
TEST_BLUR = 0.8  # px
TAUGHT = np.cos(np.radians(12.0))  # from a taught direction, within which the weights hold
MIN_COMPARED = 0.25  # of the views; from a narrow band, a box looks symmetric about its diagonal
MIN_RATE = 0.5  # features a view, from which a state is due
MIN_DUE = 8.0  # features, or two views, from which a state has been tested
MIN_TESTED = 0.5  # of the states
MISSING = 0.2  # of its due features; with fewer, a state has no counterpart
MAX_MISSING = 0.2  # of the states; highlights and shadows make up to 0.17
MARKING_GAP = 1.5  # times the usual gap within a cluster, since a faint marking has holes
# States without a counterpart in one cluster, each by the share of the views that show it:
MAX_STRAIGHT = 8.0  # in a line; a highlight on a shaft makes up to 5
MAX_BENT = 1.6  # in a ring; light makes up to 1.1, and a dot of 10 px 3 or more


class Symmetries(NamedTuple):
    """The part with its symmetry, and poses (N, 4, 4) in its frame that fit it nearly as well.
    Those of `reflections` are improper.

    From an `asymmetry` of 1 on, the views contradict the symmetry that was declared.
    """

    part: Part
    near: Floats
    reflections: Floats | None
    asymmetry: float = 0.0


def find_symmetries(
    views: Sequence[ViewFeatures], own: States, part: Part, colors: SurfaceColors | None = None
) -> Symmetries:
    """Return the part with the highest symmetry that the views bear out, centered on its axis.

    A declared symmetry stays, unless the views show a higher order and do not contradict it.
    """
    cloud, test = EdgeCloud(own, part.diameter), SymmetryTest(views, own, part, colors)
    poses = self_alignments(cloud)
    axes = screw_axes(poses, cloud.centroid)
    axes = non_maximum_suppression(axes, lambda a, b: abs(a.direction @ b.direction) > SAME_AXIS)
    found = filter(None, (_highest_order(cloud, test, axis) for axis in axes[:AXES]))
    best, asymmetry = max(found, key=lambda each: _rank(each[1]), default=None), 0.0
    if best and best[1] == CONTINUOUS and part.symmetry > 1:
        best = None  # small facets, such as a bolt's, are what the views overlook first
    if part.symmetry != 1 and not (best and _includes(*best, part)):
        best, asymmetry = _against_declared(cloud, test, best)
    if best:
        part = _with_flip(cloud, test, axes, *best)
    return Symmetries(part, near_symmetries(cloud, poses, part), reflections(own, part), asymmetry)


@dataclass(frozen=True, eq=False)
class SymmetryTest:
    """Compares the taught views with the part's reliable edges, after those have been moved."""

    views: Sequence[ViewFeatures]
    own: States
    part: Part
    colors: SurfaceColors | None = None

    def light_invariant(self) -> States:
        """Return the part's states, each weighted by how well it shows after symmetric rotations.

        Those show it in other lights, so that shadows and highlights fade.
        """
        own, part = self.own, self.part
        if part.symmetry == 1:
            return own
        moves = Axis(np.array(part.center), np.array(part.axis)).rotations(
            symmetry_angles(part.symmetry)
        )
        (found, due), (moved, moved_due) = (self._counts(own, m) for m in (np.eye(4)[None], moves))
        rate = (found + MIN_DUE) / (due + MIN_DUE)
        shares = np.minimum((moved + MIN_DUE * rate) / (moved_due + MIN_DUE) / rate, 1)
        return replace(own, weights=own.weights * shares[:, None]).subset(shares > MISSING)

    def passes(self, moves: Floats) -> bool:
        """Return whether these poses (N, 4, 4) in the object frame all leave the part as it is."""
        return self.asymmetry(moves) < 1

    def asymmetry(self, moves: Floats) -> float:
        """Return how plainly the moves change the part: from 1 on, by more than light does.

        A marking, a hole or a notch is a bent edge that shows from many sides, and has no
        counterpart. Highlights show from few sides, and they and faint creases are straight.
        """
        seen = np.array([view.direction for view in self.views]) @ moves[:, :3, :3]
        if ((seen @ self.own.directions.T).max(axis=2) > TAUGHT).mean(axis=1).max() < MIN_COMPARED:
            return math.inf
        states, (found, due) = self._states, self._counts(self._states, moves)
        tested = due > MIN_DUE
        if tested.sum() <= MIN_TESTED * len(tested):
            return math.inf
        missing = tested & (found < MISSING * due)
        marking = marking_strength(states.subset(missing), self._seen[missing])
        recolored = self.colors.asymmetry(moves) if self.colors else 0.0
        return max(float(missing.sum() / tested.sum() / MAX_MISSING), marking, recolored)

    @cached_property
    def _states(self) -> States:
        own = self.own
        reliable = own.is_edge & (state_reliability(own) > TESTED_RELIABILITY)
        raised = heights_above_table(own, reliable) > ON_TABLE
        from_below = own.weights[:, own.directions[:, 2] < 0].max(axis=1, initial=0) > MIN_RATE
        return own.subset(reliable & (raised | from_below))

    @cached_property
    def _seen(self) -> Floats:
        """The share (L,) of the views in which each state shows."""
        return self._counts(self._states, np.eye(4)[None])[0] / (STATE_SPACING * len(self._scenes))

    @cached_property
    def _scenes(self) -> list[tuple[ViewFeatures, PackedFeatures]]:
        some = self.views[:: math.ceil(len(self.views) / MAX_VIEWS)]
        return [(view, pack_features(view.features, view.camera)) for view in some]

    def _counts(self, states: States, moves: Floats) -> Floats:
        """The features (2, L) that each state finds after the moves, and those that are due."""
        sums = np.zeros((2, len(states.means)))
        mixture = PackedMixture.of(states, self.part)
        for move, (view, scene) in product(moves, self._scenes):
            rates = states.rates(direction := view.direction @ move[:3, :3])
            shown = np.flatnonzero(rates > MIN_RATE)
            if len(shown) and (states.directions @ direction).max() > TAUGHT:
                visible = select_states(mixture, rates, MIN_RATE)
                assignment = empty_assignment(scene, visible)
                assign(scene, visible, view.camera_from_object @ move, TEST_BLUR, assignment)
                due = assignment.expected[: len(shown)]
                sums[:, shown] += np.minimum(assignment.found[: len(shown)], due), due
        return sums


def marking_strength(missing: States, seen: Floats) -> float:
    """Return how plainly states without a counterpart form a marking: from 1 on, light cannot.

    `seen` (L,) is the share of the views in which each of them shows.
    """
    labels, worst = cluster_labels(missing.means / (MARKING_GAP * missing.resolution)), 0.0
    for members in (labels == label for label in np.unique(labels)):
        shares, tangents = seen[members], missing.tangents[members]
        straight = np.linalg.eigvalsh(shares * tangents.T @ tangents)[-1]
        worst = max(worst, straight / MAX_STRAIGHT, 2 * (shares.sum() - straight) / MAX_BENT)
    return float(worst)


def symmetry_angles(order: int) -> Floats:
    """Return the angles by which to test a symmetry of this order."""
    if order == CONTINUOUS:
        return np.r_[IRREGULAR_ANGLES, -IRREGULAR_ANGLES]
    return 2 * np.pi / order * np.linspace(1, order - 1, min(order - 1, MAX_ANGLES)).round()


def _highest_order(cloud: EdgeCloud, test: SymmetryTest, axis: Axis) -> tuple[Axis, int] | None:
    for order in _likely_orders(cloud, axis):
        angles = symmetry_angles(order)
        exact = _refined(cloud, axis, angles)
        if exact.direction @ axis.direction > CONVERGED and test.passes(exact.rotations(angles)):
            # Evenly spaced states on a circle coincide as teeth do, but the views show no gaps.
            smooth = order > MAX_ANGLES and test.passes(exact.rotations(angles + np.pi / order))
            return exact, CONTINUOUS if smooth else order
    return None


def _likely_orders(cloud: EdgeCloud, axis: Axis) -> list[int]:
    """Those at whose angles more states coincide than between them, highest first; else round."""
    inliers = cloud.refine(cloud.sample(200), axis.rotations(PROFILE), FINE_SCALES[-2:-1])[1]

    def mean_at(steps: Floats, order: int) -> float:
        return float(
            np.interp(2 * np.pi * steps / order, PROFILE, inliers, period=2 * np.pi).mean()
        )

    peaks = {n: mean_at(np.arange(1.0, n), n) for n in range(MAX_ORDER, 1, -1)}
    losses = {n: peaks[n] - mean_at(np.arange(n) + 0.5, n) for n in peaks}
    strongest = max(losses, key=losses.__getitem__)
    least = MIN_MODULATION if strongest > MAX_ANGLES else MIN_FACETED
    if losses[strongest] < least * peaks[strongest]:
        return [CONTINUOUS]
    return [order for order, loss in losses.items() if loss >= MIN_HARMONIC * losses[strongest]]


def _refined(cloud: EdgeCloud, axis: Axis, angles: Floats) -> Axis:
    """The mean of the axes that the rotations by these angles converge to."""
    poses, shares = cloud.refine(cloud.sample(400), axis.rotations(angles), FINE_SCALES)
    points, directions = np.array([Axis.of(pose, axis.point) for pose in poses]).swapaxes(0, 1)
    weights = shares**4 * (1 - np.cos(angles)) + 1e-12
    direction = unit_vectors(weights * np.sign(directions @ axis.direction) @ directions)
    return Axis(weights @ points / weights.sum(), direction)


def _rank(order: int) -> float:
    return math.inf if order == CONTINUOUS else order


def _includes(axis: Axis, order: int, declared: Part) -> bool:
    multiple = order == CONTINUOUS or order % _rank(declared.symmetry) == 0
    return multiple and abs(axis.direction @ declared.axis) > SAME_AXIS


def _against_declared(
    cloud: EdgeCloud, test: SymmetryTest, found: tuple[Axis, int] | None
) -> tuple[tuple[Axis, int] | None, float]:
    """The symmetry to take, or None if the part stays as declared; and the asymmetry of that.

    A measured center is a little off the axis, which must not count against the symmetry.
    """
    order, angles = test.part.symmetry, symmetry_angles(test.part.symmetry)
    given = Axis(np.array(test.part.center), np.array(test.part.axis))
    exact = _refined(cloud, given, angles)
    if order == CONTINUOUS and found and abs(found[0].direction @ given.direction) > SAME_AXIS:
        angles = symmetry_angles(found[1]) + np.pi / found[1]  # others may fall on the teeth
    if exact.direction @ given.direction > CONVERGED and test.passes(exact.rotations(angles)):
        return found if found and _rank(found[1]) > _rank(order) else (exact, order), 0.0
    asymmetry = test.asymmetry(given.rotations(angles))
    return None, asymmetry if asymmetry < math.inf else 0.0  # untaught sides contradict nothing


def _with_flip(
    cloud: EdgeCloud, test: SymmetryTest, others: Sequence[Axis], axis: Axis, order: int
) -> Part:
    """The part with this symmetry, and with a half turn across its axis if there is one."""
    half, part = np.array([np.pi]), test.part
    direction, middle, flip = _snapped(axis.direction), np.array(part.center), None
    for other in [each for each in others if abs(each.direction @ direction) < 0.2][:AXES]:
        if test.passes((other := _refined(cloud, other, half)).rotations(half)):
            across = unit_vectors(other.direction - (other.direction @ direction) * direction)
            middle, flip = other.point, triple(across)
            break
    center = axis.point + ((middle - axis.point) @ direction) * direction
    return replace(part, symmetry=order, center=triple(center), axis=triple(direction), flip=flip)


def _snapped(direction: Floats) -> Floats:
    """The direction with its largest component positive; an axis of the frame if it is all but."""
    largest = int(np.abs(direction).argmax())
    return (
        np.eye(3)[largest]
        if abs(direction[largest]) > EXACT
        else direction * np.sign(direction[largest])
    )
