"""Which pixels of a teaching image show the object, without masks from the user."""

import cv2
import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats, Image

BORDER = 0.02  # of the shorter side; the strip that is taken to show the backdrop
MIN_PLAIN_FRACTION = 0.6  # of that strip must be of one brightness, or there is no backdrop
BACKDROP_SIGMA = 5.0  # gray levels; the least spread of a backdrop, for its shading and glare
MIN_COMPONENT = 0.05  # of the largest connected component; smaller ones are dirt
MIN_FOREGROUND = 0.002  # of the image; with less, the backdrop itself is the object
EM_STEPS = 5  # between the backdrop's brightness and its pixels


def foreground_mask(image: Floats) -> Floats:
    """Return the mask of an object on a plain backdrop, or all ones for an image that it fills.

    EM assigns each pixel to a normal backdrop, started from the border, or to a uniform object.
    What the object encloses is counted to it.
    """
    smooth = cv2.GaussianBlur(image, (0, 0), 0.7)
    strip = max(1, round(BORDER * min(image.shape)))
    border = np.ones(image.shape, bool)
    border[strip:-strip, strip:-strip] = False
    mean, sigma, prior = float(np.median(smooth[border])), BACKDROP_SIGMA, 0.5
    if np.mean(np.abs(smooth[border] - mean) < 4 * sigma) < MIN_PLAIN_FRACTION:
        return np.ones_like(image)
    levels = np.arange(256)
    pixels = np.clip(np.round(smooth), 0, 255).astype(np.uint8)
    counts = np.bincount(pixels.ravel(), minlength=256)
    for _ in range(EM_STEPS):
        backdrop = (
            prior * np.exp(-0.5 * ((levels - mean) / sigma) ** 2) / (sigma * np.sqrt(2 * np.pi))
        )
        posterior = backdrop / (backdrop + (1 - prior) / 256 + 1e-12)
        weights = posterior * counts
        prior, mean = weights.sum() / counts.sum(), np.average(levels, weights=weights)
        sigma = max(BACKDROP_SIGMA, np.sqrt(np.average((levels - mean) ** 2, weights=weights)))
    labels, _ = scipy.ndimage.label(scipy.ndimage.binary_fill_holes(posterior[pixels] < 0.5))
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    if sizes.max() < MIN_FOREGROUND * image.size:
        return np.ones_like(image)
    return _trim_outline((sizes >= MIN_COMPONENT * sizes.max())[labels], np.abs(image - mean))


def _trim_outline(mask: Flags, contrast: Floats) -> Floats:
    """Return the mask with its outline at half the edge's contrast, where blur does not move it."""
    faint = contrast < 0.5 * scipy.ndimage.maximum_filter(contrast, 3)
    rim = ~scipy.ndimage.binary_erosion(mask, iterations=2)
    return np.asarray(mask & ~(rim & faint), np.float32)


def replace_background(image: Floats, mask: Floats, rim: int = 1) -> Floats:
    """Return the image with the object's brightness extended outward over its background.

    The mask's outer `rim` pixels are replaced too, since they blend object and background.
    """
    size = 2 * rim + 1
    inside = cv2.erode((mask > 0.5).astype(np.uint8), np.ones((size, size), np.uint8))
    return fill_from_nearest(image, inside == 0) if inside.any() else image


def fill_from_nearest(image: Image, gaps: Flags) -> Image:
    """Return the image with each pixel of the `gaps` taken from the nearest one outside them."""
    nearest = scipy.ndimage.distance_transform_edt(
        gaps, return_distances=False, return_indices=True
    )
    return np.asarray(image[tuple(nearest)])


def centroid(masks: Floats) -> Floats:
    """Return the centroid of masks (V, height, width), as a pixel."""
    return np.array(scipy.ndimage.center_of_mass(masks.mean(axis=0))[::-1])
