"""EM for a pose under the perspective camera.

The M step is a Gauss-Newton step on all six parameters: a shift of the part's centre and a turn
about it, both along the camera's axes. An edge's state constrains the pose only across the edge.
"""

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.geometry.vectors import cross, moved, rotated, turned
from statrec_ros.points.assignment import Body, Match, Scene, assign, empty_match, pixel_gradient
from statrec_ros.points.density import invert
from statrec_ros.points.states import Visible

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
        _step(scene, body, pose, hessian, gradient)
    return log_ratio


@kernel
def refine_each(
    scene: Scene, bodies: Body, chosen: Integers, samples: int, poses: Floats, blurs: Floats
) -> Floats:
    """`refine` for many poses, each with the first `samples` states of its `chosen` aspect."""
    match, log_ratios = empty_match(samples, len(scene.features.weights)), np.empty(len(poses))
    means, covariances, tangents, weights = bodies.states
    for i, a in enumerate(chosen):
        heavier = weights[a, :samples] * (weights.shape[1] / samples)
        states = Visible(
            means[a, :samples], covariances[a, :samples], tangents[a, :samples], heavier
        )
        body = Body(states, bodies.centre, bodies.radius, bodies.resolution)
        log_ratios[i] = refine(scene, body, poses[i], blurs, match)
    return log_ratios


@kernel
def curvature(scene: Scene, body: Body, pose: Floats, match: Match) -> tuple[Floats, Floats]:
    """Q's curvature (6, 6) and gradient (6,), for the E step in `match`."""
    hessian, gradient = np.empty((6, 6)), np.empty((2, 6))
    _normal_equations(scene, body, pose, match, hessian, gradient)
    return hessian, gradient[0]


@formula
def _normal_equations(
    scene: Scene, body: Body, pose: Floats, match: Match, hessian: Floats, gradient: Floats
) -> None:
    """Q's curvature, and its gradient in `gradient[0]`: D^-1 e, chained through the projection."""
    centre, row = moved(pose, body.centre), gradient[1]
    for i in range(6):
        gradient[0, i] = 0.0
        for j in range(6):
            hessian[i, j] = 0.0
    for state in range(len(match.found)):
        found = match.found[state]
        if not found:
            continue
        point = moved(pose, body.states.means[state])
        arm = (point[0] - centre[0], point[1] - centre[1], point[2] - centre[2])
        for axis in range(1 if match.normals[state, 0] or match.normals[state, 1] else 2):
            shift = pixel_gradient(scene, match, state, axis, point)
            row[0], row[1], row[2] = shift
            row[3], row[4], row[5] = cross(arm, shift)
            weight = min(found, SURPLUS * match.expected[state]) / match.variances[state, axis]
            for i in range(6):
                gradient[0, i] += weight * row[i] * match.offsets[state, axis] / found
                for j in range(6):
                    hessian[i, j] += weight * row[i] * row[j]


@formula
def _step(scene: Scene, body: Body, pose: Floats, hessian: Floats, gradient: Floats) -> None:
    """Move `pose` by a damped Gauss-Newton step."""
    centre, step = moved(pose, body.centre), gradient[1]
    rim = scene.intrinsics[0] * body.radius / max(centre[2], 1e-6)  # px
    damping = STIFFNESS * (rim / body.radius) ** 2
    for i, lever in enumerate(
        (1.0, 1.0, body.radius / centre[2], body.radius, body.radius, body.radius)
    ):
        hessian[i, i] += damping * lever**2
    invert(hessian)
    for i in range(6):
        step[i] = 0.0
        for j in range(6):
            step[i] += hessian[i, j] * gradient[0, j]
    for column in range(3):
        pose[0, column], pose[1, column], pose[2, column] = rotated(step[3:], pose[:, column])
    after = turned(pose, body.centre)
    for i in range(3):
        pose[i, 3] = centre[i] + step[i] - after[i]
