"""A state's emission density, and its gradients (section 5 of the paper).

A state is a Gaussian N(mu, Sigma) in model space. Seen through an affine map o = R c + t, it
emits features from N(R mu + t, D), with D = R Sigma R^T + noise I. The dimensions of model and
feature are free. With e = o - R mu - t, every gradient is made of D^-1 e and the precision D^-1.
"""

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.vectors import Vector, dot
from statrec_ros.jit.decorators import inline_kernel
from statrec_ros.jit.fast_math import square
from statrec_ros.jit.simd import Lanes

DIRECTION_SIGMA = 0.2  # rad between an edge point's direction and its state's
DIRECTION_SIGMA_PER_BLUR = 0.025  # rad more, for each px of blur in its position


@inline_kernel
def emission(
    residual: Floats, matrix: Floats, covariance: Floats, noise: float, precision: Floats
) -> float:
    """Return the emission density N(e | 0, D) of the residual e. Leaves D^-1 in `precision`."""
    size, model_size = matrix.shape
    for i in range(size):
        for j in range(i + 1):
            total = noise if i == j else 0.0
            for a in range(model_size):
                for b in range(model_size):
                    total += matrix[i, a] * covariance[a, b] * matrix[j, b]
            precision[i, j] = precision[j, i] = total
    determinant = invert(precision)
    distance2 = mahalanobis2(residual, precision)
    return float(np.exp(-0.5 * distance2) / np.sqrt(determinant * (2 * np.pi) ** size))


@inline_kernel
def mahalanobis2(residual: Lanes, precision: Floats) -> Lanes:
    """Return the squared Mahalanobis distance e^T D^-1 e, for scalars or for SIMD lanes."""
    distance2 = 0.0
    for i in range(len(residual)):
        for j in range(len(residual)):
            distance2 += residual[i] * precision[i, j] * residual[j]
    return distance2


@inline_kernel
def invert(matrix: Floats) -> float:
    """Invert a small positive definite matrix in place (Gauss-Jordan); return its determinant."""
    determinant = 1.0
    for p in range(len(matrix)):
        pivot = matrix[p, p]
        determinant *= pivot
        matrix[p, p] = 1.0
        for j in range(len(matrix)):
            matrix[p, j] *= 1 / pivot
        for i in range(len(matrix)):
            if i != p:
                factor, matrix[i, p] = matrix[i, p], 0.0
                for j in range(len(matrix)):
                    matrix[i, j] -= factor * matrix[p, j]
    return determinant


def affine_gradients(
    feature: Floats, matrix: Floats, offset: Floats, mean: Floats, covariance: Floats, noise: float
) -> tuple[Floats, Floats]:
    """Return the gradients of the log emission density with respect to R and t (section 5.2)."""
    residual, precision = feature - matrix @ mean - offset, np.empty((len(matrix), len(matrix)))
    emission(residual, matrix, covariance, noise, precision)
    gradient = precision @ residual
    by_spread = (np.outer(gradient, gradient) - precision) @ matrix @ covariance
    return by_spread + np.outer(gradient, mean), gradient


@inline_kernel
def direction_sine2(tangent: Vector, ray: Vector, plane: Vector) -> float:
    """Return the squared sine of the angle between a tangent and an edge, as seen along `ray`."""
    return dot(tangent, plane) ** 2 / max(1 - dot(tangent, ray) ** 2, 1e-6)


@inline_kernel
def direction_sigma(blur: float) -> float:
    """Return the standard deviation of an edge's direction, at a positional blur in px."""
    return DIRECTION_SIGMA + DIRECTION_SIGMA_PER_BLUR * blur


@inline_kernel
def direction_peak(sigma: float) -> float:
    """Return the peak density of an edge's direction, relative to a uniform direction."""
    return float(np.sqrt(np.pi / 2) / sigma)


@inline_kernel
def log_direction_ratio(sine2: float, sigma: float) -> float:
    """Return the log density of an edge's direction about its state's, relative to uniform."""
    return float(np.log(direction_peak(sigma)) - 0.5 * sine2 / sigma**2)


@inline_kernel
def gaussian_approx(distance2: float) -> float:
    """Return approximately exp(-distance2 / 2), at a fraction of its cost."""
    return square(square(max(1 - distance2 * 0.125, 0.0)))
