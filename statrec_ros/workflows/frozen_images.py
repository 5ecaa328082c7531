"""A picture that stands still while the arm moves."""

import zlib
from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.arrays import Image
from statrec_ros.geometry.poses import Pose, angle_between, distance_between
from statrec_ros.workflows.drops import Dropped

THUMBNAIL = (80, 60)  # px; each is the mean of enough pixels to be almost free of noise
MAX_NOISE = 4  # grey levels between the thumbnails of an unchanged scene
MIN_CONTRAST = 16  # grey levels; a blank picture looks the same from everywhere
REMEMBERED = 32  # images, since a stalled driver may go round its ring of buffers
REACH = 0.5  # m to a part, at which the arm's rotation is weighed against its translation
ANY_MOTION = 0.001  # m, after which no sensor gives the very same values again
CLEAR_MOTION = 0.02  # m, after which any edge has moved by more than noise


@dataclass(frozen=True, eq=False)
class HandPose:
    """Where the link that carries the camera was, give or take `slack` metres for the stamp."""

    pose: Pose
    slack: float

    def motion_since(self, other: "HandPose") -> float:
        """Return how many metres the view has certainly moved by."""
        angle = angle_between(self.pose, other.pose)
        return distance_between(self.pose, other.pose) + REACH * angle - self.slack - other.slack


class FrozenImageCheck:
    """Refuses one camera's images that were seen before from another pose of the arm."""

    def __init__(self) -> None:
        self._hands: dict[int, HandPose | None] = {}  # by checksum; None for a stale image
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
        first = self._hands.pop(checksum, hand)
        stale = first is None or hand.motion_since(first) > ANY_MOTION
        self._hands[checksum] = None if stale else first
        if len(self._hands) > REMEMBERED:
            del self._hands[next(iter(self._hands))]
        return stale

    def _is_unchanged(self, thumbnail: Image, hand: HandPose) -> bool:
        if not self._scene or cv2.absdiff(thumbnail, self._scene[0]).max() > MAX_NOISE:
            self._scene = thumbnail, hand
        return hand.motion_since(self._scene[1]) > CLEAR_MOTION
