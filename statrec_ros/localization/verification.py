"""What speaks for a fitted pose and against it, in measures that compare across parts."""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.features.lookup import PackedFeatures
from statrec_ros.features.points import cell_index
from statrec_ros.features.pyramid import color_likelihood_at
from statrec_ros.geometry.silhouette import (
    CELLS,
    SIDE,
    Silhouette,
    cell_centers,
    covers,
    dilate,
    outline_band,
)
from statrec_ros.jit.decorators import inline_kernel, kernel
from statrec_ros.jit.fast_math import array_sum, line_orientation, quantile
from statrec_ros.localization.mismatches import (
    TINY,
    Surroundings,
    by_segment,
    displaced_and_bare,
    foreign_lengths,
    is_own,
    missing_lengths,
)
from statrec_ros.localization.region_statistics import sector_means
from statrec_ros.point_mixture.pose_assignment import Assignment
from statrec_ros.point_mixture.pose_refinement import mean_squared_residual

BORDER = 3  # px; no edge is found nearer to the image's border
RIM = 2  # cells of a silhouette by which the hull may be off
LINE_DIRECTIONS = 12
LINE_PITCH = 2.5  # cells between lines that count as different
LINE_LENGTH = 1.5  # cells of edge from which a line counts in full
MIN_EXPECTED = 5.0  # features; keeps the measures finite for a part that is out of sight
EXCUSED = 0.7  # of a missing edge, where another part may be in front of it
EXACT = 0.25  # px; an edge point's own error
_LINE_NORMALS = np.exp(1j * np.pi * np.arange(LINE_DIRECTIONS) / LINE_DIRECTIONS)


class EdgeStatistics(NamedTuple):
    """The verification features of a fit. Only states within the image are expected to show."""

    log_ratio_per_feature: float  # the point mixture's log ratio, for each expected feature
    coverage: float  # the share of those features that is there
    lines: float  # distinct line elements found; one straight edge is one coincidence, however long
    completeness: float  # their share of the expected ones
    residual: float  # px^2; the mean squared offset of edges from their states
    interior_outliers: float  # foreign edges inside the part, for each expected feature
    closure: float  # the share of the matched contours that is the part's; clutter's run on
    unexplained_contours: float  # box diagonals of strong foreign contours inside, as on a twin
    missing_contours: float  # box diagonals of the part's inner edges that are missing
    missing_share: float  # the share of the inner edges that is missing, as on a mere outline
    color: float  # how well the inside's colors suit the part, less those around it; 0 in gray
    expected: float  # features
    worst_coverage: float  # the least coverage in any sector about the part's middle
    in_image: float  # the share of the features that would lie within the image
    inner_share: float  # that of the expected ones which lie well inside the outline
    contrast: float  # the median gradient of the part's edges, in units of the edge threshold
    steadiness: float  # the mean weight of the expected features' states; low on a sliding outline
    steady_coverage: float  # the coverage, with each state counted by its weight once more
    exact_share: float  # of the found features, that lie right on their states
    hidden_share: float  # of the expected features, that other parts may cover
    foreign_loop: float  # px of the most closed foreign contour inside, as of an extra hole
    missing_loop: float  # px of the most closed group of missing inner edges, as of a plugged one
    displaced_share: float  # of the expected features, that are missing beside a parallel edge
    bare_share: float  # and that are missing where the image has no foreign edge at all


