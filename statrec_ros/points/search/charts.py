"""Edge points drawn into one coarse map for each direction, as the joint search reads them.

The maps are stereographic, so a part has the same shape in their corners as in their middle. Only
every second cell each way is a *site* for a part's center. A map is therefore kept as four flat
planes, one for each parity of row and column: neighboring sites then read neighboring bytes.
Empty margins keep the rows apart, so that no filter needs to know where one ends.
"""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.compiled import formula, kernel, routine
from statrec_ros.features.nearest import bounds
from statrec_ros.features.points import PointFeatures
from statrec_ros.geometry.camera import Intrinsics
from statrec_ros.geometry.vectors import Triple
from statrec_ros.lanes import BYTES, WIDTH, Lanes, load, store
from statrec_ros.quick import half_turns, log, padded

DIRECTIONS = 8  # over half a turn; a power of two, so that a mask wraps them round
OVERLAP = 1.6  # an edge counts in full for a direction within 0.4 of their spacing
SPREAD = (0.5, 0.775, 0.5)  # how well an edge fits its cell, and the next
WINDOW_RADIUS = 3  # sites each way in which clutter is measured: half a part in all
MIN_EDGE_PROBABILITY = 0.08  # of an edge in a cell; bounds the log ratio on a bare table
VISIBLE_ODDS = 3.0  # that a state's edge shows
UNITS_PER_NAT = 2.2  # for each nat
MAX_RESPONSE = 7  # units; two values then add up within half a byte, and 32 within a byte
MARGIN = 8  # sites; a template reaches less far


class Strokes(NamedTuple):
    """Edge points on the stereographic plane, with their lengths in the two nearest directions."""

    positions: Floats  # (N, 2) rad
    directions: Integers  # (N,) the first of the two
    lengths: Floats  # (N, 2) rad
    bounds: tuple[float, float, float, float]


class ResponseMaps(NamedTuple):
    """A map of log likelihood ratios for each edge direction, at one scale.

    Site `pitch * row + column` lies at `corner + 2 * cell * (column, row)`.
    """

    maps: Integers  # (planes, sites) a state's log ratio; in the high half, that of BYTES sites on
    fill: Floats  # (sites,) cells of edge within `WINDOW_RADIUS`
    pitch: int
    first: int  # of the sites that lie among the edgels
    last: int
    corner: tuple[float, float]
    cell: float  # rad


@kernel
def strokes_of(features: PointFeatures, free: Flags, camera: Intrinsics) -> Strokes:
    """Return the free edge points as edgels on the stereographic plane."""
    fx, fy, cx, cy = camera
    positions, lengths, count = np.empty((len(free), 2)), np.empty((len(free), 2)), 0
    directions = np.empty(len(free), np.int32)
    for k in range(len(free)):
        x, y = (features.points[k, 0] - cx) / fx, (features.points[k, 1] - cy) / fy
        nx = features.normals[k, 0]
        ny = features.normals[k, 1]
        shrink = 2 / (1 + np.sqrt(1 + x * x + y * y))
        direction = half_turns(nx, ny) * DIRECTIONS
        positions[count, 0] = shrink * x
        positions[count, 1] = shrink * y
        directions[count] = int(direction)
        for i in range(2):
            share = min(1.0, OVERLAP * (1 - abs(direction - int(direction) - i)))
            lengths[count, i] = share * features.weights[k] / fx
        count += free[k] & ((nx != 0) | (ny != 0))
    positions = positions[:count]
    return Strokes(positions, directions[:count], lengths[:count], bounds(positions))


