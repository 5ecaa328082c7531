"""The mixture density of section 3.3, as a ratio to the density of the background alone.

A `node` holds N means, N shared variances, N private variances and the support. A `sample` holds
N features, N step scales and the probability that the static scene is hidden (negative if there
is none). A link is a node and the one `before` it, with their `sample` and the `previous` one.
`terms[m, a, b]` is what `link_terms` gives for node m with the assignment b, after a.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from statrec_ros.appearance.model import (
    ANGLE,
    DIRECTION,
    LOG_SCALE,
    PIXEL,
    AppearanceModel,
    NodeGrid,
    Options,
    perspective_stretch,
    rotations,
)
from statrec_ros.appearance.observation import MAPS_PER_OCTAVE, ArbitraryBackground, Observation
from statrec_ros.arrays import Floats, Integers
from statrec_ros.geometry.camera import Camera
from statrec_ros.jit.decorators import inline_kernel, kernel

VISIBILITY = 0.9  # prior that a node of the support is neither occluded nor spoiled by a highlight
PERSISTENCE = 0.8  # share of assignments that follow their predecessor's, where the support allows
# How often a node of a static scene is hidden: next to the object, and after either kind of node.
HIDDEN_BESIDE, HIDDEN_AFTER_HIDDEN, HIDDEN_AFTER_SCENE = 0.15, 0.85, 0.03
CHANGE_STEP_VARIANCE = 0.025  # of the steps in how hidden the scene is, around individuals
MAX_EXPONENT = 50.0  # keeps one link's ratio finite
TINY = 1e-30  # keeps an impossible feature from making the whole density zero

MIN_SUPPORT = 0.02  # nodes below it are outside the object area A


class MixtureParameters(NamedTuple):
    """The parameters that all nodes share. `background` (2, N) holds means and variances."""

    background: Floats
    dependent: bool
    hidden: bool
    expectation: bool
    individuals: bool

    @classmethod
    def of(cls, background: ArbitraryBackground, options: Options) -> "MixtureParameters":
        """Return a model's background and options in the form that kernels take."""
        moments = np.array([background.mean, background.variance])
        return cls(
            moments, options.dependent, options.mixture, options.expectation, options.individuals
        )


@inline_kernel
def object_density(node: Floats, sample: Floats) -> float:
    """Return p(c_m | object), the normal density of one node's features."""
    count, exponent, volume = len(node) // 3, 0.0, 1.0
    for n in range(count):
        variance = node[count + n] + node[2 * count + n]
        exponent += (sample[n] - node[n]) ** 2 / variance
        volume *= 2 * np.pi * variance
    return float(np.exp(-0.5 * exponent) / np.sqrt(volume))


@inline_kernel
def object_conditional(before: Floats, node: Floats, previous: Floats, sample: Floats) -> float:
    """Return p(c_m | c_m-1, object) of a normal pair whose covariance is its shared variance."""
    count, exponent, volume = len(node) // 3, 0.0, 1.0
    for n in range(count):
        covariance = min(before[count + n], node[count + n])
        slope = covariance / (before[count + n] + before[2 * count + n])
        variance = node[count + n] + node[2 * count + n] - slope * covariance
        exponent += (sample[n] - node[n] - slope * (previous[n] - before[n])) ** 2 / variance
        volume *= 2 * np.pi * variance
    return float(np.exp(-0.5 * exponent) / np.sqrt(volume))


@inline_kernel
def background_density(background: Floats, sample: Floats) -> float:
    """Return p(c_m | background), which is the same normal density at every node."""
    exponent, volume = 0.0, 1.0
    for n in range(background.shape[1]):
        exponent += (sample[n] - background[0, n]) ** 2 / background[1, n]
        volume *= 2 * np.pi * background[1, n]
    return float(np.exp(-0.5 * exponent) / np.sqrt(volume))


@inline_kernel
def background_conditional(previous: Floats, sample: Floats) -> float:
    """Return p(c_m | c_m-1, background): Cauchy steps, since images are smooth but have edges."""
    count, density = len(sample) // 2, 1.0
    for n in range(count):
        scale = sample[count + n]
        density *= scale / (np.pi * (scale**2 + (sample[n] - previous[n]) ** 2))
    return density


@inline_kernel
def assignment_prior(support: float, hidden: bool) -> float:
    """Return p(zeta_m = object), the prior of a node's assignment."""
    return VISIBILITY * support if hidden else 1.0 * (support > 0.5)


@inline_kernel
def assignment_transition(before: float, prior: float) -> tuple[float, float]:
    """Return p(zeta_m = object | zeta_m-1) after background and after object, given both priors.

    An assignment either repeats its predecessor's as far as the priors allow, or is drawn anew.
    """
    enter = PERSISTENCE * max(prior - before, 0.0) / max(1 - before, TINY)
    leave = PERSISTENCE * max(before - prior, 0.0) / max(before, TINY)
    anew = (1 - PERSISTENCE) * prior
    return enter + anew, PERSISTENCE - leave + anew


