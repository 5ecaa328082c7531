"""What the images say about the training views' poses: checks, corrections, bundle adjustment.

Before there are states, views are compared in pairs. Two views show the same things in each of
their epipolar planes, whatever the depths. So their edges have the same profile across those
planes, and an offset of one camera shifts one profile against the other. With states,
neighboring views should share them, and each view can be fitted to them.

In bundle adjustment the states are free too. A view's six parameters are a translation and a
rotation of all that it sees, in its camera's axes. Images alone leave the position, orientation
and scale of the whole open.

Each state may also have a free offset across its edge, the same in all images. Blur widens a
bright face, and a rounded edge shows outside its axis. Either makes a lid's ellipse rounder than it
is, as if every camera stood higher, and would pass for an error of the hand-eye transform.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.features.lookup import pack_features
from statrec_ros.geometry.directions import nearest_directions
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import MEDIAN_TO_SIGMA, Pose, transform
from statrec_ros.geometry.vectors import unit_vectors
from statrec_ros.point_mixture.pose_assignment import (
    PackedMixture,
    assign,
    empty_assignment,
    select_states,
)
from statrec_ros.point_mixture.pose_refinement import (
    SCORING_BLUR,
    apply_increment,
    hessian_and_gradient,
    visible_states,
)
from statrec_ros.point_mixture.states import MIN_WEIGHT, STATE_SPACING, States
from statrec_ros.point_mixture.training_views import FEATURE_RADIUS, ViewFeatures

PAIRED_VIEWS = 8  # the ring of views around one
PROFILE_BIN = 0.005  # box diagonals; about a pixel
PROFILE_SIGMA = 2.0  # bins; outlines slide by about this between neighbors
TAPER_RADIUS = 0.25  # box diagonals from the center; farther out, most edges are the background's
PROFILE_BINS = round(2 * FEATURE_RADIUS / PROFILE_BIN)
MAX_MOUNT_OFFSET = 0.25  # box diagonals by which all views may miss
MAX_VIEW_OFFSET = 0.06  # and one view besides
OFFSET_STEPS = 25  # that are tried to either side, within a reach
OFFSET_PASSES = 3  # over the single views
MIN_CORRELATION = 0.75  # in clutter it is less, and a single pair's lag is mostly chance
MAX_USUAL_LAG = 0.0025  # box diagonals; outlines on curved faces cause up to 0.002 of lag
MAX_USUAL_OFFSET = 2.0  # px of common offset; clutter gives less

NEIGHBORS = 8  # the ring of views around one
OUTLIER_SIGMAS = 5.0  # below the median agreement, from which a view is an outlier
OUTLIER_LIMITS = (0.4, 0.6)  # of the median agreement; that limit stays between these
MIN_SEGMENT_VIEWS = 4  # views before and after a move, and pairs across it
MIN_DISPLACEMENT = 1.5e-3  # m; an arm's own error may jump by this as it flips its wrist or elbow
# Of the agreement on either side, below which the part has moved. A resting part has 0.74 or more,
# unless its views agree little anyway.
CHANGE_POINT_RATIOS, AT_AGREEMENTS = (0.5, 0.62), (0.45, 0.6)

REFINEMENT_BLURS = (3.0, 2.5, 2.0, 1.5, 1.0, 0.8)  # px
# px by which the robot's error is expected to move the part's rim, for each parameter. Images
# say little about distance and tilt, so there the robot is trusted more.
PRIOR_SIGMAS = np.array([1.0, 1.0, 0.3, 0.3, 0.3, 0.3])

STATE_PRIOR_SIGMA = 1e4  # px by which a state may be off; it only keeps the equations regular
STATE_STEP_SIGMA = 5.0  # px; damps the step of a state along a direction that its views hardly see
CORRELATED_CONSTRAINTS = 64.0  # with one error: a rounded edge misleads all along, in many views


@dataclass(frozen=True, eq=False)
class _ViewPairs:
    views: Integers  # (P, 2)
    jacobians: Floats  # (P, 2, 2) of the lag between the profiles, by either view's offset
    correlations: Floats  # (P, 2 BINS - 1) for each lag


def estimate_view_offsets(views: Sequence[ViewFeatures], mounts: Integers, part: Part) -> Floats:
    """Return the part's offset (V, 2) from its given position, in m along each camera's x and y.

    Views that have the same number in `mounts` share most of that.
    """
    pairs = _view_pairs(views, part)
    common = _mount_offsets(pairs, mounts)
    offsets = common.copy()
    for _ in range(OFFSET_PASSES):
        for alone in np.eye(len(views), dtype=bool):
            offsets[alone] = common[alone]
            offsets[alone] += _best_step(pairs, offsets, alone, MAX_VIEW_OFFSET)
    return offsets * part.diameter


def has_view_offsets(views: Sequence[ViewFeatures], mounts: Integers, part: Part) -> bool:
    """Return whether neighbors' profiles are plainly shifted, or all views are offset alike.

    It is only a suspicion: between views that lie far apart, true poses leave such a shift too.
    """
    pairs = _view_pairs(views, part)
    is_clear = np.median(pairs.correlations.max(axis=1)) > MIN_CORRELATION
    if is_clear and np.median(_lags(pairs)) > MAX_USUAL_LAG:
        return True
    offset = np.hypot(*_mount_offsets(pairs, mounts).T).max() * part.diameter
    return bool(offset > MAX_USUAL_OFFSET * np.median([view.resolution for view in views]))


def _lags(pairs: _ViewPairs) -> Floats:
    """Return how far each pair's profiles are shifted, by a parabola through the peak."""
    best = pairs.correlations[:, 1:-1].argmax(axis=1)
    before, peak, after = np.take_along_axis(pairs.correlations, best[:, None] + np.arange(3), 1).T
    between = (after - before) / (2 * (2 * peak - before - after) + 1e-12)
    return np.asarray(np.abs(best + 2 - PROFILE_BINS + between) * PROFILE_BIN)


