"""Estimates of the object's support and of its density from aligned images (section 3.2)."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import scipy

from statrec_ros.appearance.density import Likelihood
from statrec_ros.appearance.model import (
    AppearanceModel,
    NodeGrid,
    Options,
    closed_form,
    expand,
    harmonics,
    squared_slope,
    weighted_fit,
)
from statrec_ros.appearance.observation import FINEST_SPACING, Observation, default_background
from statrec_ros.arrays import Flags, Floats, Image
from statrec_ros.errors import InputError
from statrec_ros.features.wavelets import WaveletPyramid, pixel_grid, resample
from statrec_ros.tasks import Progress

BORDER = 0.02  # of the shorter side; the strip that is taken to show the backdrop
MIN_PLAIN_FRACTION = 0.6  # of that strip must be of one brightness, or there is no backdrop
BACKDROP_SIGMA = 5.0  # gray levels; the least spread of a backdrop, for its shading and glare
MIN_COMPONENT = 0.05  # of the largest connected component; smaller ones are dirt
MIN_FOREGROUND = 0.002  # of the image; with less, the backdrop itself is the object
EM_STEPS = 5  # between the backdrop's brightness and its pixels

COARSE_NODES = 70  # on the object; the fewest that tell it from clutter in the global search
FINE_NODES = 3000  # on the object; more cost time and add no accuracy
MAX_REFINEMENT = 2.6  # ratio of successive spacings, within the finer grid's reach
MIN_AREA = 64.0  # px^2
MIN_COVERAGE = 0.6  # of a node; with less it shows background, and counting it shrinks the scale
SUPPORT_BLUR = 0.4  # nodes; the reach of a node's low pass

# Teaching images show less variation than later ones will. These are added to what they show.
LIGHT_SIGMA = 0.4  # log units; a change of illumination or exposure
NOISE_SIGMA = 0.015  # log units
HIGH_PASS_SIGMA = 0.4  # log units; a high pass changes when the image rotates or shifts
SLOPE_SIGMA = 0.25  # of the step to the next node; misalignment and a change of contrast
BLEND_SIGMA = 0.3  # log units; at a node that would see only the unknown background
TYPICAL_VIEWS = 12  # enough for a median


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


@dataclass(frozen=True, eq=False)
class Examples:
    """Gray `images` (V, height, width) aligned in the plane, from `directions` (V, 3).

    `masks` are the probabilities that a pixel shows the object. `reference` is the pixel that
    matches report, and `pivot` the one that the grids rotate about.
    """

    images: Floats
    masks: Floats
    directions: Floats
    reference: Floats
    pivot: Floats


def fit(
    examples: Examples,
    freedom: int,
    options: Options,
    progress: Progress,
    fine_nodes: int = FINE_NODES,
) -> AppearanceModel:
    """Estimate the model of these examples, which differ in `freedom` out-of-plane angles."""
    coverage = examples.masks.mean(axis=0)
    if coverage.sum() < MIN_AREA:
        raise InputError(
            f"The object covers only {coverage.sum():.0f} pixels",
            "Teach it from closer, or with a larger box.",
        )
    basis = harmonics(examples.directions)
    functions = basis(examples.directions)
    pyramids = [WaveletPyramid(image) for image in examples.images]
    spacings = (
        [options.spacing] if options.spacing else _spacings(float(coverage.sum()), fine_nodes)
    )
    grids = []
    for index, spacing in enumerate(spacings):
        progress(index / len(spacings), "Fitting the appearance")
        grids.append(_fit_grid(examples, pyramids, functions, spacing, options))
    offsets = pixel_grid(coverage.shape) - examples.pivot
    radius = np.sqrt(np.average(np.sum(offsets**2, axis=2), weights=coverage))
    x, y = (examples.reference - examples.pivot).tolist()
    background = default_background(options.multiscale)
    model = AppearanceModel(
        tuple(grids), basis, background, options, freedom, (x, y), float(radius)
    )
    return replace(model, typical_log_ratio=_typical_log_ratio(model, examples))


def _spacings(area: float, fine_nodes: int) -> list[float]:
    nodes = np.array([COARSE_NODES, fine_nodes])
    coarse, fine = np.maximum(np.sqrt(area / nodes), FINEST_SPACING)
    steps = int(np.ceil(np.log(coarse / fine) / np.log(MAX_REFINEMENT)))
    return [float(spacing) for spacing in np.geomspace(coarse, fine, steps + 1)]


def _fit_grid(
    examples: Examples,
    pyramids: list[WaveletPyramid],
    functions: Floats,
    spacing: float,
    options: Options,
) -> NodeGrid:
    pixels = _node_pixels(examples.masks, spacing)
    maps = (pyramid.features(spacing, options.multiscale) for pyramid in pyramids)
    features = np.array([resample(m.values, (pixels - m.origin) / m.pitch) for m in maps])
    # A part ends where its image does. An individual's body goes on.
    border = cv2.BORDER_REPLICATE if options.individuals else cv2.BORDER_CONSTANT
    blurred = (
        cv2.GaussianBlur(mask, (0, 0), SUPPORT_BLUR * spacing, borderType=border)
        for mask in examples.masks
    )
    support: Image = np.array(
        [cv2.remap(m, pixels, None, cv2.INTER_LINEAR, None, border) for m in blurred]
    )[..., None]

    mean = closed_form(features, functions)
    shared, private = _variances(features, support, mean, functions)
    if len(mean) > 1:
        mean = weighted_fit(features, 1 / private, functions, mean)
        shared, private = _variances(features, support, mean, functions)
    if options.individuals:
        private = np.broadcast_to(_step_variance(features).mean(axis=(0, 1, 2)) / 2, private.shape)
    else:
        support = np.maximum(support - MIN_COVERAGE, 0) / (1 - MIN_COVERAGE)
    x, y = (pixels[0, 0] - examples.pivot).tolist()
    return NodeGrid(
        spacing=spacing,
        corner=(x, y),
        mean=mean,
        log_shared=closed_form(np.log(shared), functions[:, :1]),
        log_private=closed_form(np.log(private), functions[:, : len(mean)]),
        support=closed_form(support, functions),
    )


def _node_pixels(masks: Floats, spacing: float) -> Floats:
    """Return X (rows, columns, 2): a grid over the area A of the object in any view, and a rim."""
    x, y, width, height = cv2.boundingRect((masks.max(axis=0) > 0.5).astype(np.uint8))
    axes = []
    for start, length in ((x, width), (y, height)):
        count = int(np.ceil(length / spacing)) + 3
        axes.append(start + (length - 1) / 2 + spacing * (np.arange(count) - (count - 1) / 2))
    return np.dstack(np.meshgrid(*axes)).astype(np.float32)


def _variances(
    features: Floats, support: Floats, mean: Floats, functions: Floats
) -> tuple[Floats, Floats]:
    """Return the shared and the private variance of each node in each view."""
    views, order = len(features), len(mean)
    expected = expand(mean, functions)
    residuals = (features - expected) * np.float32(np.sqrt(views / max(views - order, 1)))
    private = _pooled(_step_variance(residuals) / 2, functions, order)
    shared = np.maximum(_pooled(residuals**2, functions, order) - private, 0) + LIGHT_SIGMA**2
    misplaced = SLOPE_SIGMA**2 * squared_slope(expected) + (BLEND_SIGMA * (1 - support)) ** 2
    private[..., :-1] += HIGH_PASS_SIGMA**2
    return shared, private + NOISE_SIGMA**2 + misplaced


def _step_variance(values: Floats) -> Floats:
    """Return the mean squared step of each node (V, rows, columns, N) to its four neighbors."""
    padded = np.pad(values, ((0, 0), (1, 1), (1, 1), (0, 0)), mode="reflect")
    around = padded[:, 2:, 1:-1], padded[:, :-2, 1:-1], padded[:, 1:-1, 2:], padded[:, 1:-1, :-2]
    return np.asarray(sum((values - neighbor) ** 2 for neighbor in around) / 4)


def _pooled(squares: Floats, functions: Floats, order: int) -> Floats:
    """Return squared residuals averaged over similar views: one residual alone says little."""
    smooth = functions[:, : max(1, order // 3)]
    pooled = expand(np.tensordot(smooth.T, squares, 1), smooth)
    return np.asarray(np.maximum(pooled, 0.25 * squares.mean(axis=0)))


def _typical_log_ratio(model: AppearanceModel, examples: Examples) -> float:
    stride = -(-len(examples.images) // TYPICAL_VIEWS)
    ratios = [
        Likelihood(model, Observation(image)).log_ratios(np.r_[examples.pivot, 0, 0, view][None])
        for image, view in zip(
            examples.images[::stride], examples.directions[::stride], strict=True
        )
    ]
    return float(np.median(ratios))
