"""Matching and checking a camera's CameraInfo, depth, TF frame and images, one by one."""

import math
import zlib
from collections import deque
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import cv2
import numpy as np

from statrec_ros.arrays import Image
from statrec_ros.errors import Dropped, InputError
from statrec_ros.geometry.poses import Pose, angle_between, distance_between, inverse, rigid
from statrec_ros.geometry.transform_buffer import TransformBuffer
from statrec_ros.io.calibration import baseline_of, image_size_of
from statrec_ros.io.messages import frame_of, stamp_of

MAX_INFOS = 64  # messages of one camera: as many as images may wait
MAX_CAMERAS = 16  # on one topic

SAME_TIME_NS = 15_000_000  # under half a frame at 30 Hz, so that no neighbor's depth is taken
STALE_NS = 100_000_000  # before an image, from which no later image will ask for a depth
PATIENCE = 0.1  # s for which an image waits for its depth, while that is coming
MAX_DEPTH_MAPS = 32  # depth maps at most: a second of them, for images that wait for TF

OPTICAL_FROM_LINK = rigid([[0, -1, 0], [0, 0, -1], [1, 0, 0]])  # a link looks along its x
PARALLEL = math.radians(5.0)  # within which the sensors of one housing look the same way
SAME_SENSOR = 0.002  # m between two frames of one sensor
BASELINE_TOLERANCE = 0.1  # of the baseline, between its nominal and its calibrated length
MAX_CELL = 50.0  # m from a fixed camera to the target frame; more was given in millimeters

THUMBNAIL = (80, 60)  # px; each is the mean of enough pixels to be almost free of noise
MAX_NOISE = 4  # gray levels between the thumbnails of an unchanged scene
MIN_CONTRAST = 16  # gray levels; a blank picture looks the same from everywhere
REMEMBERED = 32  # images, since a stalled driver may go round its ring of buffers
REACH = 0.5  # m to a part, at which the arm's rotation is weighed against its translation
ANY_MOTION = 0.001  # m, after which no sensor gives the very same values again
CLEAR_MOTION = 0.02  # m, after which any edge has moved by more than noise


class CameraInfos:
    """The last messages of a CameraInfo topic, which several cameras may share."""

    def __init__(self) -> None:
        self._by_frame: dict[str, deque[Any]] = {}

    def add(self, message: Any) -> None:
        """Take a CameraInfo."""
        frame = frame_of(message)
        self._by_frame[frame] = infos = self._by_frame.pop(frame, deque(maxlen=MAX_INFOS))
        infos.append(message)
        if len(self._by_frame) > MAX_CAMERAS:
            del self._by_frame[next(iter(self._by_frame))]

    def has_frame(self, image: Any) -> bool:
        """Return whether some CameraInfo names the image's frame."""
        return frame_of(image) in self._by_frame

    def lags(self, image: Any) -> bool:
        """Return whether the newest CameraInfo of the image's frame is stamped before the image."""
        infos = self._by_frame.get(frame_of(image))
        return bool(infos and 0 < stamp_of(infos[-1]) < stamp_of(image))

    def of(self, image: Any) -> Any:
        """Return the CameraInfo of the image's camera and time, or raise `Dropped`."""
        infos, stamp_ns = self._of_camera(image), stamp_of(image)
        if hasattr(image, "width"):  # a compressed image does not say
            infos = [i for i in infos if image_size_of(i) == (image.width, image.height)] or infos
        candidates = [info for info in infos if stamp_of(info) == stamp_ns]
        if not candidates and _alternate(infos[-8:]):
            candidates = infos[-8:]
        if len(candidates) > 1 and len(set(map(_content, candidates))) > 1:
            raise Dropped(
                "bad_calibration",
                f"The CameraInfo topic carries several calibrations for '{frame_of(image)}'",
                "Give each camera a topic of its own, and stop any second publisher.",
            )
        earlier = (info for info in reversed(infos) if stamp_of(info) <= stamp_ns)
        return candidates[0] if candidates else next(earlier, infos[-1])

    def _of_camera(self, image: Any) -> list[Any]:
        if not self._by_frame:
            raise Dropped(
                "no_camera_info",
                "No CameraInfo has come with the images",
                "Check the name of its topic, and that the camera's driver publishes it.",
            )
        if self.has_frame(image):
            return list(self._by_frame[frame_of(image)])
        if len(self._by_frame) > 1:
            raise Dropped(
                "bad_calibration",
                f"The images are in the frame '{frame_of(image)}', but their topic's CameraInfo is "
                f"for {', '.join(map(repr, sorted(self._by_frame)))}",
                "Name this camera's own CameraInfo topic.",
            )
        return list(*self._by_frame.values())


