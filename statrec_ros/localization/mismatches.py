"""Where an image contradicts a fit: foreign, missing and displaced edges, as a lookalike has."""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Complexes, Floats, Image, Integers
from statrec_ros.features.lookup import PackedFeatures
from statrec_ros.features.points import cell_index
from statrec_ros.geometry.silhouette import (
    Silhouette,
    covers,
)
from statrec_ros.jit.decorators import inline_kernel, kernel
from statrec_ros.jit.fast_math import quantile
from statrec_ros.point_mixture.pose_assignment import Assignment
from statrec_ros.point_mixture.states import STATE_SPACING

OWN_SHARE = 0.3  # of a feature's responsibility, from which it is the part's
RELIABLE = 0.6  # of the heaviest states' weight, from which a state should show in any light
ABSENT = 0.25  # of its weight, below which it does not
ONE_SIDED = 1.2  # so that up to a third of a circle does not count as a hole
LOOP_RADIUS = 4.0  # cells within which edges may belong to one hole
TINY = 1e-9
NEARBY = 9.0  # px from a missing edge, within which a relative of other proportions has its own
PARALLEL = 0.95  # cosine


class Surroundings(NamedTuple):
    """Where a fit lies. `scale` times one of its level's pixels is a pixel of the frame."""

    outline: Silhouette  # in the frame
    others: Silhouette  # of the parts that have been found so far
    color_likelihood: Image  # the level's
    scale: float
    size: tuple[int, int]  # the level's height and width


@inline_kernel
def is_own(match: Assignment, k: int) -> bool:
    """Return whether a feature is the part's."""
    return bool(match.totals[k] > OWN_SHARE / (1 - OWN_SHARE))


@kernel
def by_segment(scene: PackedFeatures, chosen: Integers) -> Floats:
    """Return the weight of the chosen features on each segment of contour."""
    weights = np.zeros(len(scene.segment_weights))
    for k in chosen:
        weights[scene.features.segments[k]] += scene.features.weights[k]
    return weights


@kernel
def foreign_lengths(
    scene: PackedFeatures, match: Assignment, own: Integers, inside: Integers, around: Surroundings
) -> tuple[float, float, float]:
    """Return that of all foreign edges inside, and the closed ones of the strong that stay inside.

    Edges much fainter than the part's own count less: they may be its grain or its shading.
    """
    features, enclosed = scene.features, by_segment(scene, inside)
    steep, foreign = max(quantile(features.magnitudes[own], 0.6), 1.0), 0.0
    pieces = np.zeros((len(scene.segment_weights), 3), np.complex128)
    for k in inside:
        x, y, segment = features.points[k, 0], features.points[k, 1], features.segments[k]
        if not (is_own(match, k) or covers(around.others, around.scale * x, around.scale * y)):
            strength = min(features.magnitudes[k] / (0.5 * steep), 1.0)
            foreign += features.weights[k] * strength
            if enclosed[segment] > scene.segment_weights[segment] - 1e-6:
                normal = complex(features.normals[k, 0], features.normals[k, 1])
                _add_edge(pieces[segment], features.weights[k] * strength**4, x, y, normal)
    radius = LOOP_RADIUS * around.outline.grids[0, 2] / around.scale
    whole, local = _closed_lengths(pieces, radius)
    return foreign, whole, local


@kernel
def missing_lengths(
    match: Assignment, found: Floats, expected: Floats, inner: Silhouette, scale: float
) -> tuple[float, float]:
    """Return the `_closed_lengths` of the reliable inner edges that are missing."""
    reliable = RELIABLE * quantile(match.expected.astype(np.float64), 0.9)
    pieces = np.zeros((len(found), 3), np.complex128)
    for state in range(len(found)):
        x, y = match.pixels[0, state], match.pixels[1, state]
        missing = expected[state] > reliable and found[state] < ABSENT * expected[state]
        if missing and covers(inner, scale * x, scale * y):
            normal = complex(match.normals[0, state], match.normals[1, state])
            _add_edge(pieces[state], expected[state], x, y, normal * normal)
    return _closed_lengths(pieces, LOOP_RADIUS * inner.grids[0, 2] / scale)


@inline_kernel
def _add_edge(piece: Complexes, length: float, x: float, y: float, direction: complex) -> None:
    """A piece holds its length, and the sums of its pixels and directions times their lengths."""
    piece[0] += length
    piece[1] += length * complex(x, y)
    piece[2] += length * direction


@kernel
def _closed_lengths(pieces: Complexes, radius: float) -> tuple[float, float]:
    """The length of edges whose directions cancel, as round a hole: of all, and near one piece."""
    kept, whole = np.empty((len(pieces), 3), np.complex128), np.zeros(3, np.complex128)
    count, local = 0, 0.0
    for piece in pieces:
        if piece[0].real > TINY:
            kept[count, 0], kept[count, 1], kept[count, 2] = piece[0], piece[1] / piece[0], piece[2]
            whole[0], whole[2], count = whole[0] + piece[0], whole[2] + piece[2], count + 1
    for i in range(count):
        length, direction = 0.0, 0j
        for j in range(count):
            gap = kept[j, 1] - kept[i, 1]
            if gap.real**2 + gap.imag**2 < radius**2:
                length, direction = length + kept[j, 0].real, direction + kept[j, 2]
        local = max(local, length - ONE_SIDED * abs(direction))
    return max(whole[0].real - ONE_SIDED * abs(whole[2]), 0.0), local


@kernel
def displaced_and_bare(
    scene: PackedFeatures, match: Assignment, found: Floats, expected: Floats
) -> tuple[float, float]:
    """Return how many missing features have a foreign edge alongside, and how many have none near.

    The first are a relative's. The second are lost for lack of contrast, or lie on the bare table.
    """
    features, (rows, columns) = scene.features, scene.features.starts.shape
    displaced = bare = 0.0
    for state in range(len(found)):
        if found[state] >= ABSENT * expected[state]:
            continue
        x, y = match.pixels[0, state], match.pixels[1, state]
        nx, ny = match.normals[0, state], match.normals[1, state]
        left, right = cell_index(x - NEARBY, columns - 1), cell_index(x + NEARBY, columns - 1) + 1
        alongside = near = 0.0
        for row in range(cell_index(y - NEARBY, rows), cell_index(y + NEARBY, rows) + 1):
            for k in range(features.starts[row, left], features.starts[row, right]):
                along = (features.points[k, 0] - x) * ny - (features.points[k, 1] - y) * nx
                cosine = features.normals[k, 0] * nx + features.normals[k, 1] * ny
                weight = 0.0 if is_own(match, k) else features.weights[k] / STATE_SPACING
                near += weight
                alongside += weight * (abs(along) < STATE_SPACING / 2 and abs(cosine) > PARALLEL)
        displaced += expected[state] * min(alongside, 1.0)
        bare += expected[state] * max(1 - near, 0.0)
    return displaced, bare
