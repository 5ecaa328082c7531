"""Fast EM and pruning, from a search's hundreds of poses to the few that are worth an exact fit.

Each of an aspect's few states considers only the nearest edge, which a table gives. That is good
to about a pixel. The E step takes a pose's states in SIMD lanes, and the M step sixteen poses.
Where the frame has depth, each edge is a 3-D feature, with the depth of its near side.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from statrec_ros.arrays import Flags, Floats, Image, Integers
from statrec_ros.features.lookup import NearestEdgeTable, nearest_edge
from statrec_ros.features.pyramid import color_likelihood_at
from statrec_ros.geometry.camera import Intrinsics
from statrec_ros.geometry.part import direction_to_camera, same_orientation, same_position
from statrec_ros.geometry.vectors import (
    Triple,
    copy_pose,
    dot,
    pixel_gradient,
    project_pinhole,
    rotate_vector,
    subtract,
    transform_point,
)
from statrec_ros.geometry.virtual_camera import project_to_depth
from statrec_ros.jit.decorators import inline_kernel, kernel, noalloc_kernel
from statrec_ros.jit.fast_math import argsort_descending, log, padded_size, square
from statrec_ros.jit.simd import (
    WIDTH,
    Lanes,
    as_lanes,
    gather,
    lane_sum,
    stack_lanes,
    store,
    to_ints,
    where,
)
from statrec_ros.point_mixture.aspects import INNER_PROBES, OUTER_PROBES, SAMPLES, ViewTemplates
from statrec_ros.point_mixture.density import direction_peak, direction_sigma, gaussian_approx
from statrec_ros.point_mixture.pose_assignment import PackedBox
from statrec_ros.point_mixture.pose_refinement import (
    add_constraint,
    apply_increment,
    gauss_newton_step,
    jacobian_row,
    reduce_lanes,
)

COARSE_DAMPING = 0.0005  # as in `refine_pose`, but for each expected feature
MIN_BLUR = 0.9  # px
DEPTH_BLUR = 2.5  # times the blur across an edge; a round outline's near side is off by that
DEPTH_RATIOS = (0.15, 1.5)  # of an edge at another depth, and what one at the state's adds
VOTING_BLOCKS = 2  # SIMD registers of states that vote on a pose's distance

Schedule = NDArray[np.void]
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
AXIS_SCHEDULE = np.array([(SAMPLES // 2, _WIDE, 0, 0.8, 10), _FINAL], _STAGE)
PREFILTER_SCHEDULE = np.array(
    [(SAMPLES // 3, _WIDEST, 0, 0.8, 200), (SAMPLES // 2, (1.6, 1.3, 1.0, 0.8), 0, 0.8, 150)],
    _STAGE,
)
TEMPLATE_SCHEDULE = np.array(
    [(SAMPLES // 2, _WIDE, 8, 0.9, 12), (SAMPLES, _WIDE, 8, 0.9, 30), _FINAL], _STAGE
)
APPEARANCE_SCHEDULE = np.array([(SAMPLES, _WIDE, 8, 0.9, 4), _FINAL], _STAGE)
RETRY_SCHEDULE = np.array(
    [(SAMPLES, _WIDE, 8, 0.9, 3), (SAMPLES, _WIDE, 8, 0.9, 4), (SAMPLES, _FINE, 6, 1.0, 4)], _STAGE
)
# A flat part has few poses, and often many instances.
FLAT_SCHEDULE = np.array(
    [(SAMPLES // 2, _WIDEST, 0, 0.8, 150), (SAMPLES, _FINE, 0, 1.0, 150)], _STAGE
)
RIVAL_SCHEDULE = np.array([(SAMPLES, _WIDE, 0, 0.0, 24), (SAMPLES, _FINE, 0, 0.0, 24)], _STAGE)
TRACK_SCHEDULE = np.array([(SAMPLES, (3.5, *_WIDE[:3]), 0, 0.0, 1), _FINAL], _STAGE)

# A shift in box diagonals, a zoom, and a rotation in rad: about what the searches' grids leave.
PERTURBATIONS = np.random.default_rng(0).normal(size=(97, 6)) * (0.015, 0.015, 0.05, 0.2, 0.2, 0.12)
CLUTTER_LOG_RATIO = 0.3  # nats for each state, which clutter gives too
INNER_COLOR_WEIGHT = 1.0  # nats for each state if the inside has the part's color
OUTER_COLOR_WEIGHT = 1.2  # nats against each state if the surroundings have that color
MIN_INNER_COLOR = 0.3  # of a part's inside shows its color, at the least


class CoarseScores(NamedTuple):
    """The scores of each pose, as it was before the last step."""

    aspects: Integers
    log_ratios: Floats  # the states' mean log(1 + their density / clutter's)
    coverages: Floats  # their mean responsibility for their nearest edge
    expected: Floats  # features


@kernel
def refine_coarsely(
    table: NearestEdgeTable, camera: Intrinsics, templates: ViewTemplates, samples: int,
    poses: Floats, blurs: Floats, depths: Floats,
) -> CoarseScores:  # fmt: skip
    """Refine `poses` (N, 4, 4) in place, each with the first `samples` states of its aspect.

    `blurs` are shares of the box's apparent diagonal. `depths` are a level's `edge_depths`.
    """
    count = len(poses)
    figures, aspects = np.empty((3, count)), np.empty(padded_size(count), np.int32)
    scores = CoarseScores(aspects[:count], figures[0], figures[1], figures[2])
    group, equations = np.empty((4, 4, WIDTH), np.float32), np.zeros((7, 6, WIDTH), np.float32)
    votes = np.empty((2, VOTING_BLOCKS * WIDTH), np.float32)
    for first in range(0, count, WIDTH):
        for lane in range(WIDTH):
            copy_pose(poses[min(first + lane, count - 1)], group[:, :, lane])
        store(aspects, first, _nearest_aspects(templates, as_lanes(group)[:, :, 0]))
        for lane in range(min(WIDTH, count - first) if depths.size else 0):
            pose, aspect = group[:, :, lane], aspects[first + lane]
            _move_to_depth(table, depths, camera, templates, aspect, pose, blurs[0], votes)
        for share in blurs:
            _iterate(
                table, depths, camera, templates, samples, share, group, equations, scores, first
            )
        for lane in range(min(WIDTH, count - first)):
            copy_pose(group[:, :, lane], poses[first + lane])
    return scores


@inline_kernel
def _nearest_aspects(templates: ViewTemplates, poses: Lanes) -> Lanes:
    direction, best, top = direction_to_camera(poses, templates.box.center), 0.0, -2.0
    for aspect in range(len(templates.rotations)):
        cosine = -dot(direction, templates.rotations[aspect, 2])
        best, top = where(cosine > top, aspect, best), max(cosine, top)
    return best


@noalloc_kernel
def _move_to_depth(
    table: NearestEdgeTable, depths: Floats, camera: Intrinsics, templates: ViewTemplates,
    aspect: int, pose: Floats, share: float, votes: Floats,
) -> None:  # fmt: skip
    """Move the pose along its line of sight, to where most states meet their edges' depth."""
    means, tangents = as_lanes(templates.means)[aspect], as_lanes(templates.tangents)[aspect]
    for block in range(VOTING_BLOCKS):
        point = transform_point(pose, means[:, block])
        tx, ty = _projected_tangent(point, rotate_vector(pose, tangents[:, block]))
        x, y = project_pinhole(camera, point)
        nx, ny, offset, _ = nearest_edge(table, x, y, ty, -tx)
        depth = _depth_at(depths, x + offset * nx, y + offset * ny)
        store(votes[0], block * WIDTH, depth - point[2])
        store(votes[1], block * WIDTH, where(depth > 0, 1, 0))
    precision = (DEPTH_BLUR * share * 2 * templates.box.radius) ** -2
    gaps, valid, gap, most = as_lanes(votes)[0], as_lanes(votes)[1], 0.0, 0.0
    for k in range(votes.shape[1]):
        near = 0.0
        for block in range(VOTING_BLOCKS):
            near += valid[block] * gaussian_approx(square(gaps[block] - votes[0, k]) * precision)
        count = votes[1, k] * lane_sum(near)
        if count > most:
            gap, most = votes[0, k], count
    center = transform_point(pose, templates.box.center)
    for axis in range(3):
        pose[axis, 3] += gap * center[axis] / center[2]


