"""A tree of frames over time, as in tf2: it interpolates and never extrapolates.

Where a frame has several sources, tf2 takes the one that published last. This buffer keeps them
all, and refuses a lookup on which they disagree.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import takewhile
from threading import RLock

import numpy as np

from statrec_ros.geometry.poses import Pose, angle_between, distance_between, inverse
from statrec_ros.geometry.transform_link import (
    MIN_MOTION,
    Link,
    Mount,
    Sample,
    TransformConflict,
    TransformError,
    TransformPending,
    sample_distance,
)

QUATERNION_TOLERANCE = 0.01  # of its length, as in tf2
SOURCE_TOLERANCE = (0.001, 0.002)  # m and rad, within which two sources say the same
ESTABLISHED_NS = 2 * 10**9  # of use; latched sources arrive sooner, so a later value is an update
MAX_OTHER_SOURCES = 4  # of one frame; one is enough to refuse it
IDENTITY: Sample = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)

Tree = Mapping[str, Link]
"""Each frame's link to its parent."""


class TransformBuffer:
    """The recent transforms of a robot, for any thread. A frame's leading slash is ignored.

    `revision` changes with the tree's shape and with its static transforms.
    """

    def __init__(self) -> None:
        self.revision = 0
        self._links: dict[str, Link] = {}  # by child: the source that published last
        self._others: dict[str, list[Link]] = {}  # and the others
        self._used_ns: dict[str, tuple[int, int]] = {}  # a frame's first and last lookup
        self._lock = RLock()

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
        unit = abs(math.hypot(*sample[3:]) - 1) <= QUATERNION_TOLERANCE
        if not (unit and all(map(math.isfinite, sample))):
            raise TransformError(
                f"{Link(parent, child, static)} has the position {sample[:3]} and the quaternion "
                f"{sample[3:]}",
                "Make its publisher send finite numbers and a quaternion of length 1.",
            )
        with self._lock:
            link = self._links.get(child)
            if link is None or not _continues(link, parent, static, sample):
                link = self._switch_source(Link(parent, child, static), sample)
            link.insert(stamp_ns, sample)

    def lookup(self, target: str, source: str, stamp_ns: int) -> Pose:
        """Return `target_from_source` at the stamp."""
        with self._lock:
            down, up = self._chains(target, source)
            for link in down + up:
                link.require(stamp_ns)
            pose = _compose(down, up, stamp_ns)
            for link in down + up:
                for second in self._others.get(link.child, ()):
                    self._require_agreement(link, second, target, source, stamp_ns, pose)
                first, last = self._used_ns.get(link.child, (stamp_ns, stamp_ns))
                self._used_ns[link.child] = min(first, stamp_ns), max(last, stamp_ns)
            return pose

    @property
    def has_static_conflicts(self) -> bool:
        """Whether some frame has several sources, of which one is static."""
        with self._lock:
            return any(link.static for child in self._others for link in self._sources(child))

    def keep_static_of(self, published: "TransformBuffer") -> None:
        """Forget conflicting static sources that are no longer among those `published`."""
        with self._lock:
            for child in list(self._others):
                sources = self._sources(child)
                kept = [link for link in sources if not link.static or published._holds(link)]
                if kept:
                    self._set_sources(kept)

    def is_fixed(self, target: str, source: str) -> bool:
        """Return whether only static transforms lie between two connected frames."""
        with self._lock:
            return all(link.static for chain in self._chains(target, source) for link in chain)

    def carrier_of(self, target: str, camera: str) -> tuple[str, str] | None:
        """Return the nearest moving frame that carries the camera, and the base that it moves in.

        The base is the nearest frame from which both the camera and the target hang.
        """
        with self._lock:
            up = self._chains(target, camera)[1]
        return next(((link.child, up[-1].parent) for link in up if not link.static), None)

    def moving_frames(self) -> list[str]:
        """Return the frames that are published on /tf."""
        with self._lock:
            return [child for child, link in self._links.items() if not link.static]

    def attached_to(self, frame: str) -> dict[str, Pose]:
        """Return `frame_from_other` of each frame that static transforms alone connect with it."""
        with self._lock:
            links = [link for link in self._links.values() if link.static]
            poses: dict[str, Pose] = {frame: np.eye(4)}
            pending = [frame]
            while pending:
                here = pending.pop()
                for link in links:
                    if link.parent == here and link.child not in poses:
                        poses[link.child] = poses[here] @ link.parent_from_child(0)
                        pending.append(link.child)
                    elif link.child == here and link.parent not in poses:
                        poses[link.parent] = poses[here] @ inverse(link.parent_from_child(0))
                        pending.append(link.parent)
            return poses

    def is_descendant(self, frame: str, ancestor: str) -> bool:
        """Return whether a frame lies below another one in the tree."""
        with self._lock:
            return ancestor in _ancestry(self._links, frame)[1:]

    def mount(self, target: str, camera: str, stamp_ns: int, child: str = "") -> Mount | None:
        """Return the link that ends in `child`, on the path from the camera to the target.

        Without `child` it is the longest of the static links that the path begins with, if any.
        """
        with self._lock:
            down, up = self._chains(target, camera)
            path = up + down[::-1]
            if child := child.lstrip("/"):
                links = [link for link in path if link.child == child]
                if not links:
                    raise TransformError(
                        f"No transform between '{target}' and '{camera}' ends in '{child}'",
                        f"Choose hand_eye_frame among {', '.join(link.child for link in path)}.",
                    )
            elif not (links := list(takewhile(lambda link: link.static, path))):
                return None
            link = max(links[::-1], key=lambda link: math.hypot(*link.samples[-1][:3]))
            link.require(stamp_ns)
            inverted = link in down
            holder = link.parent if inverted else link.child
            pose = link.parent_from_child(stamp_ns)
            holder_from_camera = self.lookup(holder, camera, stamp_ns)
        return Mount(link.parent, link.child, pose, holder_from_camera, inverted)

    def _sources(self, child: str) -> list[Link]:
        return [self._links[child], *self._others.get(child, ())] if child in self._links else []

    def _set_sources(self, sources: list[Link]) -> None:
        link, *others = sources
        self.revision += 1
        self._links[link.child] = link
        self._others.pop(link.child, None)
        if others:
            self._others[link.child] = others[:MAX_OTHER_SOURCES]

    def _holds(self, link: Link) -> bool:
        latest = link.parent, link.static, link.samples[-1]
        return any(_continues(source, *latest) for source in self._sources(link.child))

    def _switch_source(self, new: Link, sample: Sample) -> Link:
        """Put the source of this sample in front of its frame's others, and return it."""
        sources = self._sources(new.child)
        link = next((s for s in sources if _continues(s, new.parent, new.static, sample)), new)
        others = [source for source in sources if source is not link]
        first_ns, last_ns = self._used_ns.pop(new.child, (0, 0))
        established = len(sources) == 1 and last_ns - first_ns > ESTABLISHED_NS
        placeholder = sample_distance(sample, IDENTITY) < MIN_MOTION
        if established and new.static and not placeholder:  # a new calibration replaces the old
            others = [s for s in others if (s.parent, s.static) != (new.parent, True)]
        self._set_sources([link, *others])
        return link

    def _require_agreement(
        self, link: Link, second: Link, target: str, source: str, stamp_ns: int, pose: Pose
    ) -> None:
        """Raise if the lookup gives another pose through the frame's second source."""
        other = pose
        if second.is_published_at(stamp_ns):
            with suppress(TransformError):  # a dead end contradicts nothing
                chains = _chains(self._links | {second.child: second}, target, source)
                other = _compose(*chains, stamp_ns)
        distance, angle = distance_between(pose, other), angle_between(pose, other)
        if distance > SOURCE_TOLERANCE[0] or angle > SOURCE_TOLERANCE[1]:
            raise TransformConflict(
                f"{_describe_conflict(link, second)}, which disagree by "
                f"{1000 * distance:.1f} mm and {math.degrees(angle):.1f} degrees",
                "Stop the publisher of the wrong one, such as a placeholder in the URDF. A "
                "hand-eye transform has to end in the root of the camera driver's frames.",
            )

    def _chains(self, target: str, source: str) -> tuple[list[Link], list[Link]]:
        try:
            return _chains(self._links, target, source)
        except TransformPending as error:
            conflicts = "".join(self._conflicts_above(target.lstrip("/"), source.lstrip("/")))
            raise TransformPending(error.cause + conflicts, error.remedy) from None

    def _conflicts_above(self, *frames: str) -> Iterator[str]:
        for child in (child for frame in frames for child in _ancestry(self._links, frame)):
            for second in self._others.get(child, ())[:1]:
                yield f". {_describe_conflict(self._links[child], second)}"


