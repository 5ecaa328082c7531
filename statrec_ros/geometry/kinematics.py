"""What TF knows about the camera around one image."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from statrec_ros.geometry.mount import Mount
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.transform_buffer import TransformBuffer
from statrec_ros.geometry.transform_link import TransformError

MAX_MOVING_FRAMES = 16  # two arms' joints; each is tried as the camera's carrier
TF_LAG_NS = 5 * 10**7  # an image does not wait for links that TF does not hang it from


@dataclass(frozen=True, eq=False)
class Kinematics:
    """What TF knows about the camera around one image, for as long as the buffer remembers.

    `stamp_ns` is the image's, with `time_offset` added.
    """

    buffer: TransformBuffer
    target: str
    optical: str
    optical_from_camera: Pose
    stamp_ns: int
    time_offset: float = 0.0
    hand_eye_frame: str = ""

    def camera_at(self, seconds: float) -> Pose | None:
        """Return `target_from_camera` that many seconds after the stamp, if it is known."""
        with suppress(TransformError):
            stamp_ns = self.stamp_ns + round(seconds * 1e9)
            pose = self.buffer.lookup(self.target, self.optical, stamp_ns)
            return pose @ self.optical_from_camera
        return None

    def hand_pose(self) -> Pose | None:
        """Return the pose of the moving link that carries the camera, if one does."""
        if not (carrier := self.buffer.carrier_of(self.target, self.optical)):
            return None
        link, base = carrier
        return self.buffer.lookup(base, link, self.stamp_ns)

    @cached_property
    def is_fixed(self) -> bool:
        """Whether nothing in TF can move the camera against the target."""
        return self.buffer.is_fixed(self.target, self.optical)

    @cached_property
    def mount(self) -> Mount | None:
        """The hand-eye transform, if TF shows one. Raises if `hand_eye_frame` is not on the way."""
        mount = self.buffer.mount(self.target, self.optical, self.stamp_ns, self.hand_eye_frame)
        return mount and mount.with_camera_at(self.optical_from_camera)

    @property
    def known_mount(self) -> Mount | None:
        """`mount`, or None where that would raise."""
        with suppress(TransformError):
            return self.mount
        return None

    @cached_property
    def moving_frames(self) -> dict[str, Pose]:
        """The poses `target_from_frame` of the moving frames that might carry the camera."""
        poses = {}
        frames = self.buffer.moving_frames()[:MAX_MOVING_FRAMES]
        for lag_ns, frame in product((TF_LAG_NS, 0), frames):
            with suppress(TransformError):
                poses[frame] = self.buffer.lookup(self.target, frame, self.stamp_ns - lag_ns)
        return poses
