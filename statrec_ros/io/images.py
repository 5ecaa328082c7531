"""Image messages and files as 8-bit gray or BGR arrays, and depth as meters with NaN for holes.

Messages are read by their fields, so those of rclpy and those from a bag are treated alike.
"""

import re
import struct
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError
from statrec_ros.io.files import write_atomically
from statrec_ros.io.messages import (
    CHECK_DRIVER,
    PACKED,
    SEMI_PLANAR,
    BitDepth,
    check_header,
    encoding_of,
    is_compressed,
    label_of,
    malformed,
    may_show_light,
    needs_other_codec,
    plane,
    raw_values,
    require_pixel_limit,
)

REPUBLISH = (
    "Use the camera's raw topic or its JPEG or PNG one, "
    "or decode this one with image_transport's republish."
)
_GRAY_OR_BGR = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
_STILL_FORMAT = re.compile(r"jpe?g|png|tif|bmp|webp|^\s*$", re.I)
# ITU-R BT.601 with Y from 16 to 235, as in OpenCV's conversions of the subsampled layouts.
_BGR_FROM_YUV = np.array([[1.164, 2.018, 0], [1.164, -0.391, -0.813], [1.164, 0, 1.596]])
_YUV_BLACK = (16, 128, 128)

MILLIMETER = 0.001
_ENCODINGS = {"16UC1": ("u2", MILLIMETER), "32FC1": ("f4", 1.0)}
_DEPTH_HEADER = struct.Struct("<iff")  # of compressedDepth: a format, and the quantization


class ImageDecoder:
    """Decodes the messages or files of one camera, with one brightness scale for all of them.

    The name of its `topic`, if it has one, tells a depth map in 16UC1 from a picture.
    """

    def __init__(self, topic: str = "") -> None:
        self._topic, self._bit_depth = topic, BitDepth()

    def decode(self, message: Any) -> Image:
        """Return the picture in an Image or a CompressedImage."""
        require_picture(message, self._topic)
        try:
            return self._compressed(message) if is_compressed(message) else self._raw(message)
        except cv2.error as error:
            raise InputError(f"The image cannot be decoded: {error.err}", CHECK_DRIVER) from error

    def read(self, path: Path) -> Image:
        """Return the picture in a file."""
        image = read_pixels(path, _GRAY_OR_BGR)
        if image is None:
            raise InputError(f"{path} is missing or is no image", "Restore the file.")
        return self._eight_bits(image)

    def _raw(self, message: Any) -> Image:
        require_pixel_limit(message.width, message.height)
        if (encoding := encoding_of(message)) in SEMI_PLANAR:
            return _from_nv24(message) if encoding == "nv24" else _from_yuv420(message)
        dtype, channels, conversion = PACKED[encoding]
        if channels == 2 and message.width % 2:  # YUV 4:2:2 comes in pairs of pixels
            raise malformed(message)
        values = raw_values(message, dtype, channels)
        if dtype == "f4":
            values = values.clip(0, 0xFFFF).astype(np.uint16)
        image = self._bit_depth.to_eight_bits(values)
        image = image if channels == 1 else image.reshape(len(image), -1, channels)
        return image if conversion is None else cv2.cvtColor(image, conversion)

    def _compressed(self, message: Any) -> Image:
        data = np.frombuffer(message.data, np.uint8)
        decoded = cv2.imdecode(data, _GRAY_OR_BGR) if check_header(BytesIO(data.data)) else None
        if decoded is None and _STILL_FORMAT.search(message.format):
            raise InputError(
                f"The image in format '{message.format}' is damaged and cannot be decoded",
                CHECK_DRIVER,
            )
        if decoded is None:
            raise _unsupported(message.format)
        image = self._eight_bits(decoded)
        # The format reads "ORIGINAL; CODEC compressed STORED". A mosaic is stored as it was.
        original, stored = encoding_of(message), message.format.rpartition(" ")[2].lower()
        layout = PACKED.get(
            original if original.startswith("bayer") and image.ndim == 2 else stored
        )
        if not layout or layout.conversion is None:
            return image
        fits = layout.channels == np.atleast_3d(image).shape[2]
        return cv2.cvtColor(image, layout.conversion) if fits else image

    def _eight_bits(self, decoded: Image) -> Image:
        if decoded.dtype not in (np.uint8, np.uint16):
            raise InputError(f"The image has pixels of {decoded.dtype}", "Use 8 or 16 bits.")
        return self._bit_depth.to_eight_bits(decoded)


def decode_image(message: Any) -> Image:
    """Return the picture in a single message. A stream needs an `ImageDecoder`."""
    return ImageDecoder().decode(message)


def read_image(path: Path) -> Image:
    """Return the picture in a single file. A sequence needs an `ImageDecoder`."""
    return ImageDecoder().read(path)


