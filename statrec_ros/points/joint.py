"""The joint search over aspect, roll, scale and both axes at once, for crowded regions.

Features are drawn into one map for each edge direction, with cells that are a fixed share of the
part's apparent size. A cell holds the log likelihood ratio of a state there against the local
background, in three bits, so a template's score is a sum of bytes. The maps are stereographic:
a part has the same shape in their corners as in their middle.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.features.points import PointFeatures
from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.directions import angles, thinned
from statrec_ros.points.aspects import Aspects, Placements
from statrec_ros.points.byte_sums import RUN, sum_runs

CELLS = 26  # across the box's diagonal
MARGIN = CELLS // 2 + 1  # cells; even
DIRECTIONS = 8
ASPECT_SPACING = np.radians(15.0)  # the steps move the part's rim by about a cell
ROLLS = 28
SCALE_STEP = 1.14
POINTS = 32  # of a template; with the top value below, their sum fits a byte
TOP = 7
GAIN = 2.2  # map units for each nat
SPREAD = np.array([0.65, 1.0, 0.65], np.float32)  # how well an edge fits a cell away
AROUND = 7
LEAST_SUITED = 0.15
COLOUR_BONUS = 60
PICKED = 4  # at most one place in that many; its neighbours mostly repeat it
LEAST_FILL = 0.2  # of a template's edge length has to be near a place, for it to be scored


@dataclass(frozen=True, eq=False)
class Templates:
    """States of aspects at each roll, as cells from the box's centre."""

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
    places = np.clip(np.rint([points.imag, points.real]), -MARGIN, MARGIN) + MARGIN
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
    camera, cell = level.camera, diameter / distance / CELLS  # rad
    focal, principal = (camera.fx, camera.fy), (camera.cx, camera.cy)
    slopes = (features.points - principal) / focal
    places = 2 * slopes / (1 + np.sqrt(1 + slopes**2 @ [[1], [1]])) / cell
    corner = np.floor([column.min() for column in places.T]) - MARGIN - AROUND
    columns, rows = (
        ([column.max() for column in places.T] - corner).astype(int) + MARGIN + AROUND
    ) // 2 + 2
    lengths = np.zeros((DIRECTIONS, 2 * rows, 2 * columns), np.float32)
    _draw(places - corner, features.normals, features.weights / (cell * camera.fx), lengths)
    x, y = (
        (corner[0] + 2 * np.arange(columns)) * cell,
        (corner[1] + 2 * np.arange(rows)[:, None]) * cell,
    )
    rays = np.dstack(np.broadcast_arrays(x, y, 1 - (x * x + y * y) / 4))
    suited = _around(level.suitability(rays[..., :2] / rays[..., 2:] * focal + principal))
    fill = (
        _around(cv2.resize(lengths.sum(axis=0), (columns, rows), interpolation=cv2.INTER_AREA))
        * (2 * AROUND) ** 2
    )
    worthy = (fill > LEAST_FILL * templates.least_length) & (suited > LEAST_SUITED)
    border = MARGIN // 2
    worthy[:border] = worthy[-border - 1 :] = worthy[:, :border] = worthy[:, -border:] = False
    scored = (_cover(np.flatnonzero(worthy))[:, None] + np.arange(RUN)).ravel()
    best = _best_templates(
        _log_ratio_maps(lengths),
        templates.cells,
        scored[::RUN] - border * (columns + 1),
        rows,
        columns,
    )
    best = (
        best + ((COLOUR_BONUS * suited.take(scored, mode="clip")).astype(np.uint32) << 16)
    ) * worthy.take(scored, mode="clip")
    top = np.argsort(best)[::-1][: min(count, -(-np.count_nonzero(best) // PICKED))]
    centres = distance * rays.reshape(-1, 3)[scored[top]]
    scores, chosen = np.divmod(best[top], 1 << 16)
    return Placements(templates.aspects[chosen], templates.rolls[chosen], centres), scores


@kernel
def _draw(places: Floats, normals: Floats, weights: Floats, lengths: Floats) -> None:
    """Add each edge point's length to its cell, in the two nearest directions."""
    for k in range(len(weights)):
        if normals[k, 0] or normals[k, 1]:
            direction = (np.arctan2(normals[k, 1], normals[k, 0]) / np.pi + 1) * DIRECTIONS
            low, x, y = int(direction), int(places[k, 0] + 0.5), int(places[k, 1] + 0.5)
            lengths[low % DIRECTIONS, y, x] += weights[k] * min(1.0, 1.6 * (1 + low - direction))
            lengths[(low + 1) % DIRECTIONS, y, x] += weights[k] * min(1.0, 1.6 * (direction - low))


def _log_ratio_maps(lengths: Floats) -> Integers:
    """log(1 + an edge is there / the chance of that nearby). All maps are filtered as one image."""
    stacked = lengths.reshape(-1, lengths.shape[2])
    near = np.minimum(cv2.sepFilter2D(stacked, -1, SPREAD, SPREAD) * np.float32(0.6), 1)
    chance = cv2.blur(near, (MARGIN, MARGIN)) + np.float32(0.08)
    maps = np.minimum(GAIN * np.log1p(3 * near / chance) + 0.5, TOP).astype(np.uint8)
    phases = maps.reshape(DIRECTIONS, -1, 2, lengths.shape[2] // 2, 2).transpose(0, 2, 4, 1, 3)
    return np.concatenate([phases.ravel(), np.zeros(RUN + lengths.shape[2], np.uint8)])


def _around(values: Floats) -> Floats:
    """The mean over the places that any template there would cover."""
    return np.asarray(cv2.blur(values, (AROUND, AROUND)))


@kernel
def _cover(places: Integers) -> Integers:
    starts, count = np.empty(len(places), np.int64), 0
    for place in places:
        if count == 0 or place >= starts[count - 1] + RUN:
            starts[count], count = place, count + 1
    return starts[:count]


@kernel
def _best_templates(
    maps: Integers, cells: Integers, runs: Integers, rows: int, columns: int
) -> Integers:
    """For each place of each run, the best score in the upper 16 bits, and its template below."""
    offsets = np.empty(cells.shape[:2], np.int32)
    for template in range(len(cells)):
        for point in range(POINTS):
            direction, y, x = (
                cells[template, point, 0],
                cells[template, point, 1],
                cells[template, point, 2],
            )
            phase = 4 * direction + 2 * (y & 1) + (x & 1)
            offsets[template, point] = (phase * rows + (y >> 1)) * columns + (x >> 1)
    best, sums = np.zeros((len(runs), RUN), np.uint32), np.empty(RUN, np.uint8)
    for r in range(len(runs)):
        _score_run(maps[runs[r] :], offsets, sums, best[r])
    return best.ravel()


@formula
def _score_run(maps: Integers, offsets: Integers, sums: Integers, best: Integers) -> None:
    for template in range(len(offsets)):
        sum_runs(maps, offsets[template], sums, POINTS)
        for j in range(RUN):
            best[j] = max(best[j], np.uint32(np.uint32(sums[j]) << 16 | template))
