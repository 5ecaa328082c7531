"""Training without 3-D poses: a flat part, one on a turntable, or a class of individuals.

A basis expansion blends views. Where details move further than their own size from one view to
the next, the blend shows them twice. Views made by moving the details along their optical flow
close those gaps.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from statrec_ros.appearance.density import Likelihood
from statrec_ros.appearance.fit import (
    NOISE_SIGMA,
    Examples,
    centroid,
    fit,
    foreground_mask,
    replace_background,
)
from statrec_ros.appearance.matching import best_matches
from statrec_ros.appearance.model import (
    DEFAULTS,
    LOG_SCALE,
    PIXEL,
    AppearanceModel,
    Options,
    rotations,
    shifted,
)
from statrec_ros.appearance.observation import (
    MIN_STATIC_IMAGES,
    Observation,
    StaticBackground,
    learn_static,
)
from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import (
    OVERSAMPLING,
    WaveletPyramid,
    pixel_grid,
    resample,
    to_gray,
)
from statrec_ros.tasks import Progress, ignore_progress, sub_progress

MIN_TURNTABLE_IMAGES = 8  # views further apart than 45 degrees have nothing in common
MAX_TURN_STEP = np.radians(3.5)  # rad; details then move by about a node of the finest grid
MARGIN = 24  # px around the part that are kept, for the wavelets' and the flow's windows
MIN_CONTRAST = 1.0  # gray levels of standard deviation; an image with less is blank
FRONT = np.array([1.0, 0.0, 0.0])

INDIVIDUALS = Options(individuals=True)
CONTEXT = 1.0  # box sides around a box that belong to the example
BOX_ERROR = 0.25  # box sides; how far a box may be moved to align it with the others


def train_flat(
    images: Sequence[Image], options: Options = DEFAULTS, progress: Progress = ignore_progress
) -> AppearanceModel:
    """Train a flat part from images that show it anywhere. Matches report the first's center."""
    return fit_flat(*align_with_first(images, progress), options)


def align_with_first(images: Sequence[Image], progress: Progress) -> tuple[list[Floats], Floats]:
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
        affine = np.c_[linear, match.pixel - linear @ image_center(first)]
        aligned.append(affine_crop(to_gray(image), affine, first.shape[::-1]))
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
    reference = image_center(grays[0]) - (left, top)
    examples = Examples(filled, support, directions, reference, centroid(support))
    return fit(examples, 1, options, sub_progress(progress, 0.5, 1))


def fit_flat(images: list[Floats], mask: Floats, options: Options = DEFAULTS) -> AppearanceModel:
    """Estimate a flat part's model from aligned images."""
    filled = np.array([replace_background(image, mask) for image in images])
    masks, directions = np.array([mask] * len(images)), np.tile(FRONT, (len(images), 1))
    examples = Examples(filled, masks, directions, image_center(mask), centroid(masks))
    return fit(examples, 0, options, ignore_progress)


def checked_grays(images: Sequence[Image], min_count: int) -> list[Floats]:
    """Return the teaching images in gray. Raise if there are too few, or one is blank."""
    if len(images) < min_count:
        raise InputError(f"There are {len(images)} teaching images", f"Give at least {min_count}.")
    grays = [to_gray(image) for image in images]
    for index, image in enumerate(grays):
        if image.std() < MIN_CONTRAST:
            raise InputError(f"Image {index + 1} is blank", "Remove it, or check the exposure.")
    return grays


def image_center(image: Floats) -> Floats:
    """Return the pixel at an image's center."""
    return np.asarray((np.array(image.shape[::-1]) - 1) / 2)


def affine_crop(image: Floats, image_from_crop: Floats, size: tuple[int, ...]) -> Image:
    """Return the region of an image that an affine map (2, 3) takes a rectangle of `size` to."""
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, image_from_crop, size, None, flags, cv2.BORDER_REPLICATE)


def interpolate_views(first: Floats, second: Floats, steps: int) -> list[Floats]:
    """Return `first` and `steps - 1` views on the way to `second`, each (height, width, layers).

    A basis expansion blends views, and shows twice the details that move further than their own
    size. Views that are warped along the optical flow of the first, gray layer close those gaps.
    """
    start, end = (np.clip(view[..., 0], 0, 255).astype(np.uint8) for view in (first, second))
    forward, backward = _optical_flow(start, end), _optical_flow(end, start)
    return [first] + [
        (1 - fraction) * _warp_by_flow(first, fraction * forward)
        + fraction * _warp_by_flow(second, (1 - fraction) * backward)
        for fraction in (step / steps for step in range(1, steps))
    ]


def _optical_flow(start: Image, end: Image) -> Floats:
    matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    matcher.setFinestScale(0)
    return np.asarray(matcher.calc(start, end, None))  # type: ignore[call-overload]


