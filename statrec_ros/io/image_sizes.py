"""The limit on an image's size, checked before any of its pixels are decoded."""

from contextlib import suppress
from typing import BinaryIO

from PIL.BmpImagePlugin import BmpImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import MAX_PIXELS

# Pillow's `open` would put its own, process-wide limit first, and not tell the size.
_FORMATS = (JpegImageFile, PngImageFile, TiffImageFile, BmpImageFile, PpmImageFile, WebPImageFile)


def require_pixel_limit(width: int, height: int, name: str = "The image") -> None:
    """Refuse a size whose frame and maps would take too much memory."""
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{name} has {width}x{height} pixels", f"Use up to {MAX_PIXELS // 10**6} megapixels."
        )


def check_header(file: BinaryIO, name: str = "The image") -> bool:
    """Return whether a file's header is that of a supported image, and refuse one too large."""
    for image_format in _FORMATS:
        file.seek(0)
        with suppress(SyntaxError, OSError, ValueError):  # of another format, or damaged
            require_pixel_limit(*image_format(file).size, name)
            return True
    return False
