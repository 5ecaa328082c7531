"""A quick EM for the hundreds of poses that a search proposes.

Each of an aspect's few states considers only the nearest edge, which a table gives. That is good to
about a pixel. The E step takes a pose's states in lanes, and the M step sixteen poses.
"""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import formula, kernel, routine
from statrec_ros.features.nearest import NearestTable, nearest
from statrec_ros.geometry.camera import Intrinsics
from statrec_ros.geometry.part import direction_to_camera
from statrec_ros.geometry.vectors import (
    copy_pose,
    dot,
    minus,
    moved,
    pixel_gradient,
    pixel_of,
    turned,
)
from statrec_ros.lanes import WIDTH, Lanes, as_lanes, blank, store, total, where
from statrec_ros.points.density import direction_peak, direction_sigma, gaussian_approx
from statrec_ros.points.pose.gauss_newton import (
    add_constraint,
    gauss_newton_step,
    jacobian_row,
    reduce_lanes,
)
from statrec_ros.points.search.aspects import ViewTemplates
from statrec_ros.quick import log, padded, square

COARSE_DAMPING = 0.0005  # as in `refine_pose`, but for each expected feature
MIN_BLUR = 0.9  # px


class CoarseScores(NamedTuple):
    """The scores of each pose, as it was before the last step."""

    aspects: Integers
    log_ratios: Floats  # the states' mean log(1 + their density / clutter's)
    coverages: Floats  # their mean responsibility for their nearest edge
    expected: Floats  # features


@kernel
def run_heat(
    table: NearestTable, camera: Intrinsics, templates: ViewTemplates, samples: int,
    poses: Floats, blurs: Floats,
) -> CoarseScores:  # fmt: skip
    """Refine `poses` (N, 4, 4) in place, each with the first `samples` states of its aspect.

    `blurs` are shares of the box's apparent diagonal.
    """
    count = len(poses)
    figures, aspects = np.empty((3, count)), np.empty(padded(count), np.int32)
    scores = CoarseScores(aspects[:count], figures[0], figures[1], figures[2])
    group, equations = np.empty((4, 4, WIDTH), np.float32), np.zeros((7, 6, WIDTH), np.float32)
    for first in range(0, count, WIDTH):
        for lane in range(WIDTH):
            copy_pose(poses[min(first + lane, count - 1)], group[:, :, lane])
        store(aspects, first, _nearest_aspects(templates, as_lanes(group)[:, :, 0]))
        for share in blurs:
            _iterate(table, camera, templates, samples, share, group, equations, scores, first)
        for lane in range(min(WIDTH, count - first)):
            copy_pose(group[:, :, lane], poses[first + lane])
    return scores


@formula
def _nearest_aspects(templates: ViewTemplates, poses: Lanes) -> Lanes:
    direction, best, top = direction_to_camera(poses, templates.box.centre), 0.0, -2.0
    for aspect in range(len(templates.rotations)):
        cosine = -dot(direction, templates.rotations[aspect, 2])
        best, top = where(cosine > top, aspect, best), max(cosine, top)
    return best


@routine
def _iterate(
    table: NearestTable, camera: Intrinsics, templates: ViewTemplates, samples: int,
    share: float, group: Floats, equations: Floats, scores: CoarseScores, first: int,
) -> None:  # fmt: skip
    """Take one EM step for the group (4, 4, WIDTH) of the poses from `first` on."""
    box, every = templates.box, as_lanes(group)[:, :, 0]
    for i in range(first, min(first + WIDTH, len(scores.aspects))):
        pose, aspect = group[:, :, i - first], scores.aspects[i]
        magnification = camera[0] / max(moved(pose, box.centre)[2], box.radius)
        blur = max(share * 2 * box.radius * magnification, MIN_BLUR)
        scores.log_ratios[i], scores.coverages[i] = _expect(
            table, camera, templates, aspect, samples, pose, blur, equations[:, :, i - first]
        )
        scores.expected[i] = templates.lengths[aspect] * magnification
    gauss_newton_step(as_lanes(equations)[:, :, 0], every, box, camera[0], COARSE_DAMPING * samples)


@formula
def _expect(
    table: NearestTable, camera: Intrinsics, templates: ViewTemplates, aspect: int,
    samples: int, pose: Floats, blur: float, equations: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Fill the normal equations. Return the mean log ratio and the coverage."""
    means, tangents = as_lanes(templates.means)[aspect], as_lanes(templates.tangents)[aspect]
    center, sigma = moved(pose, templates.box.centre), direction_sigma(blur)
    peak, sums, product = direction_peak(sigma) / (np.sqrt(2 * np.pi) * blur), blank(7, 6), 1.0
    found = 0.0
    for block in range(samples // WIDTH):
        point, tangent = moved(pose, means[:, block]), turned(pose, tangents[:, block])
        tx = tangent[0] * point[2] - tangent[2] * point[0]
        ty = tangent[1] * point[2] - tangent[2] * point[1]
        nx, ny, offset, prominence = nearest(table, *pixel_of(camera, point), ty, -tx)
        sine2 = square(nx * tx + ny * ty) / (tx * tx + ty * ty + 1e-12)
        distance2 = square(offset * (1 / blur)) + sine2 * (1 / sigma**2)
        ratio = peak * prominence * gaussian_approx(distance2)
        share = ratio / (1 + ratio)
        product, found = product * (1 + ratio), found + share
        row = jacobian_row(minus(point, center), pixel_gradient(camera, point, (nx, ny)))
        add_constraint(sums, row, offset, share)
    reduce_lanes(sums, equations)
    return total(log(product)) / samples, total(found) / samples
