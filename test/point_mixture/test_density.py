import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal

from statrec_ros.point_mixture.density import affine_gradients, emission, log_direction_ratio

DIMENSIONS = st.sampled_from([(1, 3), (2, 2), (2, 3), (3, 3)])
NOISE = 0.3


def case(seed, size, model_size):
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(model_size, model_size))
    shapes = (size, (size, model_size), size, model_size)
    return (*(rng.normal(size=shape) for shape in shapes), root @ root.T)


def oracle(feature, matrix, offset, mean, covariance):
    spread = matrix @ covariance @ matrix.T + NOISE * np.eye(len(matrix))
    return multivariate_normal(matrix @ mean + offset, spread).logpdf(feature)


@given(st.integers(0, 10_000), DIMENSIONS)
def test_the_emission_is_the_projected_gaussian(seed, dimensions):
    feature, matrix, offset, mean, covariance = values = case(seed, *dimensions)
    precision = np.empty((len(matrix), len(matrix)))
    got = emission(feature - matrix @ mean - offset, matrix, covariance, NOISE, precision)
    assert got == pytest.approx(np.exp(oracle(*values)), rel=1e-9, abs=0)


@given(st.integers(0, 10_000), DIMENSIONS)
def test_the_affine_gradients_match_finite_differences(seed, dimensions):
    feature, matrix, offset, *state = case(seed, *dimensions)
    for_matrix, for_offset = affine_gradients(feature, matrix, offset, *state, NOISE)
    by_matrix = approx_fprime(
        matrix.ravel(), lambda r: oracle(feature, r.reshape(matrix.shape), offset, *state)
    )
    by_offset = approx_fprime(offset, lambda t: oracle(feature, matrix, t, *state))
    assert for_matrix.ravel() == pytest.approx(by_matrix, rel=1e-4, abs=1e-4)
    assert for_offset == pytest.approx(by_offset, rel=1e-4, abs=1e-4)


def test_the_direction_ratio_averages_to_one():
    total = quad(lambda angle: np.exp(log_direction_ratio(np.sin(angle) ** 2, 0.2)), 0, np.pi)[0]
    assert total / np.pi == pytest.approx(1, rel=0.03)
