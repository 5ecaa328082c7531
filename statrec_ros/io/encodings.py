"""What an image topic holds, as far as its encoding, its format and its name tell."""

import re
from typing import Any, NamedTuple

import cv2
import numpy as np

from statrec_ros.errors import InputError

CHECK_DRIVER = "Check the camera's driver."
MAX_RANGE = 20.0  # m; no cell is deeper, so 32FC1 values above this are grey levels


class Layout(NamedTuple):
    """A packed encoding's NumPy type and channels, and OpenCV's conversion to grey or BGR."""

    dtype: str
    channels: int
    conversion: int | None = None


# OpenCV names a Bayer pattern after its second row, from the second column.
_ORDERS = {
    "mono": (1, None),
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2BGR),
}
PACKED = {
    **{
        f"{name}{8 * n}": Layout(f"u{n}", *order) for name, order in _ORDERS.items() for n in (1, 2)
    },
    **{
        f"{8 * n}uc{channels}": Layout(f"u{n}", channels, conversion)
        for channels, conversion in (_ORDERS["mono"], _ORDERS["bgr"], _ORDERS["bgra"])
        for n in (1, 2)
    },
    **dict.fromkeys(("uyvy", "yuv422"), Layout("u1", 2, cv2.COLOR_YUV2BGR_UYVY)),
    **dict.fromkeys(("yuyv", "yuv422_yuy2"), Layout("u1", 2, cv2.COLOR_YUV2BGR_YUYV)),
    "32fc1": Layout("f4", 1),
}
SEMI_PLANAR = ("nv12", "nv21", "nv24")
_DEPTH_OR_GREY = ("16uc1", "32fc1")

_OTHER_CODECS = re.compile(
    r"h\.?26[456]|x26[45]|hevc|\bavc|\bav1|\bvp[89]|theora|ffmpeg|\bmpeg|zstd|zlib|lz4", re.I
)
_NAMES = {
    "depth": r"depth(?!ai|_?cam|_?sensor)|range|distance",
    "other": r"confidence|disparity",
    "light": r"(?<![a-z])ir(?![a-z])|infra|mono|gr[ae]y|intensity|amplitude|texture|thermal",
}


def is_compressed(message: Any) -> bool:
    """Return whether the message is a CompressedImage, and not an Image."""
    return hasattr(message, "format")


def label_of(message: Any) -> str:
    """Return an Image's encoding or a CompressedImage's format, as it is written."""
    return str(message.format if is_compressed(message) else message.encoding)


def encoding_of(message: Any) -> str:
    """Return an Image's encoding, or the one that a CompressedImage had, in lower case."""
    return label_of(message).partition(";")[0].strip().lower()


def needs_other_codec(message: Any) -> bool:
    """Return whether the message is of a video stream, or of another transport than JPEG or PNG."""
    return bool(_OTHER_CODECS.search(label_of(message)))


def named_content(topic: str) -> str:
    """Return "depth", "light" or "other" by the last part of the name that tells, or else ""."""
    parts = reversed(topic.lower().split("/"))
    return next((kind for p in parts for kind, words in _NAMES.items() if re.search(words, p)), "")


def shows_light(message: Any) -> bool:
    """Return whether the message's encoding is one that only pictures have."""
    if (encoding := encoding_of(message)) in _DEPTH_OR_GREY:
        return False
    if is_compressed(message):
        return "compressedDepth" not in message.format
    return encoding in PACKED or encoding in SEMI_PLANAR


def may_show_light(message: Any, topic: str) -> bool:
    """Return whether the message is a picture, or in 16UC1 or 32FC1 with no sign of being depth."""
    if encoding_of(message) not in _DEPTH_OR_GREY:
        return shows_light(message)
    if named_content(topic) not in ("light", ""):
        return False
    if is_compressed(message):
        return "compressedDepth" not in message.format
    if encoding_of(message) == "16uc1":
        return True
    values = raw_values(message, "f4")
    return bool(np.isfinite(values).all() and values.mean() > MAX_RANGE)


def raw_values(message: Any, dtype: str, channels: int = 1) -> Any:
    """Return an Image's rows (height, width * channels) of a NumPy type, without their padding."""
    row_bytes = message.width * channels * int(dtype[1:])
    rows = plane(message, 0, message.height, row_bytes, message.step)
    return rows.view(f"{'>' if message.is_bigendian else '<'}{dtype}")


def plane(message: Any, start: int, rows: int, row_bytes: int, step: int) -> Any:
    """Return the bytes (rows, row_bytes) that lie `step` apart in an Image, from `start` on."""
    data = np.frombuffer(message.data, np.uint8)[start:]
    if not (rows and 0 < row_bytes <= step and rows * step <= len(data)):
        raise malformed(message)
    return np.array(data[: rows * step].reshape(rows, step)[:, :row_bytes])


def malformed(message: Any) -> InputError:
    """Return the error for an Image whose size, step and data do not fit its encoding."""
    return InputError(
        f"A {message.width}x{message.height} {message.encoding} image has "
        f"{len(message.data)} bytes in rows of {message.step}",
        CHECK_DRIVER,
    )
