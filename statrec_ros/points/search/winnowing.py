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
from statrec_ros.points.pose.gauss_newton import apply_increment
from statrec_ros.points.search.aspects import INNER_PROBES, OUTER_PROBES, SAMPLES, ViewTemplates
from statrec_ros.points.search.heats import run_heat
from statrec_ros.quick import best_first


class RankedPoses(NamedTuple):
    """Poses after a stage of coarse refinement, best first."""

    poses: Floats  # (N, 4, 4)
    scores: Floats  # (N,) in standard deviations of clutter, roughly


class Bar(NamedTuple):
    """The scores that a pose has to reach to survive a stage."""

    log_ratio: float  # nats for each state, above chance
    coverage: float


Heats = NDArray[np.void]
"""Stages of coarse EM. Each has its number of states; its blurs, in % of the box's diagonal; the
perturbed copies of each pose, to get out of a local maximum; the share of the thresholds that
applies; and how many of the best distinct poses go on."""
_STAGE = [
    ("samples", int),
    ("blurs", float, 4),
    ("perturbations", int),
    ("strictness", float),
    ("survivors", int),
]
_WIDEST, _WIDE, _FINE = (3.0, 2.4, 1.8, 1.4), (2.4, 1.8, 1.4, 1.1), (1.2, 1.0, 0.8, 0.7)
_FINAL = (SAMPLES, _FINE, 0, 1.0, 4)
# The schedules are named for where their poses come from.
FROM_AXES = np.array([(SAMPLES // 2, _WIDE, 0, 0.8, 10), _FINAL], _STAGE)
QUALIFYING = np.array([(SAMPLES // 3, _WIDEST, 0, 0.8, 150)], _STAGE)
FROM_JOINT = np.array(
    [(SAMPLES // 2, _WIDE, 8, 0.9, 12), (SAMPLES, _WIDE, 8, 0.9, 30), _FINAL], _STAGE
)
FROM_APPEARANCE = np.array([(SAMPLES, _WIDE, 8, 0.9, 4), _FINAL], _STAGE)
AGAIN = np.array(
    [(SAMPLES, _WIDE, 8, 0.9, 3), (SAMPLES, _WIDE, 8, 0.9, 4), (SAMPLES, _FINE, 6, 1.0, 4)], _STAGE
)
# A flat part has few poses, and often many instances.
ALL_FLAT = np.array([(SAMPLES // 2, _WIDEST, 0, 0.8, 150), (SAMPLES, _FINE, 0, 1.0, 150)], _STAGE)
FROM_TRACK = np.array([(SAMPLES, (3.5, *_WIDE[:3]), 0, 0.0, 1), _FINAL], _STAGE)

# A shift in box diagonals, a zoom, and a rotation in rad: about what the searches' grids leave.
PERTURBATIONS = np.random.default_rng(0).normal(size=(97, 6)) * (0.015, 0.015, 0.05, 0.2, 0.2, 0.12)
CLUTTER_LOG_RATIO = 0.3  # nats for each state, which clutter gives too
INNER_COLOR_WEIGHT = 1.0  # nats for each state if the inside has the part's color
OUTER_COLOR_WEIGHT = 1.2  # nats against each state if the surroundings have that color
MIN_INNER_COLOR = 0.3  # of a part's inside shows its color, at the least


def winnow(
    level: Level, templates: ViewTemplates, poses: Floats, schedule: Heats, thresholds: Bar
) -> RankedPoses:
    """Refine poses (N, 4, 4) in the stages of `schedule`, and keep only the best after each."""
    return _refine_and_prune(
        level.nearest, level.suited, level.camera.intrinsics, templates, poses, schedule, thresholds
    )


@kernel
def _refine_and_prune(
    table: NearestTable, color_map: Image, camera: Intrinsics, templates: ViewTemplates,
    poses: Floats, schedule: Heats, thresholds: Bar,
) -> RankedPoses:  # fmt: skip
    ranked = RankedPoses(poses, np.zeros(len(poses)))
    for stage in schedule:
        poses = _with_perturbations(ranked.poses, stage.perturbations, templates.box)
        coarse = run_heat(table, camera, templates, stage.samples, poses, 0.01 * stage.blurs)
        scores, passed = np.empty(len(poses)), np.empty(len(poses), np.bool_)
        for i in range(len(poses)):
            log_ratio = coarse.log_ratios[i] - CLUTTER_LOG_RATIO
            if color_map.size:
                probes = templates.color_probes[coarse.aspects[i]]
                log_ratio += _color_log_ratio(color_map, camera, probes, poses[i])
            scores[i] = log_ratio * np.sqrt(coarse.expected[i])
            passed[i] = (
                log_ratio > stage.strictness * thresholds.log_ratio
                and coarse.coverages[i] > stage.strictness * thresholds.coverage
            )
        order = best_first(scores)
        count = _suppress_non_maxima(
            poses, order, passed, np.empty((stage.survivors, 3)), templates.box
        )
        ranked = RankedPoses(np.empty((count, 4, 4)), np.empty(count))
        for k in range(count):
            copy_pose(poses[order[k]], ranked.poses[k])
            ranked.scores[k] = scores[order[k]]
    return ranked


@formula
def _suppress_non_maxima(
    poses: Floats, order: Integers, passed: Flags, centers: Floats, box: Box
) -> int:
    """Move the passed poses that differ from all better ones to the front of `order`.

    Return their number, which is at most that of the rows of `centers` (N, 3), a buffer.
    """
    count, depth = 0, poses[order[0], 2, 3] if len(order) else 0.0
    for i in order:
        center, distinct = moved(poses[i], box.centre), passed[i]
        if box.flat:
            center = seen_from_afar(center, depth)
        for k in range(count if distinct else 0):
            if is_near(center, centers[k], 2 * box.radius) and is_turned_alike(
                poses[i], poses[order[k]], box.symmetry
            ):
                distinct = False
                break
        if distinct:
            order[count], (centers[count, 0], centers[count, 1], centers[count, 2]) = i, center
            count += 1
            if count == len(centers):
                break
    return count


@formula
def _color_log_ratio(color_map: Image, camera: Intrinsics, probes: Floats, pose: Floats) -> float:
    log_ratio = -INNER_COLOR_WEIGHT * MIN_INNER_COLOR
    for k in range(INNER_PROBES + OUTER_PROBES):
        inner = k < INNER_PROBES
        share = INNER_COLOR_WEIGHT / INNER_PROBES if inner else -OUTER_COLOR_WEIGHT / OUTER_PROBES
        log_ratio += share * suitability(color_map, *pixel_of(camera, moved(pose, probes[k])))
    return log_ratio


@kernel
def _with_perturbations(poses: Floats, perturbations: int, box: Box) -> Floats:
    family = np.empty((len(poses) * (perturbations + 1), 4, 4))
    for i in range(len(family)):
        copy_pose(poses[i % len(poses)], family[i])
        if i >= len(poses):
            (x, y, z), v = moved(family[i], box.centre), PERTURBATIONS[i % len(PERTURBATIONS)]
            shift = 2 * box.radius * v[0] + v[2] * x, 2 * box.radius * v[1] + v[2] * y, v[2] * z
            tilts = (0.0, 0.0) if box.flat else (v[3], v[4])
            apply_increment(family[i], box.centre, (*shift, *tilts, v[5]))
    return family
