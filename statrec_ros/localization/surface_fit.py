"""Fitting a pose to a range image alone: the states to its contours, the surface to its points."""

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.features.lookup import PackedFeatures
from statrec_ros.geometry.mesh import OrientedPoints
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.vectors import (
    dot,
    orthonormalize,
    project_pinhole,
    rotate_vector,
    subtract,
    transform_point,
)
from statrec_ros.jit.decorators import inline_kernel, kernel
from statrec_ros.localization.depth_statistics import depth_at
from statrec_ros.point_mixture.pose_assignment import (
    PackedBox,
    PackedMixture,
    assign,
    empty_assignment,
)
from statrec_ros.point_mixture.pose_refinement import (
    DAMPING,
    GRADIENT,
    add_constraint,
    gauss_newton_step,
    hessian_and_gradient,
    jacobian_row,
    visible_states,
)

BLURS = (2.5, 2.0, 1.5, 1.2, *[1.0] * 8)  # px at each step
REACH = 0.025  # box diagonals for each px of blur, within which a point of the surface is drawn
MIN_FACING = 0.3  # cosine; a sensor fails on steeper faces
POINT_WEIGHT = 2.0  # edge features that a point of the surface counts for


@kernel
def fit_to_ranges(
    scene: PackedFeatures,
    depth: Floats,
    mixture: PackedMixture,
    surface: OrientedPoints,
    pose: Pose,
) -> None:
    """Refine `pose` in place, by EM on the contours and point-to-plane ICP on the depth."""
    orthonormalize(pose)
    visible, equations = visible_states(mixture, pose), np.empty((7, 6))
    assignment = empty_assignment(scene, visible)
    for blur in BLURS:
        assign(scene, visible, pose, blur, assignment)
        hessian, gradient = hessian_and_gradient(scene, visible, pose, assignment)
        for i in range(6):
            equations[GRADIENT, i] = gradient[i]
            for j in range(6):
                equations[i, j] = hessian[i, j]
        _add_surface(scene, depth, surface, mixture.box, pose, blur, equations)
        gauss_newton_step(equations, pose, mixture.box, scene.intrinsics[0], DAMPING)


@inline_kernel
def _add_surface(
    scene: PackedFeatures, depth: Floats, surface: OrientedPoints, box: PackedBox, pose: Pose,
    blur: float, equations: Floats,
) -> None:  # fmt: skip
    """Each point meets the depth on its own line of sight, with Tukey's weight."""
    center, reach = transform_point(pose, box.center), REACH * blur * 2 * box.radius
    precision = POINT_WEIGHT * (scene.intrinsics[0] / center[2] / blur) ** 2
    for k in range(len(surface.points)):
        point = transform_point(pose, surface.points[k])
        normal = rotate_vector(pose, surface.normals[k])
        facing = dot(normal, point)
        gap = facing * (depth_at(depth, *project_pinhole(scene.intrinsics, point)) / point[2] - 1)
        if facing < -MIN_FACING * point[2] and abs(gap) < reach:
            row = jacobian_row(subtract(point, center), normal)
            add_constraint(equations, row, gap, precision * (1 - (gap / reach) ** 2) ** 2)
