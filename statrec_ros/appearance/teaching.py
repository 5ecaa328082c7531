"""Training from images without 3-D poses: a flat part, or one on a turntable."""

from collections.abc import Sequence

import cv2
import numpy as np

from statrec_ros.appearance.between import views_between
from statrec_ros.appearance.fit import Examples, fit
from statrec_ros.appearance.matching import best_matches
from statrec_ros.appearance.model import DEFAULTS, AppearanceModel, Options
from statrec_ros.appearance.observation import Observation
from statrec_ros.appearance.placement import rotations
from statrec_ros.appearance.support import in_front_of_backdrop, middle_of, without_surroundings
from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import grey
from statrec_ros.tasks import Progress, ignore_progress, part_of

MIN_TURNTABLE_IMAGES = 8  # views further apart than 45 degrees have nothing in common
MAX_TURN_STEP = np.radians(3.5)  # rad; details then move by about a node of the finest grid
MARGIN = 24  # px around the part that are kept, for the wavelets' and the flow's windows
MIN_CONTRAST = 1.0  # grey levels of standard deviation; an image with less is blank
FRONT = np.array([1.0, 0.0, 0.0])


def train_flat(
    images: Sequence[Image], options: Options = DEFAULTS, progress: Progress = ignore_progress
) -> AppearanceModel:
    """A flat part, from images that show it anywhere. Matches report the first one's centre."""
    return fit_flat(*aligned_with_first(images, progress), options)


def aligned_with_first(images: Sequence[Image], progress: Progress) -> tuple[list[Floats], Floats]:
    """A flat part's images in grey, with the part where the first has it; and its mask there."""
    first = checked_greys(images, 1)[0]
    mask = in_front_of_backdrop(first)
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
        aligned.append(cut(grey(image), affine, first.shape[::-1]))
    return aligned, mask


def train_turntable(
    images: Sequence[Image], options: Options = DEFAULTS, progress: Progress = ignore_progress
) -> AppearanceModel:
    """A part from one full turn in equal steps. Matches report the first image's centre."""
    greys = checked_greys(images, MIN_TURNTABLE_IMAGES)
    if len({image.shape for image in greys}) > 1:
        raise InputError("The turntable images differ in size", "Take all with one fixed camera.")
    masks = np.array([in_front_of_backdrop(image) for image in greys])
    x, y, width, height = cv2.boundingRect(masks.max(axis=0).astype(np.uint8))
    left, top = max(x - MARGIN, 0), max(y - MARGIN, 0)
    window = np.s_[top : y + height + MARGIN, left : x + width + MARGIN]
    taught = [
        np.dstack([image[window], without_surroundings(image[window], mask[window]), mask[window]])
        for image, mask in zip(greys, masks, strict=True)
    ]
    steps, views = int(np.ceil(2 * np.pi / len(images) / MAX_TURN_STEP)), []
    for index, view in enumerate(taught):
        progress(0.5 * index / len(taught), "Filling the gaps between views")
        views += views_between(view, taught[(index + 1) % len(taught)], steps)
    turns = 2 * np.pi * np.arange(len(views)) / len(views)
    directions = np.c_[np.cos(turns), np.sin(turns), np.zeros(len(turns))]
    _, filled, support = np.moveaxis(np.array(views), 3, 0).copy()
    reference = centre_of(greys[0]) - (left, top)
    examples = Examples(filled, support, directions, reference, middle_of(support))
    return fit(examples, 1, options, part_of(progress, 0.5, 1))


def fit_flat(images: list[Floats], mask: Floats, options: Options = DEFAULTS) -> AppearanceModel:
    """A flat part, from aligned images."""
    filled = np.array([without_surroundings(image, mask) for image in images])
    masks, directions = np.array([mask] * len(images)), np.tile(FRONT, (len(images), 1))
    examples = Examples(filled, masks, directions, centre_of(mask), middle_of(masks))
    return fit(examples, 0, options, ignore_progress)


def checked_greys(images: Sequence[Image], least: int) -> list[Floats]:
    """The teaching images in grey, if there are enough and none is blank."""
    if len(images) < least:
        raise InputError(f"There are {len(images)} teaching images", f"Give at least {least}.")
    greys = [grey(image) for image in images]
    for index, image in enumerate(greys):
        if image.std() < MIN_CONTRAST:
            raise InputError(f"Image {index + 1} is blank", "Remove it, or check the exposure.")
    return greys


def centre_of(image: Floats) -> Floats:
    """The pixel in an image's middle."""
    return np.asarray((np.array(image.shape[::-1]) - 1) / 2)


def cut(image: Floats, image_from_cut: Floats, size: tuple[int, ...]) -> Image:
    """The part of an image that an affine map (2, 3) takes a (width, height) rectangle to."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, image_from_cut, size, None, flags, cv2.BORDER_REPLICATE)