@kernel
def edge_statistics(
    scene: PackedFeatures, match: Assignment, log_ratio: float, around: Surroundings
) -> tuple[EdgeStatistics, Floats]:
    """Also the frame's pixels (N, 2) of the features that are the part's."""
    cell, inner = around.outline.grids[0, 2] / around.scale, dilate(around.outline, -RIM)
    expected, found = _expected_and_found(match, around)
    own, inside = _features_at(scene, match, inner, around.scale)
    total = array_sum(expected) + MIN_EXPECTED
    lines, all_lines = _line_elements(match, found, expected, cell)
    foreign, unexplained_contours, foreign_loop = foreign_lengths(scene, match, own, inside, around)
    explained = np.empty((len(own), 2))
    for i, k in enumerate(own):
        explained[i, 0] = around.scale * scene.features.points[k, 0]
        explained[i, 1] = around.scale * scene.features.points[k, 1]
    color = _color_contrast(around) if around.color_likelihood.size else 0.0
    missing, due = _inner_features(match, found, expected, inner, around.scale)
    steadiness, steady_coverage, exact_share = _steadiness(match, found, expected)
    missing_contours, missing_loop = missing_lengths(match, found, expected, inner, around.scale)
    displaced, bare = displaced_and_bare(scene, match, found, expected)
    return EdgeStatistics(
        log_ratio_per_feature=(log_ratio + array_sum(match.expected)) / total - 1,
        coverage=array_sum(found) / total,
        lines=lines,
        completeness=lines / (all_lines + 1),
        residual=mean_squared_residual(match),
        interior_outliers=foreign / total,
        closure=_closure(scene, own),
        unexplained_contours=unexplained_contours / (CELLS * cell),
        missing_contours=missing_contours / (CELLS * cell),
        missing_share=missing / due,
        color=color,
        expected=total,
        worst_coverage=_worst_coverage(match, found, expected),
        in_image=_share_in_image(match, around),
        inner_share=due / total,
        contrast=quantile(scene.features.magnitudes[own], 0.5),
        steadiness=steadiness,
        steady_coverage=steady_coverage,
        exact_share=exact_share,
        hidden_share=_hidden_share(match, around),
        foreign_loop=foreign_loop,
        missing_loop=missing_loop,
        displaced_share=displaced / total,
        bare_share=bare / total,
    ), explained


@inline_kernel
def _is_in_image(x: float, y: float, around: Surroundings) -> bool:
    return BORDER < x < around.size[1] - BORDER and BORDER < y < around.size[0] - BORDER


@kernel
def _worst_coverage(match: Assignment, found: Floats, expected: Floats) -> float:
    shares = np.empty(len(found))
    for state in range(len(found)):
        shares[state] = found[state] / (expected[state] + TINY)
    return sector_means(match.pixels, shares, expected)[1]


@kernel
def _share_in_image(match: Assignment, around: Surroundings) -> float:
    inside = 0.0
    for state in range(len(match.found)):
        if _is_in_image(match.pixels[0, state], match.pixels[1, state], around):
            inside += match.expected[state]
    return inside / (array_sum(match.expected) + TINY)


@kernel
def _hidden_share(match: Assignment, around: Surroundings) -> float:
    hidden = 0.0
    for state in range(len(match.found)):
        x, y = around.scale * match.pixels[0, state], around.scale * match.pixels[1, state]
        hidden += match.expected[state] * covers(around.others, x, y)
    return hidden / (array_sum(match.expected) + TINY)


@kernel
def _steadiness(match: Assignment, found: Floats, expected: Floats) -> tuple[float, float, float]:
    squares, products, exact = TINY, 0.0, 0.0
    for state in range(len(found)):
        squares += expected[state] * match.expected[state]
        products += found[state] * match.expected[state]
        exact += found[state] * (abs(match.offsets[0, state]) < EXACT * match.found[state])
    total = array_sum(expected) + TINY
    return squares / total, products / squares, exact / (array_sum(found) + TINY)


@kernel
def _expected_and_found(match: Assignment, around: Surroundings) -> tuple[Floats, Floats]:
    """The features that each state should show, and how many of those it does."""
    expected, found = np.zeros(len(match.found)), np.zeros(len(match.found))
    for state in range(len(found)):
        x, y = match.pixels[0, state], match.pixels[1, state]
        if _is_in_image(x, y, around):
            expected[state] = match.expected[state]
            found[state] = min(match.found[state], match.expected[state])
            if covers(around.others, around.scale * x, around.scale * y):
                expected[state] -= EXCUSED * (expected[state] - found[state])
    return expected, found


