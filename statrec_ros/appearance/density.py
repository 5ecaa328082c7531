"""The mixture density of section 3.3, as a ratio to the density of the background alone.

A `node` holds N means, N shared variances, N private variances and the support. A `sample` holds
N features, N step scales and the probability that the static scene is hidden. Assignment 0 is
background and 1 is object. `terms[m, a, b]` is p(c_m, b | c_m-1, a) / p(c_m | c_m-1, background).
"""

from typing import NamedTuple

import numpy as np

from statrec_ros.appearance.background import ArbitraryBackground
from statrec_ros.appearance.model import Options
from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import formula, kernel

VISIBILITY = 0.9  # prior that a node of the support is neither hidden nor spoilt by a highlight
PERSISTENCE = 0.8  # share of assignments that follow their predecessor's, where the support allows
MIN_SUPPORT = 0.02  # nodes below it are outside the object area A
# How often a node of a static scene is hidden: next to the object, and after either kind of node.
HIDDEN_BESIDE, HIDDEN_AFTER_HIDDEN, HIDDEN_AFTER_SCENE = 0.15, 0.85, 0.03
CHANGE_STEP_VARIANCE = 0.025  # of the steps in how hidden the scene is, around individuals
MAX_EXPONENT = 50.0  # keeps one link's ratio finite
TINY = 1e-30  # keeps an impossible feature from making the whole density zero


class Mixture(NamedTuple):
    """The parameters that all nodes share. `background` (2, N) holds means and variances."""

    background: Floats
    dependent: bool
    hidden: bool
    expectation: bool
    individuals: bool

    @classmethod
    def of(cls, background: ArbitraryBackground, options: Options) -> "Mixture":
        """The kernels' form of a model's background and options."""
        moments = np.array([background.mean, background.variance])
        return cls(
            moments, options.dependent, options.mixture, options.expectation, options.individuals
        )


@formula
def object_density(node: Floats, sample: Floats) -> float:
    """p(c_m | object)."""
    count, exponent, volume = len(node) // 3, 0.0, 1.0
    for n in range(count):
        variance = node[count + n] + node[2 * count + n]
        exponent += (sample[n] - node[n]) ** 2 / variance
        volume *= 2 * np.pi * variance
    return float(np.exp(-0.5 * exponent) / np.sqrt(volume))


@formula
def object_conditional(before: Floats, node: Floats, previous: Floats, sample: Floats) -> float:
    """p(c_m | c_m-1, object): the pair is normal, and its covariance is the variance it shares."""
    count, exponent, volume = len(node) // 3, 0.0, 1.0
    for n in range(count):
        covariance = min(before[count + n], node[count + n])
        slope = covariance / (before[count + n] + before[2 * count + n])
        variance = node[count + n] + node[2 * count + n] - slope * covariance
        exponent += (sample[n] - node[n] - slope * (previous[n] - before[n])) ** 2 / variance
        volume *= 2 * np.pi * variance
    return float(np.exp(-0.5 * exponent) / np.sqrt(volume))


@formula
def background_density(background: Floats, sample: Floats) -> float:
    """p(c_m | background)."""
    exponent, volume = 0.0, 1.0
    for n in range(background.shape[1]):
        exponent += (sample[n] - background[0, n]) ** 2 / background[1, n]
        volume *= 2 * np.pi * background[1, n]
    return float(np.exp(-0.5 * exponent) / np.sqrt(volume))


@formula
def background_conditional(previous: Floats, sample: Floats) -> float:
    """p(c_m | c_m-1, background): Cauchy steps, since images are mostly smooth but have edges."""
    count, density = len(sample) // 2, 1.0
    for n in range(count):
        scale = sample[count + n]
        density *= scale / (np.pi * (scale**2 + (sample[n] - previous[n]) ** 2))
    return density


@formula
def assignment_prior(support: float, hidden: bool) -> float:
    """p(zeta_m = object)."""
    return VISIBILITY * support if hidden else 1.0 * (support > 0.5)


@formula
def assignment_transition(before: float, prior: float) -> tuple[float, float]:
    """p(zeta_m = object | zeta_m-1), after background and after object, for these two priors."""
    both = PERSISTENCE * min(before, prior) + (1 - PERSISTENCE) * before * prior
    return (prior - both) / max(1 - before, TINY), both / max(before, TINY)


