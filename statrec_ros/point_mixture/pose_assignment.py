"""The E step for a pose: each feature shared out among the projected states and the background.

Features are sorted by position, so those near a state lie in a few *runs* of neighbors in
memory. A run fills one SIMD register.
"""

import math
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.features.lookup import (
    INVERSE_CLUTTER,
    NORMAL_X,
    NORMAL_Y,
    WEIGHT,
    PackedFeatures,
    X,
    Y,
)
from statrec_ros.features.points import cell_index
from statrec_ros.geometry.camera import Intrinsics
from statrec_ros.geometry.part import PackedSymmetry, Part
from statrec_ros.geometry.vectors import (
    Triple,
    dot,
    pixel_gradient,
    project_pinhole,
    rotate_vector,
    transform_point,
)
from statrec_ros.jit.decorators import inline_kernel, kernel, noalloc_kernel
from statrec_ros.jit.fast_math import exp, log, padded_size, square
from statrec_ros.jit.simd import WIDTH, Lanes, as_lanes, lane_indices, lane_sum, load, store, where
from statrec_ros.point_mixture.density import direction_peak, direction_sigma
from statrec_ros.point_mixture.states import States

GATE = 3.0  # standard deviations, beyond which a state emits nothing
CORNER_CLUTTER = 0.02  # corners for each edge point of the background
MAX_RUNS = 10  # in one state's footprint


class PackedBox(NamedTuple):
    """A part's bounding box and symmetry, in the form that kernels take."""

    center: Triple  # which steps rotate about
    radius: float  # m
    symmetry: PackedSymmetry
    flat: bool = False  # whether it faces a far camera, so that it cannot tilt

    @classmethod
    def of(cls, part: Part, flat: bool = False) -> "PackedBox":
        """Pack the box of `part`."""
        return cls(part.center, part.diameter / 2, part.packed_symmetry, flat)


class PackedMixture(NamedTuple):
    """A part's `States` and box, in the form that kernels take."""

    means: Floats
    covariances: Floats
    tangents: Floats
    weights: Floats
    directions: Floats
    resolution: float
    box: PackedBox

    @classmethod
    def of(cls, states: States, part: Part, flat: bool = False) -> "PackedMixture":
        """Pack the states as contiguous doubles; another type or layout would be compiled anew."""
        plain = (np.require(getattr(states, name), float, ["C", "W"]) for name in cls._fields[:5])
        return cls._make([*plain, float(states.resolution), PackedBox.of(part, flat)])


class VisibleStates(NamedTuple):
    """The states that a pose is fitted with, along the last axis, padded with weightless ones."""

    means: Floats  # (3, L)
    covariances: Floats  # (3, 3, L)
    tangents: Floats  # (3, L)
    weights: Floats  # (L,)
    resolution: float  # m/px in the taught views, where the weights hold
    box: PackedBox


@kernel
def select_states(mixture: PackedMixture, weights: Floats, min_weight: float) -> VisibleStates:
    """Return the states whose weight is above `min_weight`, in their order."""
    shown, count = np.empty(len(weights) + 1, np.int32), 0
    for state in range(len(weights)):
        shown[count] = state
        count += weights[state] > min_weight
    size, single = padded_size(count), np.float32
    visible = VisibleStates(
        np.empty((3, size), single), np.empty((3, 3, size), single), np.empty((3, size), single),
        np.zeros(size, single), mixture.resolution, mixture.box,
    )  # fmt: skip
    for k in range(size):
        state = shown[min(k, count - 1)]
        visible.weights[k] = weights[state] if k < count else 0.0
        for i in range(3):
            visible.means[i, k] = mixture.means[state, i]
            visible.tangents[i, k] = mixture.tangents[state, i]
            for j in range(3):
                visible.covariances[i, j, k] = mixture.covariances[state, i, j]
    return visible


class Assignment(NamedTuple):
    """The result of the E step for a pose. States are along the last axis."""

    pixels: Floats  # (2, L)
    normals: Floats  # (2, L) across the projected edge; zero for a corner
    variances: Floats  # (2, L) px^2 across and along it
    offsets: Floats  # (2, L) the found features' summed offsets, across and along
    expected: Floats  # (L,) features
    found: Floats  # (L,) features
    runs: Integers  # (L + 1,) each state's first
    firsts: Integers  # (R,) each run's first feature
    ratios: Floats  # (R * WIDTH,) the state's density over the background's, at the run's features
    totals: Floats  # for each feature, the sum of those ratios


@kernel
def empty_assignment(scene: PackedFeatures, visible: VisibleStates) -> Assignment:
    """Allocate the arrays that `assign` fills."""
    size = len(visible.weights)
    planar, counts = np.empty((4, 2, size), np.float32), np.empty((2, size), np.float32)
    return Assignment(
        planar[0], planar[1], planar[2], planar[3], counts[0], counts[1],
        np.zeros(size + 1, np.int32), np.empty(size * MAX_RUNS, np.int32),
        np.empty(size * MAX_RUNS * WIDTH, np.float32), np.zeros(scene.table.shape[1], np.float32),
    )  # fmt: skip


