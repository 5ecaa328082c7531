"""The local search: the objective is maximized directly, without alternating with assignments."""

from functools import cache
from itertools import combinations

import numpy as np

from statrec_ros.appearance.model import NodeGrid
from statrec_ros.appearance.placement import ANGLE, DIRECTION, LOG_SCALE, PIXEL, Likelihood
from statrec_ros.arrays import Floats
from statrec_ros.geometry.virtual_camera import facing

PROBE = 0.35  # nodes; the finite differences' step, wide enough to bridge interpolation's kinks
MAX_MOVE = 3.0  # probes in one step; the quadratic holds no further
CONVERGED = 0.15  # probes; a shorter step ends the search
ROTATION_LEVER = 0.6  # of the radius; how far an out-of-plane angle moves a typical node
_STEP_LENGTHS = np.array([0.5, 1.0, 2.0])  # of Newton's step, all of which are tried
# Probes along a ridge. A rotation and a shift move a round part's texture alike, and only the
# outline tells them apart, once it is within a node of its true position.
_RIDGE_MOVES = np.array([-6.0, -3.0, 3.0, 6.0])


def ascend(
    likelihood: Likelihood,
    grid: NodeGrid,
    placement: Floats,
    scale_range: tuple[float, float],
    steps: int,
    coupled: bool = False,
) -> tuple[Floats, float]:
    """Return a better placement nearby and its objective, by Newton on finite differences.

    `coupled` also measures the mixed derivatives, which triples the cost and follows ridges.
    """
    model, (smallest, largest) = likelihood.model, np.log(scale_range)
    free = np.flatnonzero(
        [True, True, not model.upright, smallest < largest, model.freedom > 0, model.freedom > 1]
    )
    stencil, solver = _stencil(len(free), coupled)

    def moved(moves: Floats) -> Floats:
        full = np.zeros((len(moves), 6))
        full[:, free] = PROBE * grid.spacing * moves
        return _apply_moves(placement, full, model.radius, model.freedom)

    value = -np.inf
    for _ in range(steps):
        values = likelihood(grid, moved(stencil), one_map=True)
        newton, ridge = _newton_step(solver @ values, len(free))
        moves = np.vstack([stencil[0], stencil[values.argmax()], _STEP_LENGTHS[:, None] * newton])
        if coupled:
            moves = np.vstack([moves, newton + _RIDGE_MOVES[:, None] * ridge])
        trials = moved(moves)
        trials[:, PIXEL] = np.clip(trials[:, PIXEL], 0, likelihood.observation.shape[::-1])
        trials[:, LOG_SCALE] = np.clip(trials[:, LOG_SCALE], smallest, largest)
        values = likelihood(grid, trials, one_map=True)
        placement, value = trials[values.argmax()], values.max()
        if np.abs(moves[values.argmax()]).max() < CONVERGED:
            break
    return placement, float(value)


def _apply_moves(placement: Floats, moves: Floats, radius: float, freedom: int) -> Floats:
    """Return placements (B, 7) after moves (B, 6), each in the taught pixels that it shifts by."""
    result = np.tile(placement, (len(moves), 1))
    result[:, PIXEL] += np.exp(placement[LOG_SCALE]) * moves[:, :2]
    result[:, ANGLE] += moves[:, 2] / radius
    result[:, LOG_SCALE] += moves[:, 3] / radius
    x, y, z = placement[DIRECTION]
    if freedom == 1:
        tangents = np.array([[-y, x, 0], [0, 0, 0]])
    else:
        tangents = facing(np.array([x, y, z]) * (1 if z >= 0 else -1))[:2]
    rotated = result[:, DIRECTION] + moves[:, 4:] @ tangents / (ROTATION_LEVER * radius)
    result[:, DIRECTION] = rotated / np.linalg.norm(rotated, axis=1, keepdims=True)
    return result


@cache
def _stencil(count: int, coupled: bool) -> tuple[Floats, Floats]:
    """Return probes (S, count), and the matrix from their values to a gradient and a Hessian."""
    axes = np.eye(count)
    pairs = [(a + b) / np.sqrt(2) for a, b in combinations(axes, 2)] if coupled else []
    half = np.array([*axes, *pairs])
    probes = np.vstack([np.zeros(count), half, -half])
    squares = 0.5 * (probes[:, :, None] * probes[:, None, :]).reshape(len(probes), -1)
    return probes, np.linalg.pinv(np.c_[np.ones(len(probes)), probes, squares])[1:]


def _newton_step(derivatives: Floats, count: int) -> tuple[Floats, Floats]:
    """Return the step to the quadratic's top, damped where it is flat, and its flattest axis."""
    gradient, hessian = derivatives[:count], derivatives[count:].reshape(count, count)
    curvatures, axes = np.linalg.eigh(-hessian)
    slopes = axes.T @ gradient
    return axes @ (slopes / np.maximum(curvatures, np.abs(slopes) / MAX_MOVE + 1e-9)), axes[:, 0]