@inline_kernel
def static_factors(previous: float, change: float, dependent: bool) -> tuple[float, float]:
    """Return the static class's factors on the object and on the node after it (section 3.4).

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


@inline_kernel
def individual_ratio(before: Floats, node: Floats, previous: Floats, sample: Floats) -> float:
    """Return a link's ratio for individuals, whose outlines vary too much to assign nodes.

    Steps are normal and equally wide with and without the object, so only their mean tells. How
    hidden the static scene is counts as one more feature, whose mean is the support.
    """
    count, exponent = len(node) // 3, 0.0
    for n in range(count):
        mean, variance = node[n] - before[n], node[2 * count + n] + before[2 * count + n]
        exponent += mean * (sample[n] - previous[n] - mean / 2) / variance
    if sample[-1] >= 0:
        exponent *= max(previous[-1], sample[-1])  # where the scene shows, it explains the step
        mean = node[-1] - before[-1]
        exponent += mean * (sample[-1] - previous[-1] - mean / 2) / CHANGE_STEP_VARIANCE
    return float(np.exp(min(max(exponent, -MAX_EXPONENT), MAX_EXPONENT)))


@inline_kernel
def link_terms(
    before: Floats, node: Floats, previous: Floats, sample: Floats, mixture: MixtureParameters
) -> tuple[float, float, float, float]:
    """Return the four p(c_m, zeta_m | c_m-1, zeta_m-1) / p(c_m | c_m-1, background).

    The order is background to background, to object, then object to background, to object.
    Neighbors of different classes have independent features.
    """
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
        max(1 - enter, TINY),
        max(enter * on * entering, TINY),
        max((1 - stay) * beside * leaving, TINY),
        max(stay * on * staying, TINY),
    )


@inline_kernel
def first_terms(
    before: Floats, link: tuple[float, float, float, float], hidden: bool
) -> tuple[float, float]:
    """Return p(c_0, zeta_0) for background and object: a link's terms with the prior, as in h_0."""
    prior = assignment_prior(before[-1], hidden)
    off, on = (1 - prior) * link[0] + prior * link[2], (1 - prior) * link[1] + prior * link[3]
    return max(off, TINY), max(on, TINY)


@inline_kernel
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


@inline_kernel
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


@inline_kernel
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


@inline_kernel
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


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A model's density on an image. Without a `camera`, the projection is orthographic."""

    model: AppearanceModel
    observation: Observation
    camera: Camera | None = None

    def linear_parts(self, placements: Floats) -> Floats:
        """Return the maps (B, 2, 2) from offsets in taught pixels to offsets in the image."""
        linear = np.exp(placements[:, LOG_SCALE, None, None]) * rotations(placements[:, ANGLE])
        if self.camera is None:
            return np.asarray(linear)
        return np.asarray(perspective_stretch(self.camera, placements[:, PIXEL]) @ linear)

    def __call__(self, grid: NodeGrid, placements: Floats, one_map: bool = False) -> Floats:
        """Return the objective (B,) at placements (B, 7).

        With `one_map`, all read the first one's feature map, which makes the objective smooth.
        """
        model, linear = self.model, grid.spacing * self.linear_parts(placements)
        corners = placements[:, PIXEL] + linear @ np.array(grid.corner) / grid.spacing
        _, distinct, views = np.unique(
            placements[:, DIRECTION] @ (1, np.e, np.pi), return_index=True, return_inverse=True
        )
        nodes = grid.nodes(model.basis(placements[distinct, DIRECTION]))
        mixture = MixtureParameters.of(model.background, model.options)
        levels = np.round(MAPS_PER_OCTAVE * np.log2(np.linalg.det(linear)) / 2)
        if one_map:
            levels[:] = levels[0]
        result = np.empty(len(placements))
        for level in set(levels):
            features = self.observation.at(2 ** (level / MAPS_PER_OCTAVE), model.options.multiscale)
            on = levels == level
            affines = np.dstack([linear[on], corners[on] - features.origin]) / features.pitch
            result[on] = grid_log_ratios(
                features.values, nodes, views[on], affines, model.line_weights, mixture
            )
        return result

    def log_ratios(self, placements: Floats) -> Floats:
        """Return log p(c | object) - log p(c | background) on the finest grid, for any options."""
        if not self.model.options.expectation:
            return self(self.model.grids[-1], placements)
        exact = replace(self.model, options=replace(self.model.options, expectation=False))
        return replace(self, model=exact).log_ratios(placements)
