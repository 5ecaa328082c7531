"""One link of the TF tree: its samples over time, and the link that mounts the camera."""

import math
import shlex
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from functools import lru_cache

import cv2
import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.geometry.poses import (
    Pose,
    from_quaternion,
    inverse,
    rigid,
    to_quaternion,
    to_rotvec,
)

HISTORY_NS = 15 * 10**9  # longer than any timeout, offset and settling time together
JUMP_NS = 10**9  # a link that goes back further has restarted, as in a looping bag
OTHER_CLOCK_NS = 86400 * 10**9  # stamps a day apart are simulated time and wall time
MAX_GAP_NS = 5 * 10**8  # over a longer gap, the path of a moving link is anyone's guess
MIN_MOTION = 1e-3  # m or rad; a link that moved less can be interpolated over any gap
TIMEOUT_NS = 15 * 10**8  # of silence, after which a second publisher counts as stopped
RETURN_TOLERANCE = 0.1  # of a jump, within which the next one undoes it
MIN_RETURNS = 3  # in a row; an arm that reverses makes one, and noise seldom two

Sample = tuple[float, ...]
"""x, y, z and a quaternion. Most samples are never looked at, so they are converted late."""

DECIMALS = 6  # of meters and radians to paste; far finer than any calibration
MOUNT_TOLERANCE = 1e-7  # m or rad; what storing a transform as text or as a quaternion leaves of it


class TransformError(InputError):
    """A transform that is not known."""


class TransformPending(TransformError):
    """A transform that later messages may still bring."""


class TransformConflict(TransformError):
    """A transform that has several sources, which disagree."""


def aligned_with(sample: Sample, reference: Sample) -> Sample:
    """Return the sample with that sign of its quaternion which is nearer to the reference's."""
    opposite = (*sample[:3], *(-value for value in sample[3:]))
    return min(sample, opposite, key=lambda each: math.dist(each, reference))


def sample_distance(first: Sample, second: Sample) -> float:
    """Return how far apart two samples are, counting two radians as a meter."""
    return math.dist(first, aligned_with(second, first))


class FlickerDetector:
    """A detector of samples that jump back and forth between two sources, as no arm can."""

    def __init__(self) -> None:
        self.seen_ns: int | None = None
        self._previous: Sample = ()
        self._jump: tuple[Sample, Sample] = ((), ())
        self._jump_size, self._jump_ns, self._returns = 0.0, 0, 0

    def add(self, stamp_ns: int, sample: Sample) -> None:
        """Take the samples in the order of their arrival."""
        previous = self._previous or sample
        if (size := math.dist(previous, sample)) > 1:  # as when the quaternion changes its sign
            size = math.dist(previous, sample := aligned_with(sample, previous))
        self._previous = sample
        recent = self._jump_size and abs(stamp_ns - self._jump_ns) < TIMEOUT_NS
        if size <= MIN_MOTION or (recent and size < self._jump_size / 2):
            return  # motion between two jumps
        undone = recent and self._return_error(previous, sample) < RETURN_TOLERANCE * size
        self._returns = self._returns + 1 if undone else 0
        self._jump, self._jump_size, self._jump_ns = (previous, sample), size, stamp_ns
        if self._returns >= MIN_RETURNS:
            self.seen_ns = stamp_ns

    def _return_error(self, previous: Sample, sample: Sample) -> float:
        """Return by how much a jump fails to undo the last, whether one source moves or both do."""
        start, end = self._jump
        moved_start = [s + p - e for s, p, e in zip(start, previous, end, strict=True)]
        return min(math.dist(sample, start), math.dist(sample, moved_start))


