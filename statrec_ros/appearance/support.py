"""Which pixels of a teaching image show the object, without masks from the user."""

import cv2
import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats, Image

BORDER = 0.02  # of the shorter side; the strip that is taken to show the backdrop
PLAIN_SHARE = 0.6  # of that strip must be of one brightness, or there is no backdrop
BACKDROP_SIGMA = 5.0  # grey levels; the least spread of a backdrop, for its shading and glare
MIN_PIECE = 0.05  # of the largest piece; smaller ones are dirt
MIN_SHARE = 0.002  # of the image; with less in front of the backdrop, the backdrop is the object
EM_STEPS = 5  # between the backdrop's brightness and its pixels


def in_front_of_backdrop(image: Floats) -> Floats:
    """The mask of an object on a plain backdrop, or all ones for an image that it fills.

    EM assigns each pixel to a normal backdrop, started from the border, or to a uniform object.
    What the object encloses is counted to it.
    """
    smooth = cv2.GaussianBlur(image, (0, 0), 0.7)
    strip = max(1, round(BORDER * min(image.shape)))
    border = np.ones(image.shape, bool)
    border[strip:-strip, strip:-strip] = False
    mean, sigma, prior = float(np.median(smooth[border])), BACKDROP_SIGMA, 0.5
    if np.mean(np.abs(smooth[border] - mean) < 4 * sigma) < PLAIN_SHARE:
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
    pieces, _ = scipy.ndimage.label(scipy.ndimage.binary_fill_holes(posterior[pixels] < 0.5))
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    if sizes.max() < MIN_SHARE * image.size:
        return np.ones_like(image)
    return _trimmed((sizes >= MIN_PIECE * sizes.max())[pieces], np.abs(image - mean))


def _trimmed(mask: Flags, contrast: Floats) -> Floats:
    """The mask with its outline at half the edge's contrast, where blur does not move it."""
    faint = contrast < 0.5 * scipy.ndimage.maximum_filter(contrast, 3)
    rim = ~scipy.ndimage.binary_erosion(mask, iterations=2)
    return np.asarray(mask & ~(rim & faint), np.float32)


def without_surroundings(image: Floats, mask: Floats, rim: int = 1) -> Floats:
    """The image with the object's brightness continued outwards, over whatever was around it.

    The mask's outer `rim` pixels are replaced too, since they blend object and surroundings.
    """
    size = 2 * rim + 1
    inside = cv2.erode((mask > 0.5).astype(np.uint8), np.ones((size, size), np.uint8))
    return continued_over(image, inside == 0) if inside.any() else image


def continued_over(image: Image, gaps: Flags) -> Image:
    """The image with each pixel of the `gaps` taken from the nearest one outside them."""
    nearest = scipy.ndimage.distance_transform_edt(
        gaps, return_distances=False, return_indices=True
    )
    return np.asarray(image[tuple(nearest)])


def middle_of(masks: Floats) -> Floats:
    """The centre of the masks' (V, height, width) mass, as a pixel."""
    return np.array(scipy.ndimage.center_of_mass(masks.mean(axis=0))[::-1])
