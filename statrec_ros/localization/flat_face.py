"""Fitting and verifying a flat part by its gray values: a smooth face that ends at its contour.

An edge detector loses a step of a few gray levels, and one that runs through texture. Given a pose,
both are plain to see in the gray values across the contour, since the face's side is only noise.
`python -m benchmarks.papers.flat_calibration` fits the weights.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
import scipy

from statrec_ros.arrays import Floats, Image, Integers
from statrec_ros.geometry.part import CONTINUOUS
from statrec_ros.localization.face_profiles import (
    DEPTH,
    MAX_RATIO,
    PROFILE_WEIGHTS,
    REACH,
    TINY,
    Placement,
    expected_offsets,
    face_plane,
    profile_terms,
)
from statrec_ros.model import Model
from statrec_ros.point_mixture.states import STATE_SPACING

FACE_WEIGHTS = {
    "constant": -4.7,
    "lines": 3.5,
    "completeness": 2.4,
    "weakest constraint": 5.9,
    "next constraint": -2.7,
    "missing contour": -4.1,
    "misplaced contour": -29.9,
}

ANNEALING = (2.0, 1.5, 1.0, 1.0)  # px by which the edges are expected off their states, by step
OVERRELAXATION = 1.4  # of EM's step, which falls short where edges are faint
DAMPING = 0.5  # states' worth, against a step that moves the rim by 1 px
HIDDEN = 0.3  # the chance that a state is occluded, or has no contrast
CORRELATION = 0.5  # the share of a state's log ratio that its neighbors do not repeat
# Nats for a state at which the face ends, even in no clean step. Without them, the twin with the
# shorter contour wins wherever the difference is faint.
BORDER_SUPPORT = 0.8
SHADING = 6.0  # levels by which the face's gray values leave a plane; an occluder's do by more
LINE_DIRECTIONS, LINE_PITCH = 12, 0.05  # of a coarse Hough space; the pitch is in box diagonals
LINE_STATES = 1.5  # from which a line counts in full
NEARBY = 0.25  # box radii; an occluder is larger, and a hole smaller
PROBE_PITCH = 8  # px between the points that the plane is fitted to


class FaceFit(NamedTuple):
    """What the gray values say about a placement."""

    support: float  # nats, against rivals for the same pixels
    terms: tuple[float, ...]  # what `FACE_WEIGHTS` multiply
    explained: Floats  # (N, 2) the pixels of the states that show

    @property
    def log_odds(self) -> float:
        """That the part is there, against clutter and other parts."""
        return float(np.dot(list(FACE_WEIGHTS.values()), self.terms))


@dataclass(frozen=True, eq=False)
class Face:
    """A part's largest region without edges. Its points are x - iy, in box radii."""

    points: Floats  # (L,) the states on its contour
    normals: Floats  # (L,) away from the face
    lines: Integers  # (L,) the same label for the states of one straight line
    probes: Floats  # (P,) points well inside it
    spacing: float  # of the states
    is_round: bool  # whether it is the same at any angle

    @classmethod
    def of(cls, model: Model) -> "Face | None":
        """Return the face that a model's states enclose, unless it is shaded or too narrow."""
        states = model.octaves[0]
        points, hull = (
            (v - model.part.center) @ [1, -1j, 0] / states.resolution
            for v in (states.means, model.hull)
        )
        tangents, radius = states.tangents[:, :2] @ [1, -1j], model.part.diameter / 2
        corner = (radius / states.resolution + 3 * DEPTH) * (1 + 1j)
        depths = _depths_in_face(points + corner, tangents, hull + corner, round(2 * corner.real))
        ahead, behind = (
            depths[_indices(points + corner + side * (DEPTH + 1) * 1j * tangents)] > 0
            for side in (1, -1)
        )
        rows, columns = np.nonzero(depths[::PROBE_PITCH, ::PROBE_PITCH] > 1)
        if not model.crisp or np.mean(border := ahead != behind) < 0.5 or not len(rows):
            return None
        unit = states.resolution / radius
        points, normals = unit * points[border], (np.where(ahead, -1j, 1j) * tangents)[border]
        probes = unit * (PROBE_PITCH * (columns + 1j * rows) - corner)
        is_round = model.part.symmetry == CONTINUOUS
        lines = _line_labels(points, normals)
        return cls(points, normals, lines, probes, unit * STATE_SPACING, is_round)

    def refined(self, image: Image, start: Placement) -> Placement:
        """Return the placement after EM, in which each state's edge is at one of a few offsets."""
        for sigma in ANNEALING:
            terms, _ = profile_terms(image, self.points, self.normals, start, REACH)
            pulls, shares = expected_offsets(terms @ _profile_weights(), sigma)
            equations = self._information(shares) + DAMPING * np.eye(4)
            x, y, zoom, roll = OVERRELAXATION * np.linalg.solve(equations, self._jacobian @ pulls)
            heading = start.factor / abs(start.factor)
            start = Placement(
                start.origin + heading * complex(x, y), start.factor + heading * complex(zoom, roll)
            )
        return start

    def measure(self, image: Image, placement: Placement) -> FaceFit:
        """Return the evidence for a placement. States that crowd in the image count less.

        A step counts only if its inner side has the face's gray. A missing one counts against the
        part as far as the others are strong. So does another gray where the face is all around:
        an occluder would hide that too.
        """
        terms, grays = profile_terms(image, self.points, self.normals, placement, 0)
        plane, probe_gaps = face_plane(image, self.probes, placement)
        gaps = grays - plane[0] - plane[1] * self.points.real - plane[2] * self.points.imag
        on_face, faintness = _is_face(gaps), terms[:, 0, 1]
        ratios = np.exp(terms[:, 0] @ _profile_weights())
        weight = min(self.spacing * abs(placement.factor) / STATE_SPACING, 1.0)
        shares = weight * ratios / (1 + ratios)
        own = shares * on_face
        lines, contrast = self._count_lines(own), -np.log(faintness) @ own / (own.sum() + TINY)
        constraints = np.linalg.eigvalsh(self._information(shares))[int(self.is_round) :][:2]
        measures = (
            1.0,
            math.log(lines + 1),
            lines / self._count_lines(np.full(len(shares), weight)),
            *np.log(constraints + DAMPING).tolist(),
            float(faintness.mean() * contrast),
            float(np.mean((1 - on_face) * (self._nearby @ _is_face(probe_gaps)))),
        )
        log_ratio = np.log(HIDDEN + (1 - HIDDEN) * np.minimum(on_face * ratios, MAX_RATIO)).sum()
        pixels = placement.origin + placement.factor * self.points[on_face * ratios > 1]
        explained = np.column_stack([pixels.real, pixels.imag])
        support = CORRELATION * log_ratio + BORDER_SUPPORT * on_face @ (1 - faintness)
        return FaceFit(weight * float(support), measures, explained)

    @cached_property
    def _nearby(self) -> Floats:
        """The weights (L, P) that average the probes around each state."""
        weights = np.exp(-np.square(np.abs(self.points[:, None] - self.probes) / NEARBY))
        return np.asarray(weights / (weights.sum(axis=1, keepdims=True) + TINY))

    def _count_lines(self, shares: Floats) -> float:
        """One straight edge is one coincidence, however long."""
        return float(np.minimum(np.bincount(self.lines, shares) / LINE_STATES, 1).sum())

    @cached_property
    def _jacobian(self) -> Floats:
        """The states' motion (4, L) along their normals, by the origin and by the factor."""
        lever = self.normals * self.points.conj()
        return np.array([self.normals.real, self.normals.imag, lever.real, lever.imag])

    def _information(self, shares: Floats) -> Floats:
        return np.asarray(self._jacobian * shares @ self._jacobian.T)


