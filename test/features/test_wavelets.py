import numpy as np
import pytest
import pywt
from hypothesis import given, settings
from hypothesis import strategies as st

from statrec_ros.features.wavelets import (
    _HIGH,
    _LOW,
    HIGH_EPSILON,
    LOW_EPSILON,
    WaveletPyramid,
    resample,
)

JOHNSTON = pywt.Wavelet("johnston8", np.sqrt(2) * np.array([_LOW, _HIGH, _LOW, -_HIGH]))
IMAGE = np.random.default_rng(0).uniform(0, 255, (160, 192)).astype(np.float32)


def at_coefficients(features, level):
    """The features where PyWavelets' coefficients of that level lie."""
    step = 2**level
    x, y = (np.arange(0, side, step) + (step - 1) / 2 for side in IMAGE.shape[::-1])
    return resample(
        features.values, (np.dstack(np.meshgrid(x, y)) - features.origin) / features.pitch
    )


@pytest.mark.parametrize("level", [1, 2, 3])
def test_the_low_pass_is_that_of_pywavelets(level):
    low = pywt.wavedec2(IMAGE, JOHNSTON, "periodization", level)[0] / 2**level
    ours = at_coefficients(WaveletPyramid(IMAGE).features(2**level), level)[..., 0]
    inner = np.s_[4:-4, 4:-4]
    assert np.allclose(ours[inner], np.log(np.abs(low) + LOW_EPSILON)[inner], atol=1e-4)


@pytest.mark.parametrize("level", [1, 2, 3])
def test_the_four_values_are_those_of_pywavelets(level):
    low, bands, *_ = pywt.wavedec2(IMAGE, JOHNSTON, "periodization", level)
    ours = at_coefficients(WaveletPyramid(IMAGE).features(2, multiscale=True), level)[4:-4, 4:-4]
    high = np.abs(bands).sum(axis=0)[4:-4, 4:-4] / 2**level
    assert np.allclose(ours[..., level - 1], np.log(high + HIGH_EPSILON), atol=1e-3)
    if level == 3:
        assert np.allclose(ours[..., 3], np.log(low[4:-4, 4:-4] / 8 + LOW_EPSILON), atol=1e-4)


def test_the_filter_bank_nearly_reconstructs():
    bands = pywt.dwt2(IMAGE, JOHNSTON, "periodization")
    assert np.abs(pywt.idwt2(bands, JOHNSTON, "periodization") - IMAGE).mean() < 0.01 * 255


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(121, 200), st.integers(121, 200), st.floats(1.5, 12))
def test_no_size_or_spacing_shifts_a_feature(width, height, spacing):
    y, x = np.indices((height, width))
    blob = 200 * np.exp(-((x - 60.3) ** 2 + (y - 57.8) ** 2) / (2 * 10**2))
    features = WaveletPyramid(blob).features(spacing)
    mass = np.exp(features.values[..., 0].astype(float)) - LOW_EPSILON
    center = [np.average(axis, weights=mass) for axis in np.indices(mass.shape)[::-1]]
    assert features.origin + features.pitch * np.array(center) == pytest.approx(
        (60.3, 57.8), abs=0.1
    )
