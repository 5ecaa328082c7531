"""A depth sensor's scale, as the parts that were found in its images show it.

One part cannot tell a biased sensor from the error of its own distance. Parts at several places
can, since they err apart while the sensor errs alike.
"""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from statrec_ros.geometry.poses import MEDIAN_TO_SIGMA
from statrec_ros.model import MAX_DEPTH_BIAS

SIGNIFICANT = 2.2  # standard deviations, from which a bias is likelier than none
COMMON_ERROR = 0.0004  # of the images' distances, which no number of parts averages out
MIN_READINGS = 2  # at other places, before a bias is corrected
MAX_READINGS = 40
OUTLIER_SIGMAS = 3.0  # standard deviations


class Scale(NamedTuple):
    """Measured over true depth."""

    value: float
    sigma: float


class DepthScale:
    """Remembers one reading for each place, since a part that stays put repeats its error.

    The depth is taken as it comes, to within `sigma`, until the readings contradict that.
    """

    def __init__(self, sigma: float) -> None:
        self.nominal = Scale(1.0, sigma)
        self._readings: dict[Hashable, Scale] = {}

    def judge(self, place: Hashable, reading: Scale) -> Scale | None:
        """Take a part's reading, and return the scale to use for it, or None if unknown."""
        if abs(reading.value - 1) > MAX_DEPTH_BIAS + OUTLIER_SIGMAS * self.nominal.sigma:
            return None
        self._readings.pop(place, None)
        others = list(self._readings.values())
        self._readings[place] = reading
        if len(others) >= MAX_READINGS:
            del self._readings[next(iter(self._readings))]
        value, sigma = _pooled([*others, reading])
        if len(others) < MIN_READINGS:
            biased = abs(value - 1) > SIGNIFICANT * math.hypot(sigma, self.nominal.sigma)
            return None if biased else self.nominal
        if abs(value - 1) < sigma:
            return self.nominal
        belief = 1 - (sigma / (value - 1)) ** 2  # James and Stein's, so that a slight bias counts
        value, sigma = _pooled(others)
        return Scale(1 + belief * (value - 1), math.sqrt(belief * sigma**2 + self.nominal.sigma**2))


def _pooled(readings: list[Scale]) -> Scale:
    """Their robust mean. If they scatter more than they should, the scale varies by that much."""
    values, sigmas = np.array(readings).T
    misses = np.abs(values - np.median(values))
    excess = max((MEDIAN_TO_SIGMA * np.median(misses)) ** 2 - np.median(sigmas) ** 2, 0.0)
    variances = sigmas**2 + excess
    weights = 1 / np.maximum(variances, misses**2 / OUTLIER_SIGMAS**2) ** 2 * variances
    variance = 1 / weights.sum() + excess + COMMON_ERROR**2
    return Scale(float(weights @ values / weights.sum()), math.sqrt(variance))
