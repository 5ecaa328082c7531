"""An image's point features at every octave, each computed when it is first asked for."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image, Integers
from statrec_ros.features.colour import SAMPLING, colour_bins, palette_of
from statrec_ros.features.edges import noise_of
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

NO_COLOURS = np.empty((0, 0), np.uint8)
SMALLEST_SIDE = 32  # px; a smaller level holds no part


@dataclass(frozen=True, eq=False)
class Level:
    """An undistorted image with its pinhole camera, and the way to those of half the size."""

    image: Image
    camera: Camera
    shrinkage: int  # of the frame's pixels to one of this level's
    whole: Image  # the frame, as the camera gave it

    @classmethod
    def of(cls, image: Image, camera: Camera, window: Window = WHOLE) -> "Level":
        """The finest level of an image as the camera gave it, or of a window of that.

        Kernels would be compiled anew for a read-only or strided array.
        """
        undistorted = np.require(camera.undistort(image, window), requirements=["C", "W"])
        return cls(undistorted, camera.cropped(window), 1, image)

    @once
    def candidates(self) -> Candidates:
        """All edge points and corners."""
        is_window = self.shrinkage * sum(self.image.shape[:2]) < sum(self.whole.shape[:2])
        return find_candidates(self.image, noise_of(self.whole) if is_window else math.inf)

    @once
    def features(self) -> PointFeatures:
        """The corners, and the edge points on sharp, smooth contours."""
        return filed(self.candidates, self.candidates.salience, self.image.shape)

    @once
    def scene(self) -> Scene:
        """The features as poses are fitted to them."""
        return scene_of(self.features, self.camera)

    @once
    def nearest(self) -> NearestTable:
        """The table of the features' nearest edges."""
        return nearest_table(self.features)

    @property
    def suited(self) -> Image:
        """How well each pixel's colour suits the part, from 0 to 255. It is empty in grey."""
        return NO_COLOURS

    @once
    def halved(self) -> "Level":
        """The next octave, or this level again if that would be too small."""
        if min(self.image.shape[:2]) < 2 * SMALLEST_SIDE:
            return self
        image, c = cv2.pyrDown(self.image), self.camera
        camera = Camera(image.shape[1], image.shape[0], c.fx / 2, c.fy / 2, c.cx / 2, c.cy / 2)
        return Level(image, camera, 2 * self.shrinkage, self.whole)

    def at_most(self, focal: float) -> "Level":
        """The finest level whose focal length is no longer than `focal`."""
        level = self
        for _ in range(math.ceil(math.log2(self.camera.fx / focal))):
            level = level.halved
        return level

    @once
    def colours(self) -> Integers:
        """Each pixel's colour bin."""
        return colour_bins(self.image)

    @once
    def side_colours(self) -> Integers:
        """The colour bins (2, N) on either side of each candidate."""
        return self.colours[side_pixels(*self.candidates[:2], self.image.shape)]

    @once
    def palette(self) -> Floats:
        """The distribution of the whole frame's colours."""
        return palette_of(colour_bins(self.whole[::SAMPLING, ::SAMPLING].copy()))
