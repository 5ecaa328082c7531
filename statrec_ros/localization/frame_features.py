"""A frame as it is searched. Each of its features is computed when it is first needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import cv2
import numpy as np

from statrec_ros.appearance.observation import Observation, StaticBackground
from statrec_ros.features.pyramid import (
    STRICT_COLOR,
    PyramidLevel,
    filter_by_color,
    weigh_by_color,
)
from statrec_ros.features.range_image import RangeImage
from statrec_ros.features.range_level import RangeLevel
from statrec_ros.geometry.camera import Camera, Window
from statrec_ros.geometry.frames import Frame, depth_misfit
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.depth_scale import DepthScale
from statrec_ros.tasks import locked_cached_property

MAX_FILTERED = 8  # classes, since each needs edges and response maps of its own
PART_SHARE = 1e-3  # of a frame's pixels, that one part gives a bin of its colors

Levels = dict[KnownClass, PyramidLevel]


@dataclass(frozen=True, eq=False)
class FrameFeatures:
    """What all pose spaces share of one frame. Without a `depth_scale`, its depth is not used."""

    frame: Frame
    background: StaticBackground | None = None
    depth_scale: DepthScale | None = None

    @locked_cached_property
    def observation(self) -> Observation:
        """The wavelet features of the image as it was given."""
        return Observation(self.frame.image, self.background)

    @locked_cached_property
    def ranges(self) -> RangeImage | None:
        """The range image, if the frame has depth that fits its image."""
        frame = self.frame
        if frame.depth is None or self.depth_scale is None or depth_misfit(frame):
            return None
        return RangeImage.of(frame.depth, frame.camera)


@dataclass(frozen=True, eq=False)
class EdgeFeatures:
    """A rectified frame's edges, as each class sees them.

    A search gains from dropping all edges that do not border on the class's colors. A fit needs
    the whole outline, so there the colors only weigh the edges. Flat parts are taught in gray, and
    so are searched in it. Any depth lends the search its contours and the edges' distances.
    """

    full: PyramidLevel
    shared: FrameFeatures
    filtered: Levels
    weighted: Callable[[KnownClass], PyramidLevel]
    with_depth: RangeLevel | None = None  # `full` together with `contours`
    contours: RangeLevel | None = None  # the depth's own

    @classmethod
    def of(
        cls,
        frame: Frame,
        classes: Sequence[KnownClass],
        shared: FrameFeatures,
        window: Window,
        ranges: RangeImage | None = None,
    ) -> "EdgeFeatures":
        """Return the edges of a frame's window, whose range image is `ranges`."""
        image, is_posed = frame.image, classes[0].model.is_posed
        if image.ndim == 3 and not is_posed:
            image = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        full = PyramidLevel.of(image, frame.camera, window, classify=is_posed)
        both = RangeLevel.on(full, ranges) if ranges else None
        contours = RangeLevel.on(full, ranges, alone=True) if ranges else None
        filtered: Levels = dict.fromkeys(classes, both or full)
        for known in _likeliest_by_color(classes, full):
            filtered[known] = filter_by_color(both or full, known.model.palette, STRICT_COLOR)
        weighted = cache(lambda known: weigh_by_color(full, known.model.palette))
        return cls(full, shared, filtered, weighted, both, contours)

    @classmethod
    def of_depth(
        cls, ranges: RangeImage, classes: Sequence[KnownClass], shared: FrameFeatures
    ) -> "EdgeFeatures":
        """Return the contours of a range image, as the only edges of a black image."""
        black = PyramidLevel.of(np.zeros(ranges.depth.shape, np.uint8), ranges.camera)
        contours = RangeLevel.on(black, ranges, alone=True)
        levels: Levels = dict.fromkeys(classes, contours)
        return cls(contours, shared, levels, levels.__getitem__, contours, contours)

    @property
    def camera(self) -> Camera:
        """The pinhole of the undistorted image, or of its window."""
        return self.full.camera

    @locked_cached_property
    def observation(self) -> Observation:
        """The wavelet features of the undistorted image, or of its window."""
        lens, background = self.shared.frame.camera, self.shared.background
        if self.camera == lens.pinhole and not (lens.fisheye or any(lens.distortion)):
            return self.shared.observation
        return Observation(self.full.image, background and _undistorted(background, lens))


def _likeliest_by_color(classes: Sequence[KnownClass], level: PyramidLevel) -> list[KnownClass]:
    """The classes with colors of which the frame has the most to show."""
    palettes = {k: k.model.palette for k in classes if k.model.palette is not None}
    if len(palettes) <= MAX_FILTERED or not level.has_color:
        return list(palettes)
    shown = np.minimum(level.frame_histogram, PART_SHARE) ** 0.5
    return sorted(palettes, key=lambda known: -float(palettes[known] @ shown))[:MAX_FILTERED]


@lru_cache(maxsize=2)
def _undistorted(background: StaticBackground, camera: Camera) -> StaticBackground:
    """A background is learned from images as the camera gives them."""
    if background.mean.shape[:2] != (camera.height, camera.width):
        return background
    mean, sigma = (np.atleast_3d(camera.undistort(v)) for v in (background.mean, background.sigma))
    return StaticBackground(mean, np.maximum(sigma, background.sigma.min(axis=(0, 1))))
