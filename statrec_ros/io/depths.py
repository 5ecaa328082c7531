"""Depth messages and files as arrays of metres along the optical axis, with NaN for holes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.io import folders
from statrec_ros.io.encodings import raw_values
from statrec_ros.io.files import write_atomically
from statrec_ros.io.folders import Picture
from statrec_ros.io.image_sizes import require_pixel_limit
from statrec_ros.io.images import read_pixels

MILLIMETRE = 0.001
_ENCODINGS = {"16UC1": ("u2", MILLIMETRE), "32FC1": ("f4", 1.0)}


def shows_depth(message: Any) -> bool:
    """Whether an Image is a depth map."""
    return message.encoding.upper() in _ENCODINGS


def decode_depth(message: Any) -> Floats:
    """The depth map in an Image."""
    if not shows_depth(message):
        raise InputError(
            f"The depth's encoding is '{message.encoding}'",
            "Use 16UC1 in millimetres, or 32FC1 in metres.",
        )
    require_pixel_limit(message.width, message.height, "The depth")
    kind, unit = _ENCODINGS[message.encoding.upper()]
    return _metres(raw_values(message, kind), unit)


def read_depth(path: Path, unit: float = 1.0) -> Floats:
    """The depth map in a file that counts in this many metres."""
    values = read_pixels(path, cv2.IMREAD_UNCHANGED)
    if values is None or values.ndim != 2 or values.itemsize == 1:
        raise InputError(f"{path} is no depth map of 16 or 32 bits", "Restore or remove the file.")
    return _metres(values, unit)


def depth_file(record: Path) -> Path:
    """Where a folder of pictures keeps the depth of this record's."""
    return record.with_suffix(".depth.tiff")


def write_with_depth(record: Path, picture: View | Frame) -> None:
    """`folders.write_picture`, with any depth in a file of its own."""
    if picture.depth is None:
        depth_file(record).unlink(missing_ok=True)  # of a picture that was never finished
    else:
        write_atomically(depth_file(record), cv2.imencode(".tiff", picture.depth)[1].tobytes())
        picture = replace(picture, depth=None)
    folders.write_picture(record, picture)


def with_stored_depth(record: Path, picture: Picture) -> Picture:
    """The picture that was read from this record, with what `write_with_depth` put beside it."""
    if depth_file(record).is_file():
        return replace(picture, depth=read_depth(depth_file(record)))
    return picture


def _metres(values: Any, unit: float) -> Floats:
    depth = values.astype(np.float32) * np.float32(unit)
    return np.where((depth > 0) & (depth < np.inf), depth, np.float32(np.nan))
