"""Image messages and files as 8-bit grey or BGR arrays.

Messages are read by their fields, so those of rclpy and those from a bag are treated alike.
"""

import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from statrec_ros.arrays import Image
from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import MAX_PIXELS
from statrec_ros.io.files import write_atomically

# An encoding without its bit depth: its channels, and its conversion to grey or BGR.
# OpenCV names a Bayer pattern after its second row, from the second column.
_LAYOUTS: dict[str, tuple[int, int | None]] = {
    "mono": (1, None),
    "bgr": (3, None),
    "rgb": (3, cv2.COLOR_RGB2BGR),
    "bgra": (4, cv2.COLOR_BGRA2BGR),
    "rgba": (4, cv2.COLOR_RGBA2BGR),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2BGR),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2BGR),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2BGR),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2BGR),
    "uyvy": (2, cv2.COLOR_YUV2BGR_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2BGR_YUYV),
}
_SYNONYMS = {
    "8uc1": "mono8",
    "8uc3": "bgr8",
    "8uc4": "bgra8",
    "uyvy": "uyvy8",
    "yuyv": "yuyv8",
    "yuv422": "uyvy8",
    "yuv422_yuy2": "yuyv8",
}
_GREY_OR_BGR = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
_CHECK_DRIVER = "Check the camera's driver."


def _layout_of(encoding: str) -> tuple[int, int, int | None] | None:
    """A camera encoding's bytes a value, channels and conversion. None for others, as of depth."""
    name = _SYNONYMS.get(encoding.lower(), encoding.lower())
    match = re.fullmatch(f"({'|'.join(_LAYOUTS)})(8|16)", name)
    return (int(match[2]) // 8, *_LAYOUTS[match[1]]) if match else None


def shows_light(message: Any) -> bool:
    """Whether an Image or CompressedImage is a picture, and not a depth map or the like."""
    if hasattr(message, "format"):
        return not re.search("compressedDepth|^16UC1|^32FC1", message.format)
    return _layout_of(message.encoding) is not None


def decode_image(message: Any) -> Image:
    """The picture in an Image or a CompressedImage."""
    compressed = hasattr(message, "format")
    if not shows_light(message):
        raise InputError(
            f"The image's encoding is '{message.format if compressed else message.encoding}'",
            "Use a camera's topic in mono, rgb, bgr, Bayer or YUV 4:2:2.",
        )
    try:
        return _decode_compressed(message) if compressed else _decode_raw(message)
    except cv2.error as error:
        raise InputError(f"The image cannot be decoded: {error.err}", _CHECK_DRIVER) from error


def read_image(path: Path) -> Image:
    """The picture in a file."""
    image = cv2.imread(str(path), _GREY_OR_BGR) if path.is_file() else None
    if image is None:
        raise InputError(f"{path} is missing or is no image", "Restore the file.")
    _check(image)
    return _eight_bits(image)


def write_image(path: Path, image: Image) -> None:
    """Write a PNG file atomically."""
    write_atomically(path, cv2.imencode(".png", image)[1].tobytes())


def raw_values(message: Any, kind: str, channels: int = 1) -> Any:
    """An Image's rows (height, width * channels) of this NumPy type, without their padding."""
    height, width, step = message.height, message.width, message.step
    data, row_bytes = np.frombuffer(message.data, np.uint8), width * channels * int(kind[1:])
    whole = channels != 2 or width % 2 == 0  # YUV 4:2:2 comes in pairs of pixels
    if not (whole and height and 0 < row_bytes <= step and height * step <= len(data)):
        raise InputError(
            f"A {width}x{height} {message.encoding} image has {len(data)} bytes in rows of {step}",
            _CHECK_DRIVER,
        )
    rows = np.array(data[: height * step].reshape(height, step)[:, :row_bytes])
    return rows.view(f"{'>' if message.is_bigendian else '<'}{kind}")


def _decode_raw(message: Any) -> Image:
    layout = _layout_of(message.encoding)
    assert layout
    size, channels, conversion = layout
    values = raw_values(message, f"u{size}", channels)
    image = _eight_bits(values if channels == 1 else values.reshape(len(values), -1, channels))
    return image if conversion is None else cv2.cvtColor(image, conversion)


def _decode_compressed(message: Any) -> Image:
    decoded = cv2.imdecode(np.frombuffer(message.data, np.uint8), _GREY_OR_BGR)
    if decoded is None:
        raise InputError(f"The image in format '{message.format}' is damaged", _CHECK_DRIVER)
    _check(decoded)
    image = _eight_bits(decoded)
    # The format reads "ORIGINAL; CODEC compressed STORED". A mosaic is stored as it was.
    original, stored = message.format.partition(";")[0], message.format.rpartition(" ")[2]
    layout = _layout_of(original if original.startswith("bayer") and image.ndim == 2 else stored)
    if layout and layout[2] is not None and layout[1] == np.atleast_3d(image).shape[2]:
        return cv2.cvtColor(image, layout[2])
    return image


def _check(decoded: Image) -> None:
    height, width = decoded.shape[:2]
    if height * width > MAX_PIXELS or decoded.dtype not in (np.uint8, np.uint16):
        raise InputError(
            f"The image has {width}x{height} pixels of {decoded.dtype}",
            f"Use up to {MAX_PIXELS // 10**6} megapixels of 8 or 16 bits.",
        )


def _eight_bits(image: Image) -> Image:
    """Sensors put 10, 12 or 14 bits into 16 without saying so; the brightest value tells."""
    if image.itemsize == 1:
        return image
    bits = next((bits for bits in (10, 12, 14) if image.max() < 2**bits), 16)
    return (image // 2 ** (bits - 8)).astype(np.uint8)
