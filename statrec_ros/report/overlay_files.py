"""Overlays as files, marked so that a later run replaces them and nothing else."""

import struct
import zlib
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from statrec_ros.arrays import Image
from statrec_ros.errors import InputError
from statrec_ros.io.files import (
    Draft,
    Inputs,
    OutputKind,
    StagedOutput,
    ends_with,
    require_replaceable,
    require_writable,
)
from statrec_ros.io.images import read_image
from statrec_ros.report.overlay import DOUBTFUL, GOOD, canvas_of

MIN_UNTOUCHED = 0.5  # of an overlay's pixels are exactly its frame's
MIN_DRAWN = 20  # pixels in a box's color; the smallest box has more
COLOR_TOLERANCE = 20  # gray levels by which antialiasing changes the middle of a thin line


def _png_chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


_END = _png_chunk(b"IEND", b"")
_MARKED_END = _png_chunk(b"tEXt", b"Software\0statrec overlay") + _END
OVERLAY = OutputKind("an overlay that statrec drew", lambda path: ends_with(path, _MARKED_END))


def overlay_png(picture: Image) -> bytes:
    """Return the content of an overlay's file."""
    return cv2.imencode(".png", picture)[1].tobytes().removesuffix(_END) + _MARKED_END


def overlay_of(image: Image) -> OutputKind:
    """Return the kind that also takes in this image's overlays by versions that made no mark."""
    return OutputKind(OVERLAY.name, lambda path: OVERLAY.matches(path) or _drawn_on(image, path))


class StagedOverlays(StagedOutput):
    """A folder of overlays, each named after its frame."""

    def __init__(self, folder: Path, inputs: Inputs) -> None:
        require_writable(folder / "0.png")
        super().__init__(any(folder.glob("*.png")))
        self._folder, self._inputs = folder, inputs

    def add(self, name: str, image: Image, picture: Image) -> None:
        """Write the `picture` that was drawn on a frame's `image`."""
        path = self._folder / f"{name}.png"
        if _is_unmarked_copy(picture, path):
            return  # it may be the user's image, and already shows the same
        require_replaceable(path, overlay_of(image), self._inputs)
        draft = Draft(path)
        draft.write(overlay_png(picture))
        self.drafts.append(draft)


def _is_unmarked_copy(picture: Image, path: Path) -> bool:
    with suppress(InputError):
        return not OVERLAY.matches(path) and np.array_equal(read_image(path), picture)
    return False


def _drawn_on(image: Image, path: Path) -> bool:
    """Return whether the file is the image with boxes drawn on it."""
    stored, canvas = read_image(path), canvas_of(image)
    if stored.shape != canvas.shape:
        return False
    drawn = stored[(stored != canvas).any(axis=2)].astype(int)
    if len(drawn) > (1 - MIN_UNTOUCHED) * canvas[..., 0].size:
        return False
    off_color = np.abs(drawn[:, None] - [GOOD, DOUBTFUL]).max(axis=2).min(axis=1)
    return bool(np.sum(off_color < COLOR_TOLERANCE) >= MIN_DRAWN)