def _content(info: Any) -> tuple[object, ...]:
    return image_size_of(info), np.concatenate([info.k, info.d, info.r, info.p]).tobytes()


def _alternate(infos: list[Any]) -> bool:
    """Whether a calibration comes back after another one. A zoom lens does not do that so soon."""
    runs = [content for content, _ in groupby(map(_content, infos))]
    return len(set(runs)) < len(runs)


class DepthStream:
    """The last depth messages. While they are `expected`, an image should wait for its own."""

    def __init__(self) -> None:
        self.expected = False
        self._messages: deque[Any] = deque(maxlen=MAX_DEPTH_MAPS)

    def add(self, message: Any) -> None:
        """Take an Image or a CompressedImage."""
        self._messages.append(message)
        self.expected = True

    def may_bring(self, image: Any) -> bool:
        """Whether this image's depth may still be on its way."""
        newest = stamp_of(self._messages[-1]) if self._messages else -SAME_TIME_NS - 1
        return self.expected and newest < stamp_of(image) - SAME_TIME_NS

    def of(self, image: Any) -> Any:
        """The image's depth message, or None if none ever came. Raises if there is no fit one."""
        if not self._messages:
            return None
        while len(self._messages) > 1 and stamp_of(self._messages[1]) < stamp_of(image) - STALE_NS:
            self._messages.popleft()
        depth = min(self._messages, key=lambda message: abs(stamp_of(message) - stamp_of(image)))
        if not (stamp_of(depth) and stamp_of(image)):
            raise InputError("The depth or the image has no stamp", "Check the camera's driver.")
        if (gap_ns := abs(stamp_of(depth) - stamp_of(image))) > SAME_TIME_NS:
            raise InputError(
                f"The nearest depth is stamped {gap_ns / 1e9:.3f} s from the image",
                "Check that depth is published, and synchronized with the images.",
            )
        if not share_a_frame(depth, image):
            raise InputError(
                f"The depth is in the frame '{depth.header.frame_id}', "
                f"but the image in '{image.header.frame_id}'",
                "Use the depth that is registered to this camera.",
            )
        return depth


def share_a_frame(first: Any, second: Any) -> bool:
    """Whether two messages name the same TF frame."""
    return frame_of(first) == frame_of(second)


class CameraFrame:
    """An image's frame, among those that static transforms attach to it."""

    def __init__(self, buffer: TransformBuffer, name: str) -> None:
        self._buffer, self._name, self._attached = buffer, name, buffer.attached_to(name)
        self._optical_children = [
            other
            for other, pose in self._attached.items()
            if angle_between(pose, inverse(OPTICAL_FROM_LINK)) < PARALLEL
            and buffer.is_descendant(other, name)
        ]

    def require_optical(self) -> None:
        """Raise `Dropped` if the frame is a camera's body, with the optical one below it."""
        if self._optical_children:
            raise Dropped(
                "not_optical",
                f"The images name '{self._name}', which looks along x and is not an optical frame",
                "Make the camera's driver or simulator stamp its images with "
                f"{' or '.join(map(repr, self._optical_children))}.",
            )

    def require_plausible_mount(self, target: str, max_length: float) -> None:
        """Raise `Dropped` if static transforms put the camera absurdly far from what holds it."""
        carrier = self._buffer.carrier_of(target, self._name)
        holder, limit = (carrier[0], max_length) if carrier else (target, max(max_length, MAX_CELL))
        length = math.hypot(*self._attached.get(holder, np.eye(4))[:3, 3])
        if length > limit:
            raise Dropped(
                "wrong_units",
                f"TF mounts the camera {length:.1f} m from '{holder}', so the hand-eye transform "
                "seems to be in millimeters or centimeters",
                "Publish it in meters. If the mount really is that long, raise max_mount_length.",
            )

    def require_own(self, info: Any) -> None:
        """Raise `Dropped` if the CameraInfo names another sensor's frame.

        A stereo pair's second camera may name the first one's.
        """
        pose = self._attached.get(frame_of(info), np.eye(4))
        if math.hypot(*pose[:3, 3]) > SAME_SENSOR and not baseline_of(info).any():
            raise Dropped(
                "bad_calibration",
                f"The images are in the frame '{self._name}', but the CameraInfo is that of "
                f"'{frame_of(info)}', which is another sensor",
                "Name this camera's own CameraInfo topic.",
            )

    def baseline_applies(self, info: Any) -> bool:
        """Return whether the frame is that of a stereo pair's first camera, or raise `Dropped`.

        CameraInfo defines a baseline from the first camera's frame, but many drivers fill it in and
        name the camera's own frame all the same, some even for the pair's left camera. So another
        frame at the baseline's start shows that this is the camera's own. One at its end does not.
        """
        baseline = baseline_of(info)
        if not baseline.any() or frame_of(info) not in ("", self._name):
            return False
        if self._has_frame_at(rigid(np.eye(3), -baseline)) and not self._has_frame_at(
            rigid(np.eye(3), baseline)
        ):
            return False
        raise Dropped(
            "unknown_baseline",
            f"CameraInfo has a stereo baseline of {1000 * math.hypot(*baseline):.0f} mm, and TF "
            f"does not tell whether '{self._name}' is this camera's frame or the other camera's",
            "Set stereo_frame (--stereo-frame) to own if the frame lies at this camera's lens, or "
            "to first if it lies at the other's.",
        )

    def _has_frame_at(self, place: Pose) -> bool:
        tolerance = BASELINE_TOLERANCE * math.hypot(*place[:3, 3])
        return any(
            distance_between(pose, place) < tolerance and angle_between(pose, place) < PARALLEL
            for pose in self._attached.values()
        )