@kernel
def _features_at(
    scene: PackedFeatures, match: Assignment, inner: Silhouette, scale: float
) -> tuple[Integers, Integers]:
    """Those that are the part's, and those that lie well inside it."""
    features, (rows, columns) = scene.features, scene.features.starts.shape
    x = inner.grids[0, 0] / scale
    y = inner.grids[0, 1] / scale
    side = SIDE * inner.grids[0, 2] / scale
    left, right = cell_index(x, columns - 1), cell_index(x + side, columns - 1) + 1
    own, inside = np.empty(len(match.totals), np.int32), np.empty(len(match.totals), np.int32)
    owned = enclosed = 0
    for row in range(cell_index(y, rows), cell_index(y + side, rows) + 1):
        for k in range(features.starts[row, left], features.starts[row, right]):
            own[owned] = inside[enclosed] = k
            owned += is_own(match, k)
            enclosed += covers(inner, scale * features.points[k, 0], scale * features.points[k, 1])
    return own[:owned], inside[:enclosed]


@kernel
def _line_elements(
    match: Assignment, found: Floats, expected: Floats, cell: float
) -> tuple[float, float]:
    """How many cells of a coarse Hough space the found edges fill, and the expected ones."""
    lengths = np.zeros((2, LINE_DIRECTIONS, SIDE))
    x = array_sum(match.pixels[0]) / len(found)
    y = array_sum(match.pixels[1]) / len(found)
    for state in range(len(found)):
        if not expected[state]:
            continue
        turn = line_orientation(match.normals[0, state], match.normals[1, state])
        direction = int(turn * LINE_DIRECTIONS + 0.5) % LINE_DIRECTIONS
        normal = _LINE_NORMALS[direction]
        offset = (match.pixels[0, state] - x) * normal.real + (
            match.pixels[1, state] - y
        ) * normal.imag
        line = round(offset / (LINE_PITCH * cell)) % SIDE
        lengths[0, direction, line] += found[state]
        lengths[1, direction, line] += expected[state]
    lines, all_lines = 0.0, 0.0
    for direction in range(LINE_DIRECTIONS):
        for line in range(SIDE):
            lines += min(lengths[0, direction, line] / (LINE_LENGTH * cell), 1.0)
            all_lines += min(lengths[1, direction, line] / (LINE_LENGTH * cell), 1.0)
    return lines, all_lines


@kernel
def _color_contrast(around: Surroundings) -> float:
    contrast = 0.0
    for sign, area in (
        (1, dilate(around.outline, -1)),
        (-1, outline_band(around.outline, 1, RIM + 1)),
    ):
        pixels = cell_centers(area)
        for k in range(len(pixels)):
            x, y = pixels[k, 0] / around.scale, pixels[k, 1] / around.scale
            contrast += sign * color_likelihood_at(around.color_likelihood, x, y) / len(pixels)
    return contrast


@kernel
def _inner_features(
    match: Assignment, found: Floats, expected: Floats, inner: Silhouette, scale: float
) -> tuple[float, float]:
    """How many features are missing well inside the outline, and how many are due there."""
    missing, due = 0.0, MIN_EXPECTED
    for state in range(len(found)):
        if covers(inner, scale * match.pixels[0, state], scale * match.pixels[1, state]):
            missing, due = missing + expected[state] - found[state], due + expected[state]
    return missing, due


@kernel
def _closure(scene: PackedFeatures, own: Integers) -> float:
    features, matched, closed, weight = scene.features, by_segment(scene, own), 0.0, TINY
    for k in own:
        segment = features.segments[k]
        closed += features.weights[k] * matched[segment] / scene.segment_weights[segment]
        weight += features.weights[k]
    return closed / weight