def _mount_offsets(pairs: _ViewPairs, mounts: Integers) -> Floats:
    offsets = np.zeros((len(mounts), 2))
    for mount in np.unique(mounts):
        offsets[mounts == mount] = _best_step(pairs, offsets, mounts == mount, MAX_MOUNT_OFFSET)
    return offsets


def _best_step(pairs: _ViewPairs, offsets: Floats, moving: Flags, limit: float) -> Floats:
    """Return the step (2,) of these views' offsets that fits best; of equals, the shortest."""
    line = np.linspace(-limit, limit, 2 * OFFSET_STEPS + 1)
    steps = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    moves = moving[pairs.views]
    touched = moves.any(axis=1)
    jacobians = pairs.jacobians[touched]
    lags = np.sum(jacobians * offsets[pairs.views[touched]], axis=(1, 2))[:, None]
    lags = lags + np.sum(jacobians * moves[touched, :, None], axis=1) @ steps.T
    places = np.arange(1 - PROFILE_BINS, PROFILE_BINS) * PROFILE_BIN
    fits = sum(
        np.interp(lag, places, row)
        for lag, row in zip(lags, pairs.correlations[touched], strict=True)
    )
    distances2 = np.sum(steps**2, axis=1) / limit**2
    return np.asarray(steps[np.argmax((fits + 1e-9) * np.exp(-distances2 / 2))])


