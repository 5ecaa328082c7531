"""A camera turned about its center to look straight at a part.

The turn is a homography, so it is exact. Afterwards the part lies on the optical axis, where the
papers' orthographic formulas are a good first approximation.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.compiled import kernel
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import rigid, transform
from statrec_ros.geometry.vectors import rotated, turn_to


@kernel
def facing(ray: Floats) -> Floats:
    """Return the smallest rotation (3, 3) that takes a ray to the z axis."""
    rows, rotvec = np.eye(3), turn_to(ray)
    for i in range(3):
        rows[i, 0], rows[i, 1], rows[i, 2] = rotated(rotvec, rows[i])
    return rows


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


def centred_view(view: View, part: Part, diameter_px: float, side: int) -> View:
    """Return the view of a virtual camera that faces the box, whose diagonal is `diameter_px`."""
    ray = transform(view.camera_from_object, np.array(part.center))
    focal = diameter_px * float(np.linalg.norm(ray)) / part.diameter
    virtual = VirtualCamera.of(facing(ray), focal, side)
    image = virtual.warp(view.camera.undistort(view.image), view.camera)
    pose = rigid(virtual.virtual_from_real) @ view.camera_from_object
    return View(image, virtual.camera, pose, view.name)
