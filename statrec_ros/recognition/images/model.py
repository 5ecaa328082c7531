"""A class that was taught without 3-D poses, from plain images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from statrec_ros.appearance.individuals import Box, train_class
from statrec_ros.appearance.model import AppearanceModel
from statrec_ros.appearance.teaching import aligned_with_first, fit_flat, train_turntable
from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.overhead import MOST_OBLIQUE, Overhead
from statrec_ros.geometry.part import Part
from statrec_ros.recognition.flat.model import FlatModel, Gauge
from statrec_ros.recognition.flat.training import learn_flat
from statrec_ros.tasks import Progress, ignore_progress

THICKEST = 0.15  # of the camera's height; the search for flat parts reaches no higher
COVERED = 0.5  # of the greatest support; a node with more belongs to the part


@dataclass(frozen=True, eq=False)
class ImageModel:
    """The densities of a flat part, a part on a turntable, or a class of individuals."""

    name: str
    appearance: AppearanceModel
    view_count: int
    mixture: FlatModel | None = None  # of a flat part that has enough edges

    @classmethod
    def flat(
        cls,
        name: str,
        images: Sequence[Image],
        progress: Progress = ignore_progress,
        gauge: Gauge | None = None,
    ) -> "ImageModel":
        """From images that show the part anywhere, the first before a plain backdrop.

        With a `gauge`, they show it from straight above, and the model knows its size.
        """
        aligned, mask = aligned_with_first(images, progress)
        mixture = learn_flat(name, aligned, mask, gauge)
        return cls(name, fit_flat(aligned, mask), len(images), mixture)

    @classmethod
    def on_table(
        cls, name: str, frames: Sequence[Frame], height: float, progress: Progress = ignore_progress
    ) -> "ImageModel":
        """A flat part that is `height` thick, from frames that know the plane that it rests on."""
        views = [_overhead(frame) for frame in frames]
        if not (views and 0 < height < THICKEST * views[0].height):
            raise InputError(
                f"There are {len(views)} images of a part that is {height} m thick",
                "Give an image, and the thickness in metres. Teach a tall part from many sides.",
            )
        images = [view.warp(frame.image) for view, frame in zip(views, frames, strict=True)]
        return cls.flat(name, images, progress, Gauge(views[0].resolution(height), height))

    @classmethod
    def turntable(
        cls, name: str, images: Sequence[Image], progress: Progress = ignore_progress
    ) -> "ImageModel":
        """From one full turn in equal steps."""
        return cls(name, train_turntable(images, progress=progress), len(images))

    @classmethod
    def boxed(
        cls,
        name: str,
        images: Sequence[Image],
        boxes: Sequence[Box],
        progress: Progress = ignore_progress,
    ) -> "ImageModel":
        """From upright boxes around the part, or around many individuals of the class."""
        return cls(name, train_class(images, boxes, progress=progress), len(images))

    @property
    def part(self) -> Part | None:
        """The box of a flat part whose size is known."""
        return self.mixture.part if self.mixture and self.mixture.metric else None

    @property
    def turns(self) -> bool:
        """Whether it was taught on a turntable."""
        return self.appearance.freedom > 0

    @property
    def individuals(self) -> bool:
        """Whether it was taught from boxes."""
        return self.appearance.options.individuals

    def covered(self, direction: Floats) -> Floats:
        """The nodes (N, 2) that the part covers from there, in taught pixels from its reference."""
        grid = self.appearance.grids[-1]
        support = grid.nodes(self.appearance.basis(direction[None]))[0, ..., -1]
        nodes = np.argwhere(support >= COVERED * support.max())[:, ::-1]
        return np.asarray(np.add(grid.corner, grid.spacing * nodes) - self.appearance.reference)


def _overhead(frame: Frame) -> Overhead:
    plane = frame.camera_from_plane
    if plane is None or not (overhead := Overhead.of(frame.camera, plane)):
        raise InputError(
            f"The camera does not look down on the table's plane in image '{frame.name}'",
            f"Teach from within {np.degrees(MOST_OBLIQUE):.0f} degrees of straight above, "
            "and give a plane whose z points up.",
        )
    return overhead
