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
from statrec_ros.points.pose.body import Stock, body_of
from statrec_ros.points.states import LEAST_WEIGHT, SPACING, States

FREE = 1e4  # px by which a state may be off; it only keeps the equations regular
STRIDE = 5.0  # px; damps the step of a state along a direction that its views hardly see
ALIKE = 64.0  # constraints with one error: a rounded edge misleads along its length, in many views


class Constraints(NamedTuple):
    """How far the edges of one view should move, and how they do, in standard deviations."""

    shown: Integers  # (N,) states
    by_view: Floats  # (N, 6)
    by_state: Floats  # (N, 3)
    offsets: Floats  # (N,)


@dataclass(frozen=True, eq=False)
class Bundle:
    """The normal equations for a step of all views, in which the states follow."""

    curvature: Floats  # (6 V, 6 V)
    gradient: Floats  # (6 V,)
    states: States
    precisions: Floats  # (L, 3, 3) of the states, with the views held
    pulls: Floats  # (L, 3) their gradients
    couplings: Floats  # (L, 3, 6 V)

    @classmethod
    def of(
        cls,
        sightings: Sequence[Sighting],
        states: States,
        part: Part,
        blur: float,
        alike: float = ALIKE,
    ) -> "Bundle":
        """From each view's `constraints`, of which so many are taken to be `alike` in error."""
        count, size = len(states.means), 6 * len(sightings)
        curvature, gradient = np.zeros((size, size)), np.zeros(size)
        precisions, pulls = np.zeros((count, 3, 3)), np.zeros((count, 3))
        couplings = np.zeros((count, 3, size))
        found = [constraints(sighting, states, part, blur) for sighting in sightings]
        scale = np.sqrt(alike * _variance(found, count))
        for view, (shown, *rows) in enumerate(found):
            own = slice(6 * view, 6 * view + 6)
            by_view, by_state, offsets = (row / scale for row in rows)
            curvature[own, own], gradient[own] = by_view.T @ by_view, offsets @ by_view
            precisions[shown] += by_state[:, :, None] * by_state[:, None]
            pulls[shown] += by_state * offsets[:, None]
            couplings[shown, :, own] = by_state[:, :, None] * by_view[:, None]
        whiten = np.linalg.inv(np.linalg.cholesky(_held(precisions, FREE * states.resolution)))
        taken = (whiten @ couplings).reshape(-1, size)  # Schur's complement
        curvature -= taken.T @ taken
        gradient -= (whiten @ pulls[..., None]).ravel() @ taken
        return cls(curvature, gradient, states, precisions, pulls, couplings)

    def followed(self, steps: Floats) -> States:
        """The states after the views have taken these steps (V, 6)."""
        pulls = self.pulls - self.couplings @ steps.ravel()
        damped = _held(self.precisions, STRIDE * self.states.resolution)
        shifts = np.linalg.solve(damped, pulls[..., None])[..., 0]
        return replace(self.states, means=self.states.means + shifts)


def _held(precisions: Floats, sigma: float) -> Floats:
    return precisions + np.eye(3) / sigma**2


def _variance(found: Sequence[Constraints], states: int) -> float:
    """Of the edges' errors, over their stated one. Each state absorbs two of them."""
    offsets = np.concatenate([each.offsets for each in found])
    freedom = np.count_nonzero(offsets) - 2 * states
    return float(offsets @ offsets / freedom) if freedom > 0 else 1.0


def constraints(sighting: Sighting, states: States, part: Part, blur: float) -> Constraints:
    """After an E step with `blur` px added to the spread of the states, which are edges'."""
    rates, pose = states.rates(sighting.direction), sighting.camera_from_object
    shown = np.flatnonzero(rates > LEAST_WEIGHT)
    if not len(shown):
        return Constraints(shown, np.zeros((0, 6)), np.zeros((0, 3)), np.zeros(0))
    scene = scene_of(sighting.features, sighting.camera)
    body = body_of(Stock.of(states, part), rates, LEAST_WEIGHT)
    match, real = empty_match(scene, body), slice(len(shown))
    assign(scene, body, pose, blur, match)
    offsets = match.offsets[0, real] / (match.found[real] + 1e-9)
    variances = match.variances[0, real] + offsets**2  # as under heavy tails
    weights = np.sqrt(np.minimum(match.found, match.expected)[real] / SPACING / variances)
    points = transform(pose, states.means[shown])
    across = match.normals[:, real].T * [sighting.camera.fx, sighting.camera.fy] / points[:, 2:]
    slopes = np.column_stack([across, -np.sum(across * points[:, :2], axis=1) / points[:, 2]])
    slopes *= weights[:, None]
    by_view = np.hstack([slopes, np.cross(points, slopes)])
    return Constraints(shown, by_view, slopes @ pose[:3, :3], weights * offsets)
