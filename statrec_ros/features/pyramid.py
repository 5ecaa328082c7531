"""An image's point features at every octave, each computed when it is first asked for."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2

from statrec_ros.arrays import Image
from statrec_ros.features.points import PointFeatures, point_features
from statrec_ros.geometry.camera import Camera

SMALLEST_SIDE = 32  # px; a smaller level holds no part


@dataclass(frozen=True, eq=False)
class Level:
    """An undistorted image with its pinhole camera, and the way to those of half the size."""

    image: Image
    camera: Camera

    @cached_property
    def features(self) -> PointFeatures:
        """The level's edge points and corners."""
        return point_features(self.image)

    @cached_property
    def halved(self) -> "Level":
        """The next octave, or this level again if that would be too small."""
        if min(self.image.shape[:2]) < 2 * SMALLEST_SIDE:
            return self
        image, c = cv2.pyrDown(self.image), self.camera
        return Level(image, Camera(*image.shape[1::-1], c.fx / 2, c.fy / 2, c.cx / 2, c.cy / 2))

    def at_most(self, focal: float) -> "Level":
        """The finest level whose focal length is no longer than `focal`."""
        level = self
        for _ in range(math.ceil(math.log2(self.camera.fx / focal))):
            level = level.halved
        return level
