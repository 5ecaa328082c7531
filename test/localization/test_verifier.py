import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
