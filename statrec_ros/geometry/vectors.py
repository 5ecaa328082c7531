"""Vector algebra in three dimensions, in forms that kernels can call without allocating."""

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.compiled import formula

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
    """The pixel of a point under a 3x4 projection."""
    x, y, z = moved(projection, point)
    return x / z, y / z


@formula
def rotated(turn: Vector, v: Vector) -> Triple:
    """`v` after the rotation whose axis times angle is `turn` (Rodrigues' formula)."""
    angle = max(np.sqrt(dot(turn, turn)), 1e-12)
    once = cross(turn, v)
    twice = cross(turn, once)
    a, b = np.sin(angle) / angle, 2 * (np.sin(angle / 2) / angle) ** 2
    return (
        v[0] + a * once[0] + b * twice[0],
        v[1] + a * once[1] + b * twice[1],
        v[2] + a * once[2] + b * twice[2],
    )
