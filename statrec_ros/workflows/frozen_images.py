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


@dataclass(eq=False)
class _Scene:
    thumbnail: Image
    hand: Pose


class FrozenImageCheck:
    """Refuses one camera's images that were seen before from another pose of the arm."""

    def __init__(self) -> None:
        self._hand_by_checksum: dict[int, Pose | None] = {}  # None once the image is known as stale
        self._scene: _Scene | None = None  # as it was when the picture last changed

    def require_fresh(self, image: Image, hand: Pose) -> None:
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

    def _is_repeated(self, checksum: int, hand: Pose) -> bool:
        hands = self._hand_by_checksum
        first = hands.pop(checksum, hand)
        hands[checksum] = None if first is None or _motion(first, hand) > ANY_MOTION else first
        if len(hands) > REMEMBERED:
            del hands[next(iter(hands))]
        return hands[checksum] is None

    def _is_unchanged(self, thumbnail: Image, hand: Pose) -> bool:
        if not self._scene or cv2.absdiff(thumbnail, self._scene.thumbnail).max() > MAX_NOISE:
            self._scene = _Scene(thumbnail, hand)
        return _motion(self._scene.hand, hand) > CLEAR_MOTION


def _motion(first: Pose, second: Pose) -> float:
    return distance_between(first, second) + REACH * angle_between(first, second)
