"""The link of TF that hand-eye calibration sets."""

from dataclasses import dataclass, replace

import numpy as np

from statrec_ros.geometry.poses import Pose, inverse

SAME = 1e-7  # m or rad; what storing a transform as text or as a quaternion leaves of it


@dataclass(frozen=True, eq=False)
class Mount:
    """The transform that holds a camera, on the hand or over the cell.

    The camera hangs from the child, at `holder_from_camera`. If TF has the camera nearer to its
    root than the robot, the mount is `inverted`, and the holder is the parent.
    """

    parent: str
    child: str
    parent_from_child: Pose
    holder_from_camera: Pose
    inverted: bool = False

    def __post_init__(self) -> None:
        for pose in (self.parent_from_child, self.holder_from_camera):
            if pose.shape != (4, 4) or not np.isfinite(pose).all():
                raise ValueError("the mount's transforms are not 4x4 finite numbers")

    def moved(self, camera_from_moved: Pose) -> "Mount":
        """The mount that puts the camera there."""
        step = self.holder_from_camera @ camera_from_moved @ inverse(self.holder_from_camera)
        link = self.parent_from_child
        return replace(
            self, parent_from_child=inverse(step) @ link if self.inverted else link @ step
        )


def same_mount(first: Mount | None, second: Mount | None) -> bool:
    """Whether two views were taken with one calibration, as far as is known."""
    if first is None or second is None:
        return first is second
    return (first.parent, first.child) == (second.parent, second.child) and np.allclose(
        [first.parent_from_child, first.holder_from_camera],
        [second.parent_from_child, second.holder_from_camera],
        rtol=0,
        atol=SAME,
    )
