"""A tree of frames over time, as in tf2: it interpolates and never extrapolates."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile

import cv2
import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.geometry.mount import Mount
from statrec_ros.geometry.poses import Pose, from_quaternion, inverse, rigid, turn_of

HISTORY_NS = 15 * 10**9  # longer than any timeout, offset and settling time together
JUMP_NS = 10**9  # a link that goes back further has restarted, as in a looping bag
OTHER_CLOCK_NS = 86400 * 10**9  # stamps a day apart are simulated time and wall time
MAX_GAP_NS = 5 * 10**8  # over a longer gap, the path of a moving link is anyone's guess
STILL = 1e-3  # m or rad; a link that moved less can be interpolated over any gap
QUATERNION_TOLERANCE = 0.01  # of its length, as in tf2

Sample = tuple[float, ...]
"""x, y, z and a quaternion. Most samples are never looked at, so they are converted late."""


class TransformError(InputError):
    """A transform that is not known."""


class TransformPending(TransformError):
    """A transform that later messages may still bring."""


@dataclass
class _Link:
    parent: str
    child: str
    static: bool
    stamps: list[int] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)

    def __str__(self) -> str:
        return f"TF from '{self.parent}' to '{self.child}'"

    def insert(self, stamp_ns: int, sample: Sample) -> None:
        if self.static or (self.stamps and stamp_ns < self.stamps[-1] - JUMP_NS):
            self.stamps, self.samples = [], []
        at = bisect_left(self.stamps, stamp_ns)
        place = slice(at, at + (stamp_ns in self.stamps[at : at + 1]))
        self.stamps[place], self.samples[place] = [stamp_ns], [sample]
        expired = bisect_left(self.stamps, self.stamps[-1] - HISTORY_NS)
        del self.stamps[:expired], self.samples[:expired]

    def require(self, stamp_ns: int) -> None:
        """Raise unless the samples reach to both sides of the stamp."""
        if self.static:
            return
        first, last = self.stamps[0], self.stamps[-1]
        remedy = "Check that it is published all the time, on the same clock as the images."
        if stamp_ns == 0:
            raise TransformError("The stamp is zero", "Make the camera's driver stamp its images.")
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
        after = 0 if self.static else bisect_left(self.stamps, stamp_ns)
        end = _pose_of(self.samples[after])
        if (
            self.static
            or self.stamps[after] == stamp_ns
            or self.samples[after - 1] == self.samples[after]
        ):
            return end
        start = _pose_of(self.samples[after - 1])
        shift = end[:3, 3] - start[:3, 3]
        turn = turn_of(start[:3, :3].T @ end[:3, :3])
        gap_ns = self.stamps[after] - self.stamps[after - 1]
        if gap_ns > MAX_GAP_NS and np.abs([shift, turn]).max() > STILL:
            raise TransformError(
                f"{self} has a gap of {gap_ns / 1e9:.1f} s in which it moved",
                "Publish it at a steady rate of 10 Hz or more.",
            )
        share = (stamp_ns - self.stamps[after - 1]) / gap_ns
        rotation = start[:3, :3] @ cv2.Rodrigues(share * turn)[0]
        return rigid(rotation, start[:3, 3] + share * shift)


@lru_cache(maxsize=256)
def _pose_of(sample: Sample) -> Pose:
    """Every frame asks for the static links again, and for the others at several times."""
    return from_quaternion(sample[:3], sample[3:])


class TransformBuffer:
    """The recent transforms of a robot. A leading slash in a frame's name is ignored."""

    def __init__(self) -> None:
        self._links: dict[str, _Link] = {}  # by child

    def add(
        self,
        parent: str,
        child: str,
        stamp_ns: int,
        position: Iterable[float],
        orientation: Iterable[float],
        static: bool = False,
    ) -> None:
        """Remember `parent_from_child` at a stamp, or for all time if it is static."""
        parent, child = parent.lstrip("/"), child.lstrip("/")
        sample = tuple(map(float, (*position, *orientation)))
        link = self._links.get(child)
        if link is None or (link.parent, link.static) != (parent, static):
            link = _Link(parent, child, static)
        unit = abs(math.hypot(*sample[3:]) - 1) <= QUATERNION_TOLERANCE
        if not (unit and all(map(math.isfinite, sample))):
            raise TransformError(
                f"{link} has the position {sample[:3]} and the quaternion {sample[3:]}",
                "Make its publisher send finite numbers and a quaternion of length 1.",
            )
        link.insert(stamp_ns, sample)
        self._links[child] = link

    def lookup(self, target: str, source: str, stamp_ns: int) -> Pose:
        """`target_from_source` at the stamp."""
        chains = self._chains(target, source)
        for link in chains[0] + chains[1]:
            link.require(stamp_ns)
        common_from_target, common_from_source = (_compose(chain, stamp_ns) for chain in chains)
        return inverse(common_from_target) @ common_from_source

    def is_fixed(self, target: str, source: str) -> bool:
        """Whether only static transforms lie between two connected frames."""
        return all(link.static for chain in self._chains(target, source) for link in chain)

    def mount(self, target: str, camera: str, stamp_ns: int, child: str = "") -> Mount | None:
        """The link that ends in `child`, on the way from the camera to the target.

        Without `child` it is the longest of the static links that the way begins with, if any.
        """
        down, up = self._chains(target, camera)
        way = up + down[::-1]
        if child := child.lstrip("/"):
            links = [link for link in way if link.child == child]
            if not links:
                raise TransformError(
                    f"No transform between '{target}' and '{camera}' ends in '{child}'",
                    f"Choose hand_eye_frame among {', '.join(link.child for link in way)}.",
                )
        elif not (links := list(takewhile(lambda link: link.static, way))):
            return None
        link = max(links[::-1], key=lambda link: math.hypot(*link.samples[-1][:3]))
        link.require(stamp_ns)
        inverted = link in down
        holder_from_camera = self.lookup(link.parent if inverted else link.child, camera, stamp_ns)
        pose = link.parent_from_child(stamp_ns)
        return Mount(link.parent, link.child, pose, holder_from_camera, inverted)

    def _chains(self, target: str, source: str) -> list[list[_Link]]:
        """The links from each of the two frames up to their nearest common ancestor."""
        target, source = target.lstrip("/"), source.lstrip("/")
        up, down = self._ancestry(source), self._ancestry(target)
        common = next((frame for frame in up if frame in down), None)
        if common is None:
            raise TransformPending(
                f"TF does not connect '{target}' with '{source}': "
                f"{self._place(down)}, and {self._place(up)}",
                "Check the frames' names, and that the hand-eye transform is on /tf_static.",
            )
        return [[self._links[f] for f in side[: side.index(common)]] for side in (down, up)]

    def _ancestry(self, frame: str) -> list[str]:
        """The frame, its parent and so on up to the root."""
        frames = [frame]
        while link := self._links.get(frames[-1]):
            if link.parent in frames:
                raise TransformError(
                    f"TF has a loop through '{link.parent}'", "Give each frame one parent."
                )
            frames.append(link.parent)
        return frames

    def _place(self, ancestry: list[str]) -> str:
        if len(ancestry) > 1:
            return f"'{ancestry[0]}' hangs from '{ancestry[-1]}'"
        known = any(link.parent == ancestry[0] for link in self._links.values())
        return f"'{ancestry[0]}' is {'a root' if known else 'unknown'}"


def _compose(chain: list[_Link], stamp_ns: int) -> Pose:
    pose: Pose = np.eye(4)
    for link in chain:
        pose = link.parent_from_child(stamp_ns) @ pose
    return pose
