"""A region of interest: a box, which may be a bin."""

from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.camera import WHOLE_IMAGE, Camera, Window
from statrec_ros.geometry.mesh import Mesh
from statrec_ros.geometry.poses import Pose, inverse, rigid, transform
from statrec_ros.geometry.vectors import Triple

HEAP = 1.0  # of a bin's height, by which parts may be heaped above its rim
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))  # those of the floor have even indices
_WALLS = np.array([[0, 1, 3, 2], [4, 5, 7, 6], [0, 1, 5, 4], [2, 3, 7, 6]])


@dataclass(frozen=True, eq=False)
class Region:
    """A box of `size` about `pose`, which is in the TF frame `frame`.

    An empty `frame` means that of the results; in a `Frame`, the pose is in the camera's. With
    `walls`, the box is the inside of a bin that is open towards its z.
    """

    pose: Pose
    size: Triple
    walls: bool = False
    frame: str = ""

    def transformed(self, new_from_old: Pose) -> "Region":
        """Return the same region in another frame."""
        return replace(self, pose=new_from_old @ self.pose, frame="")

    @property
    def corners(self) -> Floats:
        """The box's corners (8, 3)."""
        return transform(self.pose, _CORNERS * self.size)

    @property
    def floor(self) -> "Region":
        """The box's lower face, as a region of no height."""
        x, y, z = self.size
        return Region(self.pose @ rigid(np.eye(3), (0, 0, -z / 2)), (x, y, 0.0), frame=self.frame)

    @property
    def wall_mesh(self) -> Mesh:
        """The box's four sides."""
        return Mesh(self.corners, _WALLS[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))

    def contains(self, points: Floats, margin: float = 0.0) -> Flags:
        """Return which points (N, 3) are inside by at least `margin`. A bin's heap counts."""
        local, (low, high) = transform(inverse(self.pose), points), self._extent
        return np.asarray(((local >= low + margin) & (local <= high - margin)).all(axis=1))

    def window(self, camera: Camera, margin: float) -> Window:
        """Return the window of the undistorted image that shows all within `margin` of it."""
        corners = self._outer_corners
        if corners[:, 2].min() <= margin:
            return WHOLE_IMAGE
        return camera.window_around([(corner, margin) for corner in corners.tolist()])

    def covers(self, camera: Camera, pixel: tuple[float, float]) -> bool:
        """Return whether the line of sight through a pixel may pass through it."""
        corners = self._outer_corners
        if corners[:, 2].min() <= 0:
            return bool(corners[:, 2].max() > 0)
        outline = cv2.convexHull(camera.project(corners).astype(np.float32))
        return cv2.pointPolygonTest(outline, pixel, False) >= 0

    def shows_floor_to(self, camera: Camera) -> bool:
        """Return whether all of its lower face lies within the undistorted image."""
        x, y, z = camera.matrix @ self.corners[::2].T
        return bool(((x > 0) & (x < camera.width * z) & (y > 0) & (y < camera.height * z)).all())

    @property
    def _extent(self) -> tuple[Floats, Floats]:
        half = np.divide(self.size, 2)
        return -half, half * (1, 1, 1 + 2 * HEAP * self.walls)

    @property
    def _outer_corners(self) -> Floats:
        low, high = self._extent
        return transform(self.pose, np.where(_CORNERS < 0, low, high))
