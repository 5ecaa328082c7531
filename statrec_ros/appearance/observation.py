"""An image as the density reads it: features, and what the background says about them."""

import cv2
import numpy as np

from statrec_ros.appearance.background import StaticBackground, step_scale
from statrec_ros.arrays import Image
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import FeatureMap, WaveletPyramid
from statrec_ros.geometry.camera import Window

MAPS_PER_OCTAVE = 4  # a grid then reads features within 9% of its own resolution
MIN_SIDE = 8  # px; the filter's length
CHANGE_BOUNDS = (0.05, 0.95)  # no single pixel proves or disproves a change
NO_SCENE = -1.0  # stands for the change where there is no static background


class Observation:
    """An image's wavelet features, shared by all classes and searches and computed on demand.

    A static `background` is used only if the image matches it; `static` tells whether it is.
    """

    def __init__(self, image: Image, background: StaticBackground | None = None) -> None:
        if image.ndim < 2 or image.shape[2:] not in ((), (3,)) or min(image.shape[:2]) < MIN_SIDE:
            raise InputError(
                f"The image has the shape {image.shape}",
                f"Give a gray or BGR image of at least {MIN_SIDE} pixels a side.",
            )
        self.shape = image.shape[:2]
        self._image, self._pyramid = image, WaveletPyramid(image)
        self._maps: dict[tuple[int, bool], FeatureMap] = {}
        self._change = background.change_if_matching(image) if background else None

    @property
    def static(self) -> bool:
        """Whether the static background applies."""
        return self._change is not None

    def cropped(self, window: Window) -> "Observation":
        """Return the observation of this window alone, whose maps cost less."""
        part = Observation(self._image[window])
        part._change = None if self._change is None else self._change[window]
        return part

    def at(self, spacing: float, multiscale: bool) -> FeatureMap:
        """Return the feature map for nodes about `spacing` pixels apart.

        A sample holds N features, their N step scales, and the probability that the static
        scene is hidden there.
        """
        level = round(MAPS_PER_OCTAVE * np.log2(spacing))
        if (level, multiscale) not in self._maps:
            self._maps[level, multiscale] = self._map(2 ** (level / MAPS_PER_OCTAVE), multiscale)
        return self._maps[level, multiscale]

    def _map(self, spacing: float, multiscale: bool) -> FeatureMap:
        features = self._pyramid.features(spacing, multiscale)
        height, width, count = features.values.shape
        values = np.full((height, width, 2 * count + 1), NO_SCENE, np.float32)
        values[..., :count], values[..., count:-1] = features.values, step_scale(features.values)
        if self._change is not None:
            change = cv2.resize(self._change, (width, height), interpolation=cv2.INTER_AREA)
            # A sample lies between four of the shrunken image's pixels.
            values[..., -1] = np.clip(cv2.blur(change, (2, 2), anchor=(0, 0)), *CHANGE_BOUNDS)
        return FeatureMap(values, features.origin, features.pitch)
