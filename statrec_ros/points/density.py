"""A state's emission density, and its gradients (section 5 of the paper).

A state is a Gaussian N(mu, Sigma) in model space. Seen through an affine map o = R c + t, it emits
features from N(R mu + t, D), with D = R Sigma R^T + noise I. The dimensions of model and feature
are free. With e = o - R mu - t, every gradient is made of the pull D^-1 e and the precision D^-1.
"""

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.compiled import formula
from statrec_ros.geometry.vectors import Vector, dot
from statrec_ros.lanes import Lanes
from statrec_ros.quick import square

DIRECTION_SIGMA = 0.2  # rad between an edge point's direction and its state's
SPREAD_ANGLE = 0.025  # rad of doubt in an edge's direction, for each px of doubt in its place


@formula
def emission(
    residual: Floats, matrix: Floats, covariance: Floats, noise: float, precision: Floats
) -> float:
    """N(e | 0, D) for the residual e. Leaves D^-1 in `precision`."""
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


@formula
def mahalanobis2(residual: Lanes, precision: Floats) -> Lanes:
    """e^T D^-1 e, for a residual of numbers or of lanes."""
    distance2 = 0.0
    for i in range(len(residual)):
        for j in range(len(residual)):
            distance2 += residual[i] * precision[i, j] * residual[j]
    return distance2


@formula
def invert(matrix: Floats) -> float:
    """Invert a small positive definite matrix in place (Gauss-Jordan); give its determinant."""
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
    """The gradients of the log emission with respect to R and t (section 5.2)."""
    residual, precision = feature - matrix @ mean - offset, np.empty((len(matrix), len(matrix)))
    emission(residual, matrix, covariance, noise, precision)
    pull = precision @ residual
    return (np.outer(pull, pull) - precision) @ matrix @ covariance + np.outer(pull, mean), pull


@formula
def misalignment(tangent: Vector, ray: Vector, plane: Vector) -> float:
    """The squared sine of the angle between a state's tangent and an edge, as seen along `ray`."""
    return dot(tangent, plane) ** 2 / max(1 - dot(tangent, ray) ** 2, 1e-6)


@formula
def direction_sigma(blur: float) -> float:
    """The doubt in an edge's direction, while its place is blurred by this many px."""
    return DIRECTION_SIGMA + SPREAD_ANGLE * blur


@formula
def direction_peak(sigma: float) -> float:
    """The density of an edge's direction at its state's, over that of any direction."""
    return float(np.sqrt(np.pi / 2) / sigma)


@formula
def log_direction_ratio(sine2: float, sigma: float) -> float:
    """The log density of an edge's direction about its state's, over that of any direction."""
    return float(np.log(direction_peak(sigma)) - 0.5 * sine2 / sigma**2)


@formula
def bump(distance2: float) -> float:
    """Nearly exp(-distance2 / 2), at a fraction of its cost."""
    return square(square(max(1 - distance2 * 0.125, 0.0)))