@dataclass(frozen=True, eq=False)
class HandPose:
    """Where the link that carries the camera was, give or take `slack` meters for the stamp."""

    pose: Pose
    slack: float

    def motion_since(self, other: "HandPose") -> float:
        """Return how many meters the view has certainly moved by."""
        angle = angle_between(self.pose, other.pose)
        return distance_between(self.pose, other.pose) + REACH * angle - self.slack - other.slack


class FrozenImageCheck:
    """Refuses one camera's images that were seen before from another pose of the arm."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[HandPose, bool]] = {}  # by checksum: where first, and if stale
        self._returned: int | None = None  # the last checksum, if it was stale when it came back
        self._previous: int | None = None
        self._scene: tuple[Image, HandPose] | None = None  # when the picture last changed

    def require_fresh(self, image: Image, hand: HandPose) -> None:
        """Raise `Dropped` unless the picture has followed the link that carries the camera."""
        stride = max(image.shape[1] // (4 * THUMBNAIL[0]), 1)
        sample = np.ascontiguousarray(np.atleast_3d(image)[::stride, ::stride, -1])
        thumbnail = cv2.resize(sample, THUMBNAIL, interpolation=cv2.INTER_AREA)
        if np.ptp(thumbnail) < MIN_CONTRAST:
            return
        if self._is_repeated(zlib.crc32(sample.data), hand) or self._is_unchanged(thumbnail, hand):
            raise Dropped(
                "frozen",
                "The picture stands still while the arm moves, so the camera has frozen",
                "Restart its driver. If it is live, check time_offset, and that it is on the link "
                "that TF hangs it from.",
            )

    def _is_repeated(self, checksum: int, hand: HandPose) -> bool:
        """A simulator without noise repeats its images too, and wrong stamps make them seem stale.

        It is live if the picture returns to a stale image and rests there, with the arm where that
        was first seen. A stalled driver keeps to one image, or does not rest on any.
        """
        first, stale = self._seen.pop(checksum, (hand, False))
        elsewhere = hand.motion_since(first) > ANY_MOTION
        if checksum == self._returned and not elsewhere:
            self._seen, self._returned, stale = {}, None, False
        stale |= elsewhere
        if checksum != self._previous:
            self._previous, self._returned = checksum, checksum if stale else None
        self._seen[checksum] = first, stale
        if len(self._seen) > REMEMBERED:
            del self._seen[next(iter(self._seen))]
        return stale

    def _is_unchanged(self, thumbnail: Image, hand: HandPose) -> bool:
        if not self._scene or cv2.absdiff(thumbnail, self._scene[0]).max() > MAX_NOISE:
            self._scene = thumbnail, hand
        return hand.motion_since(self._scene[1]) > CLEAR_MOTION