def _view_pairs(views: Sequence[ViewFeatures], part: Part) -> _ViewPairs:
    directions = np.array([view.direction for view in views])
    nearest = nearest_directions(directions, PAIRED_VIEWS)
    indices = np.unique(np.sort([(i, j) for i, row in enumerate(nearest) for j in row]), axis=0)
    jacobians, correlations = [], []
    for first, second in ((views[i], views[j]) for i, j in indices):
        axis = unit_vectors(np.cross(first.origin - part.center, second.origin - part.center))
        inward = unit_vectors(np.cross(axis, second.origin - first.origin))
        jacobians.append(
            [-first.camera_from_object[:2, :3] @ axis, second.camera_from_object[:2, :3] @ axis]
        )
        one, other = (_epipolar_profile(view, part, axis, inward) for view in (first, second))
        correlations.append(np.correlate(other, one, "full"))
    return _ViewPairs(indices, np.array(jacobians), np.array(correlations))


def _epipolar_profile(view: ViewFeatures, part: Part, axis: Floats, inward: Floats) -> Floats:
    """Return the edges in each epipolar plane, signed by their brighter side; of norm 1."""
    depth = (part.center - view.origin) @ inward / part.diameter
    heights = depth * (view.rays @ axis) / (view.rays @ inward + 1e-12)
    offsets = np.cross(view.rays, part.center - view.origin) / part.diameter
    central = np.exp(-np.sum(offsets**2, axis=1) / (2 * TAPER_RADIUS**2))
    weights = central * view.features.weights * (view.planes @ axis) ** 3
    span = -FEATURE_RADIUS, FEATURE_RADIUS
    counts = np.histogram(heights, PROFILE_BINS, span, weights=weights)[0]
    return unit_vectors(scipy.ndimage.gaussian_filter1d(counts.astype(float), PROFILE_SIGMA))


@dataclass(frozen=True, eq=False)
class ViewConsistency:
    """For each view and its nearest neighbors, the share of features from the same states."""

    neighbors: Integers  # (V, NEIGHBORS)
    shares: Floats  # (V, NEIGHBORS)

    @classmethod
    def of(cls, views: Sequence[ViewFeatures], states: States, part: Part) -> "ViewConsistency":
        """Compare each view with its neighbors. Views are in the order in which they were taken."""
        directions = np.array([view.direction for view in views])
        neighbors = nearest_directions(directions, NEIGHBORS)
        found = np.array([_state_counts(view, states, part) for view in views], np.float32)
        pairs = zip(found, neighbors, strict=True)
        common = np.array([np.minimum(own, found[near]).sum(axis=1) for own, near in pairs])
        totals = found.sum(axis=1)
        return cls(neighbors, common / (np.maximum(totals[:, None], totals[neighbors]) + 1e-9))

    def of_corrections(self, corrections: Floats) -> "ViewConsistency":
        """Return how alike the same neighbors' pose corrections (V, D) are, given in meters.

        Refining each view's pose would hide that the part has moved, but for this.
        """
        gaps = np.linalg.norm(corrections[:, None] - corrections[self.neighbors], axis=2)
        sigma = max(np.median(gaps), MIN_DISPLACEMENT)
        return ViewConsistency(self.neighbors, np.exp(-((gaps / sigma) ** 2) / 2))

    def outliers(self) -> Flags:
        """Return which views agree with none of their neighbors, as a wrong pose makes them."""
        best = np.sort(self.shares, axis=1)[:, -2]
        relative = best / (np.median(best) + 1e-9)
        spread = MEDIAN_TO_SIGMA * np.median(np.abs(relative - 1))
        return np.asarray(relative < np.clip(1 - OUTLIER_SIGMAS * spread, *OUTLIER_LIMITS))

    def displaced_run(self) -> range | None:
        """Return the consecutive views that agree with each other but not with the rest, if any.

        The part lay elsewhere in those, or their poses share an error. Of a set's two ends, it is
        the shorter one.
        """
        count = len(self.shares)
        sums, pairs = (self._run_sums(each) for each in (self.shares, np.ones_like(self.shares)))
        inside, outside, across = sums / np.maximum(pairs, 1)
        lengths = np.arange(count + 1) - np.arange(count + 1)[:, None]
        allowed = (lengths >= MIN_SEGMENT_VIEWS) & (2 * lengths <= count)
        allowed &= pairs.min(axis=0) >= MIN_SEGMENT_VIEWS
        ratios = np.where(allowed, across / (np.minimum(inside, outside) + 1e-9), np.inf)
        start, stop = divmod(int(ratios.argmin()), count + 1)
        limit = np.interp(np.median(self.shares), AT_AGREEMENTS, CHANGE_POINT_RATIOS)
        return range(start, stop) if ratios[start, stop] < limit else None

    def _run_sums(self, values: Floats) -> Floats:
        """The sums (3, V + 1, V + 1) over the pairs inside, outside and across each start:stop."""
        table = np.zeros((len(values) + 1,) * 2)
        np.put_along_axis(table[1:, 1:], self.neighbors, values, axis=1)
        table = table.cumsum(axis=0).cumsum(axis=1)
        inside = table.diagonal() + table.diagonal()[:, None] - table - table.T
        ends = table[-1] + table[:, -1]
        across = ends - ends[:, None] - 2 * inside
        return np.array([inside, table[-1, -1] - inside - across, across])


