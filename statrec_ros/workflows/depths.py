"""Which depth map belongs to an image, and what became of the depth."""

from collections import Counter, deque
from typing import Any

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame, depth_misfit
from statrec_ros.io.messages import stamp_of
from statrec_ros.io.results import Result
from statrec_ros.recognition.detection import DepthUse

SAME_TIME_NS = 15_000_000  # under half a frame at 30 Hz, so that no neighbour's depth is taken
STALE_NS = 100_000_000  # before an image, from which no later image will ask for a depth
PATIENCE = 0.1  # s for which an image waits for its depth, while that is coming
KEPT = 32  # depth maps at most: a second of them, for images that wait for TF
DISAGREEMENT = InputError(
    "The depth disagrees with the image, and is ignored",
    "Check its registration and its unit.",
)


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
    return bool(first.header.frame_id.lstrip("/") == second.header.frame_id.lstrip("/"))


class DepthTally:
    """Counts detections by what depth and plane did for them, and frames with unfit depth.

    `fault` is the last reason for which depth was ignored, and `problem` that of the last frame.
    `scale` is that by which the depth was last divided.
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.fault, self.problem, self.scale = "", "", 1.0

    def add(self, result: Result) -> None:
        """Count one."""
        frame, uses = result.frame, [found.depth for found in result.detections]
        unfit = (frame.depth_fault or depth_misfit(frame)) if isinstance(frame, Frame) else ""
        self.counts.update(f"depth/{use.value}" for use in uses if use is not DepthUse.NONE)
        self.counts.update(["depth/unfit"] * bool(unfit))
        self.problem = unfit or (str(DISAGREEMENT) if DepthUse.DISAGREES in uses else "")
        self.fault = self.problem or self.fault
        for found in result.detections:
            self.scale = found.depth_scale if found.depth is DepthUse.USED else self.scale
        if isinstance(frame, Frame) and frame.camera_from_plane is not None:
            self.counts.update(
                "plane/resting" if found.resting else "plane/free" for found in result.detections
            )

    def __str__(self) -> str:
        sentences = {
            "depth/used": "Depth gave or refined {} poses.",
            "depth/disagrees": "Depth was ignored for {} poses.",
            "depth/unfit": "The depth of {} frames did not fit their image.",
            "plane/resting": "{} parts rest on the plane.",
            "plane/free": "{} parts are off the plane, and were left free.",
        }
        said = [text.format(n) for key, text in sentences.items() if (n := self.counts[key])]
        if round(self.scale, 3) != 1:
            said.append(f"The depth is off by {self.scale - 1:+.1%}, which was corrected.")
        return " ".join([*said, self.fault]).strip()
