"""Symmetry about an upright axis that the user did not declare, from the learned states."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.part import CONTINUOUS, Part
from statrec_ros.points.learning.firmness import FIRM, firmness
from statrec_ros.points.learning.grouping import groups_of
from statrec_ros.points.states import SPACING, States

HIGHEST_ORDER = 12  # beyond it, equal poses lie closer than the search's rolls
ODD_TURNS = (0.7, 1.9, 2.8)  # rad; only a round part is equal to itself after all of them
SURE = 0.7  # the firmness of a state that has to have a counterpart
FAINT = 0.15  # and that of a counterpart, which the light may not favour
OFF_EDGE = 1.5  # px across an edge
SAME_TANGENT = np.cos(np.radians(30.0))  # of a state and its counterpart
ARC = np.radians([12.0, 24.0, 36.0, 48.0])  # turns after which an arc round the axis still goes on
ON_ARC = 0.6 * SPACING  # px from such an arc; a little over half its states' spacing
LEAST_FEATURE = 3  # states in a row without a counterpart make a feature: 12 px, a small hole
MOST_STRAYS = 0.1  # of the sure states
AXIS_STEPS = 12  # of closest points, for the axis' place


def with_found_symmetry(states: States, part: Part) -> Part:
    """The part with its highest symmetry, and its box centred on the axis; or else as it is."""
    edges = states.subset(states.is_edge)
    sure, faint = (edges.subset(firmness(edges) > least) for least in (SURE, FAINT))
    if part.symmetry != 1 or len(sure.means) < 1 / MOST_STRAYS:
        return part
    tree = scipy.spatial.cKDTree(faint.means)
    for order in (CONTINUOUS, *range(HIGHEST_ORDER, 1, -1)):
        turns = _turns(order)
        axis = _axis(sure, tree, turns)
        telling = sure.subset(~_circling(sure, faint, tree, axis)) if order == CONTINUOUS else sure
        strays = (_strays(telling, faint, tree, axis, turn) for turn in turns)
        if all(_negligible(each, sure) for each in strays):
            return replace(part, symmetry=order, center=(axis.real, axis.imag, part.center[2]))
    return part


def symmetry_axis(states: States, part: Part) -> tuple[float, float] | None:
    """Where the axis of the part's symmetry stands, be that declared or found. None without one."""
    if part.symmetry == 1:
        found = with_found_symmetry(states, part)
        return None if found.symmetry == 1 else found.center[:2]
    firm = states.subset(states.is_edge & (firmness(states) > FIRM))
    if not len(firm.means):
        return None
    axis = _axis(firm, scipy.spatial.cKDTree(firm.means), _turns(part.symmetry))
    return axis.real, axis.imag


def _turns(order: int) -> Floats:
    return np.array(ODD_TURNS) if order == CONTINUOUS else 2 * np.pi * np.arange(1, order) / order


def _turned(points: Floats, axis: complex, turn: float) -> Floats:
    flat = axis + (points[:, :2] @ [1, 1j] - axis) * np.exp(1j * turn)
    return np.column_stack([flat.real, flat.imag, points[:, 2]])


def _axis(sure: States, tree: scipy.spatial.cKDTree, turns: Floats) -> complex:
    """Where the axis would stand, as x + iy: by closest points, from the states' centroid."""
    axis, turn = complex(sure.means[:, :2].mean(axis=0) @ [1, 1j]), turns[np.cos(turns).argmin()]
    tangents = _turned(sure.tangents, 0j, turn)
    for _ in range(AXIS_STEPS):
        turned = _turned(sure.means, axis, turn)
        gaps = tree.data[tree.query(turned)[1]] - turned
        # States lie anywhere along an edge, so only the gap across it tells.
        gaps -= np.sum(gaps * tangents, axis=1, keepdims=True) * tangents
        axis += complex((gaps[:, :2] @ [1, 1j]).mean() / (1 - np.exp(1j * turn)))
    return axis


def _circling(states: States, faint: States, tree: scipy.spatial.cKDTree, axis: complex) -> Flags:
    """The states on arcs round the axis, which fit any turn though the light shows only some."""
    reach = ON_ARC * faint.resolution

    def continued(turns: Floats) -> Flags:
        gaps = [tree.query(_turned(faint.means, axis, turn))[0] for turn in turns]
        return np.asarray(np.max(gaps, axis=0) < reach)

    arcs = scipy.spatial.cKDTree(faint.means[continued(ARC) | continued(-ARC)])
    return np.asarray(arcs.query(states.means)[0] < reach)


def _strays(
    states: States, faint: States, tree: scipy.spatial.cKDTree, axis: complex, turn: float
) -> Floats:
    """The places of the states that have no counterpart after the turn."""
    points, tangents = _turned(states.means, axis, turn), _turned(states.tangents, 0j, turn)
    return np.asarray(states.means[~_has_counterpart(points, tangents, faint, tree)])


def _negligible(strays: Floats, sure: States) -> bool:
    few = len(strays) <= MOST_STRAYS * len(sure.means)
    return few and np.bincount(groups_of(strays / sure.resolution)).max(initial=0) < LEAST_FEATURE


def _has_counterpart(
    points: Floats, tangents: Floats, faint: States, tree: scipy.spatial.cKDTree
) -> Flags:
    distances, near = tree.query(points, 4)
    along = np.einsum("nki,ni->nk", tree.data[near] - points[:, None], tangents)
    parallel = np.abs(np.einsum("nki,ni->nk", faint.tangents[near], tangents)) > SAME_TANGENT
    close = (distances < SPACING * faint.resolution) & (
        distances**2 - along**2 < (OFF_EDGE * faint.resolution) ** 2
    )
    return np.asarray(np.any(parallel & close, axis=1))
