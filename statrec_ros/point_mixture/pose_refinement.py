"""EM for one pose under the perspective camera.

The M step is a Gauss-Newton step, for one pose or for SIMD lanes of poses. Its six parameters
are a translation of the box's center and a rotation about it, both along the camera's axes. The
normal `equations` (7, 6) hold the Hessian's lower half, and the gradient in their last row. An
edge's state constrains the pose only across the edge.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.features.lookup import PackedFeatures
from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.part import direction_to_camera
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.vectors import (
    Triple,
    cayley_rotate,
    cross,
    dot,
    orthonormalize,
    pixel_gradient,
    rotate_vector,
    subtract,
    transform_point,
)
from statrec_ros.jit.decorators import inline_kernel, kernel, noalloc_kernel
from statrec_ros.jit.fast_math import array_sum, square
from statrec_ros.jit.simd import WIDTH, Lanes, as_lanes, lane_sum, load, stack_lanes
from statrec_ros.point_mixture.density import invert
from statrec_ros.point_mixture.pose_assignment import (
    Assignment,
    PackedBox,
    PackedMixture,
    VisibleStates,
    assign,
    empty_assignment,
    log_ratio,
    select_states,
    state_axis,
)
from statrec_ros.point_mixture.states import MIN_WEIGHT, interpolate_weights

GRADIENT = 6  # its row
FIXED_TILT_DAMPING = 1e12  # features; the damping of a flat part's tilts

MAX_COUNT_RATIO = 1.5  # times its weight, up to which a state's features count; more are clutter
DAMPING = 0.05  # against a step that moves the part's rim by 1 px, relative to one feature
MIN_STEP = 0.03  # of the blur; a step that moves the rim by less ends the steps at that blur

MAX_MAGNIFICATION = 1.5  # of the taught views; a finer octave shows edges that were not taught
ANNEALING = (1.4, 0.9)  # px of blur in the first steps
MAX_FINAL_STEPS = 10  # at the blur that the fit's own residuals call for
PATIENCE = 3.0  # times its last step's gain, which is the most that a fit is taken to gain yet
FINAL_BLUR_RANGE = (0.25, 1.0)  # px
BLUR_GAIN = 1.8  # px for each px^2 of mean squared residual
SCORING_BLUR = 0.7  # px; an edge in another light or at another distance may be off by this

MIRROR_TILT_RANGE = np.radians([1.0, 30.0])  # less is the pose itself; more looks different
POWER_ITERATIONS = 12  # of the inverse power method; states that it leaves in doubt are not flat


@inline_kernel
def jacobian_row(arm: Triple, gradient: Triple) -> tuple[Lanes, ...]:
    """Return a measurement's derivative by the pose, from its `gradient` by a point at `arm`."""
    return gradient + cross(arm, gradient)


@inline_kernel
def add_constraint(sums: Lanes, row: tuple[Lanes, ...], offset: Lanes, precision: Lanes) -> None:
    """Add to the normal equations that a measurement of Jacobian `row` change by `offset`."""
    for i in range(6):
        weighted = precision * row[i]
        sums[GRADIENT, i] += weighted * offset
        for j in range(6):
            if j <= i:
                sums[i, j] += weighted * row[j]


@inline_kernel
def reduce_lanes(sums: Lanes, equations: Floats) -> None:
    """Sum the normal equations of all SIMD lanes into `equations`."""
    for i in range(7):
        for j in range(6):
            if j <= i:
                equations[i, j] = lane_sum(sums[i, j])


@inline_kernel
def gauss_newton_step(
    equations: Floats, pose: Floats, box: PackedBox, focal: float, damping: Lanes
) -> Lanes:
    """Move `pose` by a damped step, overwriting `equations`. Return its squared length in px^2.

    The length and the `damping` both measure each parameter by how it moves the rim of the box.
    """
    inverse_depth = 1 / max(transform_point(pose, box.center)[2], 1e-6)
    shift, rotation = square(focal * inverse_depth), square(focal * inverse_depth * box.radius)
    levers = (shift, shift, rotation * square(inverse_depth), rotation, rotation, rotation)
    for i in range(6):
        equations[i, i] += damping * levers[i]
    if box.flat:
        for i in (3, 4):
            equations[i, i] += FIXED_TILT_DAMPING * rotation
    _solve(equations)
    apply_increment(pose, box.center, equations[GRADIENT])
    length = 0.0
    for i in range(6):
        length += levers[i] * square(equations[GRADIENT, i])
    return length


