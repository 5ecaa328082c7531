"""An image's point features at every octave, each computed when it is first asked for."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image, Integers
from statrec_ros.features.colour import HISTOGRAM_STRIDE, colour_bins, palette_of
from statrec_ros.features.edges import estimate_noise
from statrec_ros.features.nearest import NearestTable, nearest_table
from statrec_ros.features.points import (
    Candidates,
    PointFeatures,
    filed,
    find_candidates,
    side_pixels,
)
from statrec_ros.features.scene import Scene, scene_of
from statrec_ros.geometry.camera import WHOLE, Camera, Window
from statrec_ros.tasks import once

NO_COLORS = np.empty((0, 0), np.uint8)
MIN_SIDE = 32  # px; a smaller level holds no part


@dataclass(frozen=True, eq=False)
class Level:
    """One octave of an undistorted image, with its pinhole camera.

    Its features and the next octave are computed when they are first asked for.
    """

    image: Image
    camera: Camera
    shrinkage: int  # of the frame's pixels to one of this level's
    raw_image: Image  # the frame, as the camera gave it

    @classmethod
    def of(cls, image: Image, camera: Camera, window: Window = WHOLE) -> "Level":
        """Return the finest level of a raw image, or of a window of it.

        Kernels would be compiled anew for a read-only or strided array.
        """
        undistorted = np.require(camera.undistort(image, window), requirements=["C", "W"])
        return cls(undistorted, camera.cropped(window), 1, image)

    @once
    def candidates(self) -> Candidates:
        """All edge points and corners, salient or not."""
        is_window = self.shrinkage * sum(self.image.shape[:2]) < sum(self.raw_image.shape[:2])
        return find_candidates(
            self.image, estimate_noise(self.raw_image) if is_window else math.inf
        )

    @once
    def features(self) -> PointFeatures:
        """The corners, and the edge points on sharp, smooth contours."""
        return filed(self.candidates, self.candidates.salience, self.image.shape)

    @once
    def scene(self) -> Scene:
        """The features, packed for the kernels that fit poses to them."""
        return scene_of(self.features, self.camera)

    @once
    def nearest(self) -> NearestTable:
        """The table of the features' nearest edges."""
        return nearest_table(self.features)

    @property
    def suited(self) -> Image:
        """Each pixel's color likelihood for the part, from 0 to 255. It is empty in gray."""
        return NO_COLORS

    @once
    def halved(self) -> "Level":
        """The next octave, or this level again if that would be too small."""
        if min(self.image.shape[:2]) < 2 * MIN_SIDE:
            return self
        image, c = cv2.pyrDown(self.image), self.camera
        camera = Camera(image.shape[1], image.shape[0], c.fx / 2, c.fy / 2, c.cx / 2, c.cy / 2)
        return Level(image, camera, 2 * self.shrinkage, self.raw_image)

    def at_most(self, focal: float) -> "Level":
        """Return the finest level whose focal length is no longer than `focal`."""
        level = self
        for _ in range(math.ceil(math.log2(self.camera.fx / focal))):
            level = level.halved
        return level

    @once
    def colors(self) -> Integers:
        """Each pixel's color bin."""
        return colour_bins(self.image)

    @once
    def side_colors(self) -> Integers:
        """The color bins (2, N) on either side of each candidate."""
        return self.colors[side_pixels(*self.candidates[:2], self.image.shape)]

    @once
    def frame_histogram(self) -> Floats:
        """The color histogram of the whole frame."""
        return palette_of(
            colour_bins(self.raw_image[::HISTOGRAM_STRIDE, ::HISTOGRAM_STRIDE].copy())
        )