def _continues(link: Link, parent: str, static: bool, sample: Sample) -> bool:
    """Return whether a sample is from the link's source. A static one repeats its one value."""
    same_kind = (link.parent, link.static) == (parent, static)
    return same_kind and (not static or sample_distance(link.samples[-1], sample) < MIN_MOTION / 10)


def _describe_conflict(link: Link, second: Link) -> str:
    if link.parent == second.parent:
        return f"{link} has two publishers"
    return f"TF gives '{link.child}' two parents, '{second.parent}' and '{link.parent}'"


def _chains(tree: Tree, target: str, source: str) -> tuple[list[Link], list[Link]]:
    """Return the links from each of the two frames up to their nearest common ancestor."""
    target, source = target.lstrip("/"), source.lstrip("/")
    up, down = _ancestry(tree, source), _ancestry(tree, target)
    common = next((frame for frame in up if frame in down), None)
    if common is None:
        raise TransformPending(
            f"TF does not connect '{target}' with '{source}': "
            f"{_describe_root(tree, down)}, and {_describe_root(tree, up)}",
            "Check the frames' names, and that the hand-eye transform is on /tf_static.",
        )
    return [tree[f] for f in down[: down.index(common)]], [tree[f] for f in up[: up.index(common)]]


def _ancestry(tree: Tree, frame: str) -> list[str]:
    """Return the frame, its parent and so on up to the root."""
    frames = [frame]
    while link := tree.get(frames[-1]):
        if link.parent in frames:
            raise TransformError(
                f"TF has a loop through '{link.parent}'", "Give each frame one parent."
            )
        frames.append(link.parent)
    return frames


def _describe_root(tree: Tree, ancestry: list[str]) -> str:
    if len(ancestry) > 1:
        return f"'{ancestry[0]}' hangs from '{ancestry[-1]}'"
    known = any(link.parent == ancestry[0] for link in tree.values())
    return f"'{ancestry[0]}' is {'a root' if known else 'unknown'}"


def _compose(down: list[Link], up: list[Link], stamp_ns: int) -> Pose:
    """Return `target_from_source`, given the chains from the target and from the source."""
    common_from_target, common_from_source = np.eye(4), np.eye(4)
    for link in down:
        common_from_target = link.parent_from_child(stamp_ns) @ common_from_target
    for link in up:
        common_from_source = link.parent_from_child(stamp_ns) @ common_from_source
    return inverse(common_from_target) @ common_from_source
