"""Training from images without 3-D poses: a flat part, a class in boxes, or a turntable."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from statrec_ros.appearance.background import MIN_STATIC_IMAGES, learn_static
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
from statrec_ros.tasks import Progress, ignore_progress

MIN_TURNTABLE_IMAGES = 8  # views further apart than 45 degrees have nothing in common
MAX_TURN_STEP = np.radians(3.5)  # rad; details then move by about a node of the finest grid
MARGIN = 24  # px around the part that are kept, for the wavelets' and the flow's windows
MIN_CONTRAST = 1.0  # grey levels of standard deviation; an image with less is blank
CONTEXT = 1.0  # box sides around a box that belong to the example
SCALE_MARGIN = 1.1  # beyond the smallest and the largest box
_FRONT = np.array([1.0, 0.0, 0.0])


@dataclass(frozen=True)
class Box:
    """An individual in the image with that index: its top left pixel and its size."""

    image: int
    x: float
    y: float
    width: float
    height: float


def train_flat(
    images: Sequence[Image], options: Options = DEFAULTS, progress: Progress = ignore_progress
) -> AppearanceModel:
    """A flat part, from images that show it anywhere. Matches report the first one's centre."""
    first = _greys(images, 1)[0]
    mask = in_front_of_backdrop(first)
    aligned, model = [first], _fit_flat([first], mask, DEFAULTS)
    for index, image in enumerate(images[1:], start=1):
        progress(index / len(images), "Aligning the images")
        match = best_matches([model], Observation(image))[0]
        if not match.present:
            raise InputError(
                f"Image {index + 1} does not show the part of the first image",
                "Remove it, or give boxes if the images show different individuals.",
            )
        linear = match.scale * rotations(np.array([-match.angle]))[0]
        affine = np.c_[linear, match.pixel - linear @ _centre(first)]
        aligned.append(_cut(grey(image), affine, first.shape[::-1]))
    return _fit_flat(aligned, mask, options)


def train_turntable(
    images: Sequence[Image], options: Options = DEFAULTS, progress: Progress = ignore_progress
) -> AppearanceModel:
    """A part from one full turn in equal steps. Matches report the first image's centre."""
    greys = _greys(images, MIN_TURNTABLE_IMAGES)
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
    reference = _centre(greys[0]) - (left, top)
    examples = Examples(filled, support, directions, reference, middle_of(support))
    return fit(examples, 1, options, lambda share, step: progress(0.5 + 0.5 * share, step))


def train_class(
    images: Sequence[Image],
    boxes: Sequence[Box],
    options: Options = DEFAULTS,
    progress: Progress = ignore_progress,
) -> AppearanceModel:
    """An upright class, from boxes around its individuals. Matches report a box's centre.

    If the camera stood still, the support is what hides the scene in and around the boxes.
    Otherwise it is the box.
    """
    greys = _greys(images, 1)
    _check_boxes(boxes, greys)
    sizes = np.array([(box.width, box.height) for box in boxes])
    size = np.median(sizes, axis=0)
    scales = np.sqrt(np.prod(sizes / size, axis=1))
    width, height = np.round(size * (1 + 2 * CONTEXT)).astype(int)
    centre = np.array([width - 1, height - 1]) / 2
    changes = _changes(images)
    cuts, masks = [], []
    for box, scale in zip(boxes, scales, strict=True):
        middle = np.array([box.x + (box.width - 1) / 2, box.y + (box.height - 1) / 2])
        affine = np.c_[scale * np.eye(2), middle - scale * centre]
        cuts.append(_cut(greys[box.image], affine, (width, height)))
        if changes:
            masks.append(_cut(changes[box.image], affine, (width, height)))
    offsets = np.abs(np.dstack(np.meshgrid(range(width), range(height))) - centre)
    in_box = np.all(offsets <= size / 2, axis=2).astype(np.float32)
    support = np.array(masks or [in_box] * len(boxes))
    examples = Examples(np.array(cuts), support, np.tile(_FRONT, (len(boxes), 1)), centre, centre)
    scale_range = float(scales.min() / SCALE_MARGIN), float(scales.max() * SCALE_MARGIN)
    return replace(fit(examples, 0, options, progress), scale_range=scale_range, upright=True)


def _fit_flat(images: list[Floats], mask: Floats, options: Options) -> AppearanceModel:
    filled = np.array([without_surroundings(image, mask) for image in images])
    masks, directions = np.array([mask] * len(images)), np.tile(_FRONT, (len(images), 1))
    examples = Examples(filled, masks, directions, _centre(mask), middle_of(masks))
    return fit(examples, 0, options, ignore_progress)


def _changes(images: Sequence[Image]) -> list[Floats]:
    """Where each image differs from their common scene; nothing if they have none."""
    if len(images) < MIN_STATIC_IMAGES or len({image.shape for image in images}) > 1:
        return []
    scene = learn_static(images)
    if not all(scene.matches(image) for image in (images[0], images[len(images) // 2], images[-1])):
        return []
    return [scene.change(image).astype(np.float32) for image in images]


def _greys(images: Sequence[Image], least: int) -> list[Floats]:
    if len(images) < least:
        raise InputError(f"There are {len(images)} teaching images", f"Give at least {least}.")
    greys = [grey(image) for image in images]
    for index, image in enumerate(greys):
        if image.std() < MIN_CONTRAST:
            raise InputError(f"Image {index + 1} is blank", "Remove it, or check the exposure.")
    return greys


def _check_boxes(boxes: Sequence[Box], images: list[Floats]) -> None:
    if not boxes:
        raise InputError("There are no boxes", "Give one around each individual.")
    for box in boxes:
        if not 0 <= box.image < len(images):
            raise InputError(f"{box} names no image", f"Use indices below {len(images)}.")
        height, width = images[box.image].shape
        if not (0 < box.width and 0 < box.height) or not (
            -box.width < box.x < width and -box.height < box.y < height
        ):
            raise InputError(
                f"{box} is empty or outside its image", "Give the top left pixel and the size."
            )


def _centre(image: Floats) -> Floats:
    return np.asarray((np.array(image.shape[::-1]) - 1) / 2)


def _cut(image: Floats, image_from_cut: Floats, size: tuple[int, ...]) -> Floats:
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, image_from_cut, size, None, flags, cv2.BORDER_REPLICATE)
