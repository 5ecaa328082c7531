"""Gauss-Newton steps on a pose's six parameters, for one pose or for lanes of poses.

The parameters are a shift of the box's centre and a turn about it, both along the camera's axes.
The normal `equations` (7, 6) hold the curvature's lower half, and the gradient in their last row.
"""

from statrec_ros.arrays import Floats
from statrec_ros.compiled import formula
from statrec_ros.geometry.vectors import Triple, cross, moved, rotated, turned
from statrec_ros.lanes import Lanes, total
from statrec_ros.points.pose.body import Box
from statrec_ros.quick import square

GRADIENT = 6  # its row
FROZEN = 1e12  # features; the stiffness of a flat part's tilts


@formula
def sensitivity(arm: Triple, slope: Triple) -> tuple[Lanes, ...]:
    """How a measure changes with the parameters, if by `slope` as the point at `arm` moves."""
    return slope + cross(arm, slope)


@formula
def add_constraint(sums: Lanes, row: tuple[Lanes, ...], offset: Lanes, precision: Lanes) -> None:
    """Ask that a measure with this `sensitivity` change by `offset`."""
    for i in range(6):
        weighted = precision * row[i]
        sums[GRADIENT, i] += weighted * offset
        for j in range(6):
            if j <= i:
                sums[i, j] += weighted * row[j]


@formula
def add_up(sums: Lanes, equations: Floats) -> None:
    """From each lane's constraints to the equations of all."""
    for i in range(7):
        for j in range(6):
            if j <= i:
                equations[i, j] = total(sums[i, j])


@formula
def step(equations: Floats, pose: Floats, box: Box, focal: float, stiffness: Lanes) -> Lanes:
    """Move `pose` by a damped step, which uses up the equations. Gives the step's square, in px^2.

    Both that and `stiffness` are for what each parameter does to the rim of the box.
    """
    nearness = 1 / max(moved(pose, box.centre)[2], 1e-6)
    shift, turn = square(focal * nearness), square(focal * nearness * box.radius)
    levers = (shift, shift, turn * square(nearness), turn, turn, turn)
    for i in range(6):
        equations[i, i] += stiffness * levers[i]
    if box.flat:
        for i in (3, 4):
            equations[i, i] += FROZEN * turn
    _solve(equations)
    move(pose, box.centre, equations[GRADIENT])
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
def move(pose: Floats, centre: Triple, change: Floats | tuple[float, ...]) -> None:
    """Apply the six parameters to `pose`, for a part with this centre in the object frame."""
    before, turn = moved(pose, centre), (change[3], change[4], change[5])
    for column in range(3):
        pose[0, column], pose[1, column], pose[2, column] = rotated(turn, pose[:, column])
    after = turned(pose, centre)
    for i in range(3):
        pose[i, 3] = before[i] + change[i] - after[i]
