"""Colors in bins of chroma and brightness, and how much likelier a part makes each of them."""

import numpy as np
import scipy

from statrec_ros.arrays import Floats, Image, Integers
from statrec_ros.compiled import kernel

SHAPE = (40, 40, 8)  # bins of log(red / green), log(blue / green) and log brightness
CHROMA_STEP = 0.1  # log units a bin: 10% in the ratio of two channels
DARK_OFFSET = 16.0  # levels added before the logarithm, so that noise in the dark stays small
LOG_LEVELS = np.log(np.arange(256) + DARK_OFFSET) - np.log(DARK_OFFSET)
BRIGHTNESS_STEP = 1.001 * LOG_LEVELS[-1] / SHAPE[2]
LIGHT_SIGMA = (0.7, 0.7, 0.9)  # bins by which another lamp or exposure shifts a color
HISTOGRAM_STRIDE = 3  # px between the pixels that a frame's own colors are counted from
MIN_BIN_FRACTION = 1e-5  # of the pixels in a bin


@kernel
def colour_bins(image: Image) -> Integers:
    """Return the bin (height, width) of each pixel of a BGR image."""
    bins = np.empty(image.shape[:2], np.int16)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            b = LOG_LEVELS[image[y, x, 0]]
            g = LOG_LEVELS[image[y, x, 1]]
            r = LOG_LEVELS[image[y, x, 2]]
            u = min(max(int((r - g) / CHROMA_STEP + SHAPE[0] / 2 + 0.5), 0), SHAPE[0] - 1)
            v = min(max(int((b - g) / CHROMA_STEP + SHAPE[1] / 2 + 0.5), 0), SHAPE[1] - 1)
            bins[y, x] = (u * SHAPE[1] + v) * SHAPE[2] + int(max(r, g, b) / BRIGHTNESS_STEP)
    return bins


def palette_of(bins: Integers) -> Floats:
    """Return the normalized histogram (bins,) of these colors, blurred for changes of light."""
    counts = np.bincount(bins.ravel(), minlength=np.prod(SHAPE)).reshape(SHAPE).astype(np.float32)
    smooth = scipy.ndimage.gaussian_filter(counts, LIGHT_SIGMA, truncate=3.0).ravel()
    return np.asarray(smooth / max(smooth.sum(), 1))


def bin_likelihoods(part: Floats, frame: Floats, outlier_fraction: float) -> Floats:
    """Return each bin's color likelihood from 0 to 1, given the part's and the frame's histogram.

    It is p(color | part) / p(color | frame), over the value that all but `outlier_fraction` of the
    part reaches. The outliers are highlights, shade, its blurred outline and what occluded it.
    """
    ratios = part / (frame + MIN_BIN_FRACTION)
    own = np.flatnonzero(part > MIN_BIN_FRACTION)
    order = own[np.argsort(ratios[own])]
    typical = ratios[order[np.searchsorted(np.cumsum(part[order]), outlier_fraction)]]
    return np.asarray(np.minimum(ratios / typical, 1))


def has_colour(image: Image) -> bool:
    """Return whether the image has channels that differ; a gray camera's driver may send three."""
    return image.ndim == 3 and bool(np.ptp(image[::16, ::16], axis=2).any())
