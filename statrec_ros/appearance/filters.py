"""The filter technique (section 3.3): h_m is about the sum over k of d_m,k h_k.

An h_m is a function of two numbers: the step from the previous node (or, for independent
features, the feature itself) and the background's step scale. The h_k are the leading singular
vectors of a table of the h_m. The d_m,k of every viewing direction and in-plane angle make a
bank of filters, which is factorized in turn: an image is convolved with a few basis filters, and
each pose's score is a mix of their responses.
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from statrec_ros.appearance.density import (
    CHANGE_STEP_VARIANCE,
    HIDDEN_BESIDE,
    MixtureParameters,
    first_terms,
    link_terms,
)
from statrec_ros.appearance.model import AppearanceModel, Options, rotations, squared_slope
from statrec_ros.appearance.observation import MIN_STEP, NO_SCENE
from statrec_ros.arrays import Floats, Integers
from statrec_ros.features.wavelets import OVERSAMPLING, resample
from statrec_ros.geometry.directions import pairwise_angles, thin_out
from statrec_ros.jit.decorators import kernel

LOCAL_FUNCTIONS = 4  # K; with 6 the search finds no more, with 3 less

# The table's axes, in log units. Values are spaced finely near zero, where most steps lie.
_BINS, _FINE_VALUE, _MAX_VALUE, _MAX_SCALE = 41, 0.05, 2.5, 0.6
_WARP = np.arcsinh(_MAX_VALUE / _FINE_VALUE) / (_BINS // 2)
_STEPS = _FINE_VALUE * np.sinh(_WARP * (np.arange(_BINS) - _BINS // 2))
_LEVELS = np.linspace(-_MAX_VALUE, _MAX_VALUE, _BINS)
_SCALES = np.geomspace(MIN_STEP, _MAX_SCALE, 8)
# Links are in one cluster if they agree to these: warped step, log variance and the two supports.
_CLUSTER_WIDTHS = np.array([0.25, 0.5, 0.2, 0.2], np.float32)

BASIS_FILTERS = 96  # enough to tell where to apply the whole bank
VIEW_STEP = np.radians(17.0)  # rad; least angle between searched viewing directions
ANGLE_STEP = 1.0  # nodes that a typical node moves from one searched angle to the next
SEARCH_SLOPE_SIGMA = 0.4  # of the step to the next node; for poses between the searched ones
MIN_COVER = 0.2  # support that a node must have in some pose to be read by the filters
OUTLINE_WEIGHT = 4.0  # the log odds between a hidden and a visible node of the static scene


@kernel
def local_terms(
    links: Floats, values: Floats, scales: Floats, mixture: MixtureParameters
) -> Floats:
    """Return h_m (links, values, scales) of pairs of nodes, each without the rest of its row."""
    table = np.empty((len(links), len(values), len(scales)))
    previous, sample = np.full(3, NO_SCENE, np.float32), np.full(3, NO_SCENE, np.float32)
    for m in range(len(links)):
        previous[0] = links[m, 0, 0]
        for i in range(len(values)):
            for j in range(len(scales)):
                sample[0], sample[1] = previous[0] + values[i], scales[j]
                link = link_terms(links[m, 0], links[m, 1], previous, sample, mixture)
                off, on = first_terms(links[m, 0], link, mixture.hidden)
                table[m, i, j] = np.log(off + on)
    return table


def factorize(links: Floats, mixture: MixtureParameters) -> tuple[Floats, Floats, Floats]:
    """Return h_k (values, scales, K), d_m,k (M, K) and constants (M,) of node pairs (M, 2, 4)."""
    clusters, labels, counts = _cluster_links(links, mixture)
    values = _STEPS if mixture.dependent else _LEVELS
    table = local_terms(clusters, values, _SCALES, mixture).reshape(len(clusters), -1)

    # The approximation should be best at the values that images have, without neglecting edges.
    value, scale = np.meshgrid(values, _SCALES, indexing="ij")
    if mixture.dependent:
        frequency = np.gradient(value, axis=0) * scale / (scale**2 + value**2)
    else:
        frequency = np.exp(-0.5 * value**2 / mixture.background[1, 0])
    weight = np.sqrt(frequency.ravel())
    constants = np.average(table, axis=1, weights=weight)
    weighted = (table - constants[:, None]) * np.sqrt(weight)
    functions = leading_rows(weighted * np.sqrt(counts)[:, None], LOCAL_FUNCTIONS)
    h = (functions / np.sqrt(weight)).T.reshape(*value.shape, -1)
    d = (weighted @ functions.T).astype(np.float32)
    return np.ascontiguousarray(h, np.float32), d[labels], constants[labels]


def evaluate_table(functions: Floats, values: Floats, scales: Floats, dependent: bool) -> Floats:
    """Return h_k (height, width, K) of a map of steps, or of features less the background mean."""
    bins = np.arcsinh(values / _FINE_VALUE) / _WARP if dependent else values / np.diff(_LEVELS)[0]
    columns = np.log(scales / _SCALES[0]) / np.log(_SCALES[1] / _SCALES[0])
    return resample(functions, np.dstack([columns, bins + _BINS // 2]))


def leading_rows(matrix: Floats, count: int) -> Floats:
    """Return up to `count` orthonormal rows that span most of a matrix's (subspace iteration)."""
    rows = matrix[np.linspace(0, len(matrix) - 1, min(2 * count + 8, len(matrix))).astype(int)]
    for _ in range(2):
        rows = np.linalg.qr(matrix.T @ (matrix @ rows.T))[0].T
    return np.asarray(np.linalg.svd(matrix @ rows.T, full_matrices=False)[2][:count] @ rows)


