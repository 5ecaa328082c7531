import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from statrec_ros.appearance.model import closed_form, expand, harmonics, weighted_fit
from statrec_ros.geometry.directions import fibonacci_sphere


def circle(turns):
    return np.c_[np.cos(turns), np.sin(turns), np.zeros(len(turns))]


def test_a_turntable_gets_a_fourier_series_of_the_order_that_its_data_have():
    def signal(turns):
        return 2 + np.cos(turns)[:, None] + np.sin(3 * turns[:, None] + np.arange(50))

    taught, between = np.arange(36) * np.pi / 18, np.linspace(-7, 7, 100)
    basis = harmonics(circle(taught))
    samples = signal(taught) + np.random.default_rng(0).normal(0, 0.02, (36, 50))
    coefficients = closed_form(samples, basis(circle(taught)))
    assert len(coefficients) == 7
    assert np.abs(expand(coefficients, basis(circle(between))) - signal(between)).max() < 0.05


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 80), st.integers(1, 3))
def test_the_functions_are_orthonormal_and_begin_with_the_constant(count, repeats):
    directions = np.repeat(fibonacci_sphere(160)[:count], repeats, axis=0)
    functions = harmonics(directions)(directions)
    assert np.allclose(functions.T @ functions, np.eye(functions.shape[1]), atol=1e-3)
    assert np.ptp(functions[:, 0]) < 1e-5


def test_the_weighted_fit_solves_each_nodes_least_squares():
    rng = np.random.default_rng(1)
    functions = harmonics(fibonacci_sphere(40))(fibonacci_sphere(40))[:, :5].astype(float)
    samples, weights = rng.normal(size=(40, 3)), rng.uniform(0.1, 5, (40, 3))
    fitted = weighted_fit(samples, weights, functions, functions.T @ samples)
    for node, root in enumerate(np.sqrt(weights).T):
        expected, *_ = np.linalg.lstsq(functions * root[:, None], samples[:, node] * root, None)
        assert np.allclose(fitted[:, node], expected, atol=1e-5)
