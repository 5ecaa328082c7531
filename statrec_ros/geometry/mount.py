"""The link of TF that hand-eye calibration sets."""

import shlex
from dataclasses import dataclass, replace

import numpy as np

from statrec_ros.geometry.poses import Pose, inverse, quaternion_of

DECIMALS = 6  # of meters and radians to paste; far finer than any calibration
MOUNT_TOLERANCE = 1e-7  # m or rad; what storing a transform as text or as a quaternion leaves of it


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
        """Return the mount that puts the camera at `camera_from_moved`."""
        step = self.holder_from_camera @ camera_from_moved @ inverse(self.holder_from_camera)
        link = self.parent_from_child
        return replace(
            self, parent_from_child=inverse(step) @ link if self.inverted else link @ step
        )

    @property
    def parent_from_camera(self) -> Pose:
        """The camera's pose in the parent, of a mount that is not `inverted`."""
        return self.parent_from_child @ self.holder_from_camera

    def with_camera_at(self, camera_from_other: Pose) -> "Mount":
        """Return the same link, as the mount of a camera that is offset by this much."""
        return replace(self, holder_from_camera=self.holder_from_camera @ camera_from_other)

    @property
    def publisher_command(self) -> str:
        """The shell command that publishes the link."""
        pose = self.parent_from_child
        values = np.round([*pose[:3, 3], *quaternion_of(pose)], DECIMALS) + 0.0  # for no -0.0
        names = ("x", "y", "z", "qx", "qy", "qz", "qw")
        flags = " ".join(f"--{n} {v:.{DECIMALS}f}" for n, v in zip(names, values, strict=True))
        frames = shlex.join(["--frame-id", self.parent, "--child-frame-id", self.child])
        return f"ros2 run tf2_ros static_transform_publisher {flags} {frames}"


def same_mount(first: Mount | None, second: Mount | None) -> bool:
    """Return whether two views were taken with one calibration, as far as is known."""
    if first is None or second is None:
        return first is second
    if (first.parent, first.child) != (second.parent, second.child):
        return False
    gaps = (
        first.parent_from_child - second.parent_from_child,
        first.holder_from_camera - second.holder_from_camera,
    )
    return bool(np.abs(gaps).max() <= MOUNT_TOLERANCE)
