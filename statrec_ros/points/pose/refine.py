"""EM for a pose under the perspective camera.

The M step is a Gauss-Newton step. An edge's state constrains the pose only across the edge.
"""

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.compiled import kernel, routine
from statrec_ros.features.scene import Scene
from statrec_ros.geometry.vectors import minus, moved, pixel_gradient
from statrec_ros.lanes import WIDTH, as_lanes, blank, load
from statrec_ros.points.pose.assignment import Match, assign, axis_of
from statrec_ros.points.pose.body import Body
from statrec_ros.points.pose.gauss_newton import GRADIENT, add_constraint, add_up, sensitivity, step

SURPLUS = 1.5  # times its weight, up to which a state's features count; more are a rival's
STIFFNESS = 0.05  # against a step that moves the part's rim by 1 px, relative to one feature
SETTLED = 0.03  # of the blur; a step that moves the rim by less ends the steps at that blur


@kernel
def refine(scene: Scene, body: Body, pose: Floats, blur: float, steps: int, match: Match) -> None:
    """Improve `pose` (camera_from_object) in place, by at most that many EM steps."""
    equations = np.empty((7, 6))
    for _ in range(steps):
        assign(scene, body, pose, blur, match)
        _normal_equations(scene, body, pose, match, equations)
        if step(equations, pose, body.box, scene.intrinsics[0], STIFFNESS) < (SETTLED * blur) ** 2:
            break


@kernel
def curvature(scene: Scene, body: Body, pose: Floats, match: Match) -> tuple[Floats, Floats]:
    """Q's curvature (6, 6) and gradient (6,), for the E step in `match`."""
    equations = np.empty((7, 6))
    _normal_equations(scene, body, pose, match, equations)
    for i in range(6):
        for j in range(i):
            equations[j, i] = equations[i, j]
    return equations[:GRADIENT], equations[GRADIENT]


@routine
def _normal_equations(
    scene: Scene, body: Body, pose: Floats, match: Match, equations: Floats
) -> None:
    """Q's curvature and gradient: D^-1 e, chained through the projection."""
    centre, sums = moved(pose, body.box.centre), blank(7, 6)
    for block in range(len(body.weights) // WIDTH):
        at, point = block * WIDTH, moved(pose, as_lanes(body.means)[:, block])
        nx = load(match.normals[0], at)
        ny = load(match.normals[1], at)
        found = load(match.found, at)
        count = min(found, SURPLUS * load(match.expected, at))
        for axis in range(2):
            slope = pixel_gradient(scene.intrinsics, point, axis_of(nx, ny, axis))
            offset = load(match.offsets[axis], at) / (found + 1e-12)
            binds = max(1 - 2 * axis * (nx * nx + ny * ny), 0)  # 0 along an edge, or else 1
            precision = count * binds / load(match.variances[axis], at)
            add_constraint(sums, sensitivity(minus(point, centre), slope), offset, precision)
    add_up(sums, equations)
