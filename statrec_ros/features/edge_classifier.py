"""The edge classifier: which edges are a surface's own, and where exactly they lie.

Canny also marks shadows and highlights, which move with the light. On a round or a shiny part, it
puts the outline where the shading is steepest, up to 3 px inside. Both show in the colors across
the edge, so one small network reads those, and gives a probability and a shift.
`edge_classifier.json` holds its weights, and `python -m benchmarks.edge_classifier` fits them.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image, Integers
from statrec_ros.features.contours import Contours
from statrec_ros.features.edges import DARK_OFFSET, Edges, lens_sharpness
from statrec_ros.jit.decorators import inline_kernel, kernel
from statrec_ros.jit.fast_math import log, square
from statrec_ros.jit.simd import (
    WIDTH,
    Lanes,
    as_lanes,
    gather,
    lane_sum,
    load,
    store,
    to_floats,
    to_ints,
    where,
)
from statrec_ros.network import fitted_network

_HALF = np.array([0.5, 1.5, 2.5, 3.5, 4.75, 6.25, 8.25, 11.0], np.float32)
OFFSETS = np.r_[-_HALF[::-1], _HALF]  # px along the normal at which a profile is sampled
PIECE = 3  # points of a segment that share a profile; a shorter segment is noise
CONTEXT = 2  # pieces to either side, whose mean profile shows what noise hides in one
MIN_CONTRAST = 0.02  # in log brightness
MAX_LENGTH = 60.0  # px, beyond which a segment's length tells no more
MIN_ERROR = 0.12  # px; of the best edge, and of the truth that the network was fitted to
# px, up to which a shift is dropped and from which it counts in full. A small one undoes the gamma
# that the network was fitted with, which a linear camera does not have.
SHIFTS = (0.25, 0.6)
FULL_WEIGHT_ERROR = 0.5  # px; an edge whose place is less sure counts for less

CHANNELS = 3  # log brightness, and two of chroma
PROFILE = CHANNELS * WIDTH
INPUTS = 2 * PROFILE + 8


class Pieces(NamedTuple):
    """Runs of a few points along the smooth segments."""

    middles: Integers  # (P,) edge points
    of_points: Integers  # (N,) each point's piece, or -1


def classify_edges(image: Image, edges: Edges, contours: Contours) -> tuple[Edges, Floats]:
    """Return the edges, each moved to the surface's edge that it stands for, and their salience."""
    pieces, inputs = describe_pieces(image, edges, contours)
    points, salience = _corrected(edges, contours, pieces, fitted_network(__name__)(inputs))
    return edges._replace(points=points), salience


def describe_pieces(image: Image, edges: Edges, contours: Contours) -> tuple[Pieces, Floats]:
    """Return the contours' pieces, and the network's inputs (P, INPUTS) for them."""
    packed = cv2.cvtColor(image, cv2.COLOR_BGR2BGRA if image.ndim == 3 else cv2.COLOR_GRAY2BGRA)
    return _describe(packed.view(np.int32)[..., 0], edges, contours)


@kernel
def _describe(packed: Integers, edges: Edges, contours: Contours) -> tuple[Pieces, Floats]:
    pieces = _split(contours)
    count, focus = len(pieces.middles), lens_sharpness(edges)
    profiles, inputs = np.empty((count, PROFILE), np.float32), np.empty((count, INPUTS), np.float32)
    for piece, k in enumerate(pieces.middles):
        rest = inputs[piece, 2 * PROFILE :]
        _sample_profile(packed, edges.points[k], edges.normals[k], profiles[piece], rest)
        rest[4], rest[5] = math.log(edges.magnitudes[k]), edges.sharpness[k]
        rest[6], rest[7] = math.log(min(contours.lengths[contours.labels[k]], MAX_LENGTH)), focus
    for piece in range(count):
        first, end = _neighbors(contours, pieces, piece, CONTEXT)
        _normalize(as_lanes(profiles)[first:end], piece - first, inputs[piece])
    return pieces, inputs


