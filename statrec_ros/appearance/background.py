"""What an image shows where the object is not: anything (section 3.3) or a known scene (3.4)."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import OVERSAMPLING, WaveletPyramid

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


_CHANGE_SIGMA = np.array([0.7, 0.15, 0.15], np.float32)  # log units; of what may hide the scene
_OPPONENTS = np.array([[1 / 3, 1 / 3, 1 / 3], [0, -1, 1], [1, -0.5, -0.5]], np.float32)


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
