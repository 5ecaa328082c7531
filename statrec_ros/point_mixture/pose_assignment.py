"""The E step for a pose: each feature shared out among the projected states and the background.

Features are sorted by position, so those near a state lie in a few *runs* of neighbors in
memory. A run fills one SIMD register. Each pass goes over one list of all runs, so that its loop
has no branch to mispredict.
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
from statrec_ros.features.points import CELL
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
from statrec_ros.jit.fast_math import clamped_index, exp, log, padded_size, square
from statrec_ros.jit.simd import (
    WIDTH,
    Lanes,
    as_lanes,
    bitmask,
    lane_indices,
    lane_sum,
    load,
    store,
    where,
)
from statrec_ros.point_mixture.density import direction_peak, direction_sigma
from statrec_ros.point_mixture.states import States

GATE = 3.0  # standard deviations, beyond which a state emits nothing
CORNER_CLUTTER = 0.02  # corners for each edge point of the background
MAX_RUNS = 10  # in one state's footprint

STATE, FIRST, LENGTH = range(3)
"""The columns of an assignment's `runs`."""
_PEAK, _PRECISIONS, _CELLS = 0, 1, 3  # the first rows of its `footprints`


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
    weights: Floats  # (K, L), so that a direction's are contiguous
    directions: Floats
    resolution: float
    box: PackedBox

    @classmethod
    def of(cls, states: States, part: Part, flat: bool = False) -> "PackedMixture":
        """Pack the states as contiguous arrays; another type or layout would be compiled anew."""
        doubles = states.means, states.covariances, states.tangents, states.directions
        *gaussians, directions = (np.require(each, float, ["C", "W"]) for each in doubles)
        weights = np.array(states.weights.T, np.float32, order="C")
        box = PackedBox.of(part, flat)
        return cls._make([*gaussians, weights, directions, float(states.resolution), box])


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
    footprints: Floats  # (7, L) see `_project_states`
    runs: Integers  # (R, 3) each one's state, first feature and length
    run_count: Integers  # (1,) of those that are in use
    ratios: Floats  # (R * WIDTH,) the state's density over the background's, at the run's features
    totals: Floats  # for each feature, the sum of those ratios


@kernel
def empty_assignment(scene: PackedFeatures, visible: VisibleStates) -> Assignment:
    """Allocate the arrays that `assign` fills."""
    size = len(visible.weights)
    planar, counts = np.empty((4, 2, size), np.float32), np.empty((2, size), np.float32)
    return Assignment(
        planar[0], planar[1], planar[2], planar[3], counts[0], counts[1],
        np.empty((7, size), np.float32), np.empty((size * MAX_RUNS, 3), np.int32),
        np.zeros(1, np.int32), np.empty(size * MAX_RUNS * WIDTH, np.float32),
        np.zeros(scene.table.shape[1], np.float32),
    )  # fmt: skip


