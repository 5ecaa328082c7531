"""The joint search over aspect, roll, scale and both axes at once, for crowded regions.

The cells of a `Chart` are a fixed share of the part's apparent size, so one set of templates serves
every scale. A cell holds a state's log likelihood ratio in three bits: a score is a sum of bytes.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.features.points import PointFeatures
from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.directions import angles, thinned
from statrec_ros.points.aspects import Aspects, Placements
from statrec_ros.points.byte_sums import RUN, sum_runs
from statrec_ros.points.charts import DIRECTIONS, Chart

CELLS = 26  # across the box's diagonal
REACH = 14  # cells from a template's centre; even, and a little over half the diagonal
ASPECT_SPACING = np.radians(15.0)  # each of these steps moves the part's rim by about a cell
ROLLS = 28
SCALE_STEP = 1.14
POINTS = 32  # of a template
CORE = 7  # sites across the square that most of a part lies in
LEAST_FILL = 0.2  # of a template's edge length has to be in that square, for a site to be scored
LEAST_SUITED = 0.15  # of the square has to be of the part's colours, likewise
COLOUR_BONUS = 60  # score for a square that is all of those colours
PICKED = 4  # at most one site in that many; its neighbours mostly repeat it
TEMPLATE_BITS = 16  # below the score, so that the maximum keeps both


@dataclass(frozen=True, eq=False)
class Templates:
    """States of aspects at each roll, as cells from the corner of a square around the box."""

    aspects: Integers  # (T,)
    rolls: Floats  # (T,)
    cells: Integers  # (T, POINTS, 3) direction, row, column
    least_length: float  # cells of edge in the sparsest aspect


def templates_of(aspects: Aspects, diameter: float) -> Templates:
    """Templates for a box with this diagonal."""
    chosen = thinned(angles(aspects.sights, aspects.sights), ASPECT_SPACING)
    rolls = 2 * np.pi * np.arange(ROLLS) / ROLLS
    turns = np.exp(1j * rolls)[:, None]
    points = (aspects.points[chosen, None, :POINTS] @ [1, 1j]) * turns * CELLS / diameter
    normals = (aspects.normals[chosen, None, :POINTS] @ [1, 1j]) * turns
    directions = np.rint(np.angle(normals) / np.pi * DIRECTIONS) % DIRECTIONS
    places = np.clip(np.rint([points.imag, points.real]), -REACH, REACH) + REACH
    cells = np.stack([directions, *places], axis=-1).reshape(-1, POINTS, 3).astype(np.uint8)
    length = aspects.states.weights.sum(axis=1).min() * aspects.resolution * CELLS / diameter
    return Templates(np.repeat(chosen, ROLLS), np.tile(rolls, len(chosen)), cells, float(length))


def ladder(distances: tuple[float, float]) -> Floats:
    """The distances at which the search runs."""
    steps = max(1, round(np.log(distances[1] / distances[0]) / np.log(SCALE_STEP)))
    return np.geomspace(*distances, 2 * steps + 1)[1::2]


def search_jointly(
    features: PointFeatures, level: Level, templates: Templates, diameter: float, distance: float,
    count: int,
) -> tuple[Placements, Floats]:  # fmt: skip
    """The `count` best placements at about this distance, and their scores."""
    chart = Chart.of(features, level.camera, diameter / distance / CELLS, REACH + CORE)
    pixels = chart.rays @ level.camera.matrix.T
    suited = cv2.blur(level.suitability(pixels[..., :2] / pixels[..., 2:]), (CORE, CORE))
    fill = cv2.blur(chart.density(), (CORE, CORE)) * (2 * CORE) ** 2
    worthy = (fill > LEAST_FILL * templates.least_length) & (suited > LEAST_SUITED)
    rim = REACH // 2
    worthy[:rim] = worthy[-rim - 1 :] = worthy[:, :rim] = worthy[:, -rim:] = False
    sites, packed = np.flatnonzero(worthy), _best_templates(chart, templates, worthy)
    scores, chosen = np.divmod(packed[sites], 1 << TEMPLATE_BITS)
    scores = scores + COLOUR_BONUS * suited.ravel()[sites]
    top = np.argsort(-scores, kind="stable")[: min(count, -(-len(sites) // PICKED))]
    centres = distance * chart.rays.reshape(-1, 3)[sites[top]]
    return Placements(
        templates.aspects[chosen[top]], templates.rolls[chosen[top]], centres
    ), scores[top]


def _best_templates(chart: Chart, templates: Templates, worthy: Flags) -> Integers:
    """The best score and its template, packed, at each worthy site of the flattened chart."""
    maps = np.concatenate([chart.log_ratios().ravel(), np.zeros(RUN, np.uint8)])
    offsets = _offsets(templates.cells, *worthy.shape)
    return _score_runs(
        maps, offsets, np.flatnonzero(worthy), worthy.size, REACH // 2 * (worthy.shape[1] + 1)
    )


@kernel
def _offsets(cells: Integers, rows: int, columns: int) -> Integers:
    """Where each template's states lie in the flattened maps, for the square at the first site."""
    offsets = np.empty(cells.shape[:2], np.int32)
    for t in range(len(cells)):
        for p in range(POINTS):
            direction, y, x = cells[t, p, 0], cells[t, p, 1], cells[t, p, 2]
            phase = 4 * direction + 2 * (y & 1) + (x & 1)
            offsets[t, p] = (phase * rows + (y >> 1)) * columns + (x >> 1)
    return offsets


@kernel
def _score_runs(
    maps: Integers, offsets: Integers, sites: Integers, count: int, lead: int
) -> Integers:
    """Cover the sites with runs of neighbours. A square's corner lies `lead` before its site."""
    best, sums, done = np.zeros(count + RUN, np.uint32), np.empty(RUN, np.uint8), 0
    for site in sites:
        if site >= done:
            _score_run(maps[site - lead :], offsets, sums, best[site:])
            done = site + RUN
    return best


@formula
def _score_run(maps: Integers, offsets: Integers, sums: Integers, best: Integers) -> None:
    for template in range(len(offsets)):
        sum_runs(maps, offsets[template], sums, POINTS)  # type: ignore[call-arg]
        for j in range(RUN):
            best[j] = max(best[j], np.uint32(np.uint32(sums[j]) << TEMPLATE_BITS | template))
