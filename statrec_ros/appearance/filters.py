"""The filter technique (section 3.3): h_m is about the sum over k of d_m,k h_k.

An h_m is a function of two numbers: the step from the previous node (or, for independent
features, the feature itself) and the background's step scale. The K functions h_k are the leading
singular vectors of a table of all h_m. The d_m,k of every viewing direction and in-plane angle make
a bank of filters, which is factorised in turn: an image is convolved with a few basis filters,
and each pose's score is a mix of their responses.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from statrec_ros.appearance.background import MIN_STEP
from statrec_ros.appearance.density import (
    CHANGE_STEP_VARIANCE,
    HIDDEN_BESIDE,
    Mixture,
    assignment_prior,
    link_terms,
)
from statrec_ros.appearance.model import AppearanceModel, Options, squared_slope
from statrec_ros.appearance.observation import NO_SCENE
from statrec_ros.appearance.placement import rotations
from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import kernel
from statrec_ros.features.wavelets import OVERSAMPLING, resample
from statrec_ros.geometry import directions

FUNCTIONS = 4  # K; the next ones change no ranking
BASIS_FILTERS = 96  # enough to tell where to apply the whole bank
VIEW_STEP = np.radians(17.0)  # rad; least angle between searched viewing directions
ANGLE_STEP = 1.0  # nodes that a typical node moves from one searched angle to the next
SEARCH_SLOPE_SIGMA = 0.4  # of the step to the next node; for poses between the searched ones
MIN_COVER = 0.2  # support that a node must have in some pose to be read by the filters
OUTLINE_WEIGHT = 4.0  # the log odds between a hidden and a visible node of the static scene

# The table's columns. Steps are spaced finely near zero, where most of them lie.
_BINS, _STEP_UNIT, _MAX_STEP = 41, 0.05, 2.5
_LOG_SCALES = np.linspace(np.log(MIN_STEP), np.log(0.6), 8)
_WARP = np.arcsinh(_MAX_STEP / _STEP_UNIT) / (_BINS // 2)
_STEPS = _STEP_UNIT * np.sinh(_WARP * (np.arange(_BINS) - _BINS // 2))
_LEVELS = np.linspace(-_MAX_STEP, _MAX_STEP, _BINS)


@dataclass(frozen=True, eq=False)
class FilterBank:
    """The filters of T poses: `angles` (T,) and `directions` (T, 3).

    `tables[n]` (bins, scales, K) holds the h_k of feature n. A filter reads F maps at each of the
    `offsets` (M, 2), in nodes. Its score is `weights` (T, M F) times those values, plus `bias`.
    `weights` is about `mixes` (T, L) times `basis` (L, M F).
    """

    angles: Floats
    directions: Floats
    offsets: Integers
    tables: tuple[Floats, ...]
    weights: Floats
    bias: Floats
    basis: Floats
    mixes: Floats


@lru_cache(maxsize=64)
def filter_bank(model: AppearanceModel, static: bool) -> FilterBank:
    """The bank of the model's coarsest grid, with or without a static background."""
    grid = model.grids[0]
    taught = model.basis.directions
    views = taught[directions.thinned(directions.angles(taught, taught), VIEW_STEP)]
    turns = 1 if model.upright else int(2 * np.pi * model.radius / grid.spacing / ANGLE_STEP) + 1
    angles = 2 * np.pi * np.arange(turns) / turns
    offsets, nodes, before = _turned_nodes(model, views, angles)
    mixture = Mixture.of(model.background, model.options)
    tables, weights, bias = [], [], np.zeros(len(nodes), np.float32)
    for n in range(len(model.background.mean)):
        one = mixture._replace(background=mixture.background[:, n : n + 1].copy())
        columns = [n + k * len(model.background.mean) for k in range(3)] + [-1]
        table, d, constant = _factorise(before[..., columns], nodes[:, :, None][..., columns], one)
        tables.append(table)
        weights.append(d.reshape(*nodes.shape[:2], -1) / before.shape[2])
        bias += constant.sum(axis=(1, 2)) / before.shape[2]
    if static:
        weights.append(_outline_weights(nodes, before, model.options))
    bank = np.concatenate(weights, axis=2).reshape(len(nodes), -1)
    basis = _leading_rows(bank, BASIS_FILTERS)
    poses = np.repeat(angles, len(views)), np.tile(views, (turns, 1))
    return FilterBank(*poses, offsets, tuple(tables), bank, bias, basis, bank @ basis.T)