@dataclass(eq=False)
class Link:
    """The samples of `parent_from_child`. A static link has one, for all time."""

    parent: str
    child: str
    static: bool
    stamps: list[int] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    flicker: FlickerDetector = field(default_factory=FlickerDetector)

    def __str__(self) -> str:
        return f"TF from '{self.parent}' to '{self.child}'"

    def insert(self, stamp_ns: int, sample: Sample) -> None:
        """Add a sample, and forget those that have expired."""
        self.flicker.add(stamp_ns, sample)
        if self.static or (self.stamps and stamp_ns < self.stamps[-1] - JUMP_NS):
            self.stamps, self.samples = [], []
        at = bisect_left(self.stamps, stamp_ns)
        span = slice(at, at + (stamp_ns in self.stamps[at : at + 1]))
        self.stamps[span], self.samples[span] = [stamp_ns], [sample]
        expired = bisect_left(self.stamps, self.stamps[-1] - HISTORY_NS)
        del self.stamps[:expired], self.samples[:expired]

    def is_published_at(self, stamp_ns: int) -> bool:
        """Return whether the link had a publisher at about that time."""
        return self.static or self.stamps[0] - TIMEOUT_NS < stamp_ns < self.stamps[-1] + TIMEOUT_NS

    def require(self, stamp_ns: int) -> None:
        """Raise unless one publisher's samples reach to both sides of the stamp."""
        if self.static:
            return
        first, last = self.stamps[0], self.stamps[-1]
        remedy = "Check that it is published all the time, on the same clock as the images."
        if stamp_ns == 0:
            raise TransformError("The stamp is zero", "Make the camera's driver stamp its images.")
        if self.flicker.seen_ns is not None and abs(stamp_ns - self.flicker.seen_ns) < TIMEOUT_NS:
            raise TransformConflict(
                f"{self} jumps back and forth, so it has two publishers",
                "Stop one, such as a joint_state_publisher beside the arm's driver, or give each "
                "robot frames of its own.",
            )
        if max(stamp_ns - last, first - stamp_ns) > OTHER_CLOCK_NS:
            raise TransformError(
                f"{self} is on another clock: at {last / 1e9:.0f} s, not {stamp_ns / 1e9:.0f} s",
                "Give the camera's driver and the robot's nodes the same use_sim_time.",
            )
        if stamp_ns > last:
            raise TransformPending(f"{self} ends {(stamp_ns - last) / 1e9:.3f} s too early", remedy)
        if stamp_ns < first:
            raise TransformError(f"{self} begins {(first - stamp_ns) / 1e9:.3f} s too late", remedy)

    def parent_from_child(self, stamp_ns: int) -> Pose:
        """Return the pose at the stamp, or beyond the samples that of the nearest one."""
        after = min(bisect_left(self.stamps, stamp_ns), len(self.stamps) - 1)
        end = _pose_of(self.samples[after])
        if (
            not after
            or self.stamps[after] <= stamp_ns
            or self.samples[after - 1] == self.samples[after]
        ):
            return end
        start = _pose_of(self.samples[after - 1])
        shift = end[:3, 3] - start[:3, 3]
        rotvec = to_rotvec(start[:3, :3].T @ end[:3, :3])
        gap_ns = self.stamps[after] - self.stamps[after - 1]
        if gap_ns > MAX_GAP_NS and np.abs([shift, rotvec]).max() > MIN_MOTION:
            raise TransformError(
                f"{self} has a gap of {gap_ns / 1e9:.1f} s in which it moved",
                "Publish it at a steady rate of 10 Hz or more.",
            )
        fraction = (stamp_ns - self.stamps[after - 1]) / gap_ns
        rotation = start[:3, :3] @ cv2.Rodrigues(fraction * rotvec)[0]
        return rigid(rotation, start[:3, 3] + fraction * shift)


@lru_cache(maxsize=256)
def _pose_of(sample: Sample) -> Pose:
    """Return a sample's pose. Every image asks for the same samples again, so they are cached."""
    return from_quaternion(sample[:3], sample[3:])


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
        values = np.round([*pose[:3, 3], *to_quaternion(pose)], DECIMALS) + 0.0  # for no -0.0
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
