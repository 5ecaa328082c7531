"""The mixture density of section 3.3, as a ratio to the density of the background alone.

A `node` holds N means, N shared variances, N private variances and the support. A `sample` holds
N features, N step scales and the probability that the static scene is hidden (negative if there
is none). A link is a node and the one `before` it, with their `sample` and the `previous` one.
"""

from typing import NamedTuple

import numpy as np

from statrec_ros.appearance.background import ArbitraryBackground
from statrec_ros.appearance.model import Options
from statrec_ros.arrays import Floats
from statrec_ros.compiled import formula

VISIBILITY = 0.9  # prior that a node of the support is neither occluded nor spoiled by a highlight
PERSISTENCE = 0.8  # share of assignments that follow their predecessor's, where the support allows
# How often a node of a static scene is hidden: next to the object, and after either kind of node.
HIDDEN_BESIDE, HIDDEN_AFTER_HIDDEN, HIDDEN_AFTER_SCENE = 0.15, 0.85, 0.03
CHANGE_STEP_VARIANCE = 0.025  # of the steps in how hidden the scene is, around individuals
MAX_EXPONENT = 50.0  # keeps one link's ratio finite
TINY = 1e-30  # keeps an impossible feature from making the whole density zero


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


@formula
def object_density(node: Floats, sample: Floats) -> float:
    """Return p(c_m | object), the normal density of one node's features."""
    count, exponent, volume = len(node) // 3, 0.0, 1.0
    for n in range(count):
        variance = node[count + n] + node[2 * count + n]
        exponent += (sample[n] - node[n]) ** 2 / variance
        volume *= 2 * np.pi * variance
    return float(np.exp(-0.5 * exponent) / np.sqrt(volume))


@formula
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


@formula
def background_density(background: Floats, sample: Floats) -> float:
    """Return p(c_m | background), which is the same normal density at every node."""
    exponent, volume = 0.0, 1.0
    for n in range(background.shape[1]):
        exponent += (sample[n] - background[0, n]) ** 2 / background[1, n]
        volume *= 2 * np.pi * background[1, n]
    return float(np.exp(-0.5 * exponent) / np.sqrt(volume))


@formula
def background_conditional(previous: Floats, sample: Floats) -> float:
    """Return p(c_m | c_m-1, background): Cauchy steps, since images are smooth but have edges."""
    count, density = len(sample) // 2, 1.0
    for n in range(count):
        scale = sample[count + n]
        density *= scale / (np.pi * (scale**2 + (sample[n] - previous[n]) ** 2))
    return density


@formula
def assignment_prior(support: float, hidden: bool) -> float:
    """Return p(zeta_m = object), the prior of a node's assignment."""
    return VISIBILITY * support if hidden else 1.0 * (support > 0.5)


@formula
def assignment_transition(before: float, prior: float) -> tuple[float, float]:
    """Return p(zeta_m = object | zeta_m-1) after background and after object, given both priors.

    An assignment either repeats its predecessor's as far as the priors allow, or is drawn anew.
    """
    enter = PERSISTENCE * max(prior - before, 0.0) / max(1 - before, TINY)
    leave = PERSISTENCE * max(before - prior, 0.0) / max(before, TINY)
    anew = (1 - PERSISTENCE) * prior
    return enter + anew, PERSISTENCE - leave + anew


@formula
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


@formula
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


@formula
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


@formula
def first_terms(
    before: Floats, link: tuple[float, float, float, float], hidden: bool
) -> tuple[float, float]:
    """Return p(c_0, zeta_0) for background and object: a link's terms with the prior, as in h_0."""
    prior = assignment_prior(before[-1], hidden)
    off, on = (1 - prior) * link[0] + prior * link[2], (1 - prior) * link[1] + prior * link[3]
    return max(off, TINY), max(on, TINY)
