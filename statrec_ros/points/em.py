"""EM for the states' weights, means and covariances, from projected features (section 5.1).

A state's weight is the number of features that it is expected to emit in a view. The paper's p_l
is that number's share of the total, and p_H the background's. Weights depend on the viewing
direction through a fixed basis: `basis[view] @ weights`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.points.density import log_emission

MEAN_DAMPING = 1e-3  # of a mean's total precision; holds it still where no view constrains it
TINY = 1e-12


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
    noise: Floats  # (V,) variance of a feature's place
    areas: Floats  # (V,) over which the background is uniform
    basis: Floats  # (V, K)


@dataclass(frozen=True, eq=False)
class Mixture:
    """The parameters that EM estimates."""

    means: Floats  # (L, Dm)
    covariances: Floats  # (L, Dm, Dm)
    weights: Floats  # (K, L)
    background: Floats  # (V,) the background state's weight in each view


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
    """The background's weight, from 1 - p_H = states' features / observed features (section 4)."""
    observed = np.bincount(data.views, data.weights, len(data.basis))
    explained = (data.basis @ weights).sum(axis=1) / np.maximum(observed, TINY)
    return observed * (1 - np.minimum(explained, 0.9)) + TINY


def iterate(data: Observations, mixture: Mixture) -> Mixture:
    """One iteration, in two halves with an E step each, so that the likelihood never falls."""
    sums = expect(data, mixture)
    mixture = replace(
        mixture,
        means=updated_means(mixture, sums),
        weights=updated_weights(mixture, sums, data.basis),
        background=sums.background + TINY,
    )
    return replace(mixture, covariances=updated_covariances(mixture, expect(data, mixture)))


def expect(data: Observations, mixture: Mixture) -> Expectations:
    """The E step."""
    rates = data.basis @ mixture.weights
    return Expectations(
        *_expect(data, mixture.means, mixture.covariances, rates, mixture.background)
    )


def updated_weights(mixture: Mixture, sums: Expectations, basis: Floats) -> Floats:
    """The paper's estimate of p_l, with a view's features shared out among its basis functions."""
    surplus = sums.counts / (basis @ mixture.weights + TINY)
    return mixture.weights * (basis.T @ surplus) / (basis.sum(axis=0)[:, None] + TINY)


def updated_means(mixture: Mixture, sums: Expectations) -> Floats:
    """The paper's closed form for mu, as a step from the present mean."""
    damping = MEAN_DAMPING * np.trace(sums.precisions, axis1=1, axis2=2) + TINY
    damped = sums.precisions + damping[:, None, None] * np.eye(mixture.means.shape[1])
    return mixture.means + np.linalg.solve(damped, sums.pulls[..., None])[..., 0]


def updated_covariances(mixture: Mixture, sums: Expectations) -> Floats:
    """The mean conditional second moment of the unseen model points; it stays positive definite."""
    sigma, counts = mixture.covariances, sums.counts.sum(axis=0)[:, None, None]
    step = sigma @ sums.gradients @ sigma
    return sigma + (step + step.transpose(0, 2, 1)) / (counts + TINY)


@kernel
def _expect(
    data: Observations, means: Floats, covariances: Floats, rates: Floats, background: Floats
) -> tuple[float, Floats, Floats, Floats, Floats, Floats, Floats]:
    size, most = data.values.shape[1], 0
    for k in range(len(data.values)):
        most = max(most, data.starts[k + 1] - data.starts[k])
    residuals, inverses = np.empty((most, size)), np.empty((most, size, size))
    shares, counts, strays = np.empty(len(data.states)), np.zeros(rates.shape), np.zeros(len(rates))
    pulls, scratch = np.zeros(means.shape), np.empty(means.shape[1])
    precisions, gradients = np.zeros(covariances.shape), np.zeros(covariances.shape)
    log_likelihood = -rates.sum() - background.sum()
    for k in range(len(data.values)):
        view, matrix, first = data.views[k], data.matrices[k], data.starts[k]
        density = uniform = background[view] / data.areas[view]
        for p in range(first, data.starts[k + 1]):
            state, residual = data.states[p], residuals[p - first]
            for i in range(size):
                residual[i] = data.values[k, i]
                for a in range(means.shape[1]):
                    residual[i] -= matrix[i, a] * means[state, a]
            emission = log_emission(
                residual, matrix, covariances[state], data.noise[view], inverses[p - first]
            )
            shares[p] = rates[view, state] * data.factors[p] * np.exp(emission)
            density += shares[p]
        log_likelihood += data.weights[k] * np.log(density)
        strays[view] += data.weights[k] * uniform / density
        for p in range(first, data.starts[k + 1]):
            state = data.states[p]
            shares[p] *= data.weights[k] / density
            counts[view, state] += shares[p]
            if shares[p] > TINY:
                _accumulate(
                    shares[p], matrix, residuals[p - first], inverses[p - first], scratch,
                    pulls[state], precisions[state], gradients[state],
                )  # fmt: skip
    return log_likelihood, shares, counts, strays, pulls, precisions, gradients


@formula
def _accumulate(
    share: float, matrix: Floats, residual: Floats, inverse: Floats, u: Floats,
    pull: Floats, precision: Floats, gradient: Floats,
) -> None:  # fmt: skip
    """Add one feature's u, M and (u u^T - M) / 2 to a state's sums."""
    size, model_size = matrix.shape
    for a in range(model_size):
        u[a] = 0.0
        for i in range(size):
            for j in range(size):
                u[a] += matrix[i, a] * inverse[i, j] * residual[j]
        pull[a] += share * u[a]
    for a in range(model_size):
        for b in range(model_size):
            m = 0.0
            for i in range(size):
                for j in range(size):
                    m += matrix[i, a] * inverse[i, j] * matrix[j, b]
            precision[a, b] += share * m
            gradient[a, b] += share * 0.5 * (u[a] * u[b] - m)
