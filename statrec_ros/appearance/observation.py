"""An image as the density reads it: features, and what the background says about them."""

import cv2
import numpy as np

from statrec_ros.appearance.background import StaticBackground, step_scale
from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import OVERSAMPLING, FeatureMap, WaveletPyramid

MAPS_PER_OCTAVE = 4  # a grid then reads features within 9% of its own resolution
MIN_SIDE = 8  # px; the filter's length
CHANGE_REACH = 3.0  # nodes; how far a change of the static scene predicts further change
CHANGE_BOUNDS = (0.05, 0.95)  # no single pixel proves or disproves a change
NEIGHBOUR_PRIOR = 0.2  # how often something else hides the static scene beside the object


class Observation:
    """One image, shared by all classes and searches. Its maps are computed when first asked for.

    A static `background` is used only if the image matches it; `static` tells whether it is.
    """

    def __init__(self, image: Image, background: StaticBackground | None = None) -> None:
        if image.ndim < 2 or image.shape[2:] not in ((), (3,)) or min(image.shape[:2]) < MIN_SIDE:
            raise InputError(
                f"The image has the shape {image.shape}",
                f"Give a grey or BGR image of at least {MIN_SIDE} pixels a side.",
            )
        self.shape = image.shape[:2]
        self._pyramid = WaveletPyramid(image)
        self._maps: dict[tuple[int, bool], FeatureMap] = {}
        self._change = None
        if background is not None and background.matches(image):
            self._change = background.change(image).astype(np.float32)

    @property
    def static(self) -> bool:
        """Whether the static background applies."""
        return self._change is not None

    def at(self, spacing: float, multiscale: bool) -> FeatureMap:
        """The map for nodes about `spacing` pixels apart.

        A sample holds N features, their N step scales, and the two `static_factors`.
        """
        rung = round(MAPS_PER_OCTAVE * np.log2(spacing))
        if (rung, multiscale) not in self._maps:
            self._maps[rung, multiscale] = self._map(2 ** (rung / MAPS_PER_OCTAVE), multiscale)
        return self._maps[rung, multiscale]

    def _map(self, spacing: float, multiscale: bool) -> FeatureMap:
        features = self._pyramid.features(spacing, multiscale)
        height, width, count = features.values.shape
        values = np.ones((height, width, 2 * count + 2), np.float32)
        values[..., :count], values[..., count:-2] = features.values, step_scale(features.values)
        if self._change is not None:
            change = cv2.resize(self._change, (width, height), interpolation=cv2.INTER_AREA)
            values[..., -2], values[..., -1] = static_factors(change)
        return FeatureMap(values, features.origin, features.pitch)


def static_factors(change: Floats) -> tuple[Floats, Floats]:
    """What the static class multiplies the likelihood ratio by, on the object and beside it.

    The object always hides the scene, and beside it the scene mostly shows. Without the object,
    a point is hidden as often as its neighbours are, so a large stranger is no evidence.
    """
    change = np.clip(change, *CHANGE_BOUNDS)
    around = cv2.GaussianBlur(change, (0, 0), CHANGE_REACH * OVERSAMPLING)
    around = np.clip(around, NEIGHBOUR_PRIOR, 1 - NEIGHBOUR_PRIOR)
    without = around * change + (1 - around) * (1 - change)
    beside = NEIGHBOUR_PRIOR * change + (1 - NEIGHBOUR_PRIOR) * (1 - change)
    return change / without, beside / without
