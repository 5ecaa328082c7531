"""A camera turned about its centre to look straight down on the table.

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
REACH = 0.9  # of the image's longer side, from its middle; the far table is blurred anyway


@dataclass(frozen=True, eq=False)
class Overhead:
    """Its image has the plane's x to the right, and the real camera's resolution in the middle."""

    camera: Camera
    real: Camera
    real_from_overhead: Floats  # (3, 3)
    height: float  # m above the table

    @classmethod
    def of(cls, real: Camera, camera_from_plane: Pose) -> "Overhead | None":
        """None if the real camera does not look down on the plane."""
        turn, height = camera_from_plane[:3, :3] * [1, -1, -1], inverse(camera_from_plane)[2, 3]
        right, bottom = real.width - 1, real.height - 1
        pixels = [(right / 2, bottom / 2), (0, 0), (right, 0), (0, bottom), (right, bottom)]
        rays = np.column_stack([pixels, np.ones(5)]) @ np.linalg.inv(real.matrix).T @ turn
        cosine = rays[0, 2] / np.linalg.norm(rays[0])
        if height <= 0 or cosine < np.cos(MOST_OBLIQUE):
            return None
        focal, reach = float(real.fx * cosine), REACH * max(right, bottom)
        middle, *corners = focal * rays[:, :2] / np.maximum(rays[:, 2:], 1e-6)
        inside = np.clip(corners, middle - reach, middle + reach)
        (width, rows), (cx, cy) = np.ptp(inside, axis=0).round() + 1, -inside.min(axis=0)
        camera = Camera(int(width), int(rows), focal, focal, float(cx), float(cy))
        return cls(camera, real, turn, float(height))

    def resolution(self, height: float = 0.0) -> float:
        """In m/px, at this height above the table."""
        return (self.height - height) / self.camera.fx

    def warp(self, image: Image) -> Image:
        """What it sees of an image as the real camera gave it. Beyond that, the border repeats."""
        homography = self.real.matrix @ self.real_from_overhead @ np.linalg.inv(self.camera.matrix)
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        size = (self.camera.width, self.camera.height)
        undistorted = self.real.undistort(image)
        return cv2.warpPerspective(undistorted, homography, size, None, flags, cv2.BORDER_REPLICATE)
