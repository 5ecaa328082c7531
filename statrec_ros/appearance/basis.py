"""The basis functions v_r of the viewing direction, and expansions in them (section 3.2).

They are the harmonics of the taught directions, smoothest first: sines and cosines for a
turntable, their like on the taught part of the sphere for posed views, and a constant for a flat
part. A direction is a unit vector, so the functions are periodic and have no pole.
"""

from dataclasses import dataclass

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.directions import angles, blend

KERNEL_WIDTH = 0.8  # gaps between taught directions; narrower gives steps, wider is ill-posed
MIN_GAP = np.radians(2.0)  # rad; closer directions are repeats
MIN_EIGENVALUE = 1e-3  # harmonics that the kernel damps more cannot be interpolated
MAX_ORDER_FRACTION = 0.8  # of the views; the others are needed to estimate variances


@dataclass(frozen=True, eq=False)
class Basis:
    """The functions v_r: mixes (V, L) of bumps of `width` rad at the taught `directions` (V, 3)."""

    directions: Floats
    width: float
    mixing: Floats

    def __call__(self, directions: Floats) -> Floats:
        """Return v_r (B, L) at `directions` (B, 3). At the taught ones, they are orthonormal."""
        return (blend(directions, self.directions, self.width) @ self.mixing).astype(np.float32)


def harmonics(directions: Floats) -> Basis:
    """Return the basis for views from these directions (V, 3)."""
    apart = angles(directions, directions)
    gap = np.median(np.where(apart > MIN_GAP, apart, np.pi).min(axis=1))
    width = float(KERNEL_WIDTH * gap)
    bumps = blend(directions, directions, width)
    # Smoothing by the bumps is symmetric once it is balanced, and its eigenvectors are harmonics.
    balance = np.sqrt(np.diag(bumps))
    values, vectors = np.linalg.eigh(bumps / balance[:, None] * balance)
    smooth = (balance[:, None] * vectors)[:, values > MIN_EIGENVALUE][:, ::-1]
    _, triangle = np.linalg.qr(bumps @ smooth)
    return Basis(directions, width, smooth @ np.linalg.inv(triangle))


def expand(coefficients: Floats, functions: Floats) -> Floats:
    """Return the sum over r of a_r v_r (B, ...), of coefficients (L, ...) and v_r (B, >= L)."""
    order, *shape = coefficients.shape
    return (functions[:, :order] @ coefficients.reshape(order, -1)).reshape(-1, *shape)


def closed_form(samples: Floats, functions: Floats) -> Floats:
    """Return the maximum likelihood a_r (L, ...) of samples (V, ...) with a constant variance.

    The order L is the one that predicts unseen views best, by generalized cross-validation.
    """
    views = len(samples)
    coefficients = np.tensordot(functions.T, samples, 1)
    orders = np.arange(1, max(1, min(len(coefficients), int(MAX_ORDER_FRACTION * views))) + 1)
    energies = np.square(coefficients, dtype=float).reshape(len(coefficients), -1).sum(axis=1)
    residuals = np.square(samples, dtype=float).sum() - np.cumsum(energies)[orders - 1]
    best = orders[np.argmin(residuals / np.maximum(views - orders, 1) ** 2)]
    return coefficients[:best].astype(np.float32)


def weighted_fit(samples: Floats, weights: Floats, functions: Floats, start: Floats) -> Floats:
    """Return the a_r (L, ...) of weighted least squares, for a variance that depends on the view.

    Every node has weights of its own, so all are solved at once by conjugate gradients.
    """
    columns = functions[:, : len(start)].T
    solution = start.copy()
    gradient = np.tensordot(columns, weights * (samples - expand(start, functions)), 1)
    step, size = gradient, np.sum(gradient**2, axis=0)
    for _ in range(min(len(start), 8)):
        curved = np.tensordot(columns, weights * expand(step, functions), 1)
        length = size / (np.sum(step * curved, axis=0) + 1e-12)
        solution += length * step
        gradient = gradient - length * curved
        size, previous = np.sum(gradient**2, axis=0), size
        step = gradient + size / (previous + 1e-12) * step
    return solution
