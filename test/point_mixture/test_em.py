from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_normal

from statrec_ros.point_mixture import em

MEANS = np.array([[-8.0, 0, 3], [7, 6, -2], [2, -9, 8], [0, 5, -10]])
ROOTS = np.random.default_rng(5).normal(0, 0.4, (4, 3, 3)) + 0.5 * np.eye(3)
COVARIANCES = ROOTS @ ROOTS.transpose(0, 2, 1)
RATES = np.array([[6.0, 2, 4, 0.2], [1, 5, 4, 4]])  # from above, and from below
STRAYS, FIELD, NOISE = 4, 50.0, 0.01


def projections(seed, views):
    """Unlabelled orthographic images of points drawn from the states, among uniform strays."""
    rng = np.random.default_rng(seed)
    rotations = Rotation.from_quat(rng.normal(size=(views, 4))).as_matrix()
    basis = 0.5 + 0.5 * np.outer(np.sign(rotations[:, 2, 2]), [0.9, -0.9])
    images = []
    for rotation, rates in zip(rotations, basis @ RATES, strict=True):
        drawn = map(rng.multivariate_normal, MEANS, COVARIANCES, rng.poisson(rates))
        seen = np.concatenate(list(drawn)) @ rotation[:2].T
        outliers = rng.uniform(-FIELD / 2, FIELD / 2, (STRAYS, 2))
        images.append(np.concatenate([seen + rng.normal(0, NOISE**0.5, seen.shape), outliers]))
    index = np.repeat(np.arange(views), [len(image) for image in images])
    count, states = len(index), len(MEANS)
    return em.Observations(
        values=np.concatenate(images),
        matrices=np.ascontiguousarray(rotations[index, :2]),
        weights=np.ones(count),
        views=index,
        starts=np.arange(count + 1) * states,
        states=np.tile(np.arange(states, dtype=np.int32), count),
        factors=np.ones(count * states),
        noise=np.full(views, NOISE),
        areas=np.full(views, FIELD**2),
        basis=basis,
    )


def poor_start(data, seed):
    means = MEANS + np.random.default_rng(seed).normal(0, 1.5, MEANS.shape)
    weights = np.ones_like(RATES)
    return em.Mixture(
        means, np.tile(4 * np.eye(3), (4, 1, 1)), weights, em.starting_background(data, weights)
    )


def log_likelihood(data, mixture):
    """The paper's mixture for the places, times a Poisson law for their number."""
    rates, total = data.basis @ mixture.weights, 0.0
    for value, matrix, view in zip(data.values, data.matrices, data.views, strict=True):
        density = mixture.background[view] / FIELD**2
        for rate, mean, sigma in zip(rates[view], mixture.means, mixture.covariances, strict=True):
            spread = matrix @ sigma @ matrix.T + NOISE * np.eye(2)
            density += rate * multivariate_normal(matrix @ mean, spread).pdf(value)
        total += np.log(density)
    return total - rates.sum() - mixture.background.sum()


def test_the_e_step_gives_the_likelihood_and_its_gradients():
    data = projections(0, 4)
    mixture = poor_start(data, 0)
    sums = em.expect(data, mixture)
    assert sums.log_likelihood == pytest.approx(log_likelihood(data, mixture))

    def at(**changes):
        return em.expect(data, replace(mixture, **changes)).log_likelihood

    def symmetric(flat):
        return (flat.reshape(4, 3, 3) + flat.reshape(4, 3, 3).transpose(0, 2, 1)) / 2

    by_means = approx_fprime(mixture.means.ravel(), lambda m: at(means=m.reshape(4, 3)))
    by_sigmas = approx_fprime(mixture.covariances.ravel(), lambda s: at(covariances=symmetric(s)))
    assert sums.pulls.ravel() == pytest.approx(by_means, abs=1e-4)
    assert sums.gradients.ravel() == pytest.approx(by_sigmas, abs=1e-4)


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.integers(1, 30))
def test_the_likelihood_never_falls(seed, views):
    data = projections(seed, views)
    mixture, history = poor_start(data, seed), []
    for _ in range(25):
        history.append(em.expect(data, mixture).log_likelihood)
        mixture = em.iterate(data, mixture)
    assert np.diff(history).min() > -1e-7
    assert history[-1] > history[0]
    assert np.linalg.eigvalsh(mixture.covariances).min() > 0


def test_known_states_are_recovered_from_projections():
    data = projections(1, 600)
    mixture = poor_start(data, 1)
    for _ in range(60):
        mixture = em.iterate(data, mixture)
    assert mixture.means == pytest.approx(MEANS, abs=0.1)
    assert mixture.covariances == pytest.approx(COVARIANCES, abs=0.12, rel=0.12)
    assert mixture.weights == pytest.approx(RATES, abs=0.4)
    assert mixture.background.mean() == pytest.approx(STRAYS, rel=0.1)