def _warp_by_flow(view: Floats, flow: Floats) -> Floats:
    """Return the view after each pixel has moved by its `flow`."""
    sources = pixels = pixel_grid(flow.shape)
    for _ in range(3):  # the flow is known where a pixel starts, not where it lands
        sources = pixels - resample(flow, sources)
    return resample(view, sources)


@dataclass(frozen=True)
class ImageBox:
    """A box around an individual in the image with that index: its top left pixel and its size."""

    image: int
    x: float
    y: float
    width: float
    height: float


def train_class(
    images: Sequence[Image],
    boxes: Sequence[ImageBox],
    options: Options = INDIVIDUALS,
    progress: Progress = ignore_progress,
) -> AppearanceModel:
    """Train an upright class, such as heads, from boxes around many of its individuals.

    Matches report a box's center, and the scale 1 is the median box's. If the camera stood still,
    the support is what occludes the scene in and around the boxes. Otherwise it is the box. A
    first model aligns the boxes for the final one.
    """
    grays = checked_grays(images, 1)
    _check_boxes(boxes, grays)
    x, y, *sides = np.array([(box.x, box.y, box.width, box.height) for box in boxes]).T
    sizes, owners = np.transpose(sides), np.array([box.image for box in boxes])
    size = np.median(sizes, axis=0)
    log_scales = np.log(sizes / size).mean(axis=1)
    centers = np.c_[x, y] + (sizes - 1) / 2
    placements = np.c_[centers, np.zeros(len(boxes)), log_scales, np.tile(FRONT, (len(boxes), 1))]
    scene = _common_scene(images)
    layers = [(g, scene.change(i) if scene else None) for g, i in zip(grays, images, strict=True)]

    def fitted(options: Options) -> AppearanceModel:
        examples = _box_examples([layers[owner] for owner in owners], placements, size)
        scale_range = float(np.exp(log_scales.min())), float(np.exp(log_scales.max()))
        model = fit(examples, 0, options, ignore_progress)
        weight = _column_weight(examples.images, model.grids[-1].spacing)
        return replace(model, scale_range=scale_range, upright=True, column_weight=weight)

    first = fitted(INDIVIDUALS)
    for index in np.unique(owners):
        progress(index / len(images), "Aligning the boxes")
        likelihood = Likelihood(first, Observation(images[index], scene))
        for box in np.flatnonzero(owners == index):
            trials = shifted(placements[box], BOX_ERROR * size.mean(), 3)
            placements[box] = trials[likelihood(first.grids[-1], trials).argmax()]
    placements[:, PIXEL] -= np.mean(placements[:, PIXEL] - centers, axis=0)
    return fitted(options)


def _box_examples(
    layers: list[tuple[Floats, Floats | None]], placements: Floats, size: Floats
) -> Examples:
    """Return the crop around each placement, from its image and that image's change, if known."""
    width, height = np.round(size * (1 + 2 * CONTEXT)).astype(int)
    center = np.array([width - 1, height - 1]) / 2
    offsets = np.abs(pixel_grid((height, width)) - center)
    in_box = np.all(offsets <= size / 2, axis=2).astype(np.float32)
    crops, masks = [], []
    for (image, change), placement in zip(layers, placements, strict=True):
        scale = np.exp(placement[LOG_SCALE])
        affine = np.c_[scale * np.eye(2), placement[PIXEL] - scale * center]
        crops.append(affine_crop(image, affine, (width, height)))
        masks.append(in_box if change is None else affine_crop(change, affine, (width, height)))
    return Examples(
        np.array(crops), np.array(masks), np.tile(FRONT, (len(crops), 1)), center, center
    )


def _column_weight(images: Floats, spacing: float) -> float:
    """Return the columns' fraction of the steps' precision. Upright things vary less downward."""
    features = np.array([WaveletPyramid(image).features(spacing).values for image in images])
    nodes = features[:, ::OVERSAMPLING, ::OVERSAMPLING]
    down, across = (np.diff(nodes, axis=axis).var() + NOISE_SIGMA**2 for axis in (1, 2))
    return float(across / (down + across))


def _common_scene(images: Sequence[Image]) -> StaticBackground | None:
    if len(images) < MIN_STATIC_IMAGES or len({image.shape for image in images}) > 1:
        return None
    scene = learn_static(images)
    probes = images[0], images[len(images) // 2], images[-1]
    return scene if all(scene.matches(image) for image in probes) else None


def _check_boxes(boxes: Sequence[ImageBox], images: list[Floats]) -> None:
    if not boxes:
        raise InputError("There are no boxes", "Give one around each individual.")
    for box in boxes:
        if not 0 <= box.image < len(images):
            raise InputError(f"{box} names no image", f"Use indices below {len(images)}.")
        height, width = images[box.image].shape
        inside = -box.width < box.x < width and -box.height < box.y < height
        if not (inside and min(box.width, box.height) > 0):
            raise InputError(
                f"{box} is empty or outside its image", "Give the top left pixel and the size."
            )
