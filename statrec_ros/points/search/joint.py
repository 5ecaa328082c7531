"""The joint search over aspect, roll, scale and both axes at once, for crowded regions.

The cells of a `Chart` are a fixed share of the part's apparent size, so one set of templates serves
every scale, and one chart every part. A score is a sum of three-bit log likelihood ratios.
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
from statrec_ros.points.search.aspects import Aspects, Placements
from statrec_ros.points.search.charts import DIRECTIONS, NEARBY, Chart, place_of, ray_to, sum_nearby
from statrec_ros.quick import best_first

CELLS = 26  # across the box's diagonal
REACH = 14  # cells from a template's centre; even, and a little over half the diagonal
ASPECT_SPACING = np.radians(15.0)  # each of these steps moves the part's rim by about a cell
ROLLS = 28  # over a full turn, for the same reason
SCALE_STEP = 1.14  # from one chart's cells to the next's, likewise
POINTS = 32  # of a template
LEAST_FILL = 0.2  # of a template's edge length has to be nearby, for a site to be scored
LEAST_SUITED = 0.15  # of what is nearby has to be of the part's colours, likewise
COLOUR_BONUS = 60  # score if all that is nearby is of those colours
PICKED = 4  # at most one site in that many; its neighbours mostly repeat it


class Templates(NamedTuple):
    """States of aspects at each roll, as cells from the corner of a square around the box."""

    aspects: Integers  # (T,)
    rolls: Floats  # (T,)
    cells: Integers  # (3, T * POINTS) direction, row, column
    least_length: float  # cells of edge in the sparsest aspect
    diameter: float  # m


def templates_of(aspects: Aspects) -> Templates:
    """The part's templates."""
    sketches = aspects.sketches
    sights, diameter = sketches.rotations[:, 2], 2 * sketches.box.radius
    chosen = thinned(angles(sights, sights), ASPECT_SPACING)
    rolls = 2 * np.pi * np.arange(ROLLS) / ROLLS
    turns = np.exp(1j * rolls)[:, None]
    points = (aspects.points[chosen, None, :POINTS] @ [1, 1j]) * turns * CELLS / diameter
    normals = (aspects.normals[chosen, None, :POINTS] @ [1, 1j]) * turns
    directions = np.rint(np.angle(normals) / np.pi * DIRECTIONS) % DIRECTIONS
    places = np.clip(np.rint([points.imag, points.real]), -REACH, REACH) + REACH
    cells = np.reshape([directions, *places], (3, -1)).astype(np.int16)
    length = float(sketches.lengths.min() * CELLS / diameter)
    return Templates(np.repeat(chosen, ROLLS), np.tile(rolls, len(chosen)), cells, length, diameter)


def ladder(diameter: float, distances: tuple[float, float]) -> list[float]:
    """The charts' cells, in rad, for a box at these distances. All parts share the same rungs."""
    far, near = (math.log(diameter / CELLS / distance, SCALE_STEP) for distance in distances[::-1])
    rungs = range(math.ceil(far - 0.25), math.floor(near + 0.25) + 1) or [round((far + near) / 2)]
    return [SCALE_STEP**rung for rung in rungs]


@kernel
def search_jointly(
    chart: Chart, templates: Templates, suited: Image, camera: Intrinsics, count: int
) -> Placements:
    """The `count` best placements at the distance that the chart's cells stand for."""
    colours = _colours_nearby(chart, suited, camera)
    sites, worthy = np.empty(chart.last, np.int32), 0
    for site in range(chart.first, chart.last):
        sites[worthy] = site
        worthy += (chart.fill[site] > LEAST_FILL * templates.least_length) & (
            colours[site] > LEAST_SUITED
        )
    best, scores = _best_templates(chart, templates, sites[:worthy]), np.empty(worthy)
    for i in range(worthy):
        scores[i] = best[0, sites[i]] + COLOUR_BONUS * colours[sites[i]]
    size = min(count, -(-worthy // PICKED))
    found = Placements(
        np.empty(size, np.int32), np.empty(size), np.empty((size, 3)), np.empty(size)
    )
    for k, i in enumerate(best_first(scores)[:size]):
        template = best[1, sites[i]] + 256 * best[2, sites[i]]
        found.aspects[k], found.rolls[k] = templates.aspects[template], templates.rolls[template]
        found.scores[k] = scores[i]
        for axis, component in enumerate(ray_to(chart, sites[i])):
            found.centres[k, axis] = component * templates.diameter / CELLS / chart.cell
    return found


@kernel
def _colours_nearby(chart: Chart, suited: Image, camera: Intrinsics) -> Floats:
    """The share of what is near each site that has the part's colours; all of it in grey."""
    shares = np.full(len(chart.fill), 0 if suited.size else 1, np.float32)
    if suited.size:
        for site in range(chart.first - chart.pitch - NEARBY - 1, chart.last + NEARBY):
            shares[site] = (
                suitability(suited, *pixel_of(camera, ray_to(chart, site))) / (2 * NEARBY + 1) ** 2
            )
        sum_nearby(chart, shares, np.zeros(len(shares), np.float32), shares)
    return shares


@kernel
def _best_templates(chart: Chart, templates: Templates, sites: Integers) -> Integers:
    """The best score at these sites, and the low and high byte of its template: (3, all sites)."""
    best, done = np.zeros((3, len(chart.fill)), np.uint8), 0
    steps = np.empty(templates.cells.shape[1], np.int32)
    _lay_out(chart, templates.cells, steps)
    for site in sites:
        if site >= done:
            _score_run(chart.maps, steps, site, best)
            done = site + 2 * BYTES
    return best


@routine
def _lay_out(chart: Chart, cells: Integers, steps: Integers) -> None:
    """Where the templates' states lie in the maps, from a site."""
    for i in range(0, len(steps), WIDTH):
        direction = ints(load(cells[0], i))
        row = ints(load(cells[1], i))
        column = ints(load(cells[2], i))
        store(steps, i, place_of(chart, direction, row, column) - place_of(chart, 0, REACH, REACH))


@routine
def _score_run(maps: Integers, steps: Integers, site: int, best: Integers) -> None:
    """All templates at two registers' worth of sites, which share the halves of the maps' bytes."""
    zero = load(best, site) & 0
    near = far = (zero, zero, zero)
    for template in range(len(steps) // POINTS):
        whole, high, own = zero, zero, steps[template * POINTS :]
        for p in range(0, POINTS, 2):
            pair = load(maps, site + own[p]) + load(maps, site + own[p + 1])
            whole += pair
            high += pair >> 4
        near, far = _better(near, whole - (high << 4), template), _better(far, high, template)
    for row in range(3):
        store(best[row], site, near[row])
        store(best[row], site + BYTES, far[row])


@formula
def _better(best: tuple[Lanes, ...], scores: Lanes, template: int) -> tuple[Lanes, ...]:
    wins = scores > best[0]
    return (
        max(scores, best[0]),
        where(wins, template & 255, best[1]),
        where(wins, template >> 8, best[2]),
    )
