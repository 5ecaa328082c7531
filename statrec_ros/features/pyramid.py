"""An image pyramid of point features, computed on demand and optionally filtered by color."""

import math
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast

import cv2
import numpy as np
import scipy

from statrec_ros.arrays import Floats, Image, Integers
from statrec_ros.features.edges import DARK_OFFSET, estimate_noise
from statrec_ros.features.lookup import (
    NearestEdgeTable,
    PackedFeatures,
    edge_distances,
    nearest_table,
    pack_features,
)
from statrec_ros.features.points import (
    FeatureCandidates,
    PointFeatures,
    find_candidates,
    side_pixels,
    sort_into_grid,
)
from statrec_ros.geometry.camera import WHOLE_IMAGE, Camera, Window
from statrec_ros.jit.decorators import inline_kernel, kernel
from statrec_ros.jit.fast_math import clamped_index
from statrec_ros.tasks import locked_cached_property

HISTOGRAM_SHAPE = (40, 40, 8)  # bins of log(red / green), log(blue / green) and log brightness
CHROMA_STEP = 0.1  # log units a bin: 10% in the ratio of two channels
LOG_LEVELS = np.log(np.arange(256) + DARK_OFFSET) - np.log(DARK_OFFSET)
BRIGHTNESS_STEP = 1.001 * LOG_LEVELS[-1] / HISTOGRAM_SHAPE[2]
LIGHT_SIGMA = (0.7, 0.7, 0.9)  # bins by which another lamp or exposure shifts a color
HISTOGRAM_STRIDE = 3  # px between the pixels that a frame's own colors are counted from
MIN_BIN_FRACTION = 1e-5  # of the pixels in a bin

NO_COLORS = np.empty((0, 0), np.uint8)
NO_DEPTHS = np.empty((0, 0), np.float32)
MIN_SIDE = 32  # px; a smaller level holds no part

# The fraction of a part whose colors may be outliers. A search gains from dropping all that is in
# doubt, while an exact fit needs the whole outline.
STRICT_COLOR, LENIENT_COLOR = 0.2, 0.04
MIN_AFFINITY = 0.15  # of an edge without the part's colors; a face may mirror the table
BACK_PROJECTION_SIGMA = 0.8  # px; against the steps between color bins
SAME_EDGE = 5.0  # px within which the color's border is an edge that the image has anyway


@kernel
def color_bins(image: Image) -> Integers:
    """Return the bin (height, width) of each pixel of a BGR image."""
    bins = np.empty(image.shape[:2], np.int16)
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            b = LOG_LEVELS[image[y, x, 0]]
            g = LOG_LEVELS[image[y, x, 1]]
            r = LOG_LEVELS[image[y, x, 2]]
            u = min(
                max(int((r - g) / CHROMA_STEP + HISTOGRAM_SHAPE[0] / 2 + 0.5), 0),
                HISTOGRAM_SHAPE[0] - 1,
            )
            v = min(
                max(int((b - g) / CHROMA_STEP + HISTOGRAM_SHAPE[1] / 2 + 0.5), 0),
                HISTOGRAM_SHAPE[1] - 1,
            )
            bins[y, x] = (u * HISTOGRAM_SHAPE[1] + v) * HISTOGRAM_SHAPE[2] + int(
                max(r, g, b) / BRIGHTNESS_STEP
            )
    return bins


def histogram_of_colors(bins: Integers) -> Floats:
    """Return the normalized histogram (bins,) of these colors, blurred for changes of light."""
    counts = (
        np.bincount(bins.ravel(), minlength=np.prod(HISTOGRAM_SHAPE))
        .reshape(HISTOGRAM_SHAPE)
        .astype(np.float32)
    )
    smooth = scipy.ndimage.gaussian_filter(counts, LIGHT_SIGMA, truncate=3.0).ravel()
    return np.asarray(smooth / max(smooth.sum(), 1))


def bin_likelihoods(part: Floats, frame: Floats, outlier_fraction: float) -> Floats:
    """Return each bin's color likelihood from 0 to 1, given the part's and the frame's histogram.

    It is p(color | part) / p(color | frame), over the value that all but `outlier_fraction` of the
    part reaches. The outliers are highlights, shade, its blurred outline and what occluded it.
    """
    ratios = part / (frame + MIN_BIN_FRACTION)
    own = np.flatnonzero(part > MIN_BIN_FRACTION)
    order = own[np.argsort(ratios[own])]
    typical = ratios[order[np.searchsorted(np.cumsum(part[order]), outlier_fraction)]]
    return np.asarray(np.minimum(ratios / typical, 1))


