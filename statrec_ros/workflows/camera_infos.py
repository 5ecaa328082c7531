"""Which CameraInfo belongs to an image."""

from collections import deque
from itertools import groupby
from typing import Any

import numpy as np

from statrec_ros.io.camera_info import image_size_of
from statrec_ros.io.messages import frame_of, stamp_of
from statrec_ros.workflows.drops import Dropped

KEPT = 64  # messages of one camera: as many as images may wait
MAX_CAMERAS = 16  # on one topic


class CameraInfos:
    """The last messages of a CameraInfo topic, which several cameras may share."""

    def __init__(self) -> None:
        self._by_frame: dict[str, deque[Any]] = {}

    def add(self, message: Any) -> None:
        """Take a CameraInfo."""
        frame = frame_of(message)
        self._by_frame[frame] = infos = self._by_frame.pop(frame, deque(maxlen=KEPT))
        infos.append(message)
        if len(self._by_frame) > MAX_CAMERAS:
            del self._by_frame[next(iter(self._by_frame))]

    def has_frame(self, image: Any) -> bool:
        """Return whether some CameraInfo names the image's frame."""
        return frame_of(image) in self._by_frame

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
