"""The per-axis search (section 5.2), extended by scale.

Along one image axis, a feature's coordinate is o = s r . c + t. The axis sees the edges that
cross it squarely, and their histogram is scored against the part's 1-D density for every aspect,
every axis r in that aspect's plane, every scale s and every offset t: one matrix product. Axes
are independent tasks. A roll of the camera only shifts which r belongs to which image axis, so
recombining the rotations is a sum. The best ones then get one 2-D offset for all axes.

Coordinates are those of an `EdgeShape`. SIMD lanes hold aspects, or in a histogram its offsets.
"""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.jit.decorators import inline_kernel, kernel, noalloc_kernel
from statrec_ros.jit.fast_math import argsort_descending, padded_size
from statrec_ros.jit.simd import (
    WIDTH,
    Lanes,
    aligned_copy,
    as_lanes,
    gather,
    load,
    stack_lanes,
    store,
)
from statrec_ros.point_mixture.aspects import (
    SAMPLES,
    Aspects,
    ViewTemplates,
    empty_placements,
    placement_poses,
)
from statrec_ros.point_mixture.density import gaussian_approx
from statrec_ros.point_mixture.regions import EdgeShape, Region, normalize_edges

AXES = 12  # of the image, over half a turn
GROUPS = 2  # of axes, each one task; a single axis is too short for that
ROLLS = 24  # axes r of an aspect, over a full turn
BINS = 20  # of a histogram, over twice the extent
EXTENT = 2.1  # radii on either side; a rod's ends lie at 1.7
SCALES = np.exp(np.linspace(-0.18, 0.18, 4))  # by which missing and foreign edges change the radius
PITCH = 0.04  # radii
OFFSETS = PITCH * (np.arange(WIDTH) - WIDTH // 2)  # by which they move the centroid
AXIS_OFFSETS = (3, 8, 13)  # the offsets that an axis tries on its own
BIN_SIGMA = 0.55  # bins by which a state's density is widened, for what the grid leaves out
ANGLE_SIGMA = np.radians(9.0)  # within which an edge counts as square to an axis
BACKGROUND = 0.2  # p_H
EDGE_LENGTH_RANGE = (0.2, 2.0)  # of a part's; a region with less is empty, with more cluttered
_STEPS = 128  # of the pitch, in which points are counted
_AXIS_OFFSET_COUNT = len(AXIS_OFFSETS)

MAX_PEAKS = 100  # of the summed scores, whose offsets are then made consistent
LOG_JACOBIANS = -np.log(SCALES)  # a density spread wider is lower
# 2-D shifts, spread evenly over a disc, and the offset that each has on each axis.
SHIFTS = (
    OFFSETS[-1]
    * np.sqrt(np.arange(2 * WIDTH) / (2 * WIDTH - 1))
    * np.exp(2.4j * np.arange(2 * WIDTH))
)
_ON_AXES = np.outer(np.exp(-1j * np.pi * np.arange(AXES) / AXES), SHIFTS).real
_SHIFT_OFFSETS = np.rint((_ON_AXES - OFFSETS[0]) / PITCH).astype(np.int32)


class ProfileTable(NamedTuple):
    """A part's 1-D densities, as log ratios to a uniform one."""

    log_ratios: Floats  # (blocks, ROLLS, BINS, WIDTH), with a block of aspects along the last axis
    centroids: Floats  # (A, 2) m
    radii: Floats  # (A,) m
    lengths: Floats  # (A,) of all edges, in radii


class AxisScores(NamedTuple):
    """The histograms and scores of the image axes in one region, for one part."""

    histograms: Floats  # (AXES, scales, BINS, offsets)
    sums: Floats  # (GROUPS, blocks, scales, ROLLS, WIDTH) of the axes' best log ratios


def empty_histograms() -> Floats:
    """Allocate the array that `project_on_axes` fills."""
    return np.empty((AXES, len(SCALES), BINS, WIDTH), np.float32)


def empty_scores(histograms: Floats, table: ProfileTable) -> AxisScores:
    """Allocate the array that `search_axes` fills, beside a region's histograms."""
    shape = GROUPS, len(table.log_ratios), len(SCALES), ROLLS, WIDTH
    return AxisScores(histograms, np.empty(shape, np.float32))


def profile_table(aspects: Aspects) -> ProfileTable:
    """Return the part's 1-D densities: every aspect's states, projected on every axis."""
    lengths = np.repeat(aspects.view_templates.lengths[:, None] / SAMPLES, SAMPLES, axis=1)
    shapes = list(map(normalize_edges, aspects.points, aspects.normals, lengths))
    profiles = np.zeros((padded_size(len(shapes)), ROLLS, BINS))
    for shape, profile in zip(shapes, profiles, strict=False):
        _profiles(shape, profile)
    spread = np.exp(-0.5 * (np.subtract.outer(np.arange(BINS), np.arange(BINS)) / BIN_SIGMA) ** 2)
    widened = profiles @ (spread / spread[BINS // 2].sum())
    log_ratios = np.log(BACKGROUND + (1 - BACKGROUND) * widened * BINS * AXES, dtype=np.float32)
    return ProfileTable(
        aligned_copy(log_ratios.reshape(-1, WIDTH, ROLLS, BINS).transpose(0, 2, 3, 1)),
        np.array([shape.centroid for shape in shapes]),
        np.array([shape.radius for shape in shapes]),
        np.array([shape.length for shape in shapes]),
    )


@noalloc_kernel
def could_be_part(
    table: ProfileTable, radius: float, length: float, distances: tuple[float, float]
) -> bool:
    """Return whether a region of this angular radius and edge length could be the part alone."""
    for aspect in range(len(table.radii)):
        sized = distances[0] * SCALES[0] < table.radii[aspect] / radius < distances[1] * SCALES[-1]
        if sized and EDGE_LENGTH_RANGE[0] < length / table.lengths[aspect] < EDGE_LENGTH_RANGE[1]:
            return True
    return False


@noalloc_kernel
def _profiles(shape: EdgeShape, profiles: Floats) -> None:
    for roll in range(ROLLS):
        cosine, sine = np.cos(2 * np.pi * roll / ROLLS), np.sin(2 * np.pi * roll / ROLLS)
        for k in range(len(shape.weights)):
            coordinate, weight = _on_axis(shape, k, cosine, sine)
            _add_to_histogram(profiles[roll], coordinate, weight)


@inline_kernel
def _on_axis(shape: EdgeShape, k: int, cosine: float, sine: float) -> tuple[float, float]:
    """Return a point's coordinate on an axis, and the part of its weight that the axis gets."""
    skew = (shape.normals[k, 0] * sine - shape.normals[k, 1] * cosine) / ANGLE_SIGMA
    share = gaussian_approx(skew**2) * np.pi / AXES / (2.3 * ANGLE_SIGMA)  # the bump's area is 2.3
    return shape.points[k, 0] * cosine + shape.points[k, 1] * sine, shape.weights[k] * share


@inline_kernel
def _add_to_histogram(histogram: Lanes, coordinate: float, weight: Lanes) -> None:
    """Share a weight between the two nearest bins. The outermost take all that lies beyond."""
    position = min(max((coordinate / EXTENT + 1) * BINS / 2 - 0.5, 0.0), BINS - 1.001)
    histogram[int(position)] += weight * (1 - position + int(position))
    histogram[int(position) + 1] += weight * (position - int(position))


@kernel
def project_on_axes(region: EdgeShape, group: int, histograms: Floats) -> None:
    """Fill in the region's histograms along this group's image axes. They serve every part."""
    for axis in range(group, AXES, GROUPS):
        steps = np.zeros(_STEPS + 2 * WIDTH, np.float32)
        _histograms(region, axis, steps, as_lanes(histograms)[axis, :, :, 0])


@noalloc_kernel
def search_axes(group: int, table: ProfileTable, result: AxisScores) -> None:
    """Score this group's image axes against a part's table, into their rows of `result`."""
    sums = as_lanes(result.sums)[group, ..., 0]
    for block in range(len(sums)):
        _sum_axes(result.histograms, group, as_lanes(table.log_ratios)[block, :, :, 0], sums[block])


@inline_kernel
def _histograms(region: EdgeShape, axis: int, steps: Floats, counts: Lanes) -> None:
    """Fill the region's histograms (scales, BINS) along an image axis, in the part's units."""
    cosine, sine = np.cos(np.pi * axis / AXES), np.sin(np.pi * axis / AXES)
    first, last = _STEPS, 0
    for k in range(len(region.weights)):
        coordinate, weight = _on_axis(region, k, cosine, sine)
        step = min(max(int(coordinate / PITCH + _STEPS / 2 + 0.5), 0), _STEPS - 1)
        steps[WIDTH + step] += weight
        first, last = min(first, step), max(last, step)
    _clear(counts)
    for step in range(first + 1, last + WIDTH + 1):
        coordinate = (step - (_STEPS + WIDTH) // 2) * PITCH
        for scale in range(len(SCALES)):
            _add_to_histogram(counts[scale], coordinate / SCALES[scale], load(steps, step))


@inline_kernel
def _clear(matrix: Lanes) -> None:
    for i in range(matrix.shape[0]):
        for j in range(matrix.shape[1]):
            matrix[i, j] = 0.0


@inline_kernel
def _sum_axes(histograms: Floats, group: int, log_ratios: Lanes, sums: Lanes) -> None:
    """Add each axis' best score to the roll that it stands for, for a block of aspects."""
    _clear(sums)
    for column in range(ROLLS):
        for axis in range(group, AXES, GROUPS):
            roll = relative_roll(axis, column)
            for scale in range(len(SCALES)):
                sums[scale, roll] += _best_offset(histograms[axis, scale], log_ratios[column])


@inline_kernel
def relative_roll(axis: int, roll: int) -> int:
    """Return the axis r that an image axis sees at a roll, or the roll at which it sees an r."""
    return (axis * ROLLS // (2 * AXES) + ROLLS - roll) % ROLLS


@inline_kernel
def _best_offset(histograms: Floats, profile: Lanes) -> Lanes:
    scores = stack_lanes(1, _AXIS_OFFSET_COUNT)[0]
    for b in range(BINS):
        for i in range(_AXIS_OFFSET_COUNT):
            scores[i] += profile[b] * histograms[0, b * WIDTH + AXIS_OFFSETS[i]]
    best = scores[0]
    for i in range(1, _AXIS_OFFSET_COUNT):
        best = max(best, scores[i])
    return best


@kernel
def recombine(
    axes: AxisScores, table: ProfileTable, templates: ViewTemplates, region: Region,
    distances: tuple[float, float], count: int,
) -> Floats:  # fmt: skip
    """Combine the axes' optima into the `count` likeliest poses (N, 4, 4), best first.

    The rows of a rotation are not independent, nor are the offsets along more than two axes.
    """
    shape = region.shape
    peaks = _peaks(
        axes.sums, table.radii, (distances[0] * shape.radius, distances[1] * shape.radius)
    )
    size, scratch = len(peaks), np.empty((3, WIDTH), np.float32)
    found = empty_placements(size)
    for p in range(size):
        aspect, roll, scale = peaks[p, 0], peaks[p, 1], peaks[p, 2]
        found.scores[p], shift = _common_offset(
            axes.histograms, table.log_ratios, aspect, roll, scale, scratch
        )
        angle = 2 * np.pi * roll / ROLLS
        distance = table.radii[aspect] / (shape.radius * SCALES[scale])
        unrolled = complex(table.centroids[aspect, 0], table.centroids[aspect, 1])
        centroid = unrolled * np.exp(1j * angle)
        center = (complex(*shape.centroid) + shape.radius * shift) * distance - centroid
        found.aspects[p], found.rolls[p] = aspect, angle
        found.centers[p, 0] = center.real
        found.centers[p, 1] = center.imag
        found.centers[p, 2] = distance
    return placement_poses(
        templates, found, argsort_descending(found.scores)[:count], region.cayley
    )


@kernel
def _peaks(sums: Floats, radii: Floats, allowed: tuple[float, float]) -> Integers:
    """Return each (aspect, roll, scale) whose score beats its neighbors in roll and scale."""
    tops, scales = np.empty(ROLLS), np.zeros(ROLLS, np.int32)
    found = np.empty((len(radii) * ROLLS, 3), np.int32)
    values = np.empty(len(radii) * ROLLS)
    count = 0
    for aspect in range(len(radii)):
        tops[:] = -np.inf
        for scale in range(len(SCALES)):
            if not allowed[0] < radii[aspect] / SCALES[scale] < allowed[1]:
                continue
            for roll in range(ROLLS):
                score = LOG_JACOBIANS[scale]
                for group in range(GROUPS):
                    score += sums[group, aspect // WIDTH, scale, roll, aspect % WIDTH]
                scales[roll] = scale if score > tops[roll] else scales[roll]
                tops[roll] = max(score, tops[roll])
        for roll in range(ROLLS):
            found[count, 0], found[count, 1], found[count, 2] = aspect, roll, scales[roll]
            values[count] = tops[roll]
            count += (tops[roll] > tops[roll - 1]) & (tops[roll] >= tops[(roll + 1) % ROLLS])
    return found[argsort_descending(values[:count])[:MAX_PEAKS]]


@inline_kernel
def _common_offset(
    histograms: Floats, log_ratios: Floats, aspect: int, roll: int, scale: int, scratch: Floats
) -> tuple[float, complex]:
    """Return the best score of one 2-D shift for all axes, and that shift."""
    near, far = 0.0, 0.0
    for axis in range(AXES):
        counts = as_lanes(histograms)[axis, scale]
        profile = log_ratios[aspect // WIDTH, relative_roll(axis, roll)]
        by_offset = 0.0
        for b in range(BINS):
            by_offset += counts[b, 0] * profile[b, aspect % WIDTH]
        store(scratch, 0, by_offset)
        near += gather(scratch, load(_SHIFT_OFFSETS[axis], 0))
        far += gather(scratch, load(_SHIFT_OFFSETS[axis], WIDTH))
    store(scratch[1], 0, near)
    store(scratch[2], 0, far)
    best, top = 0, -np.inf
    for shift in range(2 * WIDTH):
        score = scratch[1 + shift // WIDTH, shift % WIDTH]
        best, top = shift if score > top else best, max(score, top)
    return top + LOG_JACOBIANS[scale], SHIFTS[best]