def has_color(image: Image) -> bool:
    """Return whether the image has channels that differ; a gray camera's driver may send three."""
    return image.ndim == 3 and bool(np.ptp(image[::16, ::16], axis=2).any())


@dataclass(frozen=True, eq=False)
class PyramidLevel:
    """One octave of an undistorted image, with its pinhole camera.

    Its features and the next octave are computed when they are first asked for.
    """

    image: Image
    camera: Camera
    downscale: int  # of the frame's pixels to one of this level's
    raw_image: Image  # the frame, as the camera gave it
    classify: bool  # whether the edge classifier is asked, as it is for all but flat parts

    @classmethod
    def of(
        cls, image: Image, camera: Camera, window: Window = WHOLE_IMAGE, classify: bool = False
    ) -> "PyramidLevel":
        """Return the finest level of a raw image, or of a window of it.

        Kernels would be compiled anew for a read-only or strided array.
        """
        undistorted = np.require(camera.undistort(image, window), requirements=["C", "W"])
        return cls(undistorted, camera.cropped(window), 1, image, classify)

    @locked_cached_property
    def candidates(self) -> FeatureCandidates:
        """All edge points and corners, salient or not."""
        is_window = self.downscale * sum(self.image.shape[:2]) < sum(self.raw_image.shape[:2])
        max_noise = estimate_noise(self.raw_image) if is_window else math.inf
        return find_candidates(self.image, max_noise, self.classify)

    @locked_cached_property
    def features(self) -> PointFeatures:
        """The corners, and the salient edge points."""
        return sort_into_grid(self.candidates, self.image.shape)

    @locked_cached_property
    def scene(self) -> PackedFeatures:
        """The features, packed for the kernels that fit poses to them."""
        return pack_features(self.features, self.camera)

    @locked_cached_property
    def nearest(self) -> NearestEdgeTable:
        """The table of the features' nearest edges."""
        return nearest_table(self.features)

    @property
    def color_likelihood(self) -> Image:
        """Each pixel's color likelihood for the part, from 0 to 255. It is empty in gray."""
        return NO_COLORS

    @property
    def edge_depths(self) -> Floats:
        """The depth of an edge at each pixel, or 0 if unknown. It is empty without depth."""
        return NO_DEPTHS

    @locked_cached_property
    def halved(self) -> "PyramidLevel":
        """The next octave, or this level again if that would be too small."""
        if min(self.image.shape[:2]) < 2 * MIN_SIDE:
            return self
        image, camera = cv2.pyrDown(self.image), self.camera.halved
        return PyramidLevel(image, camera, 2 * self.downscale, self.raw_image, self.classify)

    def at_most(self: "Level", focal: float) -> "Level":
        """Return the finest level whose focal length is no longer than `focal`."""
        level: Any = self  # each kind of level halves into its own
        for _ in range(math.ceil(math.log2(self.camera.fx / focal))):
            level = level.halved
        return cast(Level, level)

    @locked_cached_property
    def has_color(self) -> bool:
        """Whether the frame is in color."""
        return has_color(self.raw_image)

    @locked_cached_property
    def colors(self) -> Integers:
        """Each pixel's color bin."""
        return color_bins(self.image)

    @locked_cached_property
    def side_colors(self) -> Integers:
        """The color bins (2, N) on either side of each candidate."""
        return self.colors[side_pixels(*self.candidates[:2], self.image.shape)]

    @locked_cached_property
    def frame_histogram(self) -> Floats:
        """The color histogram of the whole frame."""
        return histogram_of_colors(
            color_bins(self.raw_image[::HISTOGRAM_STRIDE, ::HISTOGRAM_STRIDE].copy())
        )


Level = TypeVar("Level", bound=PyramidLevel)


def filter_by_color(
    level: PyramidLevel, histogram: Floats | None, outlier_fraction: float
) -> PyramidLevel:
    """Return the level with only the features that border on a part's colors.

    If the image or the part is gray, that is the level itself.
    """
    if histogram is None or not level.has_color:
        return level
    return ColorLevel.on(level, bin_likelihoods(histogram, level.frame_histogram, outlier_fraction))


