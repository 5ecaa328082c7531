"""Training a class, such as heads, from boxes around many of its individuals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from statrec_ros.appearance.background import MIN_STATIC_IMAGES, StaticBackground, learn_static
from statrec_ros.appearance.fit import NOISE_SIGMA, Examples, fit
from statrec_ros.appearance.model import AppearanceModel, Options
from statrec_ros.appearance.observation import Observation
from statrec_ros.appearance.placement import LOG_SCALE, PIXEL, Likelihood, shifted
from statrec_ros.appearance.teaching import FRONT, affine_crop, checked_grays
from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import OVERSAMPLING, WaveletPyramid, pixel_grid
from statrec_ros.tasks import Progress, ignore_progress

INDIVIDUALS = Options(individuals=True)
CONTEXT = 1.0  # box sides around a box that belong to the example
BOX_ERROR = 0.25  # box sides; how far a box may be moved to align it with the others


@dataclass(frozen=True)
class Box:
    """A box around an individual in the image with that index: its top left pixel and its size."""

    image: int
    x: float
    y: float
    width: float
    height: float


def train_class(
    images: Sequence[Image],
    boxes: Sequence[Box],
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


def _check_boxes(boxes: Sequence[Box], images: list[Floats]) -> None:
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
