"""Logarithmic coefficients of the Johnston 8-tap wavelet transform (wavelet paper, section 2).

The last decimation is left out, so that features can be interpolated between grid points.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image

_HALF = np.array([0.00938715, -0.07065183, 0.06942827, 0.48998080])
_LOW = np.concatenate([_HALF, _HALF[::-1]])  # of unit gain: coefficients stay in gray levels
_HIGH = _LOW * (-1) ** np.arange(8)

LOW_EPSILON = 12.0  # gray levels; below this, an image holds mostly noise and flare
HIGH_EPSILON = 2.0  # gray levels; the sum of three bands of sensor noise
OVERSAMPLING = 2  # samples from one grid point to the next


@dataclass(frozen=True, eq=False)
class FeatureMap:
    """Feature vectors `values` (height, width, N), whose last entry is the low pass.

    Sample (column, row) lies at the pixel `origin + pitch * (column, row)`.
    """

    values: Floats
    origin: float
    pitch: float


def to_gray(image: Image) -> Image:
    """Return an image's brightness in single precision."""
    values = np.asarray(image, np.float32)
    return cv2.cvtColor(values, cv2.COLOR_BGR2GRAY) if values.ndim == 3 else values


def pixel_grid(shape: tuple[int, ...]) -> Floats:
    """Return the coordinates x, y (height, width, 2) of every pixel of an image of that shape."""
    return np.dstack(np.meshgrid(np.arange(shape[1]), np.arange(shape[0]))).astype(np.float32)


def resample(values: Floats, points: Image) -> Floats:
    """Interpolate layers (height, width, N) at `points` (rows, columns, 2). The border repeats."""
    at, layers = points.astype(np.float32), np.atleast_3d(values)
    groups = (layers[..., n : n + 4].copy() for n in range(0, layers.shape[2], 4))  # OpenCV's limit
    return np.dstack(
        [cv2.remap(g, at, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for g in groups]
    )


class WaveletPyramid:
    """The features of one image at any resolution."""

    def __init__(self, image: Image) -> None:
        self._image, self._octaves = image, list[Image]()

    def _octave(self, wanted: int) -> tuple[int, Image]:
        """Return the wanted octave, or else the last, with its index, computing it on demand."""
        octaves = self._octaves or [to_gray(self._image)]
        while len(octaves) <= wanted and min(octaves[-1].shape) >= len(_LOW):
            octaves = [*octaves, _filter(octaves[-1], _LOW, _LOW)[::2, ::2].copy()]
        self._octaves, found = octaves, min(wanted, len(octaves) - 1)
        return found, octaves[found]

    def features(self, spacing: float, multiscale: bool = False) -> FeatureMap:
        """Return the features c_s for a grid whose points are `spacing` pixels apart.

        It is the low pass of that resolution. If `multiscale`, it is instead the summed high
        passes of that level and the next two, and the low pass of the last.
        """
        pitch = spacing / OVERSAMPLING
        octave, image = self._octave(max(math.floor(math.log2(pitch) + 1e-6), 0))
        image = _resize(image, 2**octave / pitch)
        values = _multiscale(image) if multiscale else _log_low_pass(image)[..., None]
        # Resizing keeps the image's corner in place, and the even filter moves by half a sample.
        return FeatureMap(values, pitch - 0.5, pitch)


def _resize(image: Floats, factor: float) -> Image:
    if abs(factor - 1) < 1e-6:
        return image
    factor = max(factor, 1 / min(image.shape))
    return cv2.resize(image, None, fx=factor, fy=factor, interpolation=cv2.INTER_LINEAR)


def _filter(image: Floats, along_x: Floats, along_y: Floats, level: int = 0) -> Image:
    """Return one undecimated band of level + 1. Only the first level shifts, by half a sample."""
    taps = np.zeros((2, 7 * 2**level + 1))
    taps[:, :: 2**level] = along_x, along_y
    middle = 7 * 2**level // 2
    return cv2.sepFilter2D(
        image, -1, taps[0], taps[1], anchor=(middle, middle), borderType=cv2.BORDER_REFLECT
    )


def _log_low_pass(image: Floats, level: int = 0) -> Floats:
    return np.log(np.abs(_filter(image, _LOW, _LOW, level)) + LOW_EPSILON)


def _log_high_pass(image: Floats, level: int) -> Floats:
    bands = (_LOW, _HIGH), (_HIGH, _LOW), (_HIGH, _HIGH)
    magnitudes = np.abs([_filter(image, along_x, along_y, level) for along_x, along_y in bands])
    return np.log(magnitudes.sum(axis=0) + HIGH_EPSILON)


def _multiscale(image: Floats) -> Floats:
    first = _filter(image, _LOW, _LOW)
    second = _filter(first, _LOW, _LOW, 1)
    high = [_log_high_pass(low, level) for level, low in enumerate((image, first, second))]
    return np.dstack([*high, _log_low_pass(second, 2)])
