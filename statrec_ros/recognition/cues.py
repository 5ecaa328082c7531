"""What speaks for a fitted pose and against it, in measures that compare across parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from statrec_ros.arrays import Flags, Floats
from statrec_ros.compiled import kernel
from statrec_ros.features.points import PointFeatures
from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.silhouette import CELLS, Silhouette
from statrec_ros.points.assignment import Match
from statrec_ros.points.fitting import Fit, roughness

BORDER = 3  # px; no edge is found nearer to the image's border
RIM = 2  # cells of a silhouette by which the hull may be off
LINE_DIRECTIONS = 12
LINE_PITCH = 2.5  # cells between lines that count as different
LINE_LENGTH = 1.5  # cells of edge from which a line counts in full
LEAST_EXPECTED = 5.0  # features; keeps the measures finite for a part that is out of sight
FIRM = 0.6  # of the heaviest states' weight, from which a state should show in any light
ABSENT = 0.25  # of its weight, below which it does not
EXCUSED = 0.7  # of a missing edge, where another part may be in front of it
ONE_SIDED = 1.2  # so that up to a third of a circle does not count as a hole
TINY = 1e-9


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
    colour: float  # how well the inside's colours suit the part, less those around it; 0 in grey


def cues_of(fit: Fit, silhouette: Silhouette, others: Sequence[Silhouette]) -> Cues:
    """Silhouettes are in the frame's pixels; `others` are those of the parts found so far."""
    match, level = fit.match, fit.level
    far_corner = np.subtract(level.image.shape[1::-1], BORDER)
    within = (match.pixels > BORDER) & (match.pixels < far_corner)
    expected = match.expected * (within[:, 0] & within[:, 1])
    found, known = np.minimum(match.found, expected), fit.explained
    for other in others:
        expected = expected - EXCUSED * (expected - found) * other.covers(
            match.pixels * level.shrinkage
        )
        known = known | other.covers(level.features.points * level.shrinkage)
    total = expected.sum() + LEAST_EXPECTED
    lines, all_lines = _line_elements(match, found, expected, silhouette.cell / level.shrinkage)
    inner, diagonal = silhouette.grown(-RIM), CELLS * silhouette.cell / level.shrinkage
    foreign, marks = _foreign_lengths(
        level.features, fit.explained, known, inner.covers(level.features.points * level.shrinkage)
    )
    firm = expected > FIRM * _quantile(match.expected, 0.9)
    absent = inner.covers(match.pixels * level.shrinkage) & firm & (found < ABSENT * expected)
    return Cues(
        gain=(fit.log_ratio + match.expected.sum()) / total - 1,
        coverage=found.sum() / total,
        lines=lines,
        completeness=lines / (all_lines + 1),
        roughness=roughness(match),
        intrusion=foreign / total,
        closure=_closure(level.features, fit.explained),
        colour=_colour_contrast(level, silhouette) if level.tinted else 0.0,
        marks=marks / diagonal,
        gaps=_roundabout(expected[absent], (match.normals[absent] @ [1, 1j]) ** 2) / diagonal,
    )


@kernel
def _line_elements(
    match: Match, found: Floats, expected: Floats, cell: float
) -> tuple[float, float]:
    """How many cells of a coarse Hough space the found edges fill, and the expected ones."""
    lengths = np.zeros((2, LINE_DIRECTIONS, CELLS))
    x, y = match.pixels[:, 0].mean(), match.pixels[:, 1].mean()
    for state in range(len(found)):
        turn = np.arctan2(match.normals[state, 1], match.normals[state, 0]) / np.pi
        direction = round(turn * LINE_DIRECTIONS) % LINE_DIRECTIONS
        angle = np.pi * direction / LINE_DIRECTIONS
        offset = (match.pixels[state, 0] - x) * np.cos(angle) + (
            match.pixels[state, 1] - y
        ) * np.sin(angle)
        line = round(offset / (LINE_PITCH * cell)) % CELLS
        lengths[0, direction, line] += found[state]
        lengths[1, direction, line] += expected[state]
    filled = np.minimum(lengths / (LINE_LENGTH * cell), 1.0)
    return filled[0].sum(), filled[1].sum()


def _colour_contrast(level: Level, silhouette: Silhouette) -> float:
    areas = silhouette.grown(-1), silhouette.grown(RIM + 1).without(silhouette.grown(1))
    inside, around = (level.suitability(area.pixels / level.shrinkage) for area in areas)
    return float(inside.sum() / (len(inside) + TINY) - around.sum() / (len(around) + TINY))


def _foreign_lengths(
    features: PointFeatures, own: Flags, known: Flags, inside: Flags
) -> tuple[float, float]:
    """Of all foreign edges inside, and of the strong ones that do not run out of the part.

    Edges much fainter than the part's own count less: they may be its grain or its shading.
    """
    foreign = np.flatnonzero(inside & ~known)
    steep = _quantile(features.slopes[own], 0.6)
    strengths = np.minimum(features.slopes[foreign] / (0.5 * steep), 1)
    leaving = np.bincount(features.stretches, ~inside)[features.stretches[foreign]] > 0
    weights = features.weights[foreign]
    marks = _roundabout(weights * strengths**4 * ~leaving, features.normals[foreign] @ [1, 1j])
    return float(weights @ strengths), marks


def _roundabout(lengths: Floats, directions: NDArray[Any]) -> float:
    """The length of edges whose complex directions cancel: round a hole, not along a crease."""
    return float(max(lengths.sum() - ONE_SIDED * abs(lengths @ directions), 0))


def _quantile(values: Floats, share: float) -> float:
    """Ten times as fast as NumPy's, which interpolates."""
    rank = int(share * len(values))
    return float(np.partition(values, rank)[rank]) if len(values) else 1.0


def _closure(features: PointFeatures, own: Flags) -> float:
    stretches, weights = features.stretches[own], features.weights[own]
    whole = np.bincount(features.stretches, features.weights)[stretches]
    return float(
        weights @ (np.bincount(stretches, weights)[stretches] / whole) / (weights.sum() + TINY)
    )