def transformed_maps(
    model: AppearanceModel, bank: FilterBank, values: Floats, static: bool
) -> Floats:
    """The F maps (height, width, F) that the filters read: each h_k of an observation's map."""
    maps, count = [], len(bank.tables)
    for n, table in enumerate(bank.tables):
        if model.options.dependent:
            bins = [np.arcsinh(step / _STEP_UNIT) / _WARP for step in _steps(values[..., n])]
        else:
            bins = [(values[..., n] - model.background.mean[n]) / (_LEVELS[1] - _LEVELS[0])]
        scale = (np.log(values[..., count + n]) - _LOG_SCALES[0]) / np.diff(_LOG_SCALES)[0]
        maps += [resample(table, np.dstack([scale, value + _BINS // 2])) for value in bins]
    return np.dstack(maps + _changes(values[..., -1], model.options.dependent) if static else maps)


def _steps(plane: Floats) -> list[Floats]:
    """Each sample less that of the node to its left, and less that of the node above."""
    padded = np.pad(plane, (OVERSAMPLING, 0), mode="edge")
    return [
        plane - padded[OVERSAMPLING:, :-OVERSAMPLING],
        plane - padded[:-OVERSAMPLING, OVERSAMPLING:],
    ]


def _changes(change: Floats, dependent: bool) -> list[Floats]:
    return _steps(change) if dependent else [change]


def _outline_weights(nodes: Floats, before: Floats, options: Options) -> Floats:
    """The static class's share of the h_m, to first order in the scene's `_changes`."""
    weight = 1 / CHANGE_STEP_VARIANCE if options.individuals else OUTLINE_WEIGHT
    beside = before[..., -1] if options.dependent else HIDDEN_BESIDE
    return weight / before.shape[2] * (nodes[..., -1:] - beside)


def _turned_nodes(
    model: AppearanceModel, views: Floats, angles: Floats
) -> tuple[Integers, Floats, Floats]:
    """The model on the image's own grid: offsets (M, 2), nodes (T, M, 3N + 1) and predecessors.

    The predecessors (T, M, D, 3N + 1) are those in the row and, with dependencies, in the column.
    """
    grid = model.grids[0]
    nodes, count = grid.nodes(model.basis(views)), len(model.background.mean)
    nodes[..., 2 * count : -1] += SEARCH_SLOPE_SIGMA**2 * squared_slope(nodes[..., :count])
    corner = np.array(grid.corner) / grid.spacing
    reach = int(np.hypot(*np.maximum(-corner, corner + nodes.shape[2:0:-1]))) + 2
    lattice = np.dstack(np.meshgrid(*[np.arange(-reach, reach + 1)] * 2))
    turned = np.array(
        [resample(view, lattice @ turn - corner) for turn in rotations(angles) for view in nodes]
    )
    before = np.stack([np.roll(turned, 1, axis=2), np.roll(turned, 1, axis=1)], axis=3)
    before = before[:, :, :, : 1 + model.options.dependent]
    cover = np.maximum(turned[..., -1], before[..., -1].max(axis=3)).max(axis=0)
    used = cover > MIN_COVER
    if model.options.individuals:
        used = np.all(
            (lattice >= corner + 1) & (lattice <= corner + nodes.shape[2:0:-1] - 1), axis=2
        )
    return lattice[used], turned[:, used], before[:, used]


def _factorise(before: Floats, nodes: Floats, mixture: Mixture) -> tuple[Floats, Floats, Floats]:
    """h_k (bins, scales, K), d (..., K) and the constants (...) for links of one feature."""
    level = mixture.background[0, 0]
    step = nodes[..., 0] - (before[..., 0] if mixture.dependent else level + 0 * before[..., 0])
    # Many h_m are alike, so only one of each kind is tabulated.
    codes = [
        np.arcsinh(step / _STEP_UNIT) * 4,
        np.log(nodes[..., 2] + before[..., 2]) * 2,
        before[..., 3] * 5,
        nodes[..., 3] * 5,
    ]
    key = sum(np.round(code).astype(np.int64) * 256**place for place, code in enumerate(codes))
    _, first, kind, counts = np.unique(
        key, return_index=True, return_inverse=True, return_counts=True
    )
    pairs = np.stack(np.broadcast_arrays(before, nodes), axis=-2).reshape(-1, 2, 4)[first]
    pairs[:, 0, 0], pairs[:, 1, 0] = level, level + step.ravel()[first]
    values = _STEPS if mixture.dependent else _LEVELS
    scales = np.exp(_LOG_SCALES)
    table = local_terms(pairs, values, scales, mixture).reshape(len(pairs), -1)

    # The approximation should be best at the values that images have.
    if mixture.dependent:
        frequency = np.gradient(values)[:, None] * scales / (scales**2 + values[:, None] ** 2)
    else:
        frequency = np.exp(-0.5 * values[:, None] ** 2 / mixture.background[1, 0]) + 0 * scales
    frequency = np.sqrt(frequency.ravel())
    constant = table @ frequency / frequency.sum()
    weighted = (table - constant[:, None]) * np.sqrt(frequency)
    functions = _leading_rows(weighted * np.sqrt(counts)[:, None], FUNCTIONS)
    d = (weighted @ functions.T).astype(np.float32)
    h = (functions / np.sqrt(frequency)).T.reshape(_BINS, len(scales), -1)
    kind = kind.reshape(key.shape)
    return np.ascontiguousarray(h, np.float32), d[kind], constant[kind].astype(np.float32)


@kernel
def local_terms(pairs: Floats, values: Floats, scales: Floats, mixture: Mixture) -> Floats:
    """h_m (pairs, values, scales) of pairs of nodes, each taken without the rest of its row."""
    table = np.empty((len(pairs), len(values), len(scales)))
    previous, sample = np.full(3, NO_SCENE, np.float32), np.full(3, NO_SCENE, np.float32)
    for m in range(len(pairs)):
        first = assignment_prior(pairs[m, 0, 3], mixture.hidden)
        previous[0] = pairs[m, 0, 0]
        for i in range(len(values)):
            for j in range(len(scales)):
                sample[0], sample[1] = previous[0] + values[i], scales[j]
                a, b, c, d = link_terms(pairs[m, 0], pairs[m, 1], previous, sample, mixture)
                table[m, i, j] = np.log((1 - first) * (a + b) + first * (c + d))
    return table


def _leading_rows(matrix: Floats, count: int) -> Floats:
    """Up to `count` orthonormal rows that span most of the matrix's, by subspace iteration."""
    rows = matrix[np.linspace(0, len(matrix) - 1, min(2 * count + 8, len(matrix))).astype(int)]
    for _ in range(2):
        rows = np.linalg.qr(matrix.T @ (matrix @ rows.T))[0].T
    return np.asarray(np.linalg.svd(matrix @ rows.T, full_matrices=False)[2][:count] @ rows)
