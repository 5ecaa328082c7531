"""From the per-axis optima to poses. Rotations' rows are not independent, nor are offsets."""

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.lanes import WIDTH, as_lanes, gather, load, store
from statrec_ros.points.search.aspects import ViewTemplates, empty_placements, poses_of
from statrec_ros.points.search.axes import (
    AXES,
    BINS,
    GROUPS,
    OFFSETS,
    PITCH,
    ROLLS,
    SCALES,
    AxisScores,
    ProfileTable,
    relative_roll,
)
from statrec_ros.points.search.regions import Region
from statrec_ros.quick import best_first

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
    return poses_of(templates, found, best_first(found.scores)[:count], region.cayley)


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
    return found[best_first(values[:count])[:MAX_PEAKS]]


@formula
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
