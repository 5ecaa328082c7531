"""Gauss-Newton steps on a pose's six parameters, for one pose or for lanes of poses.

The parameters are a shift of the box's center and a turn about it, both along the camera's axes.
The normal `equations` (7, 6) hold the curvature's lower half, and the gradient in their last row.
"""

from statrec_ros.arrays import Floats
from statrec_ros.compiled import formula
from statrec_ros.geometry.vectors import Triple, cross, moved, rotated, turned
from statrec_ros.lanes import Lanes, total
from statrec_ros.points.pose.body import Box
from statrec_ros.quick import square

GRADIENT = 6  # its row
FIXED_TILT_DAMPING = 1e12  # features; the damping of a flat part's tilts


@formula
def jacobian_row(arm: Triple, gradient: Triple) -> tuple[Lanes, ...]:
    """Return a measurement's derivative by the pose, from its `gradient` by a point at `arm`."""
    return gradient + cross(arm, gradient)


@formula
def add_constraint(sums: Lanes, row: tuple[Lanes, ...], offset: Lanes, precision: Lanes) -> None:
    """Add to the normal equations that a measurement of Jacobian `row` change by `offset`."""
    for i in range(6):
        weighted = precision * row[i]
        sums[GRADIENT, i] += weighted * offset
        for j in range(6):
            if j <= i:
                sums[i, j] += weighted * row[j]


@formula
def reduce_lanes(sums: Lanes, equations: Floats) -> None:
    """Sum the normal equations of all SIMD lanes into `equations`."""
    for i in range(7):
        for j in range(6):
            if j <= i:
                equations[i, j] = total(sums[i, j])


@formula
def gauss_newton_step(
    equations: Floats, pose: Floats, box: Box, focal: float, damping: Lanes
) -> Lanes:
    """Move `pose` by a damped step, overwriting `equations`. Return its squared length in px^2.

    The length and the `damping` both measure each parameter by how it moves the rim of the box.
    """
    inverse_depth = 1 / max(moved(pose, box.centre)[2], 1e-6)
    shift, rotation = square(focal * inverse_depth), square(focal * inverse_depth * box.radius)
    levers = (shift, shift, rotation * square(inverse_depth), rotation, rotation, rotation)
    for i in range(6):
        equations[i, i] += damping * levers[i]
    if box.flat:
        for i in (3, 4):
            equations[i, i] += FIXED_TILT_DAMPING * rotation
    _solve(equations)
    apply_increment(pose, box.centre, equations[GRADIENT])
    length = 0.0
    for i in range(6):
        length += levers[i] * square(equations[GRADIENT, i])
    return length


@formula
def _solve(equations: Floats) -> None:
    """Leave the solution in the gradient's row, by L D L^T."""
    for p in range(6):
        equations[p, p] = 1 / equations[p, p]
        for i in range(p + 1, 7):
            factor = equations[i, p] * equations[p, p]
            for j in range(p + 1, min(i + 1, 6)):
                equations[i, j] -= factor * equations[j, p]
    for p in range(5, -1, -1):
        for i in range(p + 1, 6):
            equations[GRADIENT, p] -= equations[i, p] * equations[GRADIENT, i]
        equations[GRADIENT, p] *= equations[p, p]


@formula
def apply_increment(pose: Floats, center: Triple, change: Floats | tuple[float, ...]) -> None:
    """Apply the six parameters to `pose` in place, about this center in the object frame."""
    before, cayley = moved(pose, center), (change[3], change[4], change[5])
    for column in range(3):
        pose[0, column], pose[1, column], pose[2, column] = rotated(cayley, pose[:, column])
    after = turned(pose, center)
    for i in range(3):
        pose[i, 3] = before[i] + change[i] - after[i]
