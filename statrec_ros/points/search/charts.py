"""Edge points drawn into one coarse map for each direction, as the joint search reads them.

The maps are stereographic, so a part has the same shape in their corners as in their middle. Only
every second cell each way is a *site* for a part's centre. A map is therefore kept as four flat
planes, one for each parity of row and column: neighbouring sites then read neighbouring bytes.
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
NEARBY = 3  # sites each way in which the chance of an edge is measured: half a part in all
LEAST_CHANCE = 0.08  # of an edge in a cell; bounds the log ratio on a bare table
SEEN_ODDS = 3.0  # that a state's edge shows
UNITS = 2.2  # for each nat
TOP = 7  # units; two values then add up within half a byte, and 32 within a byte
MARGIN = 8  # sites; a template reaches less far


class Strokes(NamedTuple):
    """Edge points on the stereographic plane, with their lengths in the two nearest directions."""

    places: Floats  # (N, 2) rad
    directions: Integers  # (N,) the first of the two
    lengths: Floats  # (N, 2) rad
    bounds: tuple[float, float, float, float]


class Chart(NamedTuple):
    """Site `pitch * row + column` lies at `corner + 2 * cell * (column, row)`."""

    maps: Integers  # (planes, sites) a state's log ratio; in the high half, that of BYTES sites on
    fill: Floats  # (sites,) cells of edge within `NEARBY`
    pitch: int
    first: int  # of the sites that lie among the strokes
    last: int
    corner: tuple[float, float]
    cell: float  # rad


@kernel
def strokes_of(features: PointFeatures, free: Flags, camera: Intrinsics) -> Strokes:
    """Those of the free edge points."""
    fx, fy, cx, cy = camera
    places, lengths, count = np.empty((len(free), 2)), np.empty((len(free), 2)), 0
    directions = np.empty(len(free), np.int32)
    for k in range(len(free)):
        x, y = (features.points[k, 0] - cx) / fx, (features.points[k, 1] - cy) / fy
        nx = features.normals[k, 0]
        ny = features.normals[k, 1]
        shrink = 2 / (1 + np.sqrt(1 + x * x + y * y))
        direction = half_turns(nx, ny) * DIRECTIONS
        places[count, 0] = shrink * x
        places[count, 1] = shrink * y
        directions[count] = int(direction)
        for i in range(2):
            share = min(1.0, OVERLAP * (1 - abs(direction - int(direction) - i)))
            lengths[count, i] = share * features.weights[k] / fx
        count += free[k] & ((nx != 0) | (ny != 0))
    return Strokes(places[:count], directions[:count], lengths[:count], bounds(places[:count]))


@kernel
def chart_of(strokes: Strokes, cell: float) -> Chart:
    """With cells of `cell` rad."""
    left, top, right, bottom = strokes.bounds
    pitch, rows = int((right - left) / cell / 2) + 2 + MARGIN, int((bottom - top) / cell / 2) + 2
    first, size = (MARGIN + 1) * pitch, padded((rows + 2 * MARGIN + 2) * pitch + 3 * BYTES)
    chart = Chart(
        np.zeros((4 * DIRECTIONS, size), np.uint8), np.zeros(size, np.float32), pitch, first,
        first + rows * pitch, (left, top - 2 * cell * (MARGIN + 1)), cell,
    )  # fmt: skip
    lengths, scratch = np.zeros((4 * DIRECTIONS, size), np.float32), np.zeros((7, size), np.float32)
    _draw(strokes, chart, lengths)
    for direction in range(DIRECTIONS):
        _log_ratios(chart, lengths, direction, scratch)
    sum_nearby(chart, scratch[6], scratch[5], chart.fill)
    for i in range(0, chart.maps.size - 2 * BYTES, BYTES):
        store(chart.maps, i, load(chart.maps, i) | load(chart.maps, i + BYTES) << 4)
    return chart


@formula
def place_of(chart: Chart, direction: Lanes, row: Lanes, column: Lanes) -> Lanes:
    """The flat index in the maps of a cell, or of a step by that many cells."""
    plane = 4 * direction + 2 * (row & 1) + (column & 1)
    return plane * len(chart.fill) + (row >> 1) * chart.pitch + (column >> 1)


@formula
def ray_to(chart: Chart, site: int) -> Triple:
    """The ray through a site. It is as much longer than 1 as the chart magnifies there."""
    row, column = divmod(np.uint32(site + MARGIN // 2), np.uint32(chart.pitch))
    x = chart.corner[0] + 2 * chart.cell * (column - MARGIN / 2)
    y = chart.corner[1] + 2 * chart.cell * row
    return x, y, 1 - (x * x + y * y) / 4


@routine
def _draw(strokes: Strokes, chart: Chart, lengths: Floats) -> None:
    per_rad = 1 / chart.cell
    for k in range(len(strokes.directions)):
        column = int((strokes.places[k, 0] - chart.corner[0]) * per_rad + 0.5)
        row = int((strokes.places[k, 1] - chart.corner[1]) * per_rad + 0.5)
        for i in range(2):
            at = np.uint32(place_of(chart, strokes.directions[k] + i & DIRECTIONS - 1, row, column))
            lengths[0, at] += np.float32(strokes.lengths[k, i] * per_rad)


@routine
def _log_ratios(chart: Chart, lengths: Floats, direction: int, scratch: Floats) -> None:
    """Fill a direction's map: for a state in each cell, against the chance of such an edge nearby.

    The rows of `scratch` are how near an edge is (4), their sum, room, and the edges so far.
    """
    sites = range(chart.first - chart.pitch - 1, chart.last, WIDTH)
    for site in sites:
        together, drawn = 0.0, load(scratch[6], site)
        for parity in range(4):
            row, column, near = parity >> 1, parity & 1, 0.0
            for i in range(3):
                for j in range(3):
                    at = site + place_of(chart, direction, row + i - 1, column + j - 1)
                    near += SPREAD[i] * SPREAD[j] * load(lengths, at)
            store(scratch[parity], site, min(near, 1))
            together += min(near, 1)
            drawn += load(lengths, site + place_of(chart, direction, row, column))
        store(scratch[4], site, together)
        store(scratch[6], site, drawn)
    sum_nearby(chart, scratch[4], scratch[5], scratch[4])
    for site in sites:
        odds = SEEN_ODDS / (load(scratch[4], site) * (1 / (4 * NEARBY + 2) ** 2) + LEAST_CHANCE)
        for parity in range(4):
            units = UNITS * log(1 + odds * load(scratch[parity], site)) + 0.5
            store(chart.maps[4 * direction + parity], site, min(units, TOP))


@routine
def sum_nearby(chart: Chart, values: Floats, room: Floats, sums: Floats) -> None:
    """Fill `sums` with the sum of the `values` within `NEARBY` sites of each, through `room`."""
    for source, target, stride in ((values, room, 1), (room, sums, chart.pitch)):
        for site in range(chart.first - chart.pitch - 1, chart.last, WIDTH):
            found = 0.0
            for step in range(-NEARBY, NEARBY + 1):
                found += load(source, site + step * stride)
            store(target, site, found)