def _state_counts(view: ViewFeatures, states: States, part: Part) -> Floats:
    """Return the number of features that each state emitted in this view."""
    scene = pack_features(view.features, view.camera)
    visible = select_states(PackedMixture.of(states, part), states.rates(view.direction), -np.inf)
    assignment = empty_assignment(scene, visible)
    assign(scene, visible, view.camera_from_object, SCORING_BLUR, assignment)
    return np.minimum(assignment.found, 2 * assignment.expected)


def refine_view_pose(view: ViewFeatures, states: States, part: Part) -> Pose:
    """Return a view's most probable `camera_from_object`, with the given one as prior mean."""
    scene, given = pack_features(view.features, view.camera), view.camera_from_object
    visible, radius = visible_states(PackedMixture.of(states, part), given), part.diameter / 2
    assignment, depth = empty_assignment(scene, visible), transform(given, np.array(part.center))[2]
    per_px = view.resolution * np.array([1, 1, depth / radius, *[1 / radius] * 3])
    prior, change, pose = np.diag((PRIOR_SIGMAS * per_px) ** -2), np.zeros(6), given.copy()
    for blur in REFINEMENT_BLURS:
        assign(scene, visible, pose, blur, assignment)
        hessian, gradient = hessian_and_gradient(scene, visible, pose, assignment)
        change += np.linalg.solve(hessian + prior, gradient - prior @ change)
        pose[:] = given
        apply_increment(pose, part.center, change)
    return pose


class ViewConstraints(NamedTuple):
    """The residuals of one view's edges and their Jacobians, in standard deviations."""

    shown: Integers  # (N,) states
    by_view: Floats  # (N, 6)
    by_state: Floats  # (N, 4) by its position, and by its offset across the edge
    offsets: Floats  # (N,)


