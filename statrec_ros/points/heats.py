"""A quick EM for the hundreds of poses that a search proposes.

Each of an aspect's few states considers only the nearest edge point, which a table gives. That is
twenty times as fast as the full E step, and good to about a pixel.
"""

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.features.nearest import nearest
from statrec_ros.geometry.vectors import moved, project, turned
from statrec_ros.points.assignment import SPREAD_ANGLE, Body, Scene
from statrec_ros.points.density import DIRECTION_SIGMA, bump, log_direction_ratio
from statrec_ros.points.refine import add_constraint, clear, step

STIFFNESS = 0.0005  # as in `refine`, but for each expected feature
LEAST_BLUR = 0.9  # px


@kernel
def run_heat(
    scene: Scene,
    table: Integers,
    bodies: Body,
    sights: Floats, samples: int,
    poses: Floats, blurs: Floats,
) -> tuple[Floats, Floats, Integers]:  # fmt: skip
    """Improve `poses` in place, each with the first `samples` states of its nearest aspect.

    `sights` (A, 3) are the aspects' lines of sight, and `blurs` shares of the box's apparent
    diagonal. Gives each pose's gain before the last step, its expected features and its aspect.
    """
    gains, expected = np.empty(len(poses)), np.empty(len(poses))
    aspects = np.empty(len(poses), np.int64)
    hessian, gradient = np.empty((6, 6)), np.empty((2, 6))
    for i in range(len(poses)):
        aspect = aspects[i] = _nearest_aspect(sights, poses[i], bodies.centre)
        for share in blurs:
            scale = scene.intrinsics[0] / max(moved(poses[i], bodies.centre)[2], bodies.radius)
            blur = max(share * 2 * bodies.radius * scale, LEAST_BLUR)
            weight = bodies.states.weights[aspect, 0] * bodies.resolution * scale
            expected[i] = weight * bodies.states.weights.shape[1]
            gains[i] = _expect(
                scene,
                table,
                bodies,
                aspect,
                samples,
                expected[i] / samples,
                poses[i],
                blur,
                hessian,
                gradient,
            )
            step(scene, bodies, poses[i], STIFFNESS * expected[i] / blur**2, hessian, gradient)
    return gains, expected, aspects


@kernel
def projected(points: Floats, aspects: Integers, projections: Floats) -> Floats:
    """The pixels (N, P, 2) of each aspect's `points` (A, P, 3) under its projection (N, 3, 4)."""
    pixels = np.empty((len(aspects), points.shape[1], 2))
    for i, aspect in enumerate(aspects):
        for p in range(points.shape[1]):
            pixels[i, p, 0], pixels[i, p, 1] = project(projections[i], points[aspect, p])
    return pixels


@formula
def _nearest_aspect(sights: Floats, pose: Floats, centre: Floats) -> int:
    x, y, z = moved(pose, centre)
    a, b, c = turned(pose.T, (x, y, z))
    best, top = 0, -np.inf
    for aspect in range(len(sights)):
        cosine = a * sights[aspect, 0] + b * sights[aspect, 1] + c * sights[aspect, 2]
        if cosine > top:
            best, top = aspect, cosine
    return best


@formula
def _expect(
    scene: Scene, table: Integers, bodies: Body, aspect: int, samples: int, weight: float,
    pose: Floats, blur: float, hessian: Floats, gradient: Floats,
) -> float:  # fmt: skip
    """Fill the normal equations. Gives the gain: the mean log(1 + state's density / clutter's)."""
    features, (fx, fy, cx, cy) = scene.features, scene.intrinsics
    centre, sigma = moved(pose, bodies.centre), DIRECTION_SIGMA + SPREAD_ANGLE * blur
    peak = np.exp(log_direction_ratio(0.0, sigma)) / (np.sqrt(2 * np.pi) * blur)
    clear(hessian, gradient)
    product = 1.0
    for state in range(samples):
        point = moved(pose, bodies.states.means[aspect, state])
        tangent, nearness = turned(pose, bodies.states.tangents[aspect, state]), 1 / point[2]
        u, v = point[0] * nearness, point[1] * nearness
        tx, ty = tangent[0] - tangent[2] * u, tangent[1] - tangent[2] * v
        k = nearest(table, fx * u + cx, fy * v + cy, ty, -tx)
        if k < 0:
            continue
        nx, ny = features.normals[k, 0], features.normals[k, 1]
        offset = nx * (features.points[k, 0] - fx * u - cx) + ny * (
            features.points[k, 1] - fy * v - cy
        )
        sine2 = (nx * tx + ny * ty) ** 2 / (tx * tx + ty * ty + 1e-12)
        ratio = peak * bump((offset / blur) ** 2 + sine2 / sigma**2) / features.clutter[k]
        ratio *= min(features.weights[k], 1.0)
        product *= 1 + ratio
        gx, gy = nx * fx * nearness, ny * fy * nearness
        precision = weight * ratio / (1 + ratio) / blur**2
        add_constraint(
            point, centre, (gx, gy, -gx * u - gy * v), offset, precision, hessian, gradient
        )
    return float(np.log(product)) / samples