@inline_kernel
def _projected_tangent(point: Triple, tangent: Triple) -> tuple[Lanes, Lanes]:
    return tangent[0] * point[2] - tangent[2] * point[0], tangent[1] * point[2] - tangent[
        2
    ] * point[1]


@inline_kernel
def _depth_at(depths: Floats, x: Lanes, y: Lanes) -> Lanes:
    rows, columns = depths.shape
    row, column = (
        to_ints(min(max(y + 0.5, 0), rows - 1)),
        to_ints(min(max(x + 0.5, 0), columns - 1)),
    )
    return gather(depths, row * columns + column)


@noalloc_kernel
def _iterate(
    table: NearestEdgeTable, depths: Floats, camera: Intrinsics, templates: ViewTemplates,
    samples: int, share: float, group: Floats, equations: Floats, scores: CoarseScores, first: int,
) -> None:  # fmt: skip
    """Take one EM step for the group (4, 4, WIDTH) of the poses from `first` on."""
    box, every = templates.box, as_lanes(group)[:, :, 0]
    for i in range(first, min(first + WIDTH, len(scores.aspects))):
        pose, aspect = group[:, :, i - first], scores.aspects[i]
        magnification = camera[0] / max(transform_point(pose, box.center)[2], box.radius)
        blur = max(share * 2 * box.radius * magnification, MIN_BLUR)
        scores.log_ratios[i], scores.coverages[i] = _expect(
            table,
            depths,
            camera,
            templates,
            aspect,
            samples,
            pose,
            blur,
            equations[:, :, i - first],
        )
        scores.expected[i] = templates.lengths[aspect] * magnification
    gauss_newton_step(as_lanes(equations)[:, :, 0], every, box, camera[0], COARSE_DAMPING * samples)


