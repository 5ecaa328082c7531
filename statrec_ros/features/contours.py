"""Edge points linked into contours, with their smooth segments and their corners."""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.features.edges import Edges
from statrec_ros.jit.decorators import inline_kernel, kernel

LINK_COSINE = 0.5  # neighbors on a contour turn by under 60 degrees
SMOOTH_COSINE = 0.94  # 20 degrees a pixel, as on a circle of radius 3 px
ARM = (3, 7)  # points from a corner: past the blur's rounding, and short enough for small parts
STRAIGHT_COSINE = 0.97  # an arm turns by under 14 degrees
CORNER_SINE = 0.5  # arms meet at 30 to 150 degrees, so that their crossing is well defined


class Contours(NamedTuple):
    """How N edge points are linked, and the S smooth segments that they form."""

    before: Integers  # (N,) each point's predecessor, or -1
    after: Integers  # (N,)
    spans: Floats  # (N,) px of contour that each stands for
    labels: Integers  # (N,) its segment
    order: Integers  # (N,) the points along each segment in turn
    starts: Integers  # (S + 1,) of the segments in that order
    lengths: Floats  # (S,) px


@kernel
def link_edges(edges: Edges, width: int) -> tuple[Integers, Integers]:
    """Return each point's predecessor and successor (N,) on its contour, or -1.

    Points are joined if they are each other's nearest neighbor along the tangent.
    """
    points, normals = edges.points, edges.normals
    nearest = np.full((len(points), 2), -1, np.int32)
    gaps = np.full((len(points), 2), np.inf)
    latest = np.full((2, width), -1, np.int32)  # in the even rows and the odd ones
    for k in range(len(points) - 1, -1, -1):
        column, row = edges.pixels[k, 0], edges.pixels[k, 1]
        latest[row & 1, column] = k
        for dx, dy in ((1, 0), (-1, 1), (0, 1), (1, 1)):
            j = latest[row + dy & 1, column + dx]
            if j < 0 or edges.pixels[j, 1] != row + dy or _cosine(normals, k, j) < LINK_COSINE:
                continue
            x, y = points[j, 0] - points[k, 0], points[j, 1] - points[k, 1]
            along = y * (normals[k, 0] + normals[j, 0]) - x * (normals[k, 1] + normals[j, 1])
            gap, side = x * x + y * y, int(along > 0)
            if gap < gaps[k, side]:
                gaps[k, side], nearest[k, side] = gap, j
            if gap < gaps[j, 1 - side]:
                gaps[j, 1 - side], nearest[j, 1 - side] = gap, k
    before, after = np.full(len(points), -1, np.int32), np.full(len(points), -1, np.int32)
    for k in range(len(points)):
        j = nearest[k, 1]
        if j >= 0 and nearest[j, 0] == k:
            after[k], before[j] = j, k
    return before, after


@inline_kernel
def _cosine(normals: Floats, k: int, j: int) -> float:
    return float(normals[k, 0] * normals[j, 0] + normals[k, 1] * normals[j, 1])


@kernel
def trace_contours(edges: Edges, width: int) -> Contours:
    """Return the contours of an image's edges, split into smooth segments.

    Noise and grain make short segments; a part's edges make long ones.
    """
    before, after = link_edges(edges, width)
    count = len(before)
    spans, lengths, labels = np.ones(count), np.zeros(count), np.full(count, -1, np.int32)
    order, starts = np.empty(count, np.int32), np.zeros(count + 1, np.int32)
    label = traced = 0
    for seed in range(count):
        if labels[seed] >= 0:
            continue
        k = seed
        while _continues(edges.normals, k, before[k]) and before[k] != seed:
            k = before[k]
        while True:
            order[traced], labels[k], traced, j = k, label, traced + 1, after[k]
            if not _continues(edges.normals, k, j) or labels[j] >= 0:
                break
            x, y = edges.points[j, 0] - edges.points[k, 0], edges.points[j, 1] - edges.points[k, 1]
            extra = 0.5 * (np.sqrt(x * x + y * y) - 1)
            spans[k], spans[j], k = spans[k] + extra, spans[j] + extra, j
        for k in order[starts[label] : traced]:
            lengths[label] += spans[k]
        label += 1
        starts[label] = traced
    return Contours(before, after, spans, labels, order, starts[: label + 1], lengths[:label])


@inline_kernel
def _continues(normals: Floats, k: int, neighbor: int) -> bool:
    return neighbor >= 0 and _cosine(normals, k, neighbor) > SMOOTH_COSINE


@kernel
def find_corners(edges: Edges, contours: Contours) -> tuple[Floats, Integers]:
    """Return the corners (N, 2), and an edge point on each of their two straight arms (N, 2).

    A corner is a peak of curvature, located where the arms cross.
    """
    points, normals, before, after = edges.points, edges.normals, contours.before, contours.after
    corners, arms, count = np.empty((len(points), 2)), np.empty((len(points), 2), np.int32), 0
    curvatures = np.zeros(len(points))
    for k in range(len(points)):
        if before[k] >= 0 and after[k] >= 0:
            curvatures[k] = 1 - _cosine(normals, before[k], after[k])
    for k in range(len(points)):
        if (
            curvatures[k] < 1 - SMOOTH_COSINE
            or curvatures[k] <= curvatures[before[k]]
            or curvatures[k] < curvatures[after[k]]
        ):
            continue
        a, b = _arm(normals, before, k), _arm(normals, after, k)
        sine = normals[a, 0] * normals[b, 1] - normals[a, 1] * normals[b, 0]
        if a < 0 or b < 0 or abs(sine) < CORNER_SINE:
            continue
        offset_a = normals[a, 0] * points[a, 0] + normals[a, 1] * points[a, 1]
        offset_b = normals[b, 0] * points[b, 0] + normals[b, 1] * points[b, 1]
        corners[count, 0] = (offset_a * normals[b, 1] - offset_b * normals[a, 1]) / sine
        corners[count, 1] = (offset_b * normals[a, 0] - offset_a * normals[b, 0]) / sine
        arms[count, 0], arms[count, 1], count = a, b, count + 1
    return corners[:count], arms[:count]


@inline_kernel
def _arm(normals: Floats, neighbors: Integers, k: int) -> int:
    """Return the index of the middle of the straight arm that leaves point `k`, or -1."""
    start = middle = k
    for step in range(1, ARM[1] + 1):
        k = neighbors[k]
        if k < 0:
            return -1
        start = k if step == ARM[0] else start
        middle = k if 2 * step == ARM[0] + ARM[1] else middle
    return middle if _cosine(normals, start, k) > STRAIGHT_COSINE else -1