@kernel
def chart_of(edgels: Strokes, cell: float) -> ResponseMaps:
    """Return the response maps of the edgels, with cells of `cell` rad."""
    left, top, right, bottom = edgels.bounds
    pitch, rows = int((right - left) / cell / 2) + 2 + MARGIN, int((bottom - top) / cell / 2) + 2
    first, size = (MARGIN + 1) * pitch, padded((rows + 2 * MARGIN + 2) * pitch + 3 * BYTES)
    response = ResponseMaps(
        np.zeros((4 * DIRECTIONS, size), np.uint8), np.zeros(size, np.float32), pitch, first,
        first + rows * pitch, (left, top - 2 * cell * (MARGIN + 1)), cell,
    )  # fmt: skip
    lengths, scratch = np.zeros((4 * DIRECTIONS, size), np.float32), np.zeros((7, size), np.float32)
    _rasterize(edgels, response, lengths)
    for direction in range(DIRECTIONS):
        _fill_responses(response, lengths, direction, scratch)
    box_filter(response, scratch[6], scratch[5], response.fill)
    for i in range(0, response.maps.size - 2 * BYTES, BYTES):
        store(response.maps, i, load(response.maps, i) | load(response.maps, i + BYTES) << 4)
    return response


@formula
def response_index(response: ResponseMaps, direction: Lanes, row: Lanes, column: Lanes) -> Lanes:
    """Return the flat index in the maps of a cell, or of a step by that many cells."""
    plane = 4 * direction + 2 * (row & 1) + (column & 1)
    return plane * len(response.fill) + (row >> 1) * response.pitch + (column >> 1)


@formula
def site_ray(response: ResponseMaps, site: int) -> Triple:
    """Return the ray through a site. Its length is the maps' magnification there."""
    row, column = divmod(np.uint32(site + MARGIN // 2), np.uint32(response.pitch))
    x = response.corner[0] + 2 * response.cell * (column - MARGIN / 2)
    y = response.corner[1] + 2 * response.cell * row
    return x, y, 1 - (x * x + y * y) / 4


@routine
def _rasterize(edgels: Strokes, response: ResponseMaps, lengths: Floats) -> None:
    per_rad = 1 / response.cell
    for k in range(len(edgels.directions)):
        column = int((edgels.positions[k, 0] - response.corner[0]) * per_rad + 0.5)
        row = int((edgels.positions[k, 1] - response.corner[1]) * per_rad + 0.5)
        for i in range(2):
            direction = edgels.directions[k] + i & DIRECTIONS - 1
            at = np.uint32(response_index(response, direction, row, column))
            lengths[0, at] += np.float32(edgels.lengths[k, i] * per_rad)


@routine
def _fill_responses(
    response: ResponseMaps, lengths: Floats, direction: int, scratch: Floats
) -> None:
    """Fill a direction's map with a state's log ratio in each cell, against the nearby clutter.

    The rows of `scratch` are how near an edge is (4), their sum, a buffer, and the edges so far.
    """
    sites = range(response.first - response.pitch - 1, response.last, WIDTH)
    for site in sites:
        together, drawn = 0.0, load(scratch[6], site)
        for parity in range(4):
            row, column, near = parity >> 1, parity & 1, 0.0
            for i in range(3):
                for j in range(3):
                    at = site + response_index(response, direction, row + i - 1, column + j - 1)
                    near += SPREAD[i] * SPREAD[j] * load(lengths, at)
            store(scratch[parity], site, min(near, 1))
            together += min(near, 1)
            drawn += load(lengths, site + response_index(response, direction, row, column))
        store(scratch[4], site, together)
        store(scratch[6], site, drawn)
    box_filter(response, scratch[4], scratch[5], scratch[4])
    for site in sites:
        clutter = load(scratch[4], site) * (1 / (4 * WINDOW_RADIUS + 2) ** 2)
        odds = VISIBLE_ODDS / (clutter + MIN_EDGE_PROBABILITY)
        for parity in range(4):
            units = UNITS_PER_NAT * log(1 + odds * load(scratch[parity], site)) + 0.5
            store(response.maps[4 * direction + parity], site, min(units, MAX_RESPONSE))


@routine
def box_filter(response: ResponseMaps, values: Floats, buffer: Floats, sums: Floats) -> None:
    """Fill `sums` with the sum of `values` within `WINDOW_RADIUS` sites, by way of `buffer`."""
    for source, target, stride in ((values, buffer, 1), (buffer, sums, response.pitch)):
        for site in range(response.first - response.pitch - 1, response.last, WIDTH):
            found = 0.0
            for step in range(-WINDOW_RADIUS, WINDOW_RADIUS + 1):
                found += load(source, site + step * stride)
            store(target, site, found)
