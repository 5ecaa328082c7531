"""B, the parameters of one class's density, and its placements in an image (section 3.2).

The parameters are expansions in basis functions v_r of the viewing direction. Those are the
harmonics of the taught directions, smoothest first: sines and cosines for a turntable, their
like on the taught part of the sphere for posed views, and a constant for a flat part. A
direction is a unit vector, so the functions are periodic and have no pole.
"""

from dataclasses import dataclass

import numpy as np

from statrec_ros.appearance.observation import ArbitraryBackground
from statrec_ros.arrays import Floats
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.directions import blend_weights, pairwise_angles

KERNEL_WIDTH = 0.8  # gaps between taught directions; narrower gives steps, wider is ill-posed
MIN_GAP = np.radians(2.0)  # rad; closer directions are repeats
MIN_EIGENVALUE = 1e-3  # harmonics that the kernel damps more cannot be interpolated
MAX_ORDER_FRACTION = 0.8  # of the views; the others are needed to estimate variances

DEFAULT_SCALE_RANGE = (1 / 1.5, 1 / 0.7)  # of the taught size, within which a part is searched for

PIXEL, ANGLE, LOG_SCALE, DIRECTION = slice(0, 2), 2, 3, slice(4, 7)
"""The columns of a placement, which is a pose in the image: the pivot's pixel, the angle in the
image plane (clockwise as displayed), the logarithm of the scale, and the viewing direction."""


@dataclass(frozen=True, eq=False)
class Basis:
    """The functions v_r: mixes (V, L) of bumps of `width` rad at the taught `directions` (V, 3)."""

    directions: Floats
    width: float
    mixing: Floats

    def __call__(self, directions: Floats) -> Floats:
        """Return v_r (B, L) at `directions` (B, 3). At the taught ones, they are orthonormal."""
        return (blend_weights(directions, self.directions, self.width) @ self.mixing).astype(
            np.float32
        )


def harmonics(directions: Floats) -> Basis:
    """Return the basis for views from these directions (V, 3)."""
    apart = pairwise_angles(directions, directions)
    gap = np.median(np.where(apart > MIN_GAP, apart, np.pi).min(axis=1))
    width = float(KERNEL_WIDTH * gap)
    bumps = blend_weights(directions, directions, width)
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


@dataclass(frozen=True)
class Options:
    """The variants of the density. The defaults work best; the others are the paper's.

    multiscale: the four-value feature instead of the low pass alone.
    dependent: features and assignments depend on their neighbors in the row and the column.
    mixture: any node may show background. Without it, the support is fixed and never hidden.
    expectation: the search maximises the expectation term instead of the density.
    individuals: the class has many members, whose details are as unforeseeable as background.
    spacing: a single grid with nodes that many pixels apart; 0 for several, coarse to fine.
    """

    multiscale: bool = False
    dependent: bool = True
    mixture: bool = True
    expectation: bool = False
    individuals: bool = False
    spacing: float = 0.0


DEFAULTS = Options()


@dataclass(frozen=True, eq=False)
class NodeGrid:
    """The object density at one resolution, as coefficients (L, rows, columns, N) of the basis.

    Node (column, row) lies at `corner + spacing * (column, row)`, in taught pixels from the pivot.
    A feature's variance has a part that it shares with its neighbors, as under a change of light,
    and a private part. `support` (N = 1) is the probability that the object covers the node.
    """

    spacing: float
    corner: tuple[float, float]
    mean: Floats
    log_shared: Floats
    log_private: Floats
    support: Floats

    def nodes(self, functions: Floats) -> Floats:
        """Return means, shared and private variances, and support: (B, rows, columns, 3N + 1)."""
        fields = [
            expand(self.mean, functions),
            np.exp(expand(self.log_shared, functions)),
            np.exp(expand(self.log_private, functions)),
            np.clip(expand(self.support, functions), 0, 1),
        ]
        return np.concatenate(fields, axis=-1)


@dataclass(frozen=True, eq=False)
class AppearanceModel:
    """The appearance density of one class: its `grids`, coarse to fine, and its pose range.

    `freedom` counts its out-of-plane angles: 0 if flat, 1 on a turntable, 2 for posed views.
    The grids rotate about a pivot in the object's middle. `reference` is the point that matches
    report, and `radius` the root mean square reach of the support, in taught pixels from there.
    An `upright` class does not rotate in the image plane. `typical_log_ratio` is that of its own
    teaching images.
    """

    grids: tuple[NodeGrid, ...]
    basis: Basis
    background: ArbitraryBackground
    options: Options
    freedom: int
    reference: tuple[float, float]
    radius: float
    scale_range: tuple[float, float] = DEFAULT_SCALE_RANGE
    upright: bool = False
    typical_log_ratio: float = 0.0
    column_weight: float = 0.5

    @property
    def line_weights(self) -> Floats:
        """The weight of the rows' log ratio and, with dependencies, that of the columns'."""
        both = [1 - self.column_weight, self.column_weight]
        return np.array(both if self.options.dependent else [1.0], np.float32)


def squared_slope(means: Floats) -> Floats:
    """Return the squared step from node to node of means (B, rows, columns, N)."""
    down, across = np.gradient(means, axis=(1, 2))
    return np.asarray(down**2 + across**2)


def rotations(angles: Floats) -> Floats:
    """Return the in-plane rotations R(phi_z), (B, 2, 2)."""
    cos, sin = np.cos(angles), np.sin(angles)
    return np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1)


def shifted(placement: Floats, reach: float, steps: int) -> Floats:
    """Return copies of a placement on a lattice, `steps` each way to `reach` taught pixels."""
    shifts = np.linspace(-reach, reach, 2 * steps + 1) * np.exp(placement[LOG_SCALE])
    copies = np.tile(placement, (len(shifts) ** 2, 1))
    copies[:, PIXEL] += np.dstack(np.meshgrid(shifts, shifts)).reshape(-1, 2)
    return copies


def perspective_stretch(camera: Camera, pixels: Floats) -> Floats:
    """Return how perspective stretches (B, 2, 2) an object at these pixels, against facing it."""
    rays = (pixels - (camera.cx, camera.cy)) / (camera.fx, camera.fy)
    length = np.sqrt(1 + np.sum(rays**2, axis=1))[:, None, None]
    radial = rays[:, :, None] * rays[:, None, :] / (1 + length)
    return np.asarray(length * (np.eye(2) + radial) * [[1], [camera.fy / camera.fx]])
