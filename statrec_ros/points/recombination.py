"""From the per-axis optima to poses. Rotations' rows are not independent, nor are offsets."""

import numpy as np

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.compiled import kernel
from statrec_ros.points.aspects import Placements
from statrec_ros.points.axes import (
    AXES,
    BINS,
    BLOCK,
    OFFSETS,
    ROLLS,
    SCALES,
    AxisScores,
    Normalised,
    ProfileTable,
)

PEAKS = 150  # of the summed scores, whose offsets are then made consistent
AXIS_STEP = ROLLS // (2 * AXES)
LOG_JACOBIANS = -np.log(SCALES)  # a density spread wider is lower
_ANGLES = np.pi * np.arange(AXES) / AXES
_SHIFTS = np.array([(x, y) for x in OFFSETS for y in OFFSETS if np.hypot(x, y) < 1.1 * OFFSETS[-1]])
_SHIFT_ON_AXIS = np.clip(
    (_SHIFTS @ [np.cos(_ANGLES), np.sin(_ANGLES)] - OFFSETS[0]) / (OFFSETS[1] - OFFSETS[0]),
    0, len(OFFSETS) - 1.001,
)  # fmt: skip


def recombine(
    axes: AxisScores, table: ProfileTable, region: Normalised,
    distances: tuple[float, float],
) -> Placements:  # fmt: skip
    """The likeliest placements in the region's virtual camera, best first."""
    ranges = table.radii[:, None] / (region.radius * SCALES)
    allowed = (distances[0] < ranges) & (ranges < distances[1])
    peaks = _peaks(axes.best, allowed)
    scores, shifts = _common_offsets(peaks, axes.histograms, table.log_ratios)
    order = np.argsort(-scores, kind="stable")
    aspect, roll, scale = peaks[order].T
    angle, distance = 2 * np.pi * roll / ROLLS, ranges[aspect, scale]
    centroid = table.centroids[aspect] @ [1, 1j] * np.exp(1j * angle)
    centre = (region.centroid + region.radius * shifts[order]) @ [1, 1j] * distance - centroid
    return Placements(aspect, angle, np.column_stack([centre.real, centre.imag, distance]))


@kernel
def _peaks(best: Floats, allowed: Flags) -> Integers:
    """The (aspect, roll, scale) whose sum over axes beats its neighbours in roll and scale."""
    tops = np.full((len(allowed), ROLLS), -np.inf, np.float32)
    scales, sums = np.zeros(tops.shape, np.int64), np.empty(ROLLS, np.float32)
    for aspect in range(len(allowed)):
        block, first = aspect // BLOCK, aspect % BLOCK * ROLLS
        for scale in range(len(SCALES)):
            if not allowed[aspect, scale]:
                continue
            sums[:] = LOG_JACOBIANS[scale]
            for axis in range(AXES):
                scores, shift = best[axis, block, scale, first : first + ROLLS], axis * AXIS_STEP
                for roll in range(shift + 1):
                    sums[roll] += scores[shift - roll]
                for roll in range(shift + 1, ROLLS):
                    sums[roll] += scores[ROLLS + shift - roll]
            for roll in range(ROLLS):
                if sums[roll] > tops[aspect, roll]:
                    tops[aspect, roll], scales[aspect, roll] = sums[roll], scale
    found, values, count = np.empty((tops.size, 3), np.int64), np.empty(tops.size), 0
    for aspect in range(len(allowed)):
        for roll in range(ROLLS):
            top = tops[aspect, roll]
            if top > tops[aspect, roll - 1] and top >= tops[aspect, (roll + 1) % ROLLS]:
                found[count, 0], found[count, 1], found[count, 2] = (
                    aspect,
                    roll,
                    scales[aspect, roll],
                )
                values[count], count = -top, count + 1
    return found[np.argsort(values[:count])[:PEAKS]]


@kernel
def _common_offsets(peaks: Integers, counts: Floats, log_ratios: Floats) -> tuple[Floats, Floats]:
    """For each peak, the best score of one 2-D shift for all axes, and that shift."""
    scores, shifts = np.full(len(peaks), -np.inf), np.zeros((len(peaks), 2))
    on_axis, profile = np.empty((AXES, len(OFFSETS))), np.empty(BINS, np.float32)
    for p in range(len(peaks)):
        aspect, roll, scale = peaks[p, 0], peaks[p, 1], peaks[p, 2]
        for axis in range(AXES):
            column, histograms = (
                aspect % BLOCK * ROLLS + (axis * AXIS_STEP - roll) % ROLLS,
                counts[axis],
            )
            for b in range(BINS):
                profile[b] = log_ratios[aspect // BLOCK, b, column]
            for offset in range(len(OFFSETS)):
                total = np.float32(0)
                for b in range(BINS):
                    total += histograms[scale * len(OFFSETS) + offset, b] * profile[b]
                on_axis[axis, offset] = total
        for shift in range(len(_SHIFTS)):
            score = LOG_JACOBIANS[scale]
            for axis in range(AXES):
                low, part = int(_SHIFT_ON_AXIS[shift, axis]), _SHIFT_ON_AXIS[shift, axis] % 1
                score += (1 - part) * on_axis[axis, low] + part * on_axis[axis, low + 1]
            if score > scores[p]:
                scores[p], shifts[p, 0], shifts[p, 1] = score, _SHIFTS[shift, 0], _SHIFTS[shift, 1]
    return scores, shifts