@inline_kernel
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


@inline_kernel
def apply_increment(pose: Floats, center: Triple, change: Floats | tuple[float, ...]) -> None:
    """Apply the six parameters to `pose` in place, about this center in the object frame."""
    before, cayley = transform_point(pose, center), (change[3], change[4], change[5])
    for column in range(3):
        pose[0, column], pose[1, column], pose[2, column] = cayley_rotate(cayley, pose[:, column])
    after = rotate_vector(pose, center)
    for i in range(3):
        pose[i, 3] = before[i] + change[i] - after[i]


@kernel
def refine_pose(
    scene: PackedFeatures, visible: VisibleStates, pose: Floats, blur: float, assignment: Assignment
) -> float:
    """Improve `pose` (camera_from_object) in place by one EM step. Return its length in px."""
    equations = np.empty((7, 6))
    assign(scene, visible, pose, blur, assignment)
    _normal_equations(scene, visible, pose, assignment, equations)
    return math.sqrt(gauss_newton_step(equations, pose, visible.box, scene.intrinsics[0], DAMPING))


@kernel
def hessian_and_gradient(
    scene: PackedFeatures, visible: VisibleStates, pose: Floats, assignment: Assignment
) -> tuple[Floats, Floats]:
    """Return Q's negated Hessian (6, 6) and its gradient (6,), for the E step in `assignment`."""
    equations = np.empty((7, 6))
    _normal_equations(scene, visible, pose, assignment, equations)
    for i in range(6):
        for j in range(i):
            equations[j, i] = equations[i, j]
    return equations[:GRADIENT], equations[GRADIENT]