@formula
def static_factors(previous: float, change: float, dependent: bool) -> tuple[float, float]:
    """The third class (section 3.4): its factors on the object, and on the node that follows it.

    The object always hides the static scene, and beside it the scene mostly shows. Without the
    object, a node is mostly hidden if its predecessor is, so the evidence lies in the outline.
    """
    if change < 0:
        return 1.0, 1.0
    hidden = HIDDEN_BESIDE
    if dependent:
        hidden = previous * HIDDEN_AFTER_HIDDEN + (1 - previous) * HIDDEN_AFTER_SCENE
    without = hidden * change + (1 - hidden) * (1 - change)
    beside = HIDDEN_BESIDE * change + (1 - HIDDEN_BESIDE) * (1 - change)
    return change / without, beside / without


@formula
def individual_ratio(before: Floats, node: Floats, previous: Floats, sample: Floats) -> float:
    """A link's ratio for a class of individuals, whose outlines vary too much to assign nodes.

    Steps are normal and equally wide with and without the object, so only their mean tells. How
    hidden the static scene is counts as one more feature, whose mean is the support.
    """
    count, exponent = len(node) // 3, 0.0
    for n in range(count):
        mean, variance = node[n] - before[n], node[2 * count + n] + before[2 * count + n]
        exponent += mean * (sample[n] - previous[n] - mean / 2) / variance
    if sample[-1] >= 0:
        mean = node[-1] - before[-1]
        exponent += mean * (sample[-1] - previous[-1] - mean / 2) / CHANGE_STEP_VARIANCE
    return float(np.exp(min(max(exponent, -MAX_EXPONENT), MAX_EXPONENT)))


@formula
def link_terms(
    before: Floats, node: Floats, previous: Floats, sample: Floats, mixture: Mixture
) -> tuple[float, float, float, float]:
    """`terms[m]`, row by row. Neighbours of different classes have independent features."""
    if mixture.individuals:
        ratio = individual_ratio(before, node, previous, sample)
        return ratio, TINY, ratio, TINY
    enter = stay = prior = assignment_prior(node[-1], mixture.hidden)
    entering = staying = object_density(node, sample)
    leaving = alone = background_density(mixture.background, sample)
    if mixture.dependent:
        enter, stay = assignment_transition(assignment_prior(before[-1], mixture.hidden), prior)
        alone = background_conditional(previous, sample)
        staying = object_conditional(before, node, previous, sample)
    on, beside = static_factors(previous[-1], sample[-1], mixture.dependent)
    on, beside = on / alone, beside / alone
    return (
        1 - enter + TINY,
        enter * on * entering + TINY,
        (1 - stay) * beside * leaving + TINY,
        stay * on * staying + TINY,
    )


@formula
def row_log_ratio(terms: Floats) -> float:
    """log p(c) of a row that starts in the background: the sum over all its assignments."""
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
    """E(log p(c, zeta) | c), the sum of the h_m, with the posteriors of the whole row."""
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
                upper = values[i, j, n] + right * (values[i, j + 1, n] - values[i, j, n])
                lower = values[i + 1, j, n] + right * (
                    values[i + 1, j + 1, n] - values[i + 1, j, n]
                )
                samples[row, column, n] = upper + down * (lower - upper)


@formula
def _sum_of_lines(
    nodes: Floats, samples: Floats, down: int, mixture: Mixture, terms: Floats
) -> float:
    """The sum over the grid's rows, or if `down` is 1 its columns, within the area A."""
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
                    first = assignment_prior(nodes[k, h, -1], mixture.hidden)
                    off = (1 - first) * link[0] + first * link[2]
                    on = (1 - first) * link[1] + first * link[3]
                    link = off, on, off, on
                terms[count, 0, 0], terms[count, 0, 1], terms[count, 1, 0], terms[count, 1, 1] = (
                    link
                )
                count += 1
        row = terms[:count]
        total += row_expectation(row) if mixture.expectation else row_log_ratio(row)
    return total


@kernel
def grid_log_ratios(
    values: Floats, nodes: Floats, views: Integers, affines: Floats, mixture: Mixture
) -> Floats:
    """log p(c | B, R, t) - log p(c | background) for each placement of a grid on a map.

    Placement b puts `nodes[views[b]]` on `values` by `affines[b]` (2, 3). Rows and columns each
    give a density of the same features, so the result is the mean of the two.
    """
    _, rows, columns, _ = nodes.shape
    samples = np.empty((rows, columns, values.shape[2]), np.float32)
    terms, result = np.empty((max(rows, columns), 2, 2)), np.zeros(len(views))
    directions = 2 if mixture.dependent else 1
    for b in range(len(views)):
        interpolate(values, affines[b], samples)
        for down in range(directions):
            result[b] += _sum_of_lines(nodes[views[b]], samples, down, mixture, terms) / directions
    return result