def _cluster_links(links: Floats, mixture: MixtureParameters) -> tuple[Floats, Integers, Integers]:
    """Return a link per cluster, as after an average feature; each link's cluster; the counts."""
    level, (before, node) = mixture.background[0, 0], links.transpose(1, 2, 0)
    step = node[0] - (before[0] if mixture.dependent else level)
    traits = np.c_[np.arcsinh(step / _FINE_VALUE), np.log(before[2] + node[2]), before[3], node[3]]
    keys = np.round(traits / _CLUSTER_WIDTHS).astype(np.int64) @ 256 ** np.arange(4)
    _, first, labels, counts = np.unique(
        keys, return_index=True, return_inverse=True, return_counts=True
    )
    clusters = links[first]
    clusters[:, 0, 0], clusters[:, 1, 0] = level, level + step[first]
    return clusters, labels, counts


@dataclass(frozen=True, eq=False)
class FilterBank:
    """The filters of T poses: `angles` (T,) and `directions` (T, 3).

    `tables[n]` (values, scales, K) holds the h_k of feature n. A filter reads F maps at each of the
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


_BANKS = WeakKeyDictionary[AppearanceModel, dict[bool, FilterBank]]()  # they go with their model


def filter_bank(model: AppearanceModel, static: bool) -> FilterBank:
    """Return the cached filter bank of the coarsest grid, with or without a static background."""
    banks = _BANKS.setdefault(model, {})
    if static not in banks:
        banks[static] = _build_bank(model, static)
    return banks[static]


def _build_bank(model: AppearanceModel, static: bool) -> FilterBank:
    grid = model.grids[0]
    taught = model.basis.directions
    views = taught[thin_out(pairwise_angles(taught, taught), VIEW_STEP)]
    steps = 1 if model.upright else int(2 * np.pi * model.radius / grid.spacing / ANGLE_STEP) + 1
    rolls = 2 * np.pi * np.arange(steps) / steps
    offsets, nodes, before = _rotated_nodes(model, views, rolls)
    links = np.stack(np.broadcast_arrays(before, nodes[:, :, None]), axis=-2)
    mixture = MixtureParameters.of(model.background, model.options)
    tables, weights, bias = [], [], np.zeros(len(nodes), np.float32)
    for n in range(len(model.background.mean)):
        one = mixture._replace(background=mixture.background[:, n : n + 1].copy())
        columns = [n + k * len(model.background.mean) for k in range(3)] + [-1]
        table, d, constants = factorize(links[..., columns].reshape(-1, 2, 4), one)
        tables.append(table)
        d = d.reshape(*before.shape[:3], -1) * model.line_weights[:, None]
        weights.append(d.reshape(*nodes.shape[:2], -1))
        bias += constants.reshape(before.shape[:3]).sum(axis=1) @ model.line_weights
    if static:
        weights.append(_outline_weights(nodes, before, model.options) * model.line_weights)
    bank = np.concatenate(weights, axis=2).reshape(len(nodes), -1)
    basis = leading_rows(bank, BASIS_FILTERS)
    poses = np.repeat(rolls, len(views)), np.tile(views, (steps, 1))
    return FilterBank(*poses, offsets, tuple(tables), bank, bias, basis, bank @ basis.T)


def transformed_maps(
    model: AppearanceModel, bank: FilterBank, values: Floats, static: bool
) -> Floats:
    """Return the F maps (height, width, F) that the filters read: each h_k of a feature map."""
    maps, dependent = [], model.options.dependent
    for n, table in enumerate(bank.tables):
        planes = _planes(values[..., n] - model.background.mean[n], dependent)
        maps += [
            evaluate_table(table, each, values[..., len(bank.tables) + n], dependent)
            for each in planes
        ]
    return np.dstack(maps + _planes(values[..., -1], dependent) if static else maps)


def _planes(plane: Floats, dependent: bool) -> list[Floats]:
    """Return the plane or, with dependencies, its steps from the node to the left and above."""
    if not dependent:
        return [plane]
    padded = np.pad(plane, (OVERSAMPLING, 0), mode="edge")
    return [
        plane - padded[OVERSAMPLING:, :-OVERSAMPLING],
        plane - padded[:-OVERSAMPLING, OVERSAMPLING:],
    ]


def _outline_weights(nodes: Floats, before: Floats, options: Options) -> Floats:
    """Return the static class's part of the h_m, to first order in how hidden the scene is."""
    weight = 1 / CHANGE_STEP_VARIANCE if options.individuals else OUTLINE_WEIGHT
    beside = before[..., -1] if options.dependent else HIDDEN_BESIDE
    return weight * (nodes[..., -1:] - beside)


