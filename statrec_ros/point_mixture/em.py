"""EM for the states' weights, means and covariances, from projected features (section 5.1).

A state's weight is the number of features that it is expected to emit in a view. The paper's p_l
is that number's share of the total, and p_H the background's. Weights depend on the viewing
direction through a fixed basis: `basis[view] @ weights`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.jit.decorators import inline_kernel, noalloc_kernel
from statrec_ros.jit.simd import stack_scalars
from statrec_ros.point_mixture.density import emission

MEAN_DAMPING = 1e-3  # of a mean's total precision; holds it still where no view constrains it
MAX_DIMENSIONS = 3  # of a feature or a model point
MAX_EXPLAINED = 0.9  # 1 - p_H at the start; EM never revives a background of zero
TINY = 1e-12  # keeps the sums of an empty state or view from dividing by zero


class Observations(NamedTuple):
    """Features o = R c of unknown model points c, and the states that may have emitted each.

    A feature's own R and o can describe its ray, which makes the model exact under perspective.
    The candidates of feature k are `states[starts[k]:starts[k + 1]]`; all others are too far.
    """

    values: Floats  # (N, Do) o, with any translation taken off
    matrices: Floats  # (N, Do, Dm) R
    weights: Floats  # (N,) how many features each stands for
    views: Integers  # (N,)
    starts: Integers  # (N + 1,)
    states: Integers  # (P,)
    factors: Floats  # (P,) the likelihood ratio of the feature's direction, for that state
    noise: Floats  # (V,) variance of a feature's position
    areas: Floats  # (V,) over which the background is uniform
    basis: Floats  # (V, K)


@dataclass(frozen=True, eq=False)
class Mixture:
    """The parameters that EM estimates."""

    means: Floats  # (L, Dm)
    covariances: Floats  # (L, Dm, Dm)
    weights: Floats  # (K, L)
    background: Floats  # (V,) the background state's weight in each view
    history: tuple[float, ...] = ()  # the log-likelihood before each iteration so far


class Expectations(NamedTuple):
    """Sums over features, weighted by responsibility, of u = R^T D^-1 e and M = R^T D^-1 R."""

    log_likelihood: float
    responsibilities: Floats  # (P,) times the feature's weight
    counts: Floats  # (V, L)
    background: Floats  # (V,)
    pulls: Floats  # (L, Dm) sum of u: the gradient of Q for the mean
    precisions: Floats  # (L, Dm, Dm) sum of M
    gradients: Floats  # (L, Dm, Dm) sum of (u u^T - M) / 2: the gradient of Q for the covariance


def starting_background(data: Observations, weights: Floats) -> Floats:
    """Return the background's weight, from 1 - p_H = states' features / all (section 4)."""
    observed = np.bincount(data.views, data.weights, len(data.basis))
    explained = (data.basis @ weights).sum(axis=1) / np.maximum(observed, TINY)
    return observed * (1 - np.minimum(explained, MAX_EXPLAINED)) + TINY


def iterate(data: Observations, mixture: Mixture, damping: float = MEAN_DAMPING) -> Mixture:
    """Run one EM iteration, in two halves with an E step each, so the likelihood never falls."""
    sums = expect(data, mixture)
    mixture = replace(
        mixture,
        means=updated_means(mixture, sums, damping),
        weights=updated_weights(mixture, sums, data.basis),
        background=sums.background + TINY,
        history=(*mixture.history, float(sums.log_likelihood)),
    )
    return replace(mixture, covariances=updated_covariances(mixture, expect(data, mixture)))


def expect(data: Observations, mixture: Mixture) -> Expectations:
    """Run the E step: the responsibilities (section 4), and the sums that the M step needs."""
    rates = data.basis @ mixture.weights
    sums = Expectations(
        -rates.sum() - mixture.background.sum(),
        np.empty(len(data.states)),
        np.zeros(rates.shape),
        np.zeros(len(rates)),
        np.zeros(mixture.means.shape),
        np.zeros(mixture.covariances.shape),
        np.zeros(mixture.covariances.shape),
    )
    terms = np.empty((np.diff(data.starts).max(initial=0), MAX_DIMENSIONS + 1, MAX_DIMENSIONS))
    sizes = tuple(range(data.matrices.shape[1])), tuple(range(data.matrices.shape[2]))
    found = _expect(
        data, mixture.means, mixture.covariances, rates, mixture.background, sums, terms, *sizes
    )
    return sums._replace(log_likelihood=sums.log_likelihood + found)


def updated_weights(mixture: Mixture, sums: Expectations, basis: Floats) -> Floats:
    """Return the paper's estimate of p_l, with a view's features shared among the basis."""
    surplus = sums.counts / (basis @ mixture.weights + TINY)
    return mixture.weights * (basis.T @ surplus) / (basis.sum(axis=0)[:, None] + TINY)


def updated_means(mixture: Mixture, sums: Expectations, damping: float = MEAN_DAMPING) -> Floats:
    """Return the paper's closed-form estimate of mu, as a damped step from the present mean."""
    regularizer = damping * np.trace(sums.precisions, axis1=1, axis2=2) + TINY
    damped = sums.precisions + regularizer[:, None, None] * np.eye(mixture.means.shape[1])
    return mixture.means + np.linalg.solve(damped, sums.pulls[..., None])[..., 0]


