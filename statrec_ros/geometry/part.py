"""What a user says about a part: its name, a box around it and its symmetry."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.compiled import formula
from statrec_ros.errors import InputError
from statrec_ros.geometry.poses import UNMOVED, Place, Pose, from_place
from statrec_ros.geometry.vectors import Triple, Vector, moved, turned

CONTINUOUS = 0
"""The `symmetry` of a part that looks the same after any rotation about z."""
MAX_SYMMETRY = 360  # a part with a higher order is round
MAX_SIDE = 10.0  # m; a larger box was given in millimeters


@dataclass(frozen=True)
class Part:
    """A part's name, its bounding box in the object frame, and its symmetry.

    The object frame's z points up from the table. `symmetry` is the number of equal-looking
    rotations about the z axis through the box's center. `origin` is the frame whose poses are
    reported: x, y, z, roll, pitch and yaw.
    """

    @property
    def centre(self) -> Triple:
        """An alias of `center`."""
        return self.center

    name: str
    size: Triple
    center: Triple = (0.0, 0.0, 0.0)
    symmetry: int = 1
    origin: Place = UNMOVED

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise InputError("The part has no name", "Name it after its class, such as 'bracket'.")
        if len(self.size) != 3 or not all(0 < side <= MAX_SIDE for side in self.size):
            raise InputError(
                f"The box's size is {list(self.size)}",
                f"Give three lengths in metres, above 0 and up to {MAX_SIDE:g}.",
            )
        if len(self.center) != 3 or not np.isfinite(self.center).all():
            raise InputError(f"The box's center is {list(self.center)}", "Give x, y, z in metres.")
        if not np.abs(self.origin).max() <= MAX_SIDE:
            raise InputError(
                f"The reported frame is at {list(self.origin)}",
                "Give its position in metres and its angles in radians.",
            )
        if not 0 <= self.symmetry <= MAX_SYMMETRY:
            raise InputError(
                f"The symmetry is {self.symmetry}",
                f"Give an order from 1 (none) to {MAX_SYMMETRY}, or 'continuous'.",
            )
        object.__setattr__(self, "center", tuple(map(float, self.center)))  # as kernels take it

    @cached_property
    def object_from_reported(self) -> Pose:
        """The pose of the reported frame, `origin`, as a matrix."""
        return from_place(self.origin)

    @cached_property
    def diameter(self) -> float:
        """The length of the box's diagonal."""
        return float(np.linalg.norm(self.size))

    @property
    def corners(self) -> Floats:
        """The box's corners (8, 3); bits 2, 1 and 0 of the index choose the side in x, y and z."""
        return np.array(list(product((-0.5, 0.5), repeat=3))) * self.size + self.center

    def outside_by(self, points: Floats) -> Floats:
        """Return how far points (N, 3) lie beyond the box's faces, in meters; negative inside."""
        return np.asarray((np.abs(points - self.center) - np.divide(self.size, 2)).max(axis=1))

    def direction_to_camera(self, camera_from_object: Pose) -> Floats:
        """Return the unit vector from the box's center to the camera, in the object frame."""
        return np.array(direction_to_camera(camera_from_object, self.center))


@formula
def direction_to_camera(camera_from_object: Pose, center: Vector) -> Triple:
    """Return the unit vector from a point of the object frame to the camera, in that frame."""
    x, y, z = turned(camera_from_object.T, moved(camera_from_object, center))
    scale = -1 / math.sqrt(x * x + y * y + z * z)
    return scale * x, scale * y, scale * z
