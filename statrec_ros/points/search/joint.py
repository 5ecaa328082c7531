"""Template search over aspect, roll, scale and position, for cluttered regions.

The cells of the response maps are a fixed share of the part's apparent size, so one set of
templates serves every scale. A score is a sum of three-bit log likelihood ratios, after LINE-2D.
"""

import math
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Image, Integers
from statrec_ros.compiled import formula, kernel, routine
from statrec_ros.features.tint import suitability
from statrec_ros.geometry.camera import Intrinsics
from statrec_ros.geometry.directions import angles, thinned
from statrec_ros.geometry.vectors import pixel_of
from statrec_ros.lanes import BYTES, WIDTH, Lanes, ints, load, store, where
from statrec_ros.points.search.aspects import Aspects, Placements, empty_placements
from statrec_ros.points.search.charts import (
    DIRECTIONS,
    WINDOW_RADIUS,
    ResponseMaps,
    box_filter,
    response_index,
    site_ray,
)
from statrec_ros.quick import best_first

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


class Templates(NamedTuple):
    """The states of aspects at each roll, as cells from the corner of a square around the box."""

    aspects: Integers  # (T,)
    rolls: Floats  # (T,)
    cells: Integers  # (3, T * POINTS) direction, row, column
    least_length: float  # cells of edge in the sparsest aspect
    diameter: float  # m


def templates_of(aspects: Aspects) -> Templates:
    """Return the part's templates: its aspects, thinned, at every roll."""
    views = aspects.sketches
    sights, diameter = views.rotations[:, 2], 2 * views.box.radius
    chosen = thinned(angles(sights, sights), ASPECT_SPACING)
    rolls = 2 * np.pi * np.arange(ROLLS) / ROLLS
    rotations = np.exp(1j * rolls)[:, None]
    points = (aspects.points[chosen, None, :POINTS] @ [1, 1j]) * rotations * CELLS / diameter
    normals = (aspects.normals[chosen, None, :POINTS] @ [1, 1j]) * rotations
    directions = np.rint(np.angle(normals) / np.pi * DIRECTIONS) % DIRECTIONS
    positions = np.clip(np.rint([points.imag, points.real]), -RADIUS, RADIUS) + RADIUS
    cells = np.reshape([directions, *positions], (3, -1)).astype(np.int16)
    length = float(views.lengths.min() * CELLS / diameter)
    return Templates(np.repeat(chosen, ROLLS), np.tile(rolls, len(chosen)), cells, length, diameter)


def ladder(diameter: float, distances: tuple[float, float]) -> list[float]:
    """Return the cell sizes in rad for a box at these distances. All parts share the levels."""
    far, near = (math.log(diameter / CELLS / distance, SCALE_STEP) for distance in distances[::-1])
    levels = range(math.ceil(far - 0.25), math.floor(near + 0.25) + 1) or [round((far + near) / 2)]
    return [SCALE_STEP**level for level in levels]


@kernel
def search_jointly(
    response: ResponseMaps, templates: Templates, color_map: Image, camera: Intrinsics, count: int
) -> Placements:
    """Return the `count` best placements at the distance that the maps' cells stand for."""
    colors = _color_shares(response, color_map, camera)
    sites, kept = np.empty(response.last, np.int32), 0
    for site in range(response.first, response.last):
        sites[kept] = site
        filled = response.fill[site] > MIN_EDGE_FILL * templates.least_length
        kept += filled & (colors[site] > MIN_COLOR_SHARE)
    best, scores = _best_templates(response, templates, sites[:kept]), np.empty(kept)
    for i in range(kept):
        scores[i] = best[0, sites[i]] + COLOR_BONUS * colors[sites[i]]
    size = min(count, -(-kept // SITES_PER_PLACEMENT))
    found = empty_placements(size)
    for k, i in enumerate(best_first(scores)[:size]):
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
            likelihood = suitability(color_map, *pixel_of(camera, site_ray(response, site)))
            shares[site] = likelihood / (2 * WINDOW_RADIUS + 1) ** 2
        box_filter(response, shares, np.zeros(len(shares), np.float32), shares)
    return shares


@kernel
def _best_templates(response: ResponseMaps, templates: Templates, sites: Integers) -> Integers:
    """Return the best score at these sites, and its template's low and high byte: (3, sites)."""
    best, done = np.zeros((3, len(response.fill)), np.uint8), 0
    steps = np.empty(templates.cells.shape[1], np.int32)
    _template_offsets(response, templates.cells, steps)
    for site in sites:
        if site >= done:
            _score_run(response.maps, steps, site, best)
            done = site + 2 * BYTES
    return best


@routine
def _template_offsets(response: ResponseMaps, cells: Integers, steps: Integers) -> None:
    """Fill `steps` with the index of each template's states in the maps, relative to a site."""
    for i in range(0, len(steps), WIDTH):
        direction = ints(load(cells[0], i))
        row = ints(load(cells[1], i))
        column = ints(load(cells[2], i))
        index = response_index(response, direction, row, column)
        store(steps, i, index - response_index(response, 0, RADIUS, RADIUS))


@routine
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


@formula
def _keep_best(best: tuple[Lanes, ...], scores: Lanes, template: int) -> tuple[Lanes, ...]:
    wins = scores > best[0]
    return (
        max(scores, best[0]),
        where(wins, template & 255, best[1]),
        where(wins, template >> 8, best[2]),
    )