@noalloc_kernel
def assign(
    scene: PackedFeatures, visible: VisibleStates, pose: Floats, blur: float, assignment: Assignment
) -> None:
    """Run the E step into `assignment`, with `blur` px added to every state's spread."""
    for run in range(assignment.runs[-1]):
        store(assignment.totals, assignment.firsts[run], 0 * load(scene.table, 0))
    for block in range(len(visible.weights) // WIDTH):
        _project_states(scene.intrinsics, visible, pose, blur, block, assignment)
    for state in range(len(visible.weights)):
        _emission_ratios(scene, assignment, state, direction_sigma(blur))
    for state in range(len(visible.weights)):
        _sum_responsibilities(scene, assignment, state)


@inline_kernel
def log_ratio(scene: PackedFeatures, assignment: Assignment) -> float:
    """Return log p(O | part at the assigned pose, background) / p(O | background) (section 4)."""
    weights, totals, sums = as_lanes(scene.table)[WEIGHT], as_lanes(assignment.totals), 0.0
    for block in range(len(totals)):
        sums += weights[block] * log(1 + totals[block])
    for expected in as_lanes(assignment.expected):
        sums -= expected
    return float(lane_sum(sums))


@inline_kernel
def responsibilities(assignment: Assignment, run: int) -> Lanes:
    """Return the responsibilities of a run's state for its features."""
    totals = load(assignment.totals, assignment.firsts[run])
    return load(assignment.ratios, run * WIDTH) / (1 + totals)


@inline_kernel
def state_axis(nx: Lanes, ny: Lanes, axis: int) -> tuple[Lanes, Lanes]:
    """Return a state's axis across its edge (0) or along it (1). A corner takes the image's."""
    x = nx + (1 - nx * nx - ny * ny)
    return (-ny, x) if axis else (x, ny)


@inline_kernel
def _project_states(
    camera: Intrinsics,
    visible: VisibleStates,
    pose: Floats,
    blur: float,
    block: int,
    assignment: Assignment,
) -> None:
    """Project a block of states' Gaussians into the image, across and along their tangents."""
    at, point = block * WIDTH, transform_point(pose, as_lanes(visible.means)[:, block])
    tangent = rotate_vector(pose, as_lanes(visible.tangents)[:, block])
    tx = dot(pixel_gradient(camera, point, (1.0, 0.0)), tangent)
    ty = dot(pixel_gradient(camera, point, (0.0, 1.0)), tangent)
    length = math.sqrt(tx * tx + ty * ty)
    pixel, normal = project_pinhole(camera, point), (ty / (length + 1e-20), -tx / (length + 1e-20))
    for axis in range(2):
        gradient: Triple = rotate_vector(
            pose.T, pixel_gradient(camera, point, state_axis(*normal, axis))
        )
        spread = dot(gradient, rotate_vector(as_lanes(visible.covariances)[:, :, block], gradient))
        store(assignment.pixels[axis], at, pixel[axis])
        store(assignment.normals[axis], at, normal[axis])
        store(assignment.variances[axis], at, blur**2 + spread)
    magnification = where(length > 0, camera[0] * visible.resolution / max(point[2], 1e-6), 1)
    store(assignment.expected, at, load(visible.weights, at) * magnification)


@inline_kernel
def _emission_ratios(
    scene: PackedFeatures, assignment: Assignment, state: int, sigma: float
) -> None:
    """Append the state's runs: its density over the background's, at each feature near it."""
    table, starts, run = scene.table, scene.features.starts, assignment.runs[state]
    x, y = assignment.pixels[0, state], assignment.pixels[1, state]
    nx, ny = assignment.normals[0, state], assignment.normals[1, state]
    v_across, v_along = assignment.variances[0, state], assignment.variances[1, state]
    (ax, ay), kind, last = state_axis(nx, ny, 0), nx * nx + ny * ny, run + MAX_RUNS
    peak = assignment.expected[state] / (2 * np.pi * math.sqrt(v_across * v_along))
    peak *= direction_peak(sigma) if kind else 1 / CORNER_CLUTTER
    reach_x = GATE * math.sqrt(v_across * ax * ax + v_along * ay * ay)
    reach_y = GATE * math.sqrt(v_across * ay * ay + v_along * ax * ax)
    rows, columns = starts.shape[0], starts.shape[1] - 1
    left, right = cell_index(x - reach_x, columns), cell_index(x + reach_x, columns) + 1
    for row in range(cell_index(y - reach_y, rows), cell_index(y + reach_y, rows) + 1):
        k, end = starts[row, left], starts[row, right]
        while k < end and run < last:
            dx, dy = load(table[X], k) - x, load(table[Y], k) - y
            mx, my = load(table[NORMAL_X], k), load(table[NORMAL_Y], k)
            across, along = dx * ax + dy * ay, dy * ax - dx * ay
            distance2 = square(across) * (1 / v_across) + square(along) * (1 / v_along)
            distance2 += square((mx * ny - my * nx) * (1 / sigma))
            near = (
                (distance2 < GATE**2)
                & (abs(mx * mx + my * my - kind) < 0.5)
                & (lane_indices() < end - k)
            )
            ratios = where(near, peak * exp(-0.5 * distance2) * load(table[INVERSE_CLUTTER], k), 0)
            store(assignment.ratios, run * WIDTH, ratios)
            store(assignment.totals, k, load(assignment.totals, k) + ratios)
            assignment.firsts[run], run, k = k, run + 1, k + WIDTH
    assignment.runs[state + 1] = run


@inline_kernel
def _sum_responsibilities(scene: PackedFeatures, assignment: Assignment, state: int) -> None:
    """Sum the features that the state is responsible for, and their offsets."""
    found, dx, dy = 0.0, 0.0, 0.0
    for run in range(assignment.runs[state], assignment.runs[state + 1]):
        k = assignment.firsts[run]
        weights = load(scene.table[WEIGHT], k) * responsibilities(assignment, run)
        found += weights
        dx += weights * (load(scene.table[X], k) - assignment.pixels[0, state])
        dy += weights * (load(scene.table[Y], k) - assignment.pixels[1, state])
    assignment.found[state], x, y = lane_sum(found), lane_sum(dx), lane_sum(dy)
    ax, ay = state_axis(assignment.normals[0, state], assignment.normals[1, state], 0)
    assignment.offsets[0, state], assignment.offsets[1, state] = x * ax + y * ay, y * ax - x * ay
