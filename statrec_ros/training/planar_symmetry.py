"""Symmetry about an upright axis from the states alone, for a flat part."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.part import CONTINUOUS, Part
from statrec_ros.point_mixture.states import (
    STATE_SPACING,
    States,
    cluster_labels,
    state_reliability,
)

MAX_ORDER = 12  # beyond it, equal poses lie closer than the search's rolls
IRREGULAR_ANGLES = (0.7, 1.9, 2.8)  # rad; only a round part is equal to itself after all of them
MIN_SOURCE_RELIABILITY = 0.7  # the reliability of a state that has to have a counterpart
MIN_TARGET_RELIABILITY = 0.15  # and that of a counterpart, which the light may not favour
MAX_EDGE_OFFSET = 1.5  # px across an edge
MIN_MATCH_COSINE = np.cos(np.radians(30.0))  # of a state and its counterpart
ARC_ANGLES = np.radians([12.0, 24.0, 36.0, 48.0])  # by which an arc about the axis has to go on
MAX_ARC_OFFSET = 0.6 * STATE_SPACING  # px from such an arc; a little over half its states' spacing
MIN_ASYMMETRY_STATES = 3  # in a row without a counterpart: 12 px, a small hole
MAX_UNMATCHED = 0.1  # of the source states
ICP_ITERATIONS = 12  # for the axis' position


def detect_symmetry(states: States, part: Part) -> Part:
    """Return the part with its highest symmetry and its box centered on the axis, or unchanged."""
    edges = states.subset(states.is_edge)
    source = edges.subset(state_reliability(edges) > MIN_SOURCE_RELIABILITY)
    target = edges.subset(state_reliability(edges) > MIN_TARGET_RELIABILITY)
    if part.symmetry != 1 or len(source.means) < 1 / MAX_UNMATCHED:
        return part
    tree = scipy.spatial.cKDTree(target.means)
    for order in (CONTINUOUS, *range(MAX_ORDER, 1, -1)):
        angles = _symmetry_angles(order)
        axis = _fit_axis(source, tree, angles)
        distinctive = (
            source.subset(~_on_arcs(source, target, tree, axis)) if order == CONTINUOUS else source
        )
        outliers = (_unmatched_points(distinctive, target, tree, axis, angle) for angle in angles)
        if all(_negligible(each, source) for each in outliers):
            return replace(part, symmetry=order, center=(axis.real, axis.imag, part.center[2]))
    return part


def _symmetry_angles(order: int) -> Floats:
    return (
        np.array(IRREGULAR_ANGLES)
        if order == CONTINUOUS
        else 2 * np.pi * np.arange(1, order) / order
    )


def _rotate_about(points: Floats, axis: complex, angle: float) -> Floats:
    flat = axis + (points[:, :2] @ [1, 1j] - axis) * np.exp(1j * angle)
    return np.column_stack([flat.real, flat.imag, points[:, 2]])


def _fit_axis(source: States, tree: scipy.spatial.cKDTree, angles: Floats) -> complex:
    """Return the axis' position as x + iy, by iterative closest points from the centroid."""
    axis = complex(source.means[:, :2].mean(axis=0) @ [1, 1j])
    angle = angles[np.cos(angles).argmin()]
    tangents = _rotate_about(source.tangents, 0j, angle)
    for _ in range(ICP_ITERATIONS):
        rotated = _rotate_about(source.means, axis, angle)
        gaps = tree.data[tree.query(rotated)[1]] - rotated
        # States lie anywhere along an edge, so only the gap across it tells.
        gaps -= np.sum(gaps * tangents, axis=1, keepdims=True) * tangents
        axis += complex((gaps[:, :2] @ [1, 1j]).mean() / (1 - np.exp(1j * angle)))
    return axis


def _on_arcs(states: States, target: States, tree: scipy.spatial.cKDTree, axis: complex) -> Flags:
    """Return which states lie on arcs about the axis: they fit any angle, even if partly unlit."""
    reach = MAX_ARC_OFFSET * target.resolution

    def continued(angles: Floats) -> Flags:
        gaps = [tree.query(_rotate_about(target.means, axis, angle))[0] for angle in angles]
        return np.asarray(np.max(gaps, axis=0) < reach)

    arcs = scipy.spatial.cKDTree(target.means[continued(ARC_ANGLES) | continued(-ARC_ANGLES)])
    return np.asarray(arcs.query(states.means)[0] < reach)


def _unmatched_points(
    states: States, target: States, tree: scipy.spatial.cKDTree, axis: complex, angle: float
) -> Floats:
    """Return the positions of the states that have no counterpart after the rotation."""
    points = _rotate_about(states.means, axis, angle)
    tangents = _rotate_about(states.tangents, 0j, angle)
    return np.asarray(states.means[~_has_counterpart(points, tangents, target, tree)])


def _negligible(outliers: Floats, source: States) -> bool:
    if len(outliers) > MAX_UNMATCHED * len(source.means):
        return False
    sizes = np.bincount(cluster_labels(outliers / source.resolution))
    return bool(sizes.max(initial=0) < MIN_ASYMMETRY_STATES)


def _has_counterpart(
    points: Floats, tangents: Floats, target: States, tree: scipy.spatial.cKDTree
) -> Flags:
    distances, near = tree.query(points, 4)
    along = np.einsum("nki,ni->nk", tree.data[near] - points[:, None], tangents)
    parallel = np.abs(np.einsum("nki,ni->nk", target.tangents[near], tangents)) > MIN_MATCH_COSINE
    close = distances < STATE_SPACING * target.resolution
    close &= distances**2 - along**2 < (MAX_EDGE_OFFSET * target.resolution) ** 2
    return np.asarray(np.any(parallel & close, axis=1))
