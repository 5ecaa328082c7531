"""The K functions h_k that stand in for all local terms h_m (section 3.3).

An h_m is a function of two numbers: the step from the previous node (or, for independent
features, the feature itself) and the background's step scale. The h_k are the leading singular
vectors of a table of the h_m. Everything here is about one feature.
"""

import numpy as np

from statrec_ros.appearance.background import MIN_STEP
from statrec_ros.appearance.density import MixtureParameters, first_terms, link_terms
from statrec_ros.appearance.observation import NO_SCENE
from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import kernel
from statrec_ros.features.wavelets import resample

LOCAL_FUNCTIONS = 4  # K; with 6 the search finds no more, with 3 less

# The table's axes, in log units. Values are spaced finely near zero, where most steps lie.
_BINS, _FINE_VALUE, _MAX_VALUE, _MAX_SCALE = 41, 0.05, 2.5, 0.6
_WARP = np.arcsinh(_MAX_VALUE / _FINE_VALUE) / (_BINS // 2)
_STEPS = _FINE_VALUE * np.sinh(_WARP * (np.arange(_BINS) - _BINS // 2))
_LEVELS = np.linspace(-_MAX_VALUE, _MAX_VALUE, _BINS)
_SCALES = np.geomspace(MIN_STEP, _MAX_SCALE, 8)
# Links are in one cluster if they agree to these: warped step, log variance and the two supports.
_CLUSTER_WIDTHS = np.array([0.25, 0.5, 0.2, 0.2], np.float32)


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


def factorise(links: Floats, mixture: MixtureParameters) -> tuple[Floats, Floats, Floats]:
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
