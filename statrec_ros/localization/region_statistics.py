"""Whether a fit's outline separates the image's colors, and where it does so least.

The two histograms come from the frame itself, so no light or table has to be taught. A limb of the
part that lies on bare table shows as a poor sector inside, and a limb of something larger outside.
"""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats, Image, Integers
from statrec_ros.geometry.silhouette import Silhouette, cell_centers, covers, dilate, outline_band
from statrec_ros.jit.decorators import inline_kernel, kernel
from statrec_ros.jit.fast_math import clamped_index

SECTORS = 8  # about the outline's middle
COLOR_STEP, GRAY_STEP = 32, 10  # levels in a bin
BINS = (256 // COLOR_STEP) ** 3
PRIOR = 0.02  # of all the weight, that each sector is given at the mean of all


class RegionStatistics(NamedTuple):
    """Means of each pixel's posterior of lying inside the outline, given its color."""

    inside: float  # 0.5 if the colors tell nothing
    worst_inside: float  # the least in any sector
    worst_outside: float  # the greatest in any sector of a band around the outline


@kernel
def region_statistics(
    image: Image, scale: float, outline: Silhouette, others: Silhouette
) -> RegionStatistics:
    """Return those of an image (height, width, channels) with pixels `scale` times the frame's."""
    inner, band = cell_centers(dilate(outline, -1)), cell_centers(outline_band(outline, 1, 4))
    inner_bins, band_bins = _bins_at(image, inner, scale), _bins_at(image, band, scale)
    own, around = _histogram(inner_bins), _histogram(band_bins)
    posteriors, free = np.empty(BINS), np.empty(len(band))
    for index in range(BINS):
        posteriors[index] = own[index] / (own[index] + around[index])
    for k in range(len(band)):
        free[k] = not covers(others, band[k, 0], band[k, 1])
    mean, least, _ = sector_means(inner.T, posteriors[inner_bins], np.ones(len(inner)))
    return RegionStatistics(mean, least, sector_means(band.T, posteriors[band_bins], free)[2])


@kernel
def sector_means(pixels: Floats, values: Floats, weights: Floats) -> tuple[float, float, float]:
    """Return the weighted mean of values at pixels (2, N), and the least and greatest sector's."""
    x, y, total, mean = 0.0, 0.0, 1e-9, 0.0
    for k in range(len(values)):
        x, y = x + weights[k] * pixels[0, k], y + weights[k] * pixels[1, k]
        total, mean = total + weights[k], mean + weights[k] * values[k]
    sums, counts = np.full(SECTORS, PRIOR * mean), np.full(SECTORS, PRIOR * total)
    for k in range(len(values)):
        sector = _sector(pixels[0, k] - x / total, pixels[1, k] - y / total)
        sums[sector] += weights[k] * values[k]
        counts[sector] += weights[k]
    least, greatest = 1.0, 0.0
    for sector in range(SECTORS):
        least = min(least, sums[sector] / counts[sector])
        greatest = max(greatest, sums[sector] / counts[sector])
    return mean / total, least, greatest


@inline_kernel
def _sector(x: float, y: float) -> int:
    return 4 * int(x < 0) + 2 * int(y < 0) + int(abs(x) < abs(y))


@kernel
def _bins_at(image: Image, pixels: Floats, scale: float) -> Integers:
    bins, step = np.zeros(len(pixels), np.int32), GRAY_STEP if image.shape[2] == 1 else COLOR_STEP
    for k in range(len(pixels)):
        row = clamped_index(pixels[k, 1] / scale + 0.5, image.shape[0])
        column = clamped_index(pixels[k, 0] / scale + 0.5, image.shape[1])
        for channel in range(image.shape[2]):
            bins[k] = bins[k] * (256 // COLOR_STEP) + image[row, column, channel] // step
    return bins


@kernel
def _histogram(bins: Integers) -> Floats:
    shares = np.full(BINS, 1e-6)
    for index in bins:
        shares[index] += 1 / len(bins)
    return shares
