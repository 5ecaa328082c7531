"""What a message's header, topic and encoding say, before any of its pixels are decoded."""

import re
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

import cv2
import numpy as np
from PIL.BmpImagePlugin import BmpImageFile
from PIL.Image import DecompressionBombError
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from statrec_ros.arrays import Image
from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import MAX_PIXELS
from statrec_ros.geometry.transform_buffer import TransformBuffer

CHECK_DRIVER = "Check the camera's driver."
_FEWER_PIXELS = f"Use up to {MAX_PIXELS // 10**6} megapixels."
MAX_RANGE = 20.0  # m; no cell is deeper, so 32FC1 values above this are gray levels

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

SEMI_PLANAR = ("nv12", "nv21", "nv24")
_DEPTH_OR_GRAY = ("16uc1", "32fc1")

_OTHER_CODECS = re.compile(
    r"h\.?26[456]|x26[45]|hevc|\bavc|\bav1|\bvp[89]|theora|ffmpeg|\bmpeg|zstd|zlib|lz4", re.I
)
_NAMES = {
    "depth": r"depth(?!ai|_?cam|_?sensor)|range|distance",
    "other": r"confidence|disparity",
    "light": r"(?<![a-z])ir(?![a-z])|infra|mono|gr[ae]y|intensity|amplitude|texture|thermal",
}

BIT_DEPTHS = (8, 10, 12, 14, 16)
# Brighter values are outliers unless they fill this share of a row, in this share of the rows.
# Hot pixels, dead columns and rows of embedded metadata do not. A part of 13 x 10 px in VGA does.
MIN_EXTENT = 0.02
INVALID_VALUE = 0xFFFF  # how time-of-flight cameras mark saturated pixels, whatever their bit depth
WINDOW = 30  # images: a second of a usual camera's
BLINDING = 4  # unused bits, which leave an image 16 gray levels

# Pillow's `open` would put its own, process-wide limit first, and not tell the size.
_FORMATS = (JpegImageFile, PngImageFile, TiffImageFile, BmpImageFile, PpmImageFile, WebPImageFile)


def stamp_of(message: Any) -> int:
    """The header's stamp in nanoseconds."""
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def frame_of(message: Any) -> str:
    """The header's frame, without ROS 1's leading slash."""
    return str(message.header.frame_id).lstrip("/")


def is_rectified(choice: str, topic: str) -> bool:
    """What the `rectified` setting means for images on that topic."""
    return bool(re.search(r"(^|[/_])rect", topic)) if choice == "auto" else choice == "true"


def add_transform(buffer: TransformBuffer, stamped: Any, static: bool) -> None:
    """Put a TransformStamped into the buffer."""
    p, q = stamped.transform.translation, stamped.transform.rotation
    parent, child = stamped.header.frame_id, stamped.child_frame_id
    buffer.add(parent, child, stamp_of(stamped), (p.x, p.y, p.z), (q.x, q.y, q.z, q.w), static)


class Layout(NamedTuple):
    """A packed encoding's NumPy type and channels, and OpenCV's conversion to gray or BGR."""

    dtype: str
    channels: int
    conversion: int | None = None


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
    if (encoding := encoding_of(message)) in _DEPTH_OR_GRAY:
        return False
    if is_compressed(message):
        return "compressedDepth" not in message.format
    return encoding in PACKED or encoding in SEMI_PLANAR


def may_show_light(message: Any, topic: str) -> bool:
    """Return whether the message is a picture, or in 16UC1 or 32FC1 with no sign of being depth."""
    if encoding_of(message) not in _DEPTH_OR_GRAY:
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


def bits_used(values: Image) -> int:
    """Return the least usual bit depth that holds an image's values, outliers excepted."""
    rows, brightest = values.reshape(len(values), -1), values.max()
    for bits in BIT_DEPTHS[:-1]:
        if brightest < 2**bits:
            return bits
        beyond = np.count_nonzero((rows >= 2**bits) & (rows != INVALID_VALUE), axis=1)
        if np.mean(beyond > MIN_EXTENT * rows.shape[1]) <= MIN_EXTENT:
            return bits
    return BIT_DEPTHS[-1]


class BitDepth:
    """Scales one camera's images to 8 bits, so that equal light gives equal values in all of them.

    The first image sets the depth, and two in a window that need more raise it. It falls only
    after a whole window of images that it has left black, as when the camera is reconfigured.
    """

    def __init__(self) -> None:
        self._bits = 0
        self._recent: list[int] = []

    def to_eight_bits(self, values: Image) -> Image:
        """Return the next image in 8 bits. Outliers become white."""
        if values.itemsize == 1:
            return values
        needed = bits_used(values)
        recent = self._recent = [*self._recent, needed][-WINDOW:]
        if len(recent) == WINDOW and max(recent) <= self._bits - BLINDING:
            self._bits = 0
        self._bits = max(self._bits, min(sorted(recent)[-2:]))
        return np.minimum(values >> (max(self._bits, needed) - 8), 255).astype(np.uint8)


def require_pixel_limit(width: int, height: int, name: str = "The image") -> None:
    """Refuse a size whose frame and maps would take too much memory."""
    if width * height > MAX_PIXELS:
        raise InputError(f"{name} has {width}x{height} pixels", _FEWER_PIXELS)


def check_header(file: BinaryIO, name: str = "The image") -> bool:
    """Return whether a file's header is that of a supported image, and refuse one too large."""
    for image_format in _FORMATS:
        file.seek(0)
        with suppress(SyntaxError, OSError, ValueError):  # of another format, or damaged
            try:
                require_pixel_limit(*image_format(file).size, name)
            except DecompressionBombError as error:  # Pillow's own limit is far above ours
                raise InputError(f"{name} has too many pixels", _FEWER_PIXELS) from error
            return True
    return False
