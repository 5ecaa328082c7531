"""Vector algebra in three dimensions, in forms that kernels can call without allocating.

The components are numbers or lanes.
"""

import math

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.compiled import formula
from statrec_ros.geometry.camera import Intrinsics

Triple = tuple[float, float, float]
Vector = Floats | Triple


def unit(vectors: Floats) -> Floats:
    """Each vector (..., D) scaled to length 1. Zero stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


@formula
def dot(a: Vector, b: Vector) -> float:
    """The scalar product of the first three components."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@formula
def cross(a: Vector, b: Vector) -> Triple:
    """The vector product."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@formula
def turned(matrix: Floats, v: Vector) -> Triple:
    """The product of a matrix's upper left 3x3 block with a vector."""
    return (
        matrix[0, 0] * v[0] + matrix[0, 1] * v[1] + matrix[0, 2] * v[2],
        matrix[1, 0] * v[0] + matrix[1, 1] * v[1] + matrix[1, 2] * v[2],
        matrix[2, 0] * v[0] + matrix[2, 1] * v[1] + matrix[2, 2] * v[2],
    )


@formula
def moved(matrix: Floats, point: Vector) -> Triple:
    """The product of a pose, or a 3x4 projection, with a point."""
    x, y, z = turned(matrix, point)
    return x + matrix[0, 3], y + matrix[1, 3], z + matrix[2, 3]


@formula
def project(projection: Floats, point: Vector) -> tuple[float, float]:
    """The pixel of a point under a 3x4 projection, which has to see it: there is no guard."""
    x, y, z = moved(projection, point)
    return x / z, y / z


@formula
def pixel_of(camera: Intrinsics, point: Vector) -> tuple[float, float]:
    """The pixel of a point in a pinhole camera's frame. One behind it goes far out of the image."""
    nearness = 1 / max(point[2], 1e-6)
    return camera[0] * point[0] * nearness + camera[2], camera[1] * point[1] * nearness + camera[3]


@formula
def pixel_gradient(camera: Intrinsics, point: Vector, axis: tuple[float, float]) -> Triple:
    """How a point's pixel moves along an axis in the image, as the point moves in space."""
    nearness = 1 / max(point[2], 1e-6)
    gx, gy = axis[0] * camera[0] * nearness, axis[1] * camera[1] * nearness
    return gx, gy, -(gx * point[0] + gy * point[1]) * nearness


@formula
def copy_pose(source: Floats, pose: Floats) -> None:
    """Overwrite `pose`, without the checks and the buffer of a slice's assignment."""
    for i in range(4):
        for j in range(4):
            pose[i, j] = source[i, j]


@formula
def square_up(pose: Floats) -> None:
    """Make a rotation that has been through single precision exact again (Gram-Schmidt)."""
    for i in range(3):
        for j in range(i + 1):
            overlap = dot(pose[i], pose[j])
            share = overlap if j < i else 1 - 1 / math.sqrt(overlap)
            for k in range(3):
                pose[i, k] -= share * pose[j, k]


@formula
def minus(a: Vector, b: Vector) -> Triple:
    """The difference."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@formula
def rotated(turn: Vector, v: Vector) -> Triple:
    """`v` after the rotation about `turn` by 2 atan(|turn| / 2): for small turns, by |turn|.

    This is Cayley's form, which is exactly a rotation and needs no trigonometry.
    """
    once = cross(turn, v)
    twice, share = cross(turn, once), 1 / (1 + 0.25 * dot(turn, turn))
    return (
        v[0] + share * (once[0] + 0.5 * twice[0]),
        v[1] + share * (once[1] + 0.5 * twice[1]),
        v[2] + share * (once[2] + 0.5 * twice[2]),
    )


@formula
def turn_to(ray: Vector) -> Triple:
    """The least turn, as `rotated` takes it, from the z axis to a ray."""
    share = 2 / (math.sqrt(dot(ray, ray)) + ray[2])
    return -share * ray[1], share * ray[0], 0.0
