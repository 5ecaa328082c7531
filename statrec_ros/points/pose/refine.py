"""EM for a pose under the perspective camera.

The M step is a Gauss-Newton step. An edge's state constrains the pose only across the edge.
"""

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.compiled import kernel, routine
from statrec_ros.features.scene import Scene
from statrec_ros.geometry.vectors import minus, moved, pixel_gradient
from statrec_ros.lanes import WIDTH, as_lanes, blank, load
from statrec_ros.points.pose.assignment import Match, assign, state_axis
from statrec_ros.points.pose.body import VisibleStates
from statrec_ros.points.pose.gauss_newton import (
    GRADIENT,
    add_constraint,
    gauss_newton_step,
    jacobian_row,
    reduce_lanes,
)

MAX_COUNT_RATIO = 1.5  # times its weight, up to which a state's features count; more are clutter
DAMPING = 0.05  # against a step that moves the part's rim by 1 px, relative to one feature
MIN_STEP = 0.03  # of the blur; a step that moves the rim by less ends the steps at that blur


@kernel
def refine_pose(
    scene: Scene, visible: VisibleStates, pose: Floats, blur: float, steps: int, assignment: Match
) -> None:
    """Improve `pose` (camera_from_object) in place, by at most that many EM steps."""
    equations = np.empty((7, 6))
    for _ in range(steps):
        assign(scene, visible, pose, blur, assignment)
        _normal_equations(scene, visible, pose, assignment, equations)
        length2 = gauss_newton_step(equations, pose, visible.box, scene.intrinsics[0], DAMPING)
        if length2 < (MIN_STEP * blur) ** 2:
            break


@kernel
def hessian_and_gradient(
    scene: Scene, visible: VisibleStates, pose: Floats, assignment: Match
) -> tuple[Floats, Floats]:
    """Return Q's negated Hessian (6, 6) and its gradient (6,), for the E step in `assignment`."""
    equations = np.empty((7, 6))
    _normal_equations(scene, visible, pose, assignment, equations)
    for i in range(6):
        for j in range(i):
            equations[j, i] = equations[i, j]
    return equations[:GRADIENT], equations[GRADIENT]


@routine
def _normal_equations(
    scene: Scene, visible: VisibleStates, pose: Floats, assignment: Match, equations: Floats
) -> None:
    """Fill in Q's Hessian and gradient: D^-1 e, chained through the projection."""
    center, sums = moved(pose, visible.box.centre), blank(7, 6)
    for block in range(len(visible.weights) // WIDTH):
        at, point = block * WIDTH, moved(pose, as_lanes(visible.means)[:, block])
        nx = load(assignment.normals[0], at)
        ny = load(assignment.normals[1], at)
        found = load(assignment.found, at)
        count = min(found, MAX_COUNT_RATIO * load(assignment.expected, at))
        for axis in range(2):
            gradient = pixel_gradient(scene.intrinsics, point, state_axis(nx, ny, axis))
            offset = load(assignment.offsets[axis], at) / (found + 1e-12)
            binds = max(1 - 2 * axis * (nx * nx + ny * ny), 0)  # 0 along an edge, or else 1
            precision = count * binds / load(assignment.variances[axis], at)
            add_constraint(sums, jacobian_row(minus(point, center), gradient), offset, precision)
    reduce_lanes(sums, equations)
