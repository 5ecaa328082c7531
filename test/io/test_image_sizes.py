"""The large images here have no pixels, so only their headers can have told their sizes."""

import struct
import zlib
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from statrec_ros.errors import InputError
from statrec_ros.io.images import decode_image, read_depth, read_image
from statrec_ros.io.sequences import IMAGE_SUFFIXES, Video

SIDE, HUGE = 77, 32000


def huge(suffix):
    data = cv2.imencode(suffix, np.zeros((SIDE, SIDE), "u1"))[1].tobytes()
    if suffix == ".pgm":
        return data.replace(b"77", b"32000")
    side = {".png": ">I", ".jpg": ">H", ".bmp": "<I", ".tif": "<H"}[suffix]
    data = data.replace(struct.pack(side, SIDE), struct.pack(side, HUGE))
    if suffix == ".png":
        return data[:29] + struct.pack(">I", zlib.crc32(data[12:29])) + data[33:]
    return data


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".pgm"])
def test_a_huge_image_is_refused_by_its_header(tmp_path, suffix):
    (path := tmp_path / f"huge{suffix}").write_bytes(huge(suffix))
    message = SimpleNamespace(format="", data=huge(suffix))
    for read, source in (read_image, path), (read_depth, path), (decode_image, message):
        with pytest.raises(InputError, match=r"(32000x32000|too many) pixels.*25 megapixels"):
            read(source)


@pytest.mark.parametrize("suffix", IMAGE_SUFFIXES)
@pytest.mark.parametrize("bits", [8, 16])
def test_an_ordinary_image_passes(tmp_path, suffix, bits):
    bits = 8 if suffix in (".jpg", ".jpeg", ".bmp", ".webp") else bits
    values = np.full((8, 8, 1 if suffix == ".pgm" else 3), 200 << (bits - 8), f"u{bits // 8}")
    cv2.imwrite(str(path := tmp_path / f"image{suffix}"), values)
    assert np.all(read_image(path) == 200)


def test_a_video_is_refused_before_its_first_frame(tmp_path, monkeypatch):
    codec, path = cv2.VideoWriter.fourcc(*"MJPG"), tmp_path / "film.avi"
    writer = cv2.VideoWriter(str(path), codec, 10, (64, 48))
    writer.write(np.zeros((48, 64, 3), "u1"))
    writer.release()
    monkeypatch.setattr("statrec_ros.io.messages.MAX_PIXELS", 64 * 48 - 1)
    with pytest.raises(InputError, match=r"film\.avi has 64x48 pixels"):
        Video(path)
