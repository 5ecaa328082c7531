"""Template search over aspect, roll, scale and position, for cluttered regions.

It descends from LINE-2D (Hinterstoisser et al., "Gradient Response Maps for Real-Time Detection
of Textureless Objects", 2012): quantized edge directions, spread into one response map each, and
laid out so that a template is scored at many positions by adding bytes. Here a response is a
three-bit log likelihood ratio against the local clutter. Cells are a fixed share of the part's
apparent size, so one set of templates serves every scale, and one set of maps every part.

The maps are stereographic, so a part has the same shape in their corners as in their middle.
Only every second cell each way is a *site* for a part's center. A map is therefore kept as four
flat planes, one for each parity of row and column: neighboring sites then read neighboring
bytes. Empty margins keep the rows apart, so that no filter needs to know where one ends.
"""

import math
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Flags, Floats, Image, Integers
from statrec_ros.features.points import PointFeatures
from statrec_ros.features.pyramid import color_likelihood_at
from statrec_ros.geometry.camera import Intrinsics
from statrec_ros.geometry.directions import pairwise_angles, thin_out
from statrec_ros.geometry.vectors import Triple, point_bounds, project_pinhole
from statrec_ros.jit.decorators import inline_kernel, kernel, noalloc_kernel
from statrec_ros.jit.fast_math import argsort_descending, line_orientation, log, padded_size
from statrec_ros.jit.simd import BYTES, WIDTH, Lanes, load, store, to_ints, where
from statrec_ros.point_mixture.aspects import Aspects, Placements, empty_placements

DIRECTIONS = 8  # over half a turn; a power of two, so that a mask wraps them round
OVERLAP = 1.6  # an edge counts in full for a direction within 0.4 of their spacing
SPREAD = (0.5, 0.775, 0.5)  # how well an edge fits its cell, and the next
WINDOW_RADIUS = 3  # sites each way in which clutter is measured: half a part in all
MIN_EDGE_PROBABILITY = 0.08  # of an edge in a cell; bounds the log ratio on a bare table
VISIBLE_ODDS = 3.0  # that a state's edge shows
UNITS_PER_NAT = 2.2  # for each nat
MAX_RESPONSE = 7  # units; two values then add up within half a byte, and 32 within a byte
MARGIN = 8  # sites; a template reaches less far

CELLS = 26  # across the box's diagonal
RADIUS = 14  # cells from its center; even, and a little over half the diagonal
ASPECT_SPACING = np.radians(15.0)  # each of these steps moves the part's rim by about a cell
ROLLS = 28  # over a full turn, for the same reason
SCALE_STEP = 1.14  # from one scale level to the next, likewise
POINTS = 32  # of a template
MIN_EDGE_FILL = 0.2  # of a template's edge length has to be nearby, for a site to be scored
MIN_COLOR_SHARE = 0.15  # of what is nearby has to be of the part's colors, likewise
COLOR_BONUS = 60  # score if all that is nearby is of those colors
SITES_PER_PLACEMENT = 4  # at least; a site's neighbors mostly repeat it


class Edgels(NamedTuple):
    """Edge points on the stereographic plane, with their lengths in the two nearest directions."""

    positions: Floats  # (N, 2) rad
    directions: Integers  # (N,) the first of the two
    lengths: Floats  # (N, 2) rad
    bounds: tuple[float, float, float, float]

    def subset(self, keep: Flags) -> "Edgels":
        """Return the chosen edgels."""
        positions = self.positions[keep]
        return Edgels(positions, self.directions[keep], self.lengths[keep], point_bounds(positions))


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
def extract_edgels(features: PointFeatures, free: Flags, camera: Intrinsics) -> Edgels:
    """Return the free edge points as edgels on the stereographic plane."""
    fx, fy, cx, cy = camera
    positions, lengths, count = np.empty((len(free), 2)), np.empty((len(free), 2)), 0
    directions = np.empty(len(free), np.int32)
    for k in range(len(free)):
        x, y = (features.points[k, 0] - cx) / fx, (features.points[k, 1] - cy) / fy
        nx = features.normals[k, 0]
        ny = features.normals[k, 1]
        shrink = 2 / (1 + np.sqrt(1 + x * x + y * y))
        direction = line_orientation(nx, ny) * DIRECTIONS
        positions[count, 0] = shrink * x
        positions[count, 1] = shrink * y
        directions[count] = int(direction)
        for i in range(2):
            share = min(1.0, OVERLAP * (1 - abs(direction - int(direction) - i)))
            lengths[count, i] = share * features.weights[k] / fx
        count += free[k] & ((nx != 0) | (ny != 0))
    positions = positions[:count]
    return Edgels(positions, directions[:count], lengths[:count], point_bounds(positions))


