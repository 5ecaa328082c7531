"""How much a fit's features say about its pose."""

import math

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.compiled import formula, kernel
from statrec_ros.features.scene import NORMAL_X, NORMAL_Y, WEIGHT, Scene
from statrec_ros.geometry.vectors import minus, moved, pixel_gradient
from statrec_ros.lanes import WIDTH, as_lanes, load, store, total
from statrec_ros.points.pose.assignment import Match, assign, empty_match, responsibilities
from statrec_ros.points.pose.body import Body, Stock
from statrec_ros.points.pose.fitting import JUDGING_BLUR, seen_at
from statrec_ros.points.pose.gauss_newton import sensitivity
from statrec_ros.points.pose.refine import curvature
from statrec_ros.quick import padded

_SHARE, _PRECISION = 6, 7  # rows of sums, below those of the six parameters


def information(scene: Scene, stock: Stock, pose: Floats) -> Floats:
    """(6, 6) about the box's centre, as if features were independent.

    The M step pulls with Q's curvature, though the features hold less information where edges
    coincide. The sandwich of the two allows for how far that pull can mislead.
    """
    held, pulled = _held_and_pulled(scene, stock, pose)
    np.fill_diagonal(pulled, pulled.diagonal() * (1 + 1e-6) + 1e-9)  # a round part's turn is free
    return np.asarray(held @ np.linalg.solve(pulled, held))


@kernel
def _held_and_pulled(scene: Scene, stock: Stock, pose: Floats) -> tuple[Floats, Floats]:
    body = seen_at(stock, pose)
    match = empty_match(scene, body)
    assign(scene, body, pose, JUDGING_BLUR, match)
    return _held(scene, body, pose, match), curvature(scene, body, pose, match)[0]


@kernel
def _held(scene: Scene, body: Body, pose: Floats, match: Match) -> Floats:
    """The Fisher information (6, 6) of the edge points, taken as independent.

    Q's curvature would overstate it. Where a near and a far edge fall together, as the top and the
    foot of a wall do from above, Q counts both, and seems to know the tilt. The image shows one
    edge, so each point here moves as the mean of the states that share it.
    """
    first, last = len(match.totals), 0
    for run in range(match.runs[-1]):
        first, last = min(first, match.firsts[run]), max(last, match.firsts[run])
    sums = np.zeros((8, padded(max(last - first, 0)) + WIDTH), np.float32)
    _sum_by_feature(scene, body, pose, match, first, sums)
    rows, result = as_lanes(sums), np.zeros((6, 6))
    for block in range(rows.shape[1]):
        scale = math.sqrt(rows[_PRECISION, block]) / (rows[_SHARE, block] + 1e-12)
        for i in range(6):
            for j in range(i + 1):
                result[i, j] += total(rows[i, block] * scale * rows[j, block] * scale)
                result[j, i] = result[i, j]
    return result


@formula
def _sum_by_feature(
    scene: Scene, body: Body, pose: Floats, match: Match, first: int, sums: Floats
) -> None:
    """Each feature's sensitivity, share and precision, summed over the states that share it."""
    table, centre = scene.table, moved(pose, body.box.centre)
    for state in range(len(body.weights)):
        point, (nx, ny) = moved(pose, body.means[:, state]), match.normals[:, state]
        row = sensitivity(minus(point, centre), pixel_gradient(scene.intrinsics, point, (nx, ny)))
        for run in range(match.runs[state], match.runs[state + 1]):
            k, shares = match.firsts[run], responsibilities(match, run)
            signed = shares * (nx * load(table[NORMAL_X], k) + ny * load(table[NORMAL_Y], k))
            precisions = shares * load(table[WEIGHT], k) / match.variances[0, state]
            for i in range(8):
                added = signed * row[i] if i < 6 else shares if i == _SHARE else precisions
                store(sums[i], k - first, load(sums[i], k - first) + added)