def _rotated_nodes(
    model: AppearanceModel, views: Floats, rolls: Floats
) -> tuple[Integers, Floats, Floats]:
    """Return the model on the image's grid: offsets (M, 2), nodes (T, M, 3N + 1), predecessors.

    The predecessors (T, M, D, 3N + 1) are those in the row and, with dependencies, in the column.
    """
    grid = model.grids[0]
    nodes, count = grid.nodes(model.basis(views)), len(model.background.mean)
    nodes[..., 2 * count : -1] += SEARCH_SLOPE_SIGMA**2 * squared_slope(nodes[..., :count])
    corner = np.array(grid.corner) / grid.spacing
    end = corner + nodes.shape[2:0:-1]
    reach = int(np.hypot(*np.maximum(-corner, end))) + 2
    lattice = np.dstack(np.meshgrid(*[np.arange(-reach, reach + 1)] * 2))
    rotated = np.array(
        [resample(view, lattice @ r - corner) for r in rotations(rolls) for view in nodes]
    )
    before = np.stack([np.roll(rotated, 1, axis=2), np.roll(rotated, 1, axis=1)], axis=3)
    before = before[:, :, :, : 1 + model.options.dependent]
    cover = np.maximum(rotated[..., -1], before[..., -1].max(axis=3)).max(axis=0)
    used = cover > MIN_COVER
    if model.options.individuals:
        used = np.all((lattice >= corner + 1) & (lattice <= end - 1), axis=2)
    return lattice[used], rotated[:, used], before[:, used]