@inline_kernel
def _expect(
    table: NearestEdgeTable, depths: Floats, camera: Intrinsics, templates: ViewTemplates,
    aspect: int, samples: int, pose: Floats, blur: float, equations: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Fill the normal equations. Return the mean log ratio and the coverage."""
    means, tangents = as_lanes(templates.means)[aspect], as_lanes(templates.tangents)[aspect]
    center, sigma = transform_point(pose, templates.box.center), direction_sigma(blur)
    peak, sums, product = (
        direction_peak(sigma) / (np.sqrt(2 * np.pi) * blur),
        stack_lanes(7, 6),
        1.0,
    )
    found = 0.0
    for block in range(samples // WIDTH):
        point = transform_point(pose, means[:, block])
        tx, ty = _projected_tangent(point, rotate_vector(pose, tangents[:, block]))
        x, y = project_pinhole(camera, point)
        nx, ny, offset, prominence = nearest_edge(table, x, y, ty, -tx)
        sine2 = square(nx * tx + ny * ty) / (tx * tx + ty * ty + 1e-12)
        distance2 = square(offset * (1 / blur)) + sine2 * (1 / sigma**2)
        ratio = peak * prominence * gaussian_approx(distance2)
        if depths.size:
            depth = _depth_at(depths, x + offset * nx, y + offset * ny)
            per_meter = camera[0] / DEPTH_BLUR / max(point[2], 1e-6)
            gap = (depth - point[2]) * per_meter
            level = ratio * DEPTH_RATIOS[1] * gaussian_approx(square(gap * (1 / blur)))
            ratio = where(depth > 0, DEPTH_RATIOS[0] * ratio + level, ratio)
            row = jacobian_row(subtract(point, center), (0 * gap, 0 * gap, per_meter))
            add_constraint(sums, row, gap, level / (1 + ratio))
        share = ratio / (1 + ratio)
        product, found = product * (1 + ratio), found + share
        row = jacobian_row(subtract(point, center), pixel_gradient(camera, point, (nx, ny)))
        add_constraint(sums, row, offset, share)
    reduce_lanes(sums, equations)
    return lane_sum(log(product)) / samples, lane_sum(found) / samples


class RankedPoses(NamedTuple):
    """Poses after a stage of coarse refinement, best first."""

    poses: Floats  # (N, 4, 4)
    scores: Floats  # (N,) in standard deviations of clutter, roughly


class PruningThresholds(NamedTuple):
    """The scores that a pose has to reach to survive a stage."""

    log_ratio: float  # nats for each state, above chance
    coverage: float


@kernel
def refine_and_prune(
    table: NearestEdgeTable, color_map: Image, depths: Floats, camera: Intrinsics,
    templates: ViewTemplates, poses: Floats, schedule: Schedule, thresholds: PruningThresholds,
) -> RankedPoses:  # fmt: skip
    """Refine poses (N, 4, 4) in the stages of `schedule`, and keep only the best after each."""
    ranked = RankedPoses(poses, np.zeros(len(poses)))
    for stage in schedule:
        poses = _with_perturbations(ranked.poses, stage.perturbations, templates.box)
        blurs = 0.01 * stage.blurs
        coarse = refine_coarsely(table, camera, templates, stage.samples, poses, blurs, depths)
        scores, passed = np.empty(len(poses)), np.empty(len(poses), np.bool_)
        for i in range(len(poses)):
            log_ratio = coarse.log_ratios[i] - CLUTTER_LOG_RATIO
            if color_map.size:
                probes = templates.color_probes[coarse.aspects[i]]
                log_ratio += _color_log_ratio(color_map, camera, probes, poses[i])
            scores[i] = log_ratio * np.sqrt(coarse.coverages[i] * coarse.expected[i])
            passed[i] = (
                log_ratio > stage.strictness * thresholds.log_ratio
                and coarse.coverages[i] > stage.strictness * thresholds.coverage
            )
        order = argsort_descending(scores)
        count = _suppress_non_maxima(
            poses, order, passed, np.empty((stage.survivors, 3)), templates.box
        )
        ranked = RankedPoses(np.empty((count, 4, 4)), np.empty(count))
        for k in range(count):
            copy_pose(poses[order[k]], ranked.poses[k])
            ranked.scores[k] = scores[order[k]]
    return ranked


@inline_kernel
def _suppress_non_maxima(
    poses: Floats, order: Integers, passed: Flags, centers: Floats, box: PackedBox
) -> int:
    """Move the passed poses that differ from all better ones to the front of `order`.

    Return their number, which is at most that of the rows of `centers` (N, 3), a buffer.
    """
    count, depth = 0, poses[order[0], 2, 3] if len(order) else 0.0
    for i in order:
        center, distinct = transform_point(poses[i], box.center), passed[i]
        if box.flat:
            center = project_to_depth(center, depth)
        for k in range(count if distinct else 0):
            if same_position(center, centers[k], 2 * box.radius) and same_orientation(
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


@inline_kernel
def _color_log_ratio(color_map: Image, camera: Intrinsics, probes: Floats, pose: Floats) -> float:
    log_ratio = -INNER_COLOR_WEIGHT * MIN_INNER_COLOR
    for k in range(INNER_PROBES + OUTER_PROBES):
        inner = k < INNER_PROBES
        share = INNER_COLOR_WEIGHT / INNER_PROBES if inner else -OUTER_COLOR_WEIGHT / OUTER_PROBES
        log_ratio += share * color_likelihood_at(
            color_map, *project_pinhole(camera, transform_point(pose, probes[k]))
        )
    return log_ratio


@kernel
def _with_perturbations(poses: Floats, perturbations: int, box: PackedBox) -> Floats:
    family = np.empty((len(poses) * (perturbations + 1), 4, 4))
    for i in range(len(family)):
        copy_pose(poses[i % len(poses)], family[i])
        if i >= len(poses):
            (x, y, z), v = (
                transform_point(family[i], box.center),
                PERTURBATIONS[i % len(PERTURBATIONS)],
            )
            shift = 2 * box.radius * v[0] + v[2] * x, 2 * box.radius * v[1] + v[2] * y, v[2] * z
            tilts = (0.0, 0.0) if box.flat else (v[3], v[4])
            apply_increment(family[i], box.center, (*shift, *tilts, v[5]))
    return family