def _profile_weights() -> Floats:
    return np.array(list(PROFILE_WEIGHTS.values()))


def _is_face(gaps: Floats) -> Floats:
    """Return from 0 to 1 whether gray values that far from the face's plane are its own."""
    return np.asarray(1 / (1 + np.square(np.square(gaps / SHADING))))


def _indices(pixels: Floats) -> tuple[Integers, Integers]:
    return np.rint(pixels.imag).astype(int), np.rint(pixels.real).astype(int)


def _depths_in_face(points: Floats, tangents: Floats, hull: Floats, side: int) -> Floats:
    """Return how deep each pixel lies in the largest region that the states cut from the hull."""
    filled = np.zeros((side, side), np.uint8)
    filled[_indices(hull)] = 1
    spots = np.column_stack([hull.real, hull.imag])
    pitch = math.ceil(np.median(scipy.spatial.KDTree(spots).query(spots, 2)[0][:, 1]))
    cv2.morphologyEx(filled, cv2.MORPH_CLOSE, np.ones((pitch | 1, pitch | 1), np.uint8), filled)
    strokes = points[:, None] + STATE_SPACING * tangents[:, None] * [-0.75, 0.75]
    cv2.polylines(filled, list(np.dstack(_indices(strokes)[::-1]).astype(np.int32)), False, (0,), 3)
    labels, count = scipy.ndimage.label(filled)
    largest = 1 + np.argmax(np.bincount(labels.ravel(), minlength=count + 2)[1:])
    return np.asarray(scipy.ndimage.distance_transform_edt(labels == largest))


def _line_labels(points: Floats, normals: Floats) -> Integers:
    """Label the states by their cell in a coarse Hough space."""
    directions = np.rint(np.angle(normals) / np.pi * LINE_DIRECTIONS) % (2 * LINE_DIRECTIONS)
    offsets = (points * np.exp(-1j * np.pi * directions / LINE_DIRECTIONS)).real
    return np.unique(directions + 1j * np.rint(offsets / 2 / LINE_PITCH), return_inverse=True)[1]
