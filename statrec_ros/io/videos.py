"""Writing pictures as a video."""

import struct
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np

from statrec_ros.arrays import Image
from statrec_ros.errors import InputError
from statrec_ros.io.files import CHECK_DISK, Draft, has_content, writing
from statrec_ros.io.outputs import Inputs, OutputKind, ends_with, require_replaceable
from statrec_ros.io.staging import StagedOutput

# Every build of OpenCV with FFmpeg has these. Its wheels cannot write H.264.
CODECS = {".mp4": "mp4v", ".m4v": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
PACING = 8  # pictures whose stamps set the rate
RATES = (1.0, 120.0)  # Hz; the range that players cope with
UNSTAMPED_RATE = 2.0  # Hz; unrelated images need a moment each
LONGEST_SIDE = 4096  # px that players cope with

# OpenCV writes no metadata. So the mark follows the video, as padding that players skip: a `free`
# box in MPEG-4, a JUNK chunk in AVI and a Void element in Matroska.
_MARK = b"Overlays drawn by statrec."
_FREE_BOX = struct.pack(">I", 8 + len(_MARK)) + b"free"
_PADDING = {
    ".avi": b"JUNK" + struct.pack("<I", len(_MARK)),
    ".mkv": bytes([0xEC, 128 + len(_MARK)]),
}
VIDEO = OutputKind("a video that statrec has marked as its own", lambda p: ends_with(p, _MARK))


class StagedVideo(StagedOutput):
    """A video whose size the first picture sets. Without any picture, there is no file."""

    def __init__(self, path: Path, inputs: Inputs, notify: Callable[[str], object]) -> None:
        if path.suffix.lower() not in CODECS:
            raise InputError(f"Cannot write {path} as a video", f"End it in {', '.join(CODECS)}.")
        require_replaceable(path, VIDEO, inputs)
        super().__init__(has_content(path))
        self._path, self._notify, self._draft = path, notify, Draft(path, path.suffix)
        self._waiting: list[tuple[Image, int]] = []
        self._writer: cv2.VideoWriter | None = None
        self._shapes: set[tuple[int, ...]] = set()
        self._size, self._count = (64, 48), 0  # any size will do for trying the codec
        self._try_codec()

    def add(self, picture: Image, stamp_ns: int) -> None:
        """Take a picture in BGR."""
        if not self._shapes:
            self._size = _video_size(picture)
        elif len(self._shapes) == 1 and picture.shape not in self._shapes:
            self._notify(f"The frames differ in size. {self._path} has them fitted to the first.")
        self._shapes.add(picture.shape)
        self._waiting.append((_fitted(picture, self._size), stamp_ns))
        self._count += 1
        if self._count >= PACING:
            self._flush()

    def finish(self) -> None:
        if not self._count:
            return
        self._flush().release()
        if cv2.VideoCapture(str(self._draft.path)).get(cv2.CAP_PROP_FRAME_COUNT) < self._count:
            raise InputError(f"Cannot write {self._path}", CHECK_DISK)  # OpenCV does not tell
        with writing(self._path), self._draft.path.open("ab") as file:
            file.write(_PADDING.get(self._path.suffix.lower(), _FREE_BOX) + _MARK)
        super().finish()

    def discard(self) -> None:
        if self._writer is not None:
            self._writer.release()
        super().discard()

    def _try_codec(self) -> None:
        trial = self._open(UNSTAMPED_RATE)
        works = trial.isOpened()
        trial.release()
        self._draft.discard()
        if not works:
            raise InputError(
                f"This OpenCV has no codec for {self._path}",
                "Name an .avi file, or save single pictures with --overlays.",
            )

    def _open(self, rate: float) -> cv2.VideoWriter:
        codec = cv2.VideoWriter.fourcc(*CODECS[self._path.suffix.lower()])
        return cv2.VideoWriter(str(self._draft.path), codec, rate, self._size)

    def _flush(self) -> cv2.VideoWriter:
        if self._writer is None:
            self.drafts.append(self._draft)
            self._writer = self._open(_rate_of([stamp for _, stamp in self._waiting]))
        for picture, _ in self._waiting:
            self._writer.write(picture)
        self._waiting.clear()
        return self._writer


def _rate_of(stamps_ns: list[int]) -> float:
    step = np.median(np.diff(stamps_ns)) if len(stamps_ns) > 1 else 0
    return round(float(np.clip(1e9 / step, *RATES)), 2) if step > 0 else UNSTAMPED_RATE


def _video_size(picture: Image) -> tuple[int, int]:
    """Codecs want even sides."""
    scale = min(LONGEST_SIDE / max(picture.shape), 1)
    height, width = (2 * int(np.ceil(side * scale / 2)) for side in picture.shape[:2])
    return width, height


def _fitted(picture: Image, size: tuple[int, int]) -> Image:
    """With black to its right or below it."""
    (width, height), (rows, columns, _) = size, picture.shape
    scale = min(width / columns, height / rows)
    if _video_size(picture) != size or scale < 1:
        columns, rows = (max(round(side * scale), 1) for side in (columns, rows))
        picture = cv2.resize(picture, (columns, rows), interpolation=cv2.INTER_AREA)
    return cv2.copyMakeBorder(picture, 0, height - rows, 0, width - columns, cv2.BORDER_CONSTANT)