def weigh_by_color(level: PyramidLevel, histogram: Floats | None) -> PyramidLevel:
    """Return the level with all its features; those beside a part's colors are likelier."""
    filtered = filter_by_color(level, histogram, LENIENT_COLOR)
    return replace(filtered, keeps_all=True) if isinstance(filtered, ColorLevel) else level


@dataclass(frozen=True, eq=False)
class ColorLevel(PyramidLevel):
    """A level whose features are seen by one part's colors. `base` is the same octave."""

    base: PyramidLevel
    likelihoods: Floats  # (bins,)
    keeps_all: bool  # whether the features that do not border on those colors stay

    @classmethod
    def on(cls, base: PyramidLevel, likelihoods: Floats, keeps_all: bool = False) -> "ColorLevel":
        """Return an octave, as a part with colors of these likelihoods sees it."""
        plain = base.image, base.camera, base.downscale, base.raw_image, base.classify
        return cls(*plain, base, likelihoods, keeps_all)

    @locked_cached_property
    def features(self) -> PointFeatures:
        """The image's edges beside the part's colors, and the color's own border in their gaps.

        That border is complete, but where it lies depends on what is behind the part.
        """
        edges, (first, second) = self.base.candidates, self.likelihoods[self.base.side_colors]
        salience = np.maximum(edges.salience * np.maximum(first, second), np.abs(first - second))
        # Where the hue changes, Canny finds the true outline, and not the steepest shading.
        colored = edges._replace(points=edges.points - edges.shifts, salience=salience)
        border = self._color_edges(sort_into_grid(colored, self.image.shape), len(salience))
        colored = colored.joined(border)
        if not self.keeps_all:
            return sort_into_grid(colored, self.image.shape)
        salience = np.maximum(colored.salience, np.r_[edges.salience, border.salience])
        affinities = np.maximum(colored.salience / (salience + 1e-9), MIN_AFFINITY)
        # Shading changes the likelihood too, so what only the color marks is no sign of a twin.
        magnitudes = (
            colored.magnitudes * np.r_[edges.salience, 0 * border.salience] / (salience + 1e-9)
        )
        every = colored._replace(magnitudes=magnitudes, salience=salience)
        return sort_into_grid(every, self.image.shape, affinities)

    @locked_cached_property
    def halved(self) -> PyramidLevel:
        """The next octave, seen by the same colors."""
        return self.on(self.base.halved, self.likelihoods, self.keeps_all)

    @locked_cached_property
    def color_likelihood(self) -> Image:
        """Each pixel's color likelihood for the part, from 0 to 255."""
        return _back_project((255 * self.likelihoods).astype(np.uint8), self.base.colors)

    @locked_cached_property
    def colors(self) -> Integers:
        """Those of `base`."""
        return self.base.colors

    @property
    def edge_depths(self) -> Floats:
        """Those of `base`."""
        return self.base.edge_depths

    def _color_edges(self, found: PointFeatures, first_segment: int) -> FeatureCandidates:
        """Return the edges of the color back-projection, salient only away from `found`."""
        color_likelihood = cv2.GaussianBlur(self.color_likelihood, (0, 0), BACK_PROJECTION_SIGMA)
        border = find_candidates(color_likelihood)
        outer, inner = (
            color_likelihood[side_pixels(border.points, border.normals, color_likelihood.shape)]
            / 255
        )
        new = edge_distances(nearest_table(found), border.points, border.normals) > SAME_EDGE
        return border._replace(
            magnitudes=np.full(
                len(new), np.median(found.magnitudes) if len(found.magnitudes) else 1.0
            ),
            segments=border.segments + np.int32(first_segment),
            salience=new * (inner - outer) * inner * (1 + border.salience) / 2,
        )


@kernel
def _back_project(levels: Integers, colors: Integers) -> Image:
    image = np.empty(colors.shape, np.uint8)
    pixels, bins = image.ravel(), colors.ravel()
    for i in range(len(bins)):
        pixels[i] = levels[np.uint16(bins[i])]
    return image


@inline_kernel
def color_likelihood_at(color_likelihood: Image, x: float, y: float) -> float:
    """Return a level's color likelihood at the nearest pixel within it, from 0 to 1."""
    row, column = (
        clamped_index(y + 0.5, color_likelihood.shape[0]),
        clamped_index(x + 0.5, color_likelihood.shape[1]),
    )
    return float(color_likelihood[row, column] * (1 / 255))
