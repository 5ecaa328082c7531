"""Which depth map belongs to an image."""

from collections import deque
from typing import Any

from statrec_ros.errors import InputError
from statrec_ros.io.messages import frame_of, stamp_of

SAME_TIME_NS = 15_000_000  # under half a frame at 30 Hz, so that no neighbour's depth is taken
STALE_NS = 100_000_000  # before an image, from which no later image will ask for a depth
PATIENCE = 0.1  # s for which an image waits for its depth, while that is coming
KEPT = 32  # depth maps at most: a second of them, for images that wait for TF


class DepthStream:
    """The last depth messages. While they are `expected`, an image should wait for its own."""

    def __init__(self) -> None:
        self.expected = False
        self._messages: deque[Any] = deque(maxlen=KEPT)

    def add(self, message: Any) -> None:
        """Take an Image."""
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
                "Check that depth is published, and synchronised with the images.",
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
