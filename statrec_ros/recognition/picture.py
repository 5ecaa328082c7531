"""One frame in the forms that the densities read, each computed when it is first asked for."""

from collections.abc import Sequence
from functools import cached_property

from statrec_ros.appearance.background import StaticBackground
from statrec_ros.appearance.observation import Observation
from statrec_ros.features.pyramid import Level
from statrec_ros.features.tint import LENIENT, STRICT, tinted
from statrec_ros.geometry.frames import Frame
from statrec_ros.recognition.known import KnownClass


class Picture:
    """`camera` is the pinhole of the undistorted image.

    `levels` holds that image as each class is searched for in it, and `fitting_levels` as its poses
    are fitted. They differ only in colour.
    """

    def __init__(
        self, frame: Frame, classes: Sequence[KnownClass], background: StaticBackground | None
    ) -> None:
        self._full, self._background = Level.of(frame.image, frame.camera), background
        self.camera = self._full.camera
        self.levels, self.fitting_levels = (
            {known: tinted(self._full, known.model.points.palette, atypical) for known in classes}
            for atypical in (STRICT, LENIENT)
        )

    @cached_property
    def observation(self) -> Observation:
        """The wavelet features."""
        return Observation(self._full.image, self._background)
