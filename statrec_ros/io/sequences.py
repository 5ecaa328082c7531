"""Images that come with no calibration: a folder of files, a single file, or a video."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path

import cv2

from statrec_ros.arrays import Image
from statrec_ros.errors import InputError
from statrec_ros.io.files import naturally_sorted
from statrec_ros.io.image_sizes import require_pixel_limit
from statrec_ros.io.images import ImageDecoder

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp")
VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm", ".mpg", ".mpeg", ".wmv")


@dataclass(frozen=True)
class Still:
    """One image of a sequence. `read` gives it, or raises if it is damaged."""

    name: str
    stamp_ns: int
    read: Callable[[], Image]


def image_files(path: Path) -> list[Path]:
    """The image at `path`, or those in that folder, in natural order and without hidden ones."""
    files = (f for f in path.iterdir() if not f.name.startswith(".")) if path.is_dir() else [path]
    return naturally_sorted(file for file in files if file.suffix.lower() in IMAGE_SUFFIXES)


def stills_of(files: list[Path]) -> list[Still]:
    """Files are named by their stems, and have no stamps."""
    decoder = ImageDecoder()
    return [Still(file.stem, 0, partial(decoder.read, file)) for file in files]


def is_video(path: Path) -> bool:
    """Whether the file is named like a video."""
    return path.is_file() and path.suffix.lower() in VIDEO_SUFFIXES


class Video:
    """A video's frames, named by their indices and stamped from its start.

    Its length is what the file claims. `frames_read` is less in the end if it was cut off.
    """

    def __init__(self, path: Path) -> None:
        self._capture, self.frames_read = cv2.VideoCapture(str(path.resolve())), 0
        sides = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
        width, height = (round(self._capture.get(side)) for side in sides)
        require_pixel_limit(width, height, str(path))
        if not self._capture.grab():
            raise InputError(f"Cannot read the video {path}", "Copy it again, or save it as H.264.")

    def __len__(self) -> int:
        return max(round(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)

    def __iter__(self) -> Iterator[Still]:
        for index in count():
            image, self.frames_read = self._capture.retrieve()[1], index + 1
            stamp_ns = round(self._capture.get(cv2.CAP_PROP_POS_MSEC) * 10**6)
            yield Still(str(index), stamp_ns, image.copy)
            if not self._capture.grab():
                return