@noalloc_kernel
def _normal_equations(
    scene: PackedFeatures,
    visible: VisibleStates,
    pose: Floats,
    assignment: Assignment,
    equations: Floats,
) -> None:
    """Fill in Q's Hessian and gradient: D^-1 e, chained through the projection."""
    center, sums = transform_point(pose, visible.box.center), stack_lanes(7, 6)
    for block in range(len(visible.weights) // WIDTH):
        at, point = block * WIDTH, transform_point(pose, as_lanes(visible.means)[:, block])
        nx = load(assignment.normals[0], at)
        ny = load(assignment.normals[1], at)
        found = load(assignment.found, at)
        count = min(found, MAX_COUNT_RATIO * load(assignment.expected, at))
        for axis in range(2):
            gradient = pixel_gradient(scene.intrinsics, point, state_axis(nx, ny, axis))
            offset = load(assignment.offsets[axis], at) / (found + 1e-12)
            binds = max(1 - 2 * axis * (nx * nx + ny * ny), 0)  # 0 along an edge, or else 1
            precision = count * binds / load(assignment.variances[axis], at)
            add_constraint(sums, jacobian_row(subtract(point, center), gradient), offset, precision)
    reduce_lanes(sums, equations)


def select_octaves(
    full: Level, octaves: Sequence[PackedMixture], pose: Pose
) -> tuple[Level, PackedMixture]:
    """Return the frame's octave nearest to the part's finest, and the part's that suits it."""
    distance = math.hypot(*transform_point(pose, octaves[0].box.center))
    level = full.at_most(MAX_MAGNIFICATION * distance / octaves[0].resolution)
    return level, min(
        octaves, key=lambda s: abs(math.log(s.resolution * level.camera.fx / distance))
    )


NOTHING_TO_BEAT = (-np.inf, -np.inf)


class PoseFit(NamedTuple):
    """The E step that a pose is scored by."""

    visible: VisibleStates
    assignment: Assignment
    log_ratio: float


@kernel
def fit_pose(
    scene: PackedFeatures, mixture: PackedMixture, pose: Pose, to_beat: tuple[float, float]
) -> PoseFit:
    """Refine `pose` in place. It is given up, with a log ratio of -inf, once it cannot win.

    It has `to_beat` both a log ratio, and one for each expected feature.
    """
    orthonormalize(pose)
    visible = visible_states(mixture, pose)
    assignment, ratio, blur = empty_assignment(scene, visible), np.inf, 0.0
    for step in range(len(ANNEALING) + MAX_FINAL_STEPS):
        if step < len(ANNEALING):
            blur = ANNEALING[step]
        elif step == len(ANNEALING):
            least, most = FINAL_BLUR_RANGE
            blur = min(max(BLUR_GAIN * mean_squared_residual(assignment), least), most)
            visible = visible_states(mixture, pose)
            assignment = empty_assignment(scene, visible)
        length = refine_pose(scene, visible, pose, blur, assignment)
        ratio, before = log_ratio(scene, assignment), ratio
        needed = max(to_beat[0], to_beat[1] * array_sum(assignment.expected))
        if ratio + PATIENCE * abs(ratio - before) < needed:
            return PoseFit(visible, assignment, -np.inf)
        if step >= len(ANNEALING) and length < MIN_STEP * blur:
            break
    assign(scene, visible, pose, SCORING_BLUR, assignment)
    return PoseFit(visible, assignment, log_ratio(scene, assignment))


@kernel
def assess_pose(scene: PackedFeatures, mixture: PackedMixture, pose: Pose, blur: float) -> PoseFit:
    """Return the E step at a pose as it is, with `blur` px added to every state's spread."""
    visible = visible_states(mixture, pose)
    assignment = empty_assignment(scene, visible)
    assign(scene, visible, pose, blur, assignment)
    return PoseFit(visible, assignment, log_ratio(scene, assignment))


@kernel
def visible_states(mixture: PackedMixture, pose: Pose) -> VisibleStates:
    """Return the states that are visible at this pose."""
    direction = np.array(direction_to_camera(pose, mixture.box.center))
    weights = interpolate_weights(mixture.weights, mixture.directions, direction)
    return select_states(mixture, weights, MIN_WEIGHT)


@kernel
def log_ratios(scene: PackedFeatures, mixture: PackedMixture, poses: Floats, blur: float) -> Floats:
    """Return the mixture's log ratio at each of the poses (N, 4, 4), as they are."""
    ratios = np.empty(len(poses))
    for i in range(len(poses)):
        ratios[i] = assess_pose(scene, mixture, poses[i], blur).log_ratio
    return ratios


@inline_kernel
def mean_squared_residual(assignment: Assignment) -> float:
    """Return the mean squared offset of edges from their states, in px^2."""
    squares, count = 0.0, 1e-9
    for state in range(len(assignment.found)):
        found = min(assignment.found[state], assignment.expected[state])
        squares += found * (assignment.offsets[0, state] / (assignment.found[state] + 1e-9)) ** 2
        count += found
    return squares / count


@kernel
def mirror_pose(visible: VisibleStates, pose: Pose, assignment: Assignment) -> Pose:
    """Return the pose's mirror image in depth, which looks alike if the states are nearly flat.

    It is `pose` again if the matched states' plane is tilted too little or too much for that.
    """
    middle, normal = _fit_plane(visible, assignment)
    twin, sight, normal = pose.copy(), transform_point(pose, middle), rotate_vector(pose, normal)
    (x, y, z), cosine = cross(normal, sight), dot(normal, sight)
    tangent = np.sqrt(x * x + y * y + z * z) / abs(cosine)
    if np.tan(MIRROR_TILT_RANGE[0]) < tangent < np.tan(MIRROR_TILT_RANGE[1]):
        change = (0.0, 0.0, 0.0, 2 * x / cosine, 2 * y / cosine, 2 * z / cosine)
        apply_increment(twin, middle, change)
    return twin


@kernel
def _fit_plane(visible: VisibleStates, assignment: Assignment) -> tuple[Triple, Triple]:
    """Return the matched states' centroid, and the direction in which they spread least."""
    first, second, weight = np.zeros(3), np.zeros((3, 3)), 1e-9
    for state in range(len(assignment.found)):
        found = float(min(assignment.found[state], assignment.expected[state]))
        weight += found
        for i in range(3):
            first[i] += found * visible.means[i, state]
            for j in range(3):
                second[i, j] += found * visible.means[i, state] * visible.means[j, state]
    for i in range(3):
        for j in range(3):
            ridge = (i == j) * 1e-6 * weight * visible.box.radius**2  # flat states have no inverse
            second[i, j] += ridge - first[i] * first[j] / weight
    invert(second)
    normal = (0.3, 0.5, 0.8)  # any start that is perpendicular to no usual face
    for _ in range(POWER_ITERATIONS):
        x, y, z = rotate_vector(second, normal)
        length = np.sqrt(x * x + y * y + z * z)
        normal = (x / length, y / length, z / length)
    return (first[0] / weight, first[1] / weight, first[2] / weight), normal