@noalloc_kernel
def assign(
    scene: PackedFeatures, visible: VisibleStates, pose: Floats, blur: float, assignment: Assignment
) -> None:
    """Run the E step into `assignment`, with `blur` px added to every state's spread."""
    for run in range(assignment.run_count[0]):
        store(assignment.totals, assignment.runs[run, FIRST], 0 * load(scene.table, 0))
    for block in range(len(visible.weights) // WIDTH):
        _project_states(scene.intrinsics, visible, pose, blur, block, assignment)
    count = _list_runs(scene.features.starts, assignment)
    assignment.run_count[0] = _emission_ratios(scene, assignment, count, direction_sigma(blur))
    _sum_responsibilities(scene, assignment)


@inline_kernel
def log_ratio(scene: PackedFeatures, assignment: Assignment) -> float:
    """Return log p(O | part at the assigned pose, background) / p(O | background) (section 4)."""
    weights, totals, sums = as_lanes(scene.table)[WEIGHT], as_lanes(assignment.totals), 0.0
    first, last = feature_range(assignment)
    for block in range(first // WIDTH, padded_size(last) // WIDTH):
        sums += weights[block] * log(1 + totals[block])
    for expected in as_lanes(assignment.expected):
        sums -= expected
    return np.float64(lane_sum(sums))


@inline_kernel
def feature_range(assignment: Assignment) -> tuple[int, int]:
    """Return the first feature of any run, and the one after the last."""
    first, last = len(assignment.totals), 0
    for run in range(assignment.run_count[0]):
        first = min(first, assignment.runs[run, FIRST])
        last = max(last, assignment.runs[run, FIRST] + WIDTH)
    return min(first, last), last


@inline_kernel
def responsibilities(assignment: Assignment, run: int) -> Lanes:
    """Return the responsibilities of a run's state for its features."""
    totals = load(assignment.totals, assignment.runs[run, FIRST])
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
    """Project a block of states' Gaussians into the image, across and along their tangents.

    A footprint is the peak of that density, its two precisions, and the first and last column and
    row of the features' grid that it reaches.
    """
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
    expected, footprints = load(visible.weights, at) * magnification, assignment.footprints
    across, along = load(assignment.variances[0], at), load(assignment.variances[1], at)
    by_kind = where(length > 0, direction_peak(direction_sigma(blur)), 1 / CORNER_CLUTTER)
    store(assignment.expected, at, expected)
    store(footprints[_PEAK], at, expected * by_kind / (2 * np.pi * math.sqrt(across * along)))
    store(footprints[_PRECISIONS], at, 1 / across)
    store(footprints[_PRECISIONS + 1], at, 1 / along)
    for axis, cosine in enumerate(state_axis(*normal, 0)):
        reach = GATE * math.sqrt(along + (across - along) * square(cosine))
        store(footprints[_CELLS + 2 * axis], at, (pixel[axis] - reach) * (1 / CELL))
        store(footprints[_CELLS + 2 * axis + 1], at, (pixel[axis] + reach) * (1 / CELL))


@inline_kernel
def _list_runs(starts: Integers, assignment: Assignment) -> int:
    """List the runs in each state's footprint, and return their number."""
    rows, columns, count = starts.shape[0], starts.shape[1] - 1, np.uint64(0)
    cells, runs, one = assignment.footprints[_CELLS:], assignment.runs, np.uint64(1)
    for state in range(len(assignment.found)):
        left = clamped_index(cells[0, state], columns)
        right = clamped_index(cells[1, state], columns) + one
        top, bottom = clamped_index(cells[2, state], rows), clamped_index(cells[3, state], rows)
        last = count + np.uint64(MAX_RUNS)
        for row in range(top, bottom + one):
            k, end = starts[row, left], starts[row, right]
            while count < last:
                runs[count, STATE], runs[count, FIRST], runs[count, LENGTH] = state, k, end - k
                count, k = count + np.uint64(k < end), k + WIDTH
                if k >= end:
                    break
    return int(count)


@inline_kernel
def _emission_ratios(
    scene: PackedFeatures, assignment: Assignment, count: int, sigma: float
) -> int:
    """Find each state's density over the background's, at the features of its runs.

    Return the number of runs that have any, which are moved to the front.
    """
    table, runs, footprints, kept = scene.table, assignment.runs, assignment.footprints, 0
    for run in range(count):
        state, k = np.uint32(runs[run, STATE]), runs[run, FIRST]
        nx, ny = assignment.normals[0, state], assignment.normals[1, state]
        kind = nx * nx + ny * ny  # 1 for an edge and 0 for a corner
        ax = nx + (np.float32(1) - kind)
        dx = load(table[X], k) - assignment.pixels[0, state]
        dy = load(table[Y], k) - assignment.pixels[1, state]
        mx, my = load(table[NORMAL_X], k), load(table[NORMAL_Y], k)
        distance2 = square(dx * ax + dy * ny) * footprints[_PRECISIONS, state]
        distance2 += square(dy * ax - dx * ny) * footprints[_PRECISIONS + 1, state]
        distance2 += square((mx * ny - my * nx) * (1 / sigma))
        near = (distance2 < GATE**2) & (abs(mx * mx + my * my - kind) < 0.5)
        near &= lane_indices() < runs[run, LENGTH]
        density = footprints[_PEAK, state] * exp(-0.5 * distance2)
        ratios = where(near, density * load(table[INVERSE_CLUTTER], k), 0)
        store(assignment.ratios, kept * WIDTH, ratios)
        runs[np.uint32(kept), STATE], runs[np.uint32(kept), FIRST] = state, k
        kept += bitmask(near) != 0
    for run in range(kept):
        k = runs[run, FIRST]
        store(
            assignment.totals, k, load(assignment.totals, k) + load(assignment.ratios, run * WIDTH)
        )
    return kept


@inline_kernel
def _sum_responsibilities(scene: PackedFeatures, assignment: Assignment) -> None:
    """Sum the features that each state is responsible for, and their offsets."""
    found, offsets, table = assignment.found, assignment.offsets, scene.table
    for each in range(len(found)):
        found[each] = offsets[0, each] = offsets[1, each] = 0.0
    for run in range(assignment.run_count[0]):
        state, k = np.uint32(assignment.runs[run, STATE]), assignment.runs[run, FIRST]
        weights = load(table[WEIGHT], k) * responsibilities(assignment, run)
        found[state] += lane_sum(weights)
        offsets[0, state] += lane_sum(weights * (load(table[X], k) - assignment.pixels[0, state]))
        offsets[1, state] += lane_sum(weights * (load(table[Y], k) - assignment.pixels[1, state]))
    for at in range(0, len(found), WIDTH):
        x, y = load(offsets[0], at), load(offsets[1], at)
        ax, ay = state_axis(load(assignment.normals[0], at), load(assignment.normals[1], at), 0)
        store(offsets[0], at, x * ax + y * ay)
        store(offsets[1], at, y * ax - x * ay)