@kernel
def _split(contours: Contours) -> Pieces:
    middles = np.empty(len(contours.order) // PIECE, np.int32)
    of_points, count = np.full(len(contours.order), -1, np.int32), 0
    for label in range(len(contours.lengths)):
        members = contours.order[contours.starts[label] : contours.starts[label + 1]]
        shares = len(members) // PIECE
        for share in range(shares):
            first, end = share * len(members) // shares, (share + 1) * len(members) // shares
            for k in members[first:end]:
                of_points[k] = count
            middles[count], count = members[(first + end) // 2], count + 1
    return Pieces(middles[:count], of_points)


@inline_kernel
def _neighbors(contours: Contours, pieces: Pieces, piece: int, reach: int) -> tuple[int, int]:
    """The first piece within reach on the same segment, and the one after the last."""
    label = contours.labels[pieces.middles[piece]]
    first = pieces.of_points[contours.order[contours.starts[label]]]
    last = pieces.of_points[contours.order[contours.starts[label + 1] - 1]]
    return max(first, piece - reach), min(last, piece + reach) + 1


@inline_kernel
def _sample_profile(
    packed: Integers, point: Floats, normal: Floats, profile: Floats, color: Floats
) -> None:
    """Store the colors along the normal, less the `color` at the point itself."""
    (height, width), offsets = packed.shape, load(OFFSETS, 0)
    x = min(max(point[0] + normal[0] * offsets, 0), width - 1.01)
    y = min(max(point[1] + normal[1] * offsets, 0), height - 1.01)
    at = to_ints(y) * width + to_ints(x)
    x, y = x - to_floats(to_ints(x)), y - to_floats(to_ints(y))
    above = gather(packed, at), gather(packed, at + 1)
    below = gather(packed, at + width), gather(packed, at + (width + 1))
    blue, green, red = (
        _log_level(above, below, x, y, 0),
        _log_level(above, below, x, y, 8),
        _log_level(above, below, x, y, 16),
    )
    for channel, values in enumerate(
        ((blue + green + red) * (1 / 3), blue - red, 1.15 * green - 0.575 * (blue + red))
    ):
        color[channel] = lane_sum(where(abs(offsets) < 1, 0.5 * values, 0))
        store(profile, channel * WIDTH, values - color[channel])


@inline_kernel
def _log_level(above: Lanes, below: Lanes, x: Lanes, y: Lanes, shift: int) -> Lanes:
    """Interpolate one byte of the two pixels above a point and the two below it."""
    top = (1 - x) * to_floats(above[0] >> shift & 255) + x * to_floats(above[1] >> shift & 255)
    bottom = (1 - x) * to_floats(below[0] >> shift & 255) + x * to_floats(below[1] >> shift & 255)
    return log(top + y * (bottom - top) + DARK_OFFSET)


@inline_kernel
def _normalize(profiles: Lanes, own: int, inputs: Floats) -> None:
    """Store one of the profiles and their mean, both relative to its contrast, and then that."""
    energy = 0.0
    for channel in range(CHANNELS):
        energy += lane_sum(where(abs(load(OFFSETS, 0)) < 3, square(profiles[own, channel]), 0))
    contrast = math.sqrt(energy / 6) + MIN_CONTRAST
    for channel in range(CHANNELS):
        mean = 0.0
        for other in range(len(profiles)):
            mean += profiles[other, channel] * (1 / len(profiles))
        for start, values in ((0, profiles[own, channel]), (PROFILE, mean)):
            store(inputs, start + channel * WIDTH, values / (2 * contrast + abs(values)))
    inputs[2 * PROFILE + CHANNELS] = math.log(contrast)


@kernel
def _corrected(
    edges: Edges, contours: Contours, pieces: Pieces, outputs: Floats
) -> tuple[Floats, Floats]:
    """The outputs (P, 3) are the log odds, the shift in px, and the logarithm of its error."""
    shifts, weights = np.empty(len(outputs)), np.empty(len(outputs))
    for piece in range(len(outputs)):
        first, end = _neighbors(contours, pieces, piece, 1)
        mean = 0.5 * outputs[piece, 1] + 0.25 * (outputs[first, 1] + outputs[end - 1, 1])
        chance = 1 / (1 + math.exp(-outputs[piece, 0]))
        error = MIN_ERROR + math.exp(outputs[piece, 2])
        trusted = min(max((abs(mean) - SHIFTS[0]) / (SHIFTS[1] - SHIFTS[0]), 0.0), 1.0)
        shifts[piece] = mean * trusted * min(2 * chance, 1.0)
        weights[piece] = chance * min(FULL_WEIGHT_ERROR / error, 1.0)
    points, salience = edges.points.copy(), np.zeros(len(edges.points))
    for k, piece in enumerate(pieces.of_points):
        if piece >= 0:
            salience[k] = weights[piece]
            for axis in range(2):
                points[k, axis] += shifts[piece] * edges.normals[k, axis]
    return points, salience