@kernel
def response_maps(edgels: Edgels, cell: float) -> ResponseMaps:
    """Return the response maps of the edgels, with cells of `cell` rad."""
    left, top, right, bottom = edgels.bounds
    pitch, rows = int((right - left) / cell / 2) + 2 + MARGIN, int((bottom - top) / cell / 2) + 2
    first, size = (MARGIN + 1) * pitch, padded_size((rows + 2 * MARGIN + 2) * pitch + 3 * BYTES)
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


@inline_kernel
def response_index(response: ResponseMaps, direction: Lanes, row: Lanes, column: Lanes) -> Lanes:
    """Return the flat index in the maps of a cell, or of a step by that many cells."""
    plane = 4 * direction + 2 * (row & 1) + (column & 1)
    return plane * len(response.fill) + (row >> 1) * response.pitch + (column >> 1)


@inline_kernel
def site_ray(response: ResponseMaps, site: int) -> Triple:
    """Return the ray through a site. Its length is the maps' magnification there."""
    row, column = divmod(np.uint32(site + MARGIN // 2), np.uint32(response.pitch))
    x = response.corner[0] + 2 * response.cell * (column - MARGIN / 2)
    y = response.corner[1] + 2 * response.cell * row
    return x, y, 1 - (x * x + y * y) / 4


@noalloc_kernel
def _rasterize(edgels: Edgels, response: ResponseMaps, lengths: Floats) -> None:
    per_rad = 1 / response.cell
    for k in range(len(edgels.directions)):
        column = int((edgels.positions[k, 0] - response.corner[0]) * per_rad + 0.5)
        row = int((edgels.positions[k, 1] - response.corner[1]) * per_rad + 0.5)
        for i in range(2):
            direction = edgels.directions[k] + i & DIRECTIONS - 1
            at = np.uint32(response_index(response, direction, row, column))
            lengths[0, at] += np.float32(edgels.lengths[k, i] * per_rad)


@noalloc_kernel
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


@noalloc_kernel
def box_filter(response: ResponseMaps, values: Floats, buffer: Floats, sums: Floats) -> None:
    """Fill `sums` with the sum of `values` within `WINDOW_RADIUS` sites, by way of `buffer`."""
    for source, target, stride in ((values, buffer, 1), (buffer, sums, response.pitch)):
        for site in range(response.first - response.pitch - 1, response.last, WIDTH):
            found = 0.0
            for step in range(-WINDOW_RADIUS, WINDOW_RADIUS + 1):
                found += load(source, site + step * stride)
            store(target, site, found)


class GridTemplates(NamedTuple):
    """The states of aspects at each roll, as cells from the corner of a square around the box."""

    aspects: Integers  # (T,)
    rolls: Floats  # (T,)
    cells: Integers  # (3, T * POINTS) direction, row, column
    min_length: float  # cells of edge in the sparsest aspect
    diameter: float  # m


def build_templates(aspects: Aspects) -> GridTemplates:
    """Return the part's templates: its aspects, thinned, at every roll."""
    views = aspects.view_templates
    sights, diameter = views.rotations[:, 2], 2 * views.box.radius
    chosen = thin_out(pairwise_angles(sights, sights), ASPECT_SPACING)
    rolls = 2 * np.pi * np.arange(ROLLS) / ROLLS
    rotations = np.exp(1j * rolls)[:, None]
    points = (aspects.points[chosen, None, :POINTS] @ [1, 1j]) * rotations * CELLS / diameter
    normals = (aspects.normals[chosen, None, :POINTS] @ [1, 1j]) * rotations
    directions = np.rint(np.angle(normals) / np.pi * DIRECTIONS) % DIRECTIONS
    positions = np.clip(np.rint([points.imag, points.real]), -RADIUS, RADIUS) + RADIUS
    cells = np.reshape([directions, *positions], (3, -1)).astype(np.int16)
    length = float(views.lengths.min() * CELLS / diameter)
    return GridTemplates(
        np.repeat(chosen, ROLLS), np.tile(rolls, len(chosen)), cells, length, diameter
    )


def scale_levels(diameter: float, distances: tuple[float, float]) -> list[float]:
    """Return the cell sizes in rad for a box at these distances. All parts share the levels."""
    far, near = (math.log(diameter / CELLS / distance, SCALE_STEP) for distance in distances[::-1])
    levels = range(math.ceil(far - 0.25), math.floor(near + 0.25) + 1) or [round((far + near) / 2)]
    return [SCALE_STEP**level for level in levels]


@kernel
def match_templates(
    response: ResponseMaps,
    templates: GridTemplates,
    color_map: Image,
    camera: Intrinsics,
    count: int,
) -> Placements:
    """Return the `count` best placements at the distance that the maps' cells stand for."""
    colors = _color_shares(response, color_map, camera)
    sites, kept = np.empty(response.last, np.int32), 0
    for site in range(response.first, response.last):
        sites[kept] = site
        filled = response.fill[site] > MIN_EDGE_FILL * templates.min_length
        kept += filled & (colors[site] > MIN_COLOR_SHARE)
    best, scores = _best_templates(response, templates, sites[:kept]), np.empty(kept)
    for i in range(kept):
        scores[i] = best[0, sites[i]] + COLOR_BONUS * colors[sites[i]]
    size = min(count, -(-kept // SITES_PER_PLACEMENT))
    found = empty_placements(size)
    for k, i in enumerate(argsort_descending(scores)[:size]):
        template = best[1, sites[i]] + 256 * best[2, sites[i]]
        found.aspects[k], found.rolls[k] = templates.aspects[template], templates.rolls[template]
        found.scores[k] = scores[i]
        for axis, component in enumerate(site_ray(response, sites[i])):
            found.centers[k, axis] = component * templates.diameter / CELLS / response.cell
    return found


@kernel
def _color_shares(response: ResponseMaps, color_map: Image, camera: Intrinsics) -> Floats:
    """Return the share of each site's window that has the part's colors; 1 in a gray image."""
    shares = np.full(len(response.fill), 0 if color_map.size else 1, np.float32)
    if color_map.size:
        first = response.first - response.pitch - WINDOW_RADIUS - 1
        for site in range(first, response.last + WINDOW_RADIUS):
            likelihood = color_likelihood_at(
                color_map, *project_pinhole(camera, site_ray(response, site))
            )
            shares[site] = likelihood / (2 * WINDOW_RADIUS + 1) ** 2
        box_filter(response, shares, np.zeros(len(shares), np.float32), shares)
    return shares


@kernel
def _best_templates(response: ResponseMaps, templates: GridTemplates, sites: Integers) -> Integers:
    """Return the best score at these sites, and its template's low and high byte: (3, sites)."""
    best, done = np.zeros((3, len(response.fill)), np.uint8), 0
    steps = np.empty(templates.cells.shape[1], np.int32)
    _template_offsets(response, templates.cells, steps)
    for site in sites:
        if site >= done:
            _score_run(response.maps, steps, site, best)
            done = site + 2 * BYTES
    return best


@noalloc_kernel
def _template_offsets(response: ResponseMaps, cells: Integers, steps: Integers) -> None:
    """Fill `steps` with the index of each template's states in the maps, relative to a site."""
    for i in range(0, len(steps), WIDTH):
        direction = to_ints(load(cells[0], i))
        row = to_ints(load(cells[1], i))
        column = to_ints(load(cells[2], i))
        index = response_index(response, direction, row, column)
        store(steps, i, index - response_index(response, 0, RADIUS, RADIUS))


@noalloc_kernel
def _score_run(maps: Integers, steps: Integers, site: int, best: Integers) -> None:
    """Score all templates at two registers' worth of sites, which share the maps' bytes."""
    zero = load(best, site) & 0
    near = far = (zero, zero, zero)
    for template in range(len(steps) // POINTS):
        whole, high, own = zero, zero, steps[template * POINTS :]
        for p in range(0, POINTS, 2):
            pair = load(maps, site + own[p]) + load(maps, site + own[p + 1])
            whole += pair
            high += pair >> 4
        near, far = _keep_best(near, whole - (high << 4), template), _keep_best(far, high, template)
    for row in range(3):
        store(best[row], site, near[row])
        store(best[row], site + BYTES, far[row])


@inline_kernel
def _keep_best(best: tuple[Lanes, ...], scores: Lanes, template: int) -> tuple[Lanes, ...]:
    wins = scores > best[0]
    return (
        max(scores, best[0]),
        where(wins, template & 255, best[1]),
        where(wins, template >> 8, best[2]),
    )