def updated_covariances(mixture: Mixture, sums: Expectations) -> Floats:
    """Return the estimate of Sigma, as a step along Q's gradient that keeps it positive definite.

    It is the mean conditional second moment of the unseen model points.
    """
    sigma, counts = mixture.covariances, sums.counts.sum(axis=0)[:, None, None]
    step = sigma @ sums.gradients @ sigma
    return sigma + (step + step.transpose(0, 2, 1)) / (counts + TINY)


@noalloc_kernel
def _expect(
    data: Observations, means: Floats, covariances: Floats, rates: Floats, background: Floats,
    sums: Expectations, terms: Floats, axes: tuple[int, ...], model_axes: tuple[int, ...],
) -> float:  # fmt: skip
    """Fill `sums`, and return the features' log density.

    The lengths of the two tuples are Do and Dm. They are part of the type, so loops are unrolled.
    """
    shares, total = sums.responsibilities, 0.0
    for k in range(len(data.values)):
        view, first, last = data.views[k], data.starts[k], data.starts[k + 1]
        density = uniform = background[view] / data.areas[view]
        for p in range(first, last):
            state = data.states[p]
            emitted = _emission_terms(
                data, k, means, covariances, state, len(axes), len(model_axes), terms, p - first
            )
            shares[p] = rates[view, state] * data.factors[p] * emitted
            density += shares[p]
        total += data.weights[k] * np.log(density)
        sums.background[view] += data.weights[k] * uniform / density
        for p in range(first, last):
            shares[p] *= data.weights[k] / density
            sums.counts[view, data.states[p]] += shares[p]
            _accumulate_gradients(
                sums, data.states[p], shares[p], terms, p - first, len(model_axes)
            )
    return total


@inline_kernel
def _emission_terms(
    data: Observations, k: int, means: Floats, covariances: Floats, state: int, size: int,
    model_size: int, terms: Floats, slot: int,
) -> float:  # fmt: skip
    """Return a state's emission density at feature k. Leaves M, then u, in `terms[slot]`."""
    matrix = stack_scalars(MAX_DIMENSIONS, MAX_DIMENSIONS)[:size, :model_size]
    inverse = stack_scalars(MAX_DIMENSIONS, MAX_DIMENSIONS)[:size, :size]
    residual = stack_scalars(1, MAX_DIMENSIONS)[0, :size]
    weighted = stack_scalars(1, MAX_DIMENSIONS)[0, :size]
    for i in range(size):
        residual[i] = data.values[k, i]
        for a in range(model_size):
            matrix[i, a] = data.matrices[k, i, a]
            residual[i] -= matrix[i, a] * means[state, a]
    emitted = emission(residual, matrix, covariances[state], data.noise[data.views[k]], inverse)
    for a in range(model_size):
        u = 0.0
        for i in range(size):
            weighted[i] = 0.0
            for j in range(size):
                weighted[i] += inverse[i, j] * matrix[j, a]
            u += weighted[i] * residual[i]
        terms[slot, MAX_DIMENSIONS, a] = u
        for b in range(model_size):
            m = 0.0
            for i in range(size):
                m += weighted[i] * matrix[i, b]
            terms[slot, a, b] = m
    return emitted


@inline_kernel
def _accumulate_gradients(
    sums: Expectations, state: int, share: float, terms: Floats, slot: int, model_size: int
) -> None:
    """Add one feature's u, M and (u u^T - M) / 2 to a state's sums."""
    for a in range(model_size):
        u = terms[slot, MAX_DIMENSIONS, a]
        sums.pulls[state, a] += share * u
        for b in range(model_size):
            m = terms[slot, a, b]
            sums.precisions[state, a, b] += share * m
            sums.gradients[state, a, b] += share * 0.5 * (u * terms[slot, MAX_DIMENSIONS, b] - m)
