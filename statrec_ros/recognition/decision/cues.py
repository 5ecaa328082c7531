"""What speaks for a fitted pose and against it, in measures that compare across parts."""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Image, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.features.points import cell_of
from statrec_ros.features.scene import Scene
from statrec_ros.features.tint import suitability
from statrec_ros.geometry.silhouette import CELLS, SIDE, Silhouette, band, covers, grown, pixels_in
from statrec_ros.points.pose.assignment import Match
from statrec_ros.points.pose.fitting import roughness
from statrec_ros.quick import half_turns, quantile, sum_of

BORDER = 3  # px; no edge is found nearer to the image's border
RIM = 2  # cells of a silhouette by which the hull may be off
OWN_SHARE = 0.3  # of a feature's responsibility, from which it is the part's
LINE_DIRECTIONS = 12
LINE_PITCH = 2.5  # cells between lines that count as different
LINE_LENGTH = 1.5  # cells of edge from which a line counts in full
LEAST_EXPECTED = 5.0  # features; keeps the measures finite for a part that is out of sight
FIRM = 0.6  # of the heaviest states' weight, from which a state should show in any light
ABSENT = 0.25  # of its weight, below which it does not
EXCUSED = 0.7  # of a missing edge, where another part may be in front of it
ONE_SIDED = 1.2  # so that up to a third of a circle does not count as a hole
TINY = 1e-9
_LINE_NORMALS = np.exp(1j * np.pi * np.arange(LINE_DIRECTIONS) / LINE_DIRECTIONS)


class Cues(NamedTuple):
    """Only states within the image are expected to show."""

    gain: float  # the point mixture's log ratio, for each expected feature
    coverage: float  # the share of those features that is there
    lines: float  # distinct line elements found; one straight edge is one coincidence, however long
    completeness: float  # their share of the expected ones
    roughness: float  # px^2; the mean squared offset of edges from their states
    intrusion: float  # foreign edges inside the part, for each expected feature
    closure: float  # the share of the matched contours that is the part's; clutter's run on
    marks: float  # box diagonals of strong foreign contours wholly inside, as on a lookalike
    gaps: float  # box diagonals of the part's inner edges that are missing
    blankness: float  # the share of the inner edges that is missing, as on a mere outline
    colour: float  # how well the inside's colours suit the part, less those around it; 0 in grey


class Ground(NamedTuple):
    """Where a fit lies. `scale` times one of its level's pixels is a pixel of the frame."""

    outline: Silhouette  # in the frame
    others: Silhouette  # of the parts that have been found so far
    suited: Image  # the level's
    scale: float
    size: tuple[int, int]  # the level's height and width


@kernel
def cues_of(scene: Scene, match: Match, log_ratio: float, ground: Ground) -> tuple[Cues, Floats]:
    """Also the frame's pixels (N, 2) of the features that are the part's."""
    cell, inner = ground.outline.grids[0, 2] / ground.scale, grown(ground.outline, -RIM)
    expected, found = _due(match, ground)
    own, inside = _features_at(scene, match, inner, ground.scale)
    total = sum_of(expected) + LEAST_EXPECTED
    lines, all_lines = _line_elements(match, found, expected, cell)
    foreign, marks = _foreign_lengths(scene, match, own, inside, ground)
    explained = np.empty((len(own), 2))
    for i, k in enumerate(own):
        explained[i, 0] = ground.scale * scene.features.points[k, 0]
        explained[i, 1] = ground.scale * scene.features.points[k, 1]
    return Cues(
        gain=(log_ratio + sum_of(match.expected)) / total - 1,
        coverage=sum_of(found) / total,
        lines=lines,
        completeness=lines / (all_lines + 1),
        roughness=roughness(match),
        intrusion=foreign / total,
        closure=_closure(scene, own),
        marks=marks / (CELLS * cell),
        gaps=_gaps(match, found, expected, inner, ground.scale) / (CELLS * cell),
        blankness=_blankness(match, found, expected, inner, ground.scale),
        colour=_colour_contrast(ground) if ground.suited.size else 0.0,
    ), explained


@kernel
def _due(match: Match, ground: Ground) -> tuple[Floats, Floats]:
    """The features that each state should show, and how many of those it does."""
    expected, found = np.zeros(len(match.found)), np.zeros(len(match.found))
    for state in range(len(found)):
        x, y = match.pixels[0, state], match.pixels[1, state]
        if BORDER < x < ground.size[1] - BORDER and BORDER < y < ground.size[0] - BORDER:
            expected[state] = match.expected[state]
            found[state] = min(match.found[state], match.expected[state])
            if covers(ground.others, ground.scale * x, ground.scale * y):
                expected[state] -= EXCUSED * (expected[state] - found[state])
    return expected, found


@formula
def _is_own(match: Match, k: int) -> bool:
    return bool(match.totals[k] > OWN_SHARE / (1 - OWN_SHARE))


