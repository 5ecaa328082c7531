"""Vector algebra in three dimensions, in forms that kernels can call without allocating.

The components are numbers or SIMD vectors.
"""

import math

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.camera import Intrinsics
from statrec_ros.jit.decorators import inline_kernel, kernel

Triple = tuple[float, float, float]
Vector = Floats | Triple


def unit_vectors(vectors: Floats) -> Floats:
    """Return each vector (..., D) scaled to length 1. Zero stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-30)


@inline_kernel
def dot(a: Vector, b: Vector) -> float:
    """Return the dot product of the first three components."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline_kernel
def cross(a: Vector, b: Vector) -> Triple:
    """Return the cross product."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline_kernel
def rotate_vector(matrix: Floats, v: Vector) -> Triple:
    """Return the product of a matrix's upper left 3x3 block with a vector."""
    return (
        matrix[0, 0] * v[0] + matrix[0, 1] * v[1] + matrix[0, 2] * v[2],
        matrix[1, 0] * v[0] + matrix[1, 1] * v[1] + matrix[1, 2] * v[2],
        matrix[2, 0] * v[0] + matrix[2, 1] * v[1] + matrix[2, 2] * v[2],
    )


@inline_kernel
def transform_point(matrix: Floats, point: Vector) -> Triple:
    """Return the product of a pose, or of a 3x4 projection, with a point."""
    x, y, z = rotate_vector(matrix, point)
    return x + matrix[0, 3], y + matrix[1, 3], z + matrix[2, 3]


@inline_kernel
def project(projection: Floats, point: Vector) -> tuple[float, float]:
    """Return a point's pixel under a 3x4 projection. Nothing guards against points behind it."""
    x, y, z = transform_point(projection, point)
    return x / z, y / z


@inline_kernel
def project_pinhole(camera: Intrinsics, point: Vector) -> tuple[float, float]:
    """Return the pixel of a point in a pinhole's frame. One behind it goes far out of the image."""
    inv_z = 1 / max(point[2], 1e-6)
    return camera[0] * point[0] * inv_z + camera[2], camera[1] * point[1] * inv_z + camera[3]


@inline_kernel
def pixel_gradient(camera: Intrinsics, point: Vector, axis: tuple[float, float]) -> Triple:
    """Return the gradient, by a point's position, of its pixel along an axis in the image."""
    inv_z = 1 / max(point[2], 1e-6)
    gx, gy = axis[0] * camera[0] * inv_z, axis[1] * camera[1] * inv_z
    return gx, gy, -(gx * point[0] + gy * point[1]) * inv_z


@inline_kernel
def point_bounds(points: Floats) -> tuple[float, float, float, float]:
    """Return the minimum x and y of points (N, 2), then the maximum; zeros if there are none."""
    left, top = right, bottom = (points[0, 0], points[0, 1]) if len(points) else (0.0, 0.0)
    for k in range(len(points)):
        left, right = min(left, points[k, 0]), max(right, points[k, 0])
        top, bottom = min(top, points[k, 1]), max(bottom, points[k, 1])
    return left, top, right, bottom


@inline_kernel
def copy_pose(source: Floats, pose: Floats) -> None:
    """Overwrite `pose`, without the checks and the buffer of a slice's assignment."""
    for i in range(4):
        for j in range(4):
            pose[i, j] = source[i, j]


@inline_kernel
def orthonormalize(pose: Floats) -> None:
    """Make a rotation that has been through single precision orthonormal again (Gram-Schmidt)."""
    for i in range(3):
        for j in range(i + 1):
            overlap = dot(pose[i], pose[j])
            factor = overlap if j < i else 1 - 1 / math.sqrt(overlap)
            for k in range(3):
                pose[i, k] -= factor * pose[j, k]


@inline_kernel
def subtract(a: Vector, b: Vector) -> Triple:
    """Return the difference a - b."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline_kernel
def cayley_rotate(rotvec: Vector, v: Vector) -> Triple:
    """Return `v` rotated about `rotvec` by 2 atan(|rotvec| / 2), or |rotvec| if that is small.

    This is Cayley's form, which is exactly a rotation and needs no trigonometry.
    """
    once = cross(rotvec, v)
    twice, factor = cross(rotvec, once), 1 / (1 + 0.25 * dot(rotvec, rotvec))
    return (
        v[0] + factor * (once[0] + 0.5 * twice[0]),
        v[1] + factor * (once[1] + 0.5 * twice[1]),
        v[2] + factor * (once[2] + 0.5 * twice[2]),
    )


@inline_kernel
def cayley_to_ray(ray: Vector) -> Triple:
    """Return the smallest rotation from the z axis to a ray, as `cayley_rotate` takes it."""
    factor = 2 / (math.sqrt(dot(ray, ray)) + ray[2])
    return -factor * ray[1], factor * ray[0], 0.0


@kernel
def rotation_to_z(ray: Floats) -> Floats:
    """Return the smallest rotation (3, 3) that takes a ray to the z axis."""
    rows, rotvec = np.eye(3), cayley_to_ray(ray)
    for i in range(3):
        rows[i, 0], rows[i, 1], rows[i, 2] = cayley_rotate(rotvec, rows[i])
    return rows
