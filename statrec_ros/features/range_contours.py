"""The steps and creases of a depth map, found as the edges of a color image are.

One channel of the gradient is the slope beyond that of the faces nearby, which peaks on a step.
The other two are those of the faces' normal, which peak on a crease.
"""

import cv2
import numpy as np

from statrec_ros.arrays import Flags, Floats, Image
from statrec_ros.features.edges import (
    FLAT_PITCH,
    FLAT_QUANTILE,
    HYSTERESIS_FACTOR,
    NOISE_FACTOR,
    SOBEL_GAIN,
    SOBEL_SIDE,
    edges_of_gradients,
)
from statrec_ros.features.points import FeatureCandidates, long_contours

MIN_STEP_SLOPE = 0.6  # that of a step as high as two pixels are wide, once a sensor has blurred it
MIN_CURVATURE = 0.06  # rad/px; that of a crease of 20 degrees, or of a rod 33 px across
STEP_WIDTH = np.ones((9, 9), np.uint8)  # px; a slope that goes on for longer is a face's
BESIDE_STEP = np.ones((15, 15), np.uint8)  # px within which a step sways the normals
NORMAL_SIGMA = 1.5  # px over which a normal is averaged
THRESHOLD = 64.0  # in 16 bits, which then hold 500 times as much


def find_range_contours(depth: Floats, focal: float) -> FeatureCandidates:
    """Return the edge points and corners of a depth map, which has NaN for holes."""
    slopes = _gradient(focal * np.log(depth))
    steepness = cv2.magnitude(*slopes)
    excess = cv2.morphologyEx(steepness, cv2.MORPH_TOPHAT, STEP_WIDTH)
    known = np.isfinite(depth)
    step_gain = _gain(excess, known, MIN_STEP_SLOPE)
    channels = [_scaled(slopes, step_gain * excess / (steepness + 1e-6))]
    is_step = excess > HYSTERESIS_FACTOR * THRESHOLD / step_gain
    is_clear = 1 - cv2.dilate((is_step | ~known).view(np.uint8), BESIDE_STEP)
    length = np.sqrt(1 + steepness**2)
    for slope in slopes:
        curvature = _gradient(cv2.GaussianBlur(slope / length, (0, 0), NORMAL_SIGMA))
        gain = _gain(cv2.magnitude(*curvature), known, MIN_CURVATURE)
        channels.append(_scaled(curvature, np.float32(gain) * is_clear))
    dx, dy = (cv2.merge(axis) for axis in zip(*channels, strict=True))
    edges = edges_of_gradients(dx, dy, THRESHOLD, HYSTERESIS_FACTOR)
    return long_contours(edges, depth.shape[1])


def _gradient(values: Image) -> list[Image]:
    """The derivatives along x and y, which are 0 beside a hole."""
    return [
        cv2.patchNaNs(cv2.Sobel(values, cv2.CV_32F, *order, ksize=SOBEL_SIDE, scale=1 / SOBEL_GAIN))
        for order in ((1, 0), (0, 1))
    ]


def _gain(magnitudes: Image, known: Flags, least: float) -> float:
    """The factor that takes `least` to `THRESHOLD`, or else what the noise calls for."""
    sample = magnitudes[::FLAT_PITCH, ::FLAT_PITCH][known[::FLAT_PITCH, ::FLAT_PITCH]]
    noise = np.quantile(sample, FLAT_QUANTILE) if sample.size else 0.0
    return THRESHOLD / max(least, NOISE_FACTOR * float(noise))


def _scaled(gradient: list[Image], gains: Image) -> list[Image]:
    return [cv2.multiply(axis, gains, dtype=cv2.CV_16S) for axis in gradient]
