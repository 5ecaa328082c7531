"""What the taught views say about the hand-eye transform."""

from dataclasses import dataclass, replace

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.poses import Pose, inverse
from statrec_ros.geometry.transform_link import Mount, same_mount

AXES = ("aim_x", "aim_y", "distance", "orbit_x", "orbit_y", "roll")
"""The ways in which a camera can be off: along its x, y and z, and about them through the part."""


@dataclass(frozen=True, eq=False)
class HandEye:
    """How far the camera of the newest views was from where their poses put it.

    `covariance` is for a shift along the camera's axes and a rotation about them. It leaves out the
    `undetermined` axes, which are among `AXES`, and along which nothing is corrected.
    """

    correction: Pose  # the true camera in the given one; the identity unless it is `significant`
    covariance: Floats  # (6, 6)
    significant: bool
    undetermined: tuple[str, ...]
    noise: tuple[float, float]  # m and rad for each axis, by which single views are off besides
    mount: Mount | None = None  # as it was given, if the views came through TF
    earlier_wrong: bool = False  # whether views with another mount needed a correction of theirs
    given: Floats | None = None  # (V, 4, 4) the views' `camera_from_object`, if they were refined
    true_from_given: Floats | None = None  # (V, 4, 4) their cameras
    unexplained: bool = False  # whether a correction was withheld, as the views still disagreed

    def __post_init__(self) -> None:
        for matrix, side in ((self.correction, 4), (self.covariance, 6)):
            if matrix.shape != (side, side) or not np.isfinite(matrix).all():
                raise ValueError(f"a matrix of the hand-eye is not {side}x{side} finite numbers")
        if not set(self.undetermined) <= set(AXES):
            raise ValueError(f"the hand-eye's axes are {self.undetermined}")
        shapes = {
            np.shape(poses) for poses in (self.given, self.true_from_given) if poses is not None
        }
        if len(shapes) > 1 or any(shape[1:] != (4, 4) for shape in shapes):
            raise ValueError(f"the refined views' poses have the shapes {shapes}")

    def corrected(self, view: View) -> View:
        """A taught view with its refined pose, or another one with the correction for its mount."""
        ours = self.significant and same_mount(self.mount, view.mount)
        step = self._refinement_of(view)
        if step is None and not ours:
            return view
        step, plane = inverse(self.correction) if step is None else step, view.camera_from_plane
        return replace(
            view,
            camera_from_object=step @ view.camera_from_object,
            camera_from_plane=None if plane is None else step @ plane,
            mount=view.mount.moved(self.correction) if ours and view.mount else view.mount,
        )

    def _refinement_of(self, view: View) -> Pose | None:
        if self.given is None or self.true_from_given is None:
            return None
        same = (self.given == view.camera_from_object).all(axis=(1, 2))
        return self.true_from_given[same.argmax()] if same.any() else None
