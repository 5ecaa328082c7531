"""The best poses of a grid: found one image axis at a time, or by trying every one."""

from functools import partial
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.points.orthographic.grid import Grid
from statrec_ros.points.orthographic.views import Corners, Projection
from statrec_ros.tasks import RunAll, run_serially

AXES = (0, 1)
SHORTLIST = 0.1  # of the rotations, for which the axes' optima are put together and scored in 2-D
KEPT_OFFSETS = 4  # offsets of each axis; their pairs fill the lanes
KEPT_POSES = 20  # that a search gives; the grid is too coarse to choose among them


class GridSearchResult(NamedTuple):
    """The best poses of a grid search, and the number of evaluations that it took."""

    poses: list[Projection]  # best first; rows are perpendicular to within the grid's spacing
    evaluations: tuple[int, int]  # of the density of all corners at one pose: in 1-D, and in 2-D


def search_by_axes(
    grid: Grid, corners: Corners, run_all: RunAll = run_serially
) -> GridSearchResult:
    """Search each axis' row and offset alone; then rank the rotations with the best two rows."""
    offsets = grid.offsets(corners)
    rows = grid.rows[:, None]
    tables = run_all(
        [partial(grid.log_ratios, corners, (a,), rows, offsets[None, a, None]) for a in AXES]
    )
    tops = np.sum([tables[a].max(axis=1)[grid.pairs[:, a]] for a in AXES], axis=0)
    pairs = grid.pairs[_largest(tops, int(SHORTLIST * len(grid.pairs)))]
    x, y = (offsets[a, _largest(tables[a], KEPT_OFFSETS)][pairs[:, a]] for a in AXES)
    found = _rank(grid, corners, grid.rows[pairs], x, y)
    return found._replace(evaluations=(sum(t.size for t in tables), found.evaluations[1]))


def search_all_poses(grid: Grid, corners: Corners) -> GridSearchResult:
    """Search exhaustively: every rotation at every pair of offsets."""
    x, y = grid.offsets(corners)[:, None]
    return _rank(grid, corners, grid.rows[grid.pairs], x, y)


def _rank(grid: Grid, corners: Corners, matrices: Floats, x: Floats, y: Floats) -> GridSearchResult:
    """Score each rotation in 2-D at all pairs of its offsets, which are (G or 1, T)."""
    offsets = np.stack([np.repeat(x, y.shape[1], axis=1), np.tile(y, x.shape[1])], axis=1)
    scores = grid.log_ratios(corners, AXES, matrices, offsets)
    tops = scores.max(axis=1)
    poses = [
        Projection(
            matrices[g],
            offsets[g % len(offsets), :, scores[g].argmax()] - matrices[g] @ grid.center,
        )
        for g in sorted(_largest(tops, KEPT_POSES), key=lambda g: -tops[g])
    ]
    return GridSearchResult(poses, (0, scores.size))


def _largest(values: Floats, count: int) -> Integers:
    """Return the indices of the largest values along the last axis, in no order."""
    return np.argpartition(values, -count)[..., -count:]
