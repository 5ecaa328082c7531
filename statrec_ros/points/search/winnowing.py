"""From a search's many coarse poses to the few that are worth an exact fit."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statrec_ros.arrays import Flags, Floats, Image, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.features.nearest import NearestTable
from statrec_ros.features.pyramid import Level
from statrec_ros.features.tint import suitability
from statrec_ros.geometry.afar import seen_from_afar
from statrec_ros.geometry.camera import Intrinsics
from statrec_ros.geometry.symmetry import is_near, is_turned_alike
from statrec_ros.geometry.vectors import copy_pose, moved, pixel_of
from statrec_ros.points.pose.body import Box
from statrec_ros.points.pose.gauss_newton import move
from statrec_ros.points.search.aspects import INSIDES, RING, SAMPLES, Sketches
from statrec_ros.points.search.heats import run_heat
from statrec_ros.quick import best_first


class Field(NamedTuple):
    """Poses after a heat, best first."""

    poses: Floats  # (N, 4, 4)
    merits: Floats  # (N,) in standard deviations of clutter, roughly


class Bar(NamedTuple):
    """What a pose has to reach to go on."""

    gain: float  # nats for each state, above chance
    coverage: float


Heats = NDArray[np.void]
"""Rounds of quick EM. Each has its number of states; its blurs, in % of the box's diagonal; the
variants that each pose brings of itself, to get out of a local maximum; the share of the bar that
applies; and how many of the best distinct poses go on."""
_HEAT = [
    ("samples", int),
    ("blurs", float, 4),
    ("variants", int),
    ("bar", float),
    ("survivors", int),
]
_WIDEST, _WIDE, _FINE = (3.0, 2.4, 1.8, 1.4), (2.4, 1.8, 1.4, 1.1), (1.2, 1.0, 0.8, 0.7)
_FINAL = (SAMPLES, _FINE, 0, 1.0, 4)
# The schedules are named for where their poses come from.
FROM_AXES = np.array([(SAMPLES // 2, _WIDE, 0, 0.8, 10), _FINAL], _HEAT)
QUALIFYING = np.array([(SAMPLES // 3, _WIDEST, 0, 0.8, 150)], _HEAT)
FROM_JOINT = np.array(
    [(SAMPLES // 2, _WIDE, 8, 0.9, 12), (SAMPLES, _WIDE, 8, 0.9, 30), _FINAL], _HEAT
)
FROM_APPEARANCE = np.array([(SAMPLES, _WIDE, 8, 0.9, 4), _FINAL], _HEAT)
AGAIN = np.array(
    [(SAMPLES, _WIDE, 8, 0.9, 3), (SAMPLES, _WIDE, 8, 0.9, 4), (SAMPLES, _FINE, 6, 1.0, 4)], _HEAT
)
# A flat part has few poses, and often many instances.
ALL_FLAT = np.array([(SAMPLES // 2, _WIDEST, 0, 0.8, 150), (SAMPLES, _FINE, 0, 1.0, 150)], _HEAT)
FROM_TRACK = np.array([(SAMPLES, (3.5, *_WIDE[:3]), 0, 0.0, 1), _FINAL], _HEAT)

# A shift in box diagonals, a zoom, and a turn in radians: about what the searches' grids leave.
VARIANTS = np.random.default_rng(0).normal(size=(97, 6)) * (0.015, 0.015, 0.05, 0.2, 0.2, 0.12)
CHANCE = 0.3  # nats for each state, which clutter gives too
COLOUR = 1.0  # nats for each state if the inside has the part's colour, and against it if not
SPILL = 1.2  # likewise against it, if the surroundings have that colour
SEEN_SHARE = 0.3  # of a part's inside shows its colour, at the least


def winnow(level: Level, sketches: Sketches, poses: Floats, heats: Heats, bar: Bar) -> Field:
    """Refine poses (N, 4, 4), ever fewer with ever more care."""
    return _winnow(
        level.nearest, level.suited, level.camera.intrinsics, sketches, poses, heats, bar
    )


@kernel
def _winnow(
    table: NearestTable, suited: Image, camera: Intrinsics, sketches: Sketches, poses: Floats,
    heats: Heats, bar: Bar,
) -> Field:  # fmt: skip
    field = Field(poses, np.zeros(len(poses)))
    for heat in heats:
        poses = _with_variants(field.poses, heat.variants, sketches.box)
        outcome = run_heat(table, camera, sketches, heat.samples, poses, 0.01 * heat.blurs)
        merits, passed = np.empty(len(poses)), np.empty(len(poses), np.bool_)
        for i in range(len(poses)):
            gain = outcome.gains[i] - CHANCE
            if suited.size:
                gain += _colour_gain(suited, camera, sketches.insides[outcome.aspects[i]], poses[i])
            merits[i] = gain * np.sqrt(outcome.expected[i])
            passed[i] = (
                gain > heat.bar * bar.gain and outcome.coverages[i] > heat.bar * bar.coverage
            )
        order = best_first(merits)
        count = _keep_distinct(poses, order, passed, np.empty((heat.survivors, 3)), sketches.box)
        field = Field(np.empty((count, 4, 4)), np.empty(count))
        for k in range(count):
            copy_pose(poses[order[k]], field.poses[k])
            field.merits[k] = merits[order[k]]
    return field


@formula
def _keep_distinct(poses: Floats, order: Integers, passed: Flags, places: Floats, box: Box) -> int:
    """Move the passed poses that differ from all better ones to the front of `order`.

    Gives their number, which is at most that of the `places` (N, 3) for their centres.
    """
    count, depth = 0, poses[order[0], 2, 3] if len(order) else 0.0
    for i in order:
        place, distinct = moved(poses[i], box.centre), passed[i]
        if box.flat:
            place = seen_from_afar(place, depth)
        for k in range(count if distinct else 0):
            if is_near(place, places[k], 2 * box.radius) and is_turned_alike(
                poses[i], poses[order[k]], box.symmetry
            ):
                distinct = False
                break
        if distinct:
            order[count], (places[count, 0], places[count, 1], places[count, 2]) = i, place
            count += 1
            if count == len(places):
                break
    return count


@formula
def _colour_gain(suited: Image, camera: Intrinsics, insides: Floats, pose: Floats) -> float:
    gain = -COLOUR * SEEN_SHARE
    for k in range(INSIDES + RING):
        share = COLOUR / INSIDES if k < INSIDES else -SPILL / RING
        gain += share * suitability(suited, *pixel_of(camera, moved(pose, insides[k])))
    return gain


@kernel
def _with_variants(poses: Floats, variants: int, box: Box) -> Floats:
    family = np.empty((len(poses) * (variants + 1), 4, 4))
    for i in range(len(family)):
        copy_pose(poses[i % len(poses)], family[i])
        if i >= len(poses):
            (x, y, z), v = moved(family[i], box.centre), VARIANTS[i % len(VARIANTS)]
            shift = 2 * box.radius * v[0] + v[2] * x, 2 * box.radius * v[1] + v[2] * y, v[2] * z
            tilts = (0.0, 0.0) if box.flat else (v[3], v[4])
            move(family[i], box.centre, (*shift, *tilts, v[5]))
    return family
