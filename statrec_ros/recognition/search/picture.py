"""One frame in the forms that the densities read, each computed when it is first asked for."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from statrec_ros.appearance.background import StaticBackground
from statrec_ros.appearance.observation import Observation
from statrec_ros.features.pyramid import Level
from statrec_ros.features.tint import LENIENT, STRICT, tinted
from statrec_ros.geometry.camera import WHOLE, Camera, Window
from statrec_ros.geometry.frames import Frame
from statrec_ros.recognition.known import KnownClass
from statrec_ros.tasks import once


class Picture:
    """`camera` is the pinhole of the undistorted image, or of its `window`.

    `levels` holds that image as each class is searched for in it, and `fitting_levels` as its poses
    are fitted. They differ only in colour.
    """

    def __init__(
        self,
        frame: Frame,
        classes: Sequence[KnownClass],
        background: StaticBackground | None,
        window: Window = WHOLE,
    ) -> None:
        self._full, self._background = Level.of(frame.image, frame.camera, window), background
        self.camera, self._lens = self._full.camera, frame.camera
        self.levels, self.fitting_levels = (
            {known: tinted(self._full, known.taught.points.palette, atypical) for known in classes}
            for atypical in (STRICT, LENIENT)
        )

    def search_level(self, known: KnownClass) -> Level:
        """The octave in which a class is searched for."""
        return known.search_level(self.levels[known])

    @once
    def searched(self) -> dict[Level, list[KnownClass]]:
        """The classes that are searched for in each octave."""
        classes: dict[Level, list[KnownClass]] = {}
        for known in self.levels:
            classes.setdefault(self.search_level(known), []).append(known)
        return classes

    @once
    def observation(self) -> Observation:
        """The wavelet features."""
        return Observation(
            self._full.image, self._background and _undistorted(self._background, self._lens)
        )


@lru_cache(maxsize=2)
def _undistorted(background: StaticBackground, camera: Camera) -> StaticBackground:
    """A background is learned from images as the camera gives them."""
    if background.mean.shape[:2] != (camera.height, camera.width):
        return background
    mean, sigma = (np.atleast_3d(camera.undistort(v)) for v in (background.mean, background.sigma))
    return StaticBackground(mean, np.maximum(sigma, background.sigma.min(axis=(0, 1))))
