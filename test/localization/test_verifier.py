import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from benchmarks.verifier import COVERED, fit, losses
from statrec_ros.geometry.silhouette import EMPTY_SILHOUETTE, render_silhouette
from statrec_ros.localization.region_statistics import PRIOR, region_statistics, sector_means


@given(st.integers(0, 1000))
def test_sectors_are_the_octants_about_the_centroid(seed):
    rng = np.random.default_rng(seed)
    pixels, (values, weights) = rng.normal(50, 20, (2, 200)), rng.random((2, 200))
    x, y = pixels - np.average(pixels, 1, weights)[:, None]
    octants, mean = (
        (np.arctan2(y, x) // (np.pi / 4) + 4).astype(int),
        np.average(values, 0, weights),
    )
    prior = PRIOR * weights.sum()
    sums, counts = (np.bincount(octants, each, 8) for each in (weights * values, weights))
    means = (sums + prior * mean) / (counts + prior)
    assert sector_means(pixels, values, weights) == pytest.approx((mean, means.min(), means.max()))


def statistics_of(rows, columns):
    """Of a square outline from pixel 60 to 140, on a bright rectangle."""
    square = np.mgrid[-40:41, -40:41, :1].reshape(3, -1).T + np.array([0.0, 0.0, 1000.0])
    camera, image = (1000.0, 1000.0, 100.0, 100.0), np.full((200, 200, 1), 40, np.uint8)
    outline = render_silhouette(square, (0.0, 0.0, 1000.0), 120.0, np.eye(4), camera)
    image[rows, columns] = 200
    return region_statistics(image, 1.0, outline, EMPTY_SILHOUETTE)


def test_a_missing_limb_shows_inside_and_an_extra_one_outside():
    exact = statistics_of(slice(60, 141), slice(60, 141))
    assert min(exact.inside, exact.worst_inside) > 0.99 and exact.worst_outside < 0.01
    assert statistics_of(slice(60, 141), slice(60, 115)).worst_inside < 0.6
    assert statistics_of(slice(60, 141), slice(60, 180)).worst_outside > 0.6


def test_the_fit_s_gradient_is_that_of_its_cost():
    rng = np.random.default_rng(0)
    outputs, targets = (
        rng.normal(0, 2, (6, 3)),
        np.c_[rng.integers(0, 2, (6, 2)), 9 * rng.random(6)],
    )
    targets[rng.random((6, 3)) < 0.3] = np.nan
    numeric = approx_fprime(outputs.ravel(), lambda flat: losses(flat.reshape(6, 3), targets)[0])
    assert losses(outputs, targets)[1].ravel() == pytest.approx(numeric, abs=1e-5)


def test_a_fitted_network_gives_the_true_odds_and_the_true_quantile():
    rng = np.random.default_rng(0)
    x = rng.normal((5, -20), (1, 10), (6000, 2))
    present = rng.logistic(size=6000) < 2 * (x[:, 0] - 5)
    chi2 = rng.chisquare(3, 6000) * np.exp((x[:, 1] + 20) / 10)
    network = fit(np.stack([x, x], 1), np.c_[present, rng.random(6000) < 0.9, chi2], members=2)
    odds, _, log_variance = network(np.array([[4.0, -30.0], [6.0, -10.0]])).T
    assert odds == pytest.approx([-2, 2], abs=0.3)
    assert log_variance == pytest.approx(
        np.log(scipy.stats.chi2.ppf(COVERED, 3) / 7.815) + np.array([-1, 1]), abs=0.3
    )