@dataclass(frozen=True, eq=False)
class BundleEquations:
    """The normal equations for a step of all views, with the states eliminated."""

    curvature: Floats  # (6 V, 6 V)
    gradient: Floats  # (6 V,)
    states: States
    precisions: Floats  # (L, 3, 3) of the states, with the views held
    pulls: Floats  # (L, 3) their gradients
    couplings: Floats  # (L, 3, 6 V)

    @classmethod
    def of(
        cls,
        views: Sequence[ViewFeatures],
        states: States,
        part: Part,
        blur: float,
        correlated: float = CORRELATED_CONSTRAINTS,
        edge_offsets: bool = True,
    ) -> "BundleEquations":
        """Sum all views' constraints, of which each `correlated` ones count as one.

        Without `edge_offsets` the result is biased, but poses that are far off converge sooner.
        """
        count, size = len(states.means), 6 * len(views)
        curvature, gradient = np.zeros((size, size)), np.zeros(size)
        precisions, pulls = np.zeros((count, 4, 4)), np.zeros((count, 4))
        couplings = np.zeros((count, 4, size))
        found = [view_constraints(view, states, part, blur) for view in views]
        scale = np.sqrt(correlated * _variance_factor(found, count))
        for index, (shown, *rows) in enumerate(found):
            own = slice(6 * index, 6 * index + 6)
            by_view, by_state, offsets = (row / scale for row in rows)
            by_state[:, 3] *= edge_offsets
            curvature[own, own], gradient[own] = by_view.T @ by_view, offsets @ by_view
            precisions[shown] += by_state[:, :, None] * by_state[:, None]
            pulls[shown] += by_state * offsets[:, None]
            couplings[shown, :, own] = by_state[:, :, None] * by_view[:, None]
        regular = _regularized(precisions, STATE_PRIOR_SIGMA * states.resolution)
        whiten = np.linalg.inv(np.linalg.cholesky(regular))
        taken = (whiten @ couplings).reshape(-1, size)  # Schur's complement
        curvature -= taken.T @ taken
        gradient -= (whiten @ pulls[..., None]).ravel() @ taken
        return cls(
            curvature, gradient, states, precisions[:, :3, :3], pulls[:, :3], couplings[:, :3]
        )

    def updated_states(self, steps: Floats) -> States:
        """Return the states after the views have taken these steps (V, 6)."""
        pulls = self.pulls - self.couplings @ steps.ravel()
        damped = _regularized(self.precisions, STATE_STEP_SIGMA * self.states.resolution)
        shifts = np.linalg.solve(damped, pulls[..., None])[..., 0]
        return replace(self.states, means=self.states.means + shifts)


def _regularized(precisions: Floats, sigma: float) -> Floats:
    return precisions + np.eye(precisions.shape[-1]) / sigma**2


def _variance_factor(found: Sequence[ViewConstraints], states: int) -> float:
    """Return the residuals' variance over their stated one. Each state absorbs two of them."""
    offsets = np.concatenate([each.offsets for each in found])
    freedom = np.count_nonzero(offsets) - 2 * states
    return float(offsets @ offsets / freedom) if freedom > 0 else 1.0


def view_constraints(
    view: ViewFeatures, states: States, part: Part, blur: float
) -> ViewConstraints:
    """Return one view's constraints on edge states, after an E step with `blur` px of blur."""
    rates, pose = states.rates(view.direction), view.camera_from_object
    shown = np.flatnonzero(rates > MIN_WEIGHT)
    if not len(shown):
        return ViewConstraints(shown, np.zeros((0, 6)), np.zeros((0, 4)), np.zeros(0))
    scene = pack_features(view.features, view.camera)
    visible = select_states(PackedMixture.of(states, part), rates, MIN_WEIGHT)
    assignment, real = empty_assignment(scene, visible), slice(len(shown))
    assign(scene, visible, pose, blur, assignment)
    offsets = assignment.offsets[0, real] / (assignment.found[real] + 1e-9)
    variances = assignment.variances[0, real] + offsets**2  # as under heavy tails
    weights = np.sqrt(
        np.minimum(assignment.found, assignment.expected)[real] / STATE_SPACING / variances
    )
    points = transform(pose, states.means[shown])
    across = assignment.normals[:, real].T * [view.camera.fx, view.camera.fy] / points[:, 2:]
    gradients = np.column_stack([across, -np.sum(across * points[:, :2], axis=1) / points[:, 2]])
    gradients *= weights[:, None]
    by_view = np.hstack([gradients, np.cross(points, gradients)])
    left = np.cross(points, states.tangents[shown] @ pose[:3, :3].T)
    by_offset = np.sign(np.sum(gradients * left, axis=1)) * weights / states.resolution
    by_state = np.column_stack([gradients @ pose[:3, :3], by_offset])
    return ViewConstraints(shown, by_view, by_state, weights * offsets)