@kernel
def _features_at(
    scene: Scene, match: Match, inner: Silhouette, scale: float
) -> tuple[Integers, Integers]:
    """Those that are the part's, and those that lie well inside it."""
    features, (rows, columns) = scene.features, scene.features.starts.shape
    x = inner.grids[0, 0] / scale
    y = inner.grids[0, 1] / scale
    side = SIDE * inner.grids[0, 2] / scale
    left, right = cell_of(x, columns - 1), cell_of(x + side, columns - 1) + 1
    own, inside = np.empty(len(match.totals), np.int32), np.empty(len(match.totals), np.int32)
    owned = enclosed = 0
    for row in range(cell_of(y, rows), cell_of(y + side, rows) + 1):
        for k in range(features.starts[row, left], features.starts[row, right]):
            own[owned] = inside[enclosed] = k
            owned += _is_own(match, k)
            enclosed += covers(inner, scale * features.points[k, 0], scale * features.points[k, 1])
    return own[:owned], inside[:enclosed]


@kernel
def _line_elements(
    match: Match, found: Floats, expected: Floats, cell: float
) -> tuple[float, float]:
    """How many cells of a coarse Hough space the found edges fill, and the expected ones."""
    lengths = np.zeros((2, LINE_DIRECTIONS, SIDE))
    x = sum_of(match.pixels[0]) / len(found)
    y = sum_of(match.pixels[1]) / len(found)
    for state in range(len(found)):
        if not expected[state]:
            continue
        turn = half_turns(match.normals[0, state], match.normals[1, state])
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
def _colour_contrast(ground: Ground) -> float:
    contrast = 0.0
    for sign, area in ((1, grown(ground.outline, -1)), (-1, band(ground.outline, 1, RIM + 1))):
        pixels = pixels_in(area)
        for k in range(len(pixels)):
            x, y = pixels[k, 0] / ground.scale, pixels[k, 1] / ground.scale
            contrast += sign * suitability(ground.suited, x, y) / len(pixels)
    return contrast


@kernel
def _by_stretch(scene: Scene, chosen: Integers) -> Floats:
    """The weight of the chosen features on each stretch of contour."""
    weights = np.zeros(len(scene.stretch_weights))
    for k in chosen:
        weights[scene.features.stretches[k]] += scene.features.weights[k]
    return weights


@kernel
def _foreign_lengths(
    scene: Scene, match: Match, own: Integers, inside: Integers, ground: Ground
) -> tuple[float, float]:
    """Of all foreign edges inside, and of the strong ones that do not run out of the part.

    Edges much fainter than the part's own count less: they may be its grain or its shading.
    """
    features, enclosed = scene.features, _by_stretch(scene, inside)
    steep, foreign, marks, directions = quantile(features.slopes[own], 0.6), 0.0, 0.0, 0j
    for k in inside:
        x, y = ground.scale * features.points[k, 0], ground.scale * features.points[k, 1]
        if not (_is_own(match, k) or covers(ground.others, x, y)):
            strength, stretch = min(features.slopes[k] / (0.5 * steep), 1.0), features.stretches[k]
            foreign += features.weights[k] * strength
            if enclosed[stretch] > scene.stretch_weights[stretch] - 1e-6:
                length = features.weights[k] * strength**4
                marks += length
                directions += length * complex(features.normals[k, 0], features.normals[k, 1])
    return foreign, _roundabout(marks, directions)


@kernel
def _gaps(match: Match, found: Floats, expected: Floats, inner: Silhouette, scale: float) -> float:
    """The length of the firm inner edges that are missing."""
    firm, length, directions = FIRM * quantile(match.expected.astype(np.float64), 0.9), 0.0, 0j
    for state in range(len(found)):
        missing = expected[state] > firm and found[state] < ABSENT * expected[state]
        if missing and covers(
            inner, scale * match.pixels[0, state], scale * match.pixels[1, state]
        ):
            normal = complex(match.normals[0, state], match.normals[1, state])
            length = length + expected[state]
            directions = directions + expected[state] * normal * normal
    return _roundabout(length, directions)


@kernel
def _blankness(
    match: Match, found: Floats, expected: Floats, inner: Silhouette, scale: float
) -> float:
    missing, due = 0.0, LEAST_EXPECTED
    for state in range(len(found)):
        if covers(inner, scale * match.pixels[0, state], scale * match.pixels[1, state]):
            missing, due = missing + expected[state] - found[state], due + expected[state]
    return missing / due


@formula
def _roundabout(length: float, directions: complex) -> float:
    """The length of edges whose summed directions cancel: round a hole, not along a crease."""
    return max(length - ONE_SIDED * abs(directions), 0.0)


@kernel
def _closure(scene: Scene, own: Integers) -> float:
    features, matched, closed, weight = scene.features, _by_stretch(scene, own), 0.0, TINY
    for k in own:
        stretch = features.stretches[k]
        closed += features.weights[k] * matched[stretch] / scene.stretch_weights[stretch]
        weight += features.weights[k]
    return closed / weight
