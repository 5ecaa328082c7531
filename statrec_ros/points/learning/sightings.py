"""A taught view's features, as rays in the object frame."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from statrec_ros.arrays import Flags, Floats, Image
from statrec_ros.features.points import PointFeatures
from statrec_ros.features.pyramid import Level
from statrec_ros.features.tint import LENIENT, tinted
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, inverse, transform
from statrec_ros.geometry.vectors import unit

FEATURE_RADIUS = 0.6  # box diagonals from its center, within which features are taken


@dataclass(frozen=True, eq=False)
class Sighting:
    """The features near the part in one undistorted view."""

    image: Image
    camera: Camera
    camera_from_object: Pose
    features: PointFeatures
    direction: Floats  # (3,) from the part to the camera
    resolution: float  # m/px at the part
    area: float  # px^2 in which the features were taken

    def subset(self, keep: Flags) -> "Sighting":
        """Return the same view with only these features."""
        return replace(self, features=self.features.subset(keep))

    def halved(self) -> "Sighting":
        """Return the same view with every second feature, at twice its weight."""
        features = self.features.subset(np.arange(len(self.features.weights)) % 2 == 0)
        return replace(self, features=features._replace(weights=2 * features.weights))

    @cached_property
    def projection(self) -> Floats:
        """The 3x4 matrix from the object frame to pixels."""
        return self.camera.matrix @ self.camera_from_object[:3]

    @cached_property
    def origin(self) -> Floats:
        """The camera's center in the object frame."""
        return inverse(self.camera_from_object)[:3, 3]

    @cached_property
    def rays(self) -> Floats:
        """Unit vectors (N, 3) from the camera's center through the features."""
        pixels = np.column_stack([self.features.points, np.ones(len(self.features.points))])
        return unit(pixels @ np.linalg.inv(self.projection[:, :3]).T)

    @cached_property
    def planes(self) -> Floats:
        """The normals (N, 3) of the planes through each ray and its tangent; 0 for corners."""
        points, normals = self.features.points, self.features.normals
        lines = np.column_stack([normals, -np.sum(normals * points, axis=1)])
        return unit(lines @ self.projection[:, :3])


def sight(view: View, part: Part, palette: Floats | None, max_size: float) -> Sighting:
    """Return a view's features near the box, at an octave where it spans at most `max_size` px."""
    center = transform(view.camera_from_object, np.array(part.center))
    distance = float(np.linalg.norm(center))
    full = tinted(Level.of(view.image, view.camera), palette, LENIENT)
    level = full.at_most(max_size * distance / part.diameter)
    resolution = distance / level.camera.fx
    radius = FEATURE_RADIUS * part.diameter / resolution
    offsets = level.features.points - level.camera.project(center[None])
    features = level.features.subset(np.linalg.norm(offsets, axis=1) < radius)
    direction = part.direction_to_camera(view.camera_from_object)
    pose = view.camera_from_object
    return Sighting(
        level.image, level.camera, pose, features, direction, resolution, np.pi * radius**2
    )
