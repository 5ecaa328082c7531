"""The information that a fit's edges hold about its pose, which gives the covariance."""

import math

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.features.lookup import NORMAL_X, NORMAL_Y, WEIGHT, PackedFeatures
from statrec_ros.geometry.vectors import (
    pixel_gradient,
    subtract,
    transform_point,
)
from statrec_ros.jit.decorators import inline_kernel, kernel
from statrec_ros.jit.fast_math import padded_size
from statrec_ros.jit.simd import WIDTH, as_lanes, lane_sum, load, store
from statrec_ros.point_mixture.pose_assignment import (
    FIRST,
    STATE,
    Assignment,
    PackedMixture,
    VisibleStates,
    feature_range,
    responsibilities,
)
from statrec_ros.point_mixture.pose_refinement import (
    SCORING_BLUR,
    assess_pose,
    hessian_and_gradient,
    jacobian_row,
)

_SHARE, _PRECISION = 6, 7  # rows of sums, below those of the six parameters


def pose_information(scene: PackedFeatures, mixture: PackedMixture, pose: Floats) -> Floats:
    """Return the pose's information (6, 6) about the box's center, for independent features.

    The M step uses Q's Hessian, though the features hold less information where edges coincide.
    The sandwich estimate of the two allows for how far that can mislead.
    """
    fisher, hessian = _fisher_and_hessian(scene, mixture, pose)
    np.fill_diagonal(hessian, hessian.diagonal() * (1 + 1e-6) + 1e-9)  # a round part's roll is free
    return np.asarray(fisher @ np.linalg.solve(hessian, fisher))


@kernel
def _fisher_and_hessian(
    scene: PackedFeatures, mixture: PackedMixture, pose: Floats
) -> tuple[Floats, Floats]:
    visible, assignment, _ = assess_pose(scene, mixture, pose, SCORING_BLUR)
    hessian = hessian_and_gradient(scene, visible, pose, assignment)[0]
    return _fisher_information(scene, visible, pose, assignment), hessian


@kernel
def _fisher_information(
    scene: PackedFeatures, visible: VisibleStates, pose: Floats, assignment: Assignment
) -> Floats:
    """Return the Fisher information (6, 6) of the edge points, taken as independent.

    Q's Hessian would overstate it. Where a near and a far edge fall together, as the top and the
    foot of a wall do from above, Q counts both, and seems to know the tilt. The image shows one
    edge, so each point here moves as the mean of the states that share it.
    """
    first, last = feature_range(assignment)
    sums = np.zeros((8, padded_size(last - first) + WIDTH), np.float32)
    _sum_by_feature(scene, visible, pose, assignment, first, sums)
    rows, result = as_lanes(sums), np.zeros((6, 6))
    for block in range(rows.shape[1]):
        scale = math.sqrt(rows[_PRECISION, block]) / (rows[_SHARE, block] + 1e-12)
        for i in range(6):
            for j in range(i + 1):
                result[i, j] += lane_sum(rows[i, block] * scale * rows[j, block] * scale)
                result[j, i] = result[i, j]
    return result


@inline_kernel
def _sum_by_feature(
    scene: PackedFeatures,
    visible: VisibleStates,
    pose: Floats,
    assignment: Assignment,
    first: int,
    sums: Floats,
) -> None:
    """Sum each feature's Jacobian, responsibility and precision over the states that share it."""
    table, center = scene.table, transform_point(pose, visible.box.center)
    for run in range(assignment.run_count[0]):
        state, k = assignment.runs[run, STATE], assignment.runs[run, FIRST]
        point, (nx, ny) = (
            transform_point(pose, visible.means[:, state]),
            assignment.normals[:, state],
        )
        row = jacobian_row(
            subtract(point, center), pixel_gradient(scene.intrinsics, point, (nx, ny))
        )
        shares = responsibilities(assignment, run)
        signed = shares * (nx * load(table[NORMAL_X], k) + ny * load(table[NORMAL_Y], k))
        precisions = shares * load(table[WEIGHT], k) / assignment.variances[0, state]
        for i in range(8):
            added = signed * row[i] if i < 6 else shares if i == _SHARE else precisions
            store(sums[i], k - first, load(sums[i], k - first) + added)
