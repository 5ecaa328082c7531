"""Bundle adjustment: what the images say about all views' poses, while the states are free too.

A view's six parameters are a shift and a turn of all that it sees, along and about its camera's
axes. Images alone leave the place, orientation and size of the whole open.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.features.scene import scene_of
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import transform
from statrec_ros.points.learning.sightings import Sighting
from statrec_ros.points.pose.assignment import assign, empty_match
from statrec_ros.points.pose.body import Stock, select_states
from statrec_ros.points.states import LEAST_WEIGHT, SPACING, States

STATE_PRIOR_SIGMA = 1e4  # px by which a state may be off; it only keeps the equations regular
STATE_STEP_SIGMA = 5.0  # px; damps the step of a state along a direction that its views hardly see
CORRELATED_CONSTRAINTS = 64.0  # with one error: a rounded edge misleads all along, in many views


class Constraints(NamedTuple):
    """The residuals of one view's edges and their Jacobians, in standard deviations."""

    shown: Integers  # (N,) states
    by_view: Floats  # (N, 6)
    by_state: Floats  # (N, 3)
    offsets: Floats  # (N,)


@dataclass(frozen=True, eq=False)
class Bundle:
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
        views: Sequence[Sighting],
        states: States,
        part: Part,
        blur: float,
        correlated: float = CORRELATED_CONSTRAINTS,
    ) -> "Bundle":
        """Sum all views' constraints, of which each `correlated` ones count as one."""
        count, size = len(states.means), 6 * len(views)
        curvature, gradient = np.zeros((size, size)), np.zeros(size)
        precisions, pulls = np.zeros((count, 3, 3)), np.zeros((count, 3))
        couplings = np.zeros((count, 3, size))
        found = [constraints(view, states, part, blur) for view in views]
        scale = np.sqrt(correlated * _variance_factor(found, count))
        for index, (shown, *rows) in enumerate(found):
            own = slice(6 * index, 6 * index + 6)
            by_view, by_state, offsets = (row / scale for row in rows)
            curvature[own, own], gradient[own] = by_view.T @ by_view, offsets @ by_view
            precisions[shown] += by_state[:, :, None] * by_state[:, None]
            pulls[shown] += by_state * offsets[:, None]
            couplings[shown, :, own] = by_state[:, :, None] * by_view[:, None]
        regular = _regularized(precisions, STATE_PRIOR_SIGMA * states.resolution)
        whiten = np.linalg.inv(np.linalg.cholesky(regular))
        taken = (whiten @ couplings).reshape(-1, size)  # Schur's complement
        curvature -= taken.T @ taken
        gradient -= (whiten @ pulls[..., None]).ravel() @ taken
        return cls(curvature, gradient, states, precisions, pulls, couplings)

    def followed(self, steps: Floats) -> States:
        """Return the states after the views have taken these steps (V, 6)."""
        pulls = self.pulls - self.couplings @ steps.ravel()
        damped = _regularized(self.precisions, STATE_STEP_SIGMA * self.states.resolution)
        shifts = np.linalg.solve(damped, pulls[..., None])[..., 0]
        return replace(self.states, means=self.states.means + shifts)


def _regularized(precisions: Floats, sigma: float) -> Floats:
    return precisions + np.eye(3) / sigma**2


def _variance_factor(found: Sequence[Constraints], states: int) -> float:
    """Return the residuals' variance over their stated one. Each state absorbs two of them."""
    offsets = np.concatenate([each.offsets for each in found])
    freedom = np.count_nonzero(offsets) - 2 * states
    return float(offsets @ offsets / freedom) if freedom > 0 else 1.0


def constraints(view: Sighting, states: States, part: Part, blur: float) -> Constraints:
    """Return one view's constraints on edge states, after an E step with `blur` px of blur."""
    rates, pose = states.rates(view.direction), view.camera_from_object
    shown = np.flatnonzero(rates > LEAST_WEIGHT)
    if not len(shown):
        return Constraints(shown, np.zeros((0, 6)), np.zeros((0, 3)), np.zeros(0))
    scene = scene_of(view.features, view.camera)
    visible = select_states(Stock.of(states, part), rates, LEAST_WEIGHT)
    assignment, real = empty_match(scene, visible), slice(len(shown))
    assign(scene, visible, pose, blur, assignment)
    offsets = assignment.offsets[0, real] / (assignment.found[real] + 1e-9)
    variances = assignment.variances[0, real] + offsets**2  # as under heavy tails
    weights = np.sqrt(np.minimum(assignment.found, assignment.expected)[real] / SPACING / variances)
    points = transform(pose, states.means[shown])
    across = assignment.normals[:, real].T * [view.camera.fx, view.camera.fy] / points[:, 2:]
    gradients = np.column_stack([across, -np.sum(across * points[:, :2], axis=1) / points[:, 2]])
    gradients *= weights[:, None]
    by_view = np.hstack([gradients, np.cross(points, gradients)])
    return Constraints(shown, by_view, gradients @ pose[:3, :3], weights * offsets)
