"""The density of a whole grid: sums over all assignments, row by row (section 3.3).

`terms[m, a, b]` is what `density.link_terms` gives for node m with the assignment b, after a.
"""

import numpy as np

from statrec_ros.appearance.density import MixtureParameters, first_terms, link_terms
from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import formula, kernel

MIN_SUPPORT = 0.02  # nodes below it are outside the object area A


@formula
def row_log_ratio(terms: Floats) -> float:
    """Return log p(c) of a row that starts in the background: the sum over all its assignments."""
    off, on, total = 1.0, 0.0, 0.0
    for m in range(len(terms)):
        off, on = (
            off * terms[m, 0, 0] + on * terms[m, 1, 0],
            off * terms[m, 0, 1] + on * terms[m, 1, 1],
        )
        mass = off + on
        if not 1e-100 < mass < 1e100:
            off, on, total = off / mass, on / mass, total + np.log(mass)
    return float(total + np.log(off + on))


@formula
def row_expectation(terms: Floats) -> float:
    """Return E(log p(c, zeta) | c), the sum of the h_m, with the posteriors of the whole row."""
    off, on, if_off, if_on = 1.0, 0.0, 0.0, 0.0  # posteriors so far, and expectations given each
    for m in range(len(terms)):
        a, b, c, d = terms[m, 0, 0], terms[m, 0, 1], terms[m, 1, 0], terms[m, 1, 1]
        to_off, to_on = off * a + on * c, off * b + on * d
        if_off, if_on = (
            (off * a * (if_off + np.log(a)) + on * c * (if_on + np.log(c))) / to_off,
            (off * b * (if_off + np.log(b)) + on * d * (if_on + np.log(d))) / to_on,
        )
        off, on = to_off / (to_off + to_on), to_on / (to_off + to_on)
    return off * if_off + on * if_on


@formula
def interpolate(values: Floats, affine: Floats, samples: Floats) -> None:
    """Fill `samples` with c(R x_m + t). Nodes outside the image get a first step scale of 0."""
    height, width, depth = values.shape
    for row in range(samples.shape[0]):
        for column in range(samples.shape[1]):
            x = affine[0, 0] * column + affine[0, 1] * row + affine[0, 2]
            y = affine[1, 0] * column + affine[1, 1] * row + affine[1, 2]
            if not (0 <= x < width - 1 and 0 <= y < height - 1):
                samples[row, column, depth // 2] = 0
                continue
            i, j = int(y), int(x)
            right, down = x - j, y - i
            for n in range(depth):
                upper = (1 - right) * values[i, j, n] + right * values[i, j + 1, n]
                lower = (1 - right) * values[i + 1, j, n] + right * values[i + 1, j + 1, n]
                samples[row, column, n] = upper + down * (lower - upper)


@formula
def _sum_of_lines(
    nodes: Floats, samples: Floats, down: int, mixture: MixtureParameters, terms: Floats
) -> float:
    """Return the sum over the grid's rows, or if `down` is 1 its columns, within the area A."""
    total, scale = 0.0, samples.shape[2] // 2
    for line in range(nodes.shape[down]):
        count = 0
        for m in range(1, nodes.shape[1 - down]):
            i, j = (m, line) if down else (line, m)
            k, h = i - down, j - 1 + down
            inside = mixture.individuals or max(nodes[i, j, -1], nodes[k, h, -1]) >= MIN_SUPPORT
            if inside and samples[i, j, scale] > 0 and samples[k, h, scale] > 0:
                link = link_terms(nodes[k, h], nodes[i, j], samples[k, h], samples[i, j], mixture)
                if count == 0:  # the row may begin on the object, where the image cuts it
                    off, on = first_terms(nodes[k, h], link, mixture.hidden)
                    link = off, on, off, on
                term = terms[count]
                term[0, 0], term[0, 1], term[1, 0], term[1, 1] = link
                count += 1
        row = terms[:count]
        total += row_expectation(row) if mixture.expectation else row_log_ratio(row)
    return total


@kernel
def grid_log_ratios(
    values: Floats,
    nodes: Floats,
    views: Integers,
    affines: Floats,
    weights: Floats,
    mixture: MixtureParameters,
) -> Floats:
    """Return log p(c | B, R, t) - log p(c | background) for each placement of a grid on a map.

    Placement b puts `nodes[views[b]]` on `values` by `affines[b]` (2, 3). Rows and columns each
    give a density of the same features, so the result is their mean with these `weights`.
    """
    _, rows, columns, _ = nodes.shape
    samples = np.empty((rows, columns, values.shape[2]), np.float32)
    terms, result = np.empty((max(rows, columns), 2, 2)), np.zeros(len(views))
    for b in range(len(views)):
        interpolate(values, affines[b], samples)
        for down in range(len(weights)):
            lines = _sum_of_lines(nodes[views[b]], samples, down, mixture, terms)
            result[b] += weights[down] * lines
    return result
