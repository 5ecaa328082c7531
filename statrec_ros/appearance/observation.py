"""An image as the density reads it: its features, and what the background says about them.

The background is arbitrary (section 3.3) or a known static scene (section 3.4).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import OVERSAMPLING, FeatureMap, WaveletPyramid
from statrec_ros.geometry.camera import Window

MIN_SPREAD = 0.5  # log units; a blank training image must not make all else impossible
MIN_STEP = 0.03  # log units; the step between neighbors that noise alone causes
STEP_REACH = 1.5  # nodes; the neighborhood that tells how busy the background is
FINEST_SPACING = 2.0  # px; that of the transform's first level

MIN_STATIC_IMAGES = 3  # the fewest whose median ignores a passer-by
MAX_STATIC_IMAGES = 100  # more hardly change a median
MIN_STATIC_SIGMA = 0.03  # log units; flicker and compression
CHANGE_PRIOR = 0.2  # how often something hides the static scene at a point
MIN_UNCHANGED = 0.6  # share of the scene's structure that a matching frame still shows
STRUCTURE_FRACTION = 0.2  # of the scene: its strongest edges, which change when the camera moves
MAD_TO_SIGMA = 1.4826  # a normal's standard deviation over its median absolute deviation

_CHANGE_SIGMA = np.array([0.7, 0.15, 0.15], np.float32)  # log units; of what may hide the scene
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [0, -1, 1], [1, -0.5, -0.5]], np.float32)

MAPS_PER_OCTAVE = 4  # a grid then reads features within 9% of its own resolution
MIN_SIDE = 8  # px; the filter's length
CHANGE_BOUNDS = (0.05, 0.95)  # no single pixel proves or disproves a change
NO_SCENE = -1.0  # stands for the change where there is no static background


@dataclass(frozen=True)
class ArbitraryBackground:
    """Omega_0: the same normal distribution of each feature at every location."""

    mean: tuple[float, ...]
    variance: tuple[float, ...]


def default_background(multiscale: bool) -> ArbitraryBackground:
    """Return the default background: what `learn_arbitrary` gives for everyday photographs."""
    if multiscale:
        return ArbitraryBackground((1.7, 1.7, 1.8, 4.6), (0.5, 0.5, 0.5, 0.5))
    return ArbitraryBackground((4.6,), (0.5,))


def learn_arbitrary(images: Sequence[Image], multiscale: bool = False) -> ArbitraryBackground:
    """Estimate the arbitrary background that these images are samples of."""
    if not images:
        raise InputError("There are no background images", "Give at least one.")
    maps = [WaveletPyramid(image).features(2 * FINEST_SPACING, multiscale) for image in images]
    samples = np.concatenate([m.values.reshape(-1, m.values.shape[2]) for m in maps], dtype=float)
    variance = np.maximum(samples.var(axis=0), MIN_SPREAD**2)
    return ArbitraryBackground(tuple(samples.mean(axis=0).tolist()), tuple(variance.tolist()))


def step_scale(values: Floats) -> Floats:
    """Return the typical step between neighboring nodes around each sample of a map (h, w, N).

    It is the scale of the background's row dependency, learned from the searched image itself.
    With one scale for all, a smooth object would match any wall, and a busy one any clutter.
    """
    across, down = (cv2.Sobel(values, -1, *axis, ksize=1) for axis in ((1, 0), (0, 1)))
    log_steps = np.log(0.5 * (np.abs(across) + np.abs(down)) + MIN_STEP)
    smooth = cv2.GaussianBlur(log_steps, (0, 0), STEP_REACH * OVERSAMPLING)
    return np.asarray(np.exp(smooth)).reshape(values.shape)


@dataclass(frozen=True, eq=False)
class StaticBackground:
    """The third class: a normal distribution (height, width, colors) of each pixel's feature."""

    mean: Floats
    sigma: Floats

    def change(self, image: Image) -> Floats:
        """Return the posterior (height, width) that something occludes the scene at each pixel."""
        residual = _scene_features(image) - self.mean
        residual -= np.median(residual[::4, ::4], axis=(0, 1))  # the camera's exposure
        # Brightness and color differences are nearly independent; the colors themselves are not.
        log_static = -0.5 * (residual / self.sigma) ** 2 - np.log(self.sigma)
        log_odds = np.sum(log_static + np.log(_CHANGE_SIGMA[: residual.shape[2]]), axis=2)
        odds = (1 - CHANGE_PRIOR) / CHANGE_PRIOR * np.exp(log_odds)
        return np.asarray(1 / (1 + odds), np.float32)

    def matches(self, image: Image) -> bool:
        """Return whether the image still shows this scene, from the same place."""
        return self.change_if_matching(image) is not None

    def change_if_matching(self, image: Image) -> Floats | None:
        """Return `change`, or None if too little of the scene or of its structure is left."""
        if np.atleast_3d(image).shape != self.mean.shape:
            return None
        change, gradient = self.change(image), np.hypot(*np.gradient(self.mean[..., 0]))
        structure = gradient >= np.quantile(gradient[::4, ::4], 1 - STRUCTURE_FRACTION)
        unchanged = min(np.mean(change < 0.5), np.mean(change[structure] < 0.5))
        return change if unchanged >= MIN_UNCHANGED else None


def learn_static(images: Sequence[Image]) -> StaticBackground:
    """Estimate the static scene of a fixed camera. Medians ignore whatever passes through it."""
    if len(images) < MIN_STATIC_IMAGES:
        raise InputError(
            f"A static background cannot be learned from {len(images)} images",
            f"Give at least {MIN_STATIC_IMAGES} from the fixed camera.",
        )
    if len({image.shape for image in images}) > 1:
        raise InputError("The background images differ in size", "Take all with one fixed camera.")
    stride = -(-len(images) // MAX_STATIC_IMAGES)
    samples = np.array([_scene_features(image) for image in images[::stride]])
    exposure = np.median((samples - samples[0])[:, ::4, ::4], axis=(1, 2), keepdims=True)
    samples -= exposure
    mean = np.median(samples, axis=0)
    sigma = MAD_TO_SIGMA * np.median(np.abs(samples - mean), axis=0)
    return StaticBackground(mean, np.hypot(sigma, MIN_STATIC_SIGMA, dtype=np.float32))


def _scene_features(image: Image) -> Floats:
    """Return the finest low pass at each pixel: brightness and, in color, two differences."""
    planes = np.moveaxis(np.atleast_3d(image), 2, 0)
    values = np.dstack([WaveletPyramid(plane).features(FINEST_SPACING).values for plane in planes])
    return values @ _OPPONENTS.T if len(planes) == 3 else values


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
