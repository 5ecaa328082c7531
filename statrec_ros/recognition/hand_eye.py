"""What the taught views say about the hand-eye transform."""

from dataclasses import dataclass, replace

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.mount import Mount, same_mount
from statrec_ros.geometry.poses import Pose, inverse

AXES = ("aim_x", "aim_y", "distance", "orbit_x", "orbit_y", "roll")
"""The ways in which a camera can be off: along its x, y and z, and about them through the part."""


@dataclass(frozen=True, eq=False)
class HandEye:
    """How far the camera of the newest views was from where their poses put it.

    `covariance` is for a shift along the camera's axes and a turn about them. Along the
    `undetermined` axes, which are among `AXES`, it is no more than a guess and nothing is
    corrected.
    """

    correction: Pose  # the true camera in the given one; the identity unless it is `significant`
    covariance: Floats  # (6, 6)
    significant: bool
    undetermined: tuple[str, ...]
    noise: tuple[float, float]  # m and rad for each axis, by which single views are off besides
    mount: Mount | None = None  # as it was given, if the views came through TF
    earlier: "tuple[HandEye, ...]" = ()  # for views that were taken with other mounts

    def __post_init__(self) -> None:
        for matrix, side in ((self.correction, 4), (self.covariance, 6)):
            if matrix.shape != (side, side) or not np.isfinite(matrix).all():
                raise ValueError(f"a matrix of the hand-eye is not {side}x{side} finite numbers")
        if not set(self.undetermined) <= set(AXES):
            raise ValueError(f"the hand-eye's axes are {self.undetermined}")

    def corrected(self, view: View) -> View:
        """A view as it would have been taken with the correction for its mount, if there is one."""
        for each in (self, *self.earlier):
            if each.significant and same_mount(each.mount, view.mount):
                moved = seen_from(view, inverse(each.correction))
                return replace(moved, mount=view.mount and view.mount.moved(each.correction))
        return view


def seen_from(view: View, true_from_given: Pose) -> View:
    """The view with the part and the table where the true camera has them."""
    plane = view.camera_from_plane
    return replace(
        view,
        camera_from_object=true_from_given @ view.camera_from_object,
        camera_from_plane=None if plane is None else true_from_given @ plane,
    )
