"""A camera turned about its center to look straight down on the table.

The turn is a homography, so it is exact. Afterwards, all that is parallel to the table keeps its
shape, and only its scale tells its height.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import Pose, inverse

MOST_OBLIQUE = np.radians(65.0)  # from the table's normal; beyond it, a flat part shows its rim
MAX_EXTENT = 0.9  # of the image's longer side, from its middle; the far table is blurred anyway


@dataclass(frozen=True, eq=False)
class Overhead:
    """A camera rotated about its center to look straight down on the table.

    All that is parallel to the table keeps its shape, and only its scale tells its height. The
    image has the plane's x to the right, and the real camera's resolution in the middle.
    """

    camera: Camera
    real: Camera
    real_from_overhead: Floats  # (3, 3)
    height: float  # m above the table

    @classmethod
    def of(cls, real: Camera, camera_from_plane: Pose) -> "Overhead | None":
        """Return the overhead camera, or None if the real one does not look down on the plane."""
        rotation, height = camera_from_plane[:3, :3] * [1, -1, -1], inverse(camera_from_plane)[2, 3]
        right, bottom = real.width - 1, real.height - 1
        pixels = [(right / 2, bottom / 2), (0, 0), (right, 0), (0, bottom), (right, bottom)]
        rays = np.column_stack([pixels, np.ones(5)]) @ np.linalg.inv(real.matrix).T @ rotation
        cosine = rays[0, 2] / np.linalg.norm(rays[0])
        if height <= 0 or cosine < np.cos(MOST_OBLIQUE):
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
