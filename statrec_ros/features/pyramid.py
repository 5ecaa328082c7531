"""An image's point features at every octave, each computed when it is first asked for."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image, Integers
from statrec_ros.compiled import kernel
from statrec_ros.features.colour import SAMPLING, affinities, colour_bins, has_colour, palette_of
from statrec_ros.features.nearest import nearest_table
from statrec_ros.features.points import (
    Candidates,
    PointFeatures,
    filed,
    find_candidates,
    side_pixels,
)
from statrec_ros.geometry.camera import Camera

SMALLEST_SIDE = 32  # px; a smaller level holds no part


@dataclass(frozen=True, eq=False)
class Level:
    """An undistorted image with its pinhole camera, and the way to those of half the size."""

    image: Image
    camera: Camera
    shrinkage: int  # of the frame's pixels to one of this level's

    tinted: ClassVar[bool] = False

    @classmethod
    def of(cls, image: Image, camera: Camera) -> "Level":
        """The finest level of an image as the camera gave it."""
        return cls(camera.undistort(image), camera.pinhole, 1)

    @cached_property
    def candidates(self) -> Candidates:
        """All edge points and corners."""
        return find_candidates(self.image)

    @cached_property
    def features(self) -> PointFeatures:
        """The corners, and the edge points on sharp, smooth contours."""
        return filed(self.candidates, self.candidates.salience, self.image.shape)

    @cached_property
    def nearest(self) -> Integers:
        """The table of the features' nearest edge points."""
        return nearest_table(self.features)

    def suitability(self, pixels: Floats) -> Floats:
        """How well the colours at these pixels (..., 2) suit the part. In grey, all do."""
        return np.ones(pixels.shape[:-1])

    @cached_property
    def halved(self) -> "Level":
        """The next octave, or this level again if that would be too small."""
        if min(self.image.shape[:2]) < 2 * SMALLEST_SIDE:
            return self
        image, c = cv2.pyrDown(self.image), self.camera
        return Level(
            image,
            Camera(*image.shape[1::-1], c.fx / 2, c.fy / 2, c.cx / 2, c.cy / 2),
            2 * self.shrinkage,
        )

    def at_most(self, focal: float) -> "Level":
        """The finest level whose focal length is no longer than `focal`."""
        level = self
        for _ in range(math.ceil(math.log2(self.camera.fx / focal))):
            level = level.halved
        return level

    def for_palette(self, palette: Floats | None) -> "Level":
        """The image as a part of these colours sees it. If either is grey, that is as it is."""
        if palette is None or not has_colour(self.image):
            return self
        return TintedLevel(
            self.image, self.camera, self.shrinkage, self, affinities(palette, self._palette)
        )

    @cached_property
    def colours(self) -> Integers:
        """Each pixel's colour bin."""
        return colour_bins(self.image)

    @cached_property
    def side_colours(self) -> Integers:
        """The colour bins (2, N) on either side of each candidate."""
        return self.colours[side_pixels(*self.candidates[:2], self.image.shape)]

    @cached_property
    def _palette(self) -> Floats:
        return palette_of(self.colours[::SAMPLING, ::SAMPLING])


@dataclass(frozen=True, eq=False)
class TintedLevel(Level):
    """A level with only the features that have one of a part's colours on a side."""

    plain: Level
    affinities: Floats  # (bins,)
    tinted: ClassVar[bool] = True

    @cached_property
    def features(self) -> PointFeatures:
        """Where the part's colour ends is its outline, however soft or ragged the edge."""
        candidates, (first, second) = (
            self.plain.candidates,
            self.affinities[self.plain.side_colours],
        )
        salience = np.maximum(
            candidates.salience * np.maximum(first, second), np.abs(first - second)
        )
        return filed(candidates, salience, self.image.shape)

    def suitability(self, pixels: Floats) -> Floats:
        """The affinity at the nearest pixel within the image."""
        found = _affinities_at(self.affinities, self.plain.colours, pixels.reshape(-1, 2))
        return found.reshape(pixels.shape[:-1])

    @cached_property
    def halved(self) -> Level:
        """The plain level's next octave, tinted alike."""
        plain = self.plain.halved
        return TintedLevel(plain.image, plain.camera, plain.shrinkage, plain, self.affinities)


@kernel
def _affinities_at(affinities: Floats, colours: Integers, pixels: Floats) -> Floats:
    found = np.empty(len(pixels))
    for k in range(len(pixels)):
        x = min(max(int(pixels[k, 0] + 0.5), 0), colours.shape[1] - 1)
        y = min(max(int(pixels[k, 1] + 0.5), 0), colours.shape[0] - 1)
        found[k] = affinities[colours[y, x]]
    return found
