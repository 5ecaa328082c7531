"""EM for a pose under the perspective camera.

The M step is a Gauss-Newton step on all six parameters: a shift of the part's centre and a turn
about it, both along the camera's axes. An edge's state constrains the pose only across the edge.
"""

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.compiled import formula, kernel
from statrec_ros.geometry.vectors import Triple, cross, moved, rotated, turned
from statrec_ros.points.assignment import Body, Match, Scene, assign, pixel_gradient
from statrec_ros.points.density import invert

SURPLUS = 1.5  # times its weight, up to which a state's features count; more are a rival's
STIFFNESS = 0.05  # against a step that moves the part's rim by 1 px, relative to one feature


@kernel
def refine(scene: Scene, body: Body, pose: Floats, blurs: Floats, match: Match) -> float:
    """Improve `pose` (camera_from_object) in place, by one EM step for each of `blurs`.

    Gives the log ratio before the last step.
    """
    hessian, gradient, log_ratio = np.empty((6, 6)), np.empty((2, 6)), -np.inf
    for blur in blurs:
        log_ratio = assign(scene, body, pose, blur, match)[0]
        _normal_equations(scene, body, pose, match, hessian, gradient)
        step(scene, body, pose, STIFFNESS, hessian, gradient)
    return log_ratio


@kernel
def curvature(scene: Scene, body: Body, pose: Floats, match: Match) -> tuple[Floats, Floats]:
    """Q's curvature (6, 6) and gradient (6,), for the E step in `match`."""
    hessian, gradient = np.empty((6, 6)), np.empty((2, 6))
    _normal_equations(scene, body, pose, match, hessian, gradient)
    _mirror(hessian)
    return hessian, gradient[0]


@formula
def _normal_equations(
    scene: Scene, body: Body, pose: Floats, match: Match, hessian: Floats, gradient: Floats
) -> None:
    """Q's curvature, and its gradient in `gradient[0]`: D^-1 e, chained through the projection."""
    centre = moved(pose, body.centre)
    clear(hessian, gradient)
    for state in range(len(match.found)):
        found = match.found[state]
        if not found:
            continue
        point = moved(pose, body.states.means[state])
        for axis in range(1 if match.normals[state, 0] or match.normals[state, 1] else 2):
            slope, offset = (
                pixel_gradient(scene, match, state, axis, point),
                match.offsets[state, axis] / found,
            )
            precision = min(found, SURPLUS * match.expected[state]) / match.variances[state, axis]
            add_constraint(point, centre, slope, offset, precision, hessian, gradient)


@formula
def _mirror(hessian: Floats) -> None:
    """Constraints fill only the lower half."""
    for i in range(6):
        for j in range(i):
            hessian[j, i] = hessian[i, j]


@formula
def clear(hessian: Floats, gradient: Floats) -> None:
    """Start the normal equations anew."""
    for i in range(6):
        gradient[0, i] = 0.0
        for j in range(6):
            hessian[i, j] = 0.0


@formula
def add_constraint(
    point: Triple, centre: Triple, slope: Triple, offset: float, precision: float,
    hessian: Floats, gradient: Floats,
) -> None:  # fmt: skip
    """Ask that a point's projection move by `offset` px along an axis; `slope` is its px per m."""
    turn = cross((point[0] - centre[0], point[1] - centre[1], point[2] - centre[2]), slope)
    row = slope + turn
    for i in range(6):
        weighted = precision * row[i]
        gradient[0, i] += weighted * offset
        for j in range(i + 1):
            hessian[i, j] += weighted * row[j]


@formula
def step(
    scene: Scene, body: Body, pose: Floats, stiffness: float, hessian: Floats, gradient: Floats
) -> None:
    """Move `pose` by a damped Gauss-Newton step."""
    centre, change = moved(pose, body.centre), gradient[1]
    rim = scene.intrinsics[0] * body.radius / max(centre[2], 1e-6)  # px
    damping = stiffness * (rim / body.radius) ** 2
    for i, lever in enumerate(
        (1.0, 1.0, body.radius / centre[2], body.radius, body.radius, body.radius)
    ):
        hessian[i, i] += damping * lever**2
    _mirror(hessian)
    invert(hessian)
    for i in range(6):
        change[i] = 0.0
        for j in range(6):
            change[i] += hessian[i, j] * gradient[0, j]
    move(pose, body.centre, change)


@formula
def move(pose: Floats, centre: Floats, change: Floats) -> None:
    """Apply the six parameters to `pose`, for a part with this centre in the object frame."""
    before = moved(pose, centre)
    for column in range(3):
        pose[0, column], pose[1, column], pose[2, column] = rotated(change[3:], pose[:, column])
    after = turned(pose, centre)
    for i in range(3):
        pose[i, 3] = before[i] + change[i] - after[i]
