"""Virtual cameras, in which a part's image is simpler than in the real one.

A camera that is rotated about its center gives a homography, which is exact. One kind faces the
part and another looks straight down on the table. A third is very far away (weak perspective):
to it, a flat part's position, angle and scale are a pose whose two tilts are frozen.

Facing the part puts it on the optical axis, where the papers' orthographic formulas are a good
first approximation. From above, all that is parallel to the table keeps its shape, and only its
scale tells its height. Under weak perspective, a part's scale is its distance.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, inverse, rigid, transform
from statrec_ros.geometry.vectors import (
    Triple,
    Vector,
    project_pinhole,
    rotation_to_z,
    transform_point,
)
from statrec_ros.jit.decorators import inline_kernel

MAX_OBLIQUITY = np.radians(65.0)  # from the table's normal; beyond it, a flat part shows its rim
MAX_EXTENT = 0.9  # of the image's longer side, from its middle; the far table is blurred anyway

WEAK_PERSPECTIVE_FOCAL = 2e5  # px; 2000 px off the axis, perspective stretches a part by only 5e-5


@dataclass(frozen=True, eq=False)
class VirtualCamera:
    """A square pinhole camera at a real one's position, rotated by `virtual_from_real` (3, 3).

    A part that it faces lies on the optical axis, where the papers' orthographic formulas are a
    good first approximation.
    """

    camera: Camera
    virtual_from_real: Floats

    @classmethod
    def of(cls, virtual_from_real: Floats, focal: float, side: int) -> "VirtualCamera":
        """Return a virtual camera with `side` pixels a side, and its axis through their middle."""
        middle = (side - 1) / 2
        return cls(Camera(side, side, focal, focal, middle, middle), virtual_from_real)

    def homography(self, real: Camera) -> Floats:
        """Return the map from this camera's pixels to those of the undistorted real one."""
        return real.matrix @ self.virtual_from_real.T @ np.linalg.inv(self.camera.matrix)

    def warp(self, image: Image, real: Camera) -> Image:
        """Return this camera's view of an undistorted image, whose border repeats beyond it."""
        side, homography = self.camera.width, self.homography(real)
        # Sampling finer and averaging keeps a shrunken image free of aliasing.
        factor = max(1, round(real.fx / self.camera.fx))
        finer = np.array([[1, 0, (1 - factor) / 2], [0, 1, (1 - factor) / 2], [0, 0, factor]])
        flags, size = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, (side * factor, side * factor)
        fine = cv2.warpPerspective(
            image, homography @ finer, size, None, flags, cv2.BORDER_REPLICATE
        )
        return cv2.resize(fine, (side, side), interpolation=cv2.INTER_AREA)


def centered_view(view: View, part: Part, diameter_px: float, side: int) -> View:
    """Return the view of a virtual camera that faces the box, whose diagonal is `diameter_px`."""
    ray = transform(view.camera_from_object, np.array(part.center))
    focal = diameter_px * float(np.linalg.norm(ray)) / part.diameter
    virtual = VirtualCamera.of(rotation_to_z(ray), focal, side)
    image = virtual.warp(view.camera.undistort(view.image), view.camera)
    pose = rigid(virtual.virtual_from_real) @ view.camera_from_object
    return View(image, virtual.camera, pose, view.name)


@dataclass(frozen=True, eq=False)
class OverheadCamera:
    """A camera rotated about its center to look straight down on the table.

    All that is parallel to the table keeps its shape, and only its scale tells its height. The
    image has the plane's x to the right, and the real camera's resolution in the middle.
    """

    camera: Camera
    real: Camera
    real_from_overhead: Floats  # (3, 3)
    height: float  # m above the table

    @classmethod
    def of(cls, real: Camera, camera_from_plane: Pose) -> "OverheadCamera | None":
        """Return the overhead camera, or None if the real one does not look down on the plane."""
        rotation, height = camera_from_plane[:3, :3] * [1, -1, -1], inverse(camera_from_plane)[2, 3]
        right, bottom = real.width - 1, real.height - 1
        pixels = [(right / 2, bottom / 2), (0, 0), (right, 0), (0, bottom), (right, bottom)]
        rays = np.column_stack([pixels, np.ones(5)]) @ np.linalg.inv(real.matrix).T @ rotation
        cosine = rays[0, 2] / np.linalg.norm(rays[0])
        if height <= 0 or cosine < np.cos(MAX_OBLIQUITY):
            return None
        focal, extent = float(real.fx * cosine), MAX_EXTENT * max(right, bottom)
        middle, *corners = focal * rays[:, :2] / np.maximum(rays[:, 2:], 1e-6)
        inside = np.clip(corners, middle - extent, middle + extent)
        (width, rows), (cx, cy) = np.ptp(inside, axis=0).round() + 1, -inside.min(axis=0)
        camera = Camera(int(width), int(rows), focal, focal, float(cx), float(cy))
        return cls(camera, real, rotation, float(height))

    def resolution(self, height: float = 0.0) -> float:
        """Return the meters per pixel at this height above the table."""
        return (self.height - height) / self.camera.fx

    def warp(self, image: Image) -> Image:
        """Return the overhead view of a raw image. Beyond the image, its border repeats."""
        homography = self.real.matrix @ self.real_from_overhead @ np.linalg.inv(self.camera.matrix)
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        size = (self.camera.width, self.camera.height)
        undistorted = self.real.undistort(image)
        return cv2.warpPerspective(undistorted, homography, size, None, flags, cv2.BORDER_REPLICATE)


class Similarity(NamedTuple):
    """The pixel of a point of a flat part, and the part's angle and scale in the image."""

    pixel: tuple[float, float]
    angle: float  # of the object's x axis, counter-clockwise as displayed
    magnification: float  # px/m


def weak_perspective_camera(
    shape: tuple[int, ...], focal: float = WEAK_PERSPECTIVE_FOCAL
) -> Camera:
    """Return the weak-perspective camera of an image with this height and width."""
    return Camera(shape[1], shape[0], focal, focal, (shape[1] - 1) / 2, (shape[0] - 1) / 2)


@inline_kernel
def project_to_depth(position: Triple, depth: float) -> Triple:
    """Return x, y and 0 of the point at which a position's ray reaches this depth.

    Depth is left out because the least change of scale is a long way in depth.
    """
    return position[0] * depth / position[2], position[1] * depth / position[2], 0.0


def pose_from_similarity(seen: Similarity, point: Vector, camera: Camera) -> Pose:
    """Return `camera_from_object` of a part that faces the camera, with `point` at `seen`."""
    cosine, sine = math.cos(seen.angle), math.sin(seen.angle)
    rotation = np.array([[cosine, -sine, 0], [-sine, -cosine, 0], [0, 0, -1]])
    ray = np.array([seen.pixel[0] - camera.cx, seen.pixel[1] - camera.cy, camera.fx])
    return rigid(rotation, ray / seen.magnification - rotation @ point)


def similarity_from_pose(pose: Pose, point: Vector, camera: Camera) -> Similarity:
    """Return a pose's similarity at `point`: the inverse of `pose_from_similarity`."""
    position = transform_point(pose, point)
    angle = math.atan2(-pose[1, 0] - pose[0, 1], pose[0, 0] - pose[1, 1])
    return Similarity(project_pinhole(camera.intrinsics, position), angle, camera.fx / position[2])
