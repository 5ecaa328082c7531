"""Training from images without 3-D poses: a flat part, or one on a turntable."""

from collections.abc import Sequence

import cv2
import numpy as np

from statrec_ros.appearance.between import interpolate_views
from statrec_ros.appearance.fit import Examples, fit
from statrec_ros.appearance.matching import best_matches
from statrec_ros.appearance.model import DEFAULTS, AppearanceModel, Options
from statrec_ros.appearance.observation import Observation
from statrec_ros.appearance.placement import rotations
from statrec_ros.appearance.support import centroid, foreground_mask, replace_background
from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import grey
from statrec_ros.tasks import Progress, ignore_progress, part_of

MIN_TURNTABLE_IMAGES = 8  # views further apart than 45 degrees have nothing in common
MAX_TURN_STEP = np.radians(3.5)  # rad; details then move by about a node of the finest grid
MARGIN = 24  # px around the part that are kept, for the wavelets' and the flow's windows
MIN_CONTRAST = 1.0  # gray levels of standard deviation; an image with less is blank
FRONT = np.array([1.0, 0.0, 0.0])


def train_flat(
    images: Sequence[Image], options: Options = DEFAULTS, progress: Progress = ignore_progress
) -> AppearanceModel:
    """Train a flat part from images that show it anywhere. Matches report the first's center."""
    return fit_flat(*aligned_with_first(images, progress), options)


def aligned_with_first(images: Sequence[Image], progress: Progress) -> tuple[list[Floats], Floats]:
    """Return a flat part's images in gray, aligned with the first, and the part's mask there."""
    first = checked_grays(images, 1)[0]
    mask = foreground_mask(first)
    aligned, model = [first], fit_flat([first], mask)
    for index, image in enumerate(images[1:], start=1):
        progress(index / len(images), "Aligning the images")
        match = best_matches([model], Observation(image))[0]
        if not match.present:
            raise InputError(
                f"Image {index + 1} does not show the part of the first image",
                "Remove it, or give boxes if the images show different individuals.",
            )
        linear = match.scale * rotations(np.array([-match.angle]))[0]
        affine = np.c_[linear, match.pixel - linear @ centre_of(first)]
        aligned.append(affine_crop(grey(image), affine, first.shape[::-1]))
    return aligned, mask


def train_turntable(
    images: Sequence[Image], options: Options = DEFAULTS, progress: Progress = ignore_progress
) -> AppearanceModel:
    """Train a part from one full turn in equal steps. Matches report the first image's center."""
    grays = checked_grays(images, MIN_TURNTABLE_IMAGES)
    if len({image.shape for image in grays}) > 1:
        raise InputError("The turntable images differ in size", "Take all with one fixed camera.")
    masks = np.array([foreground_mask(image) for image in grays])
    x, y, width, height = cv2.boundingRect(masks.max(axis=0).astype(np.uint8))
    left, top = max(x - MARGIN, 0), max(y - MARGIN, 0)
    window = np.s_[top : y + height + MARGIN, left : x + width + MARGIN]
    taught = [
        np.dstack([image[window], replace_background(image[window], mask[window]), mask[window]])
        for image, mask in zip(grays, masks, strict=True)
    ]
    steps, views = int(np.ceil(2 * np.pi / len(images) / MAX_TURN_STEP)), []
    for index, view in enumerate(taught):
        progress(0.5 * index / len(taught), "Filling the gaps between views")
        views += interpolate_views(view, taught[(index + 1) % len(taught)], steps)
    turns = 2 * np.pi * np.arange(len(views)) / len(views)
    directions = np.c_[np.cos(turns), np.sin(turns), np.zeros(len(turns))]
    _, filled, support = np.moveaxis(np.array(views), 3, 0).copy()
    reference = centre_of(grays[0]) - (left, top)
    examples = Examples(filled, support, directions, reference, centroid(support))
    return fit(examples, 1, options, part_of(progress, 0.5, 1))


def fit_flat(images: list[Floats], mask: Floats, options: Options = DEFAULTS) -> AppearanceModel:
    """Estimate a flat part's model from aligned images."""
    filled = np.array([replace_background(image, mask) for image in images])
    masks, directions = np.array([mask] * len(images)), np.tile(FRONT, (len(images), 1))
    examples = Examples(filled, masks, directions, centre_of(mask), centroid(masks))
    return fit(examples, 0, options, ignore_progress)


def checked_grays(images: Sequence[Image], min_count: int) -> list[Floats]:
    """Return the teaching images in gray. Raise if there are too few, or one is blank."""
    if len(images) < min_count:
        raise InputError(f"There are {len(images)} teaching images", f"Give at least {min_count}.")
    grays = [grey(image) for image in images]
    for index, image in enumerate(grays):
        if image.std() < MIN_CONTRAST:
            raise InputError(f"Image {index + 1} is blank", "Remove it, or check the exposure.")
    return grays


def centre_of(image: Floats) -> Floats:
    """Return the pixel at an image's center."""
    return np.asarray((np.array(image.shape[::-1]) - 1) / 2)


def affine_crop(image: Floats, image_from_crop: Floats, size: tuple[int, ...]) -> Image:
    """Return the region of an image that an affine map (2, 3) takes a rectangle of `size` to."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, image_from_crop, size, None, flags, cv2.BORDER_REPLICATE)