def read_pixels(path: Path, flags: int) -> Image | None:
    """Return what `cv2.imread` does, once the header has shown a size within the limit."""
    with suppress(OSError), path.open("rb") as file:
        return cv2.imread(str(path), flags) if check_header(file, str(path)) else None
    return None


def write_image(path: Path, image: Image) -> None:
    """Write a PNG file atomically."""
    write_atomically(path, cv2.imencode(".png", image)[1].tobytes())


def require_picture(message: Any, topic: str = "") -> None:
    """Refuse a message of a video stream, a depth map, or one in an unknown encoding."""
    label = label_of(message)
    if needs_other_codec(message):
        raise _unsupported(label)
    if may_show_light(message, topic):
        return
    depth = re.search("16UC1|32FC1|compressedDepth", label, re.I)
    raise InputError(
        f"{topic or 'The topic'} holds depth or other measurements in '{label}', not pictures"
        if depth
        else f"The image's encoding is '{label}'",
        "Use a camera's topic in mono, rgb, bgr, Bayer or YUV.",
    )


def _unsupported(label: str) -> InputError:
    return InputError(f"The images are in the format '{label}', which is not supported", REPUBLISH)


def _from_yuv420(message: Any) -> Image:
    """Convert NV12 or NV21, whose Y plane is followed by half as many rows of U and V."""
    if message.width % 2 or message.height % 2:
        raise malformed(message)
    step = _luma_step(message, 1.5)
    planes = plane(message, 0, message.height * 3 // 2, message.width, step)
    nv12 = encoding_of(message) == "nv12"
    return cv2.cvtColor(planes, cv2.COLOR_YUV2BGR_NV12 if nv12 else cv2.COLOR_YUV2BGR_NV21)


def _from_nv24(message: Any) -> Image:
    """Convert NV24, whose Y plane is followed by rows of U and V that are twice as long."""
    height, width, step = message.height, message.width, _luma_step(message, 3)
    luma = plane(message, 0, height, width, step)
    chroma = plane(message, height * step, height, 2 * width, 2 * step)
    yuv = np.dstack([luma, chroma.reshape(height, width, 2)])
    return cv2.transform(yuv, np.c_[_BGR_FROM_YUV, -_BGR_FROM_YUV @ _YUV_BLACK])


def _luma_step(message: Any, bytes_per_pixel: float) -> int:
    """Return the Y plane's step. Some drivers give the data's size over the height instead."""
    spread = message.step * message.height == len(message.data)
    return int(message.step / bytes_per_pixel if spread else message.step)


def shows_depth(message: Any) -> bool:
    """Whether an Image or a CompressedImage is a depth map."""
    if is_compressed(message) and "compressedDepth" not in message.format:
        return False
    return encoding_of(message).upper() in _ENCODINGS


def decode_depth(message: Any) -> Floats:
    """The depth map in an Image, or in a CompressedImage of the transport compressedDepth."""
    if not shows_depth(message):
        raise InputError(
            f"The depth's encoding is '{label_of(message)}'",
            "Use 16UC1 in millimeters, or 32FC1 in meters, raw or as compressedDepth.",
        )
    kind, unit = _ENCODINGS[encoding_of(message).upper()]
    if is_compressed(message):
        return _meters(_decompressed_depth(message, inverted=kind == "f4"), unit)
    require_pixel_limit(message.width, message.height, "The depth")
    return _meters(raw_values(message, kind), unit)


def _decompressed_depth(message: Any, inverted: bool) -> Any:
    """A header and a PNG. That holds millimeters, or else meters as `a / depth + b`."""
    data = np.frombuffer(message.data, np.uint8)
    png = data[_DEPTH_HEADER.size :]
    is_image = check_header(BytesIO(png.data), "The depth")
    values = cv2.imdecode(png, cv2.IMREAD_UNCHANGED) if is_image else None
    if values is None or values.ndim != 2 or values.dtype != np.uint16:
        raise InputError(
            f"The depth in the format '{message.format}' cannot be decoded",
            "Set its publisher's compressedDepth format to png, or use the raw topic.",
        )
    if not inverted:
        return values
    _, a, b = _DEPTH_HEADER.unpack_from(data.data)
    with np.errstate(all="ignore"):
        return np.where(values > 0, a / (values.astype(np.float32) - b), 0)


def read_depth(path: Path, unit: float = 1.0) -> Floats:
    """The depth map in a file that counts in this many meters."""
    values = read_pixels(path, cv2.IMREAD_UNCHANGED)
    if values is None or values.ndim != 2 or values.itemsize == 1:
        raise InputError(f"{path} is no depth map of 16 or 32 bits", "Restore or remove the file.")
    return _meters(values, unit)


def _meters(values: Any, unit: float) -> Floats:
    depth = values.astype(np.float32) * np.float32(unit)
    return np.where((depth > 0) & (depth < np.inf), depth, np.float32(np.nan))
