from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statrec_ros.errors import InputError
from statrec_ros.io.images import decode_image

COLOUR = {"b": 40, "g": 120, "r": 220, "a": 255}
BGR = [40, 120, 220]


def raw(values, encoding, padding=0):
    height, width = values.shape[:2]
    rows = np.pad(np.frombuffer(values.tobytes(), "u1").reshape(height, -1), ((0, 0), (0, padding)))
    layout = {"height": height, "width": width, "step": rows.shape[1], "data": rows.tobytes()}
    return SimpleNamespace(encoding=encoding, is_bigendian=values.dtype.byteorder == ">", **layout)


def compressed(image, text):
    return SimpleNamespace(format=text, data=cv2.imencode(".png", image)[1].tobytes())


def mosaic(order):
    return np.tile(np.array([COLOUR[c] for c in order], "u1").reshape(2, 2), (4, 4))


@given(
    st.sampled_from(["g", "bgr", "rgb", "bgra", "rgba"]),
    st.sampled_from(["u1", "<u2", ">u2"]),
    st.tuples(st.integers(1, 9), st.integers(1, 9)),
    st.integers(0, 5),
)
def test_any_order_depth_size_and_padding_gives_the_same_picture(order, dtype, shape, padding):
    bgra = np.random.default_rng(0).integers(64, 256, (*shape, 4))
    bits = 8 * np.dtype(dtype).itemsize
    values = (bgra[..., ["bgra".index(c) for c in order]] << (bits - 8)).astype(dtype)
    decoded = decode_image(raw(values, f"{'mono' if order == 'g' else order}{bits}", padding))
    assert decoded.dtype == np.uint8
    assert np.array_equal(decoded, bgra[..., 1] if order == "g" else bgra[..., :3])


def test_twelve_bits_in_mono16_keep_their_range():
    assert decode_image(raw(np.array([[0, 2048, 4095]], "u2"), "mono16")).tolist() == [
        [0, 128, 255]
    ]


@pytest.mark.parametrize("order", ["rggb", "bggr", "gbrg", "grbg"])
def test_bayer_orders(order):
    assert decode_image(raw(mosaic(order), f"bayer_{order}8"))[4, 4].tolist() == BGR
    packed = compressed(mosaic(order), f"bayer_{order}8; png compressed ")
    assert decode_image(packed)[4, 4].tolist() == BGR


@pytest.mark.parametrize(("encoding", "order"), [("yuv422", "uyvy"), ("yuv422_yuy2", "yuyv")])
def test_yuv_orders(encoding, order):
    red = {"y": 81, "u": 90, "v": 240}
    values = np.array([red[c] for c in order], "u1").reshape(1, 2, 2)
    assert decode_image(raw(values, encoding))[0, 0] == pytest.approx([0, 0, 255], abs=2)


@pytest.mark.parametrize("text", ["", "png", "jpg", "rgb8; png compressed bgr8", "rgb8; png"])
def test_compressed_images_are_bgr_whatever_they_were(text):
    assert decode_image(compressed(np.full((2, 2, 3), BGR, "u1"), text))[0, 0].tolist() == BGR


def test_what_is_no_picture_is_refused():
    cut = raw(np.zeros((4, 4), "u1"), "mono8")
    cut.data = cut.data[:-1]
    for message, cause in [
        (cut, "15 bytes"),
        (raw(np.zeros((4, 4), "f4"), "32FC1"), "32FC1"),
        (raw(np.zeros((3, 3, 2), "u1"), "yuv422"), "3x3 yuv422"),
        (SimpleNamespace(format="jpeg", data=b"not a jpeg"), "damaged"),
        (SimpleNamespace(format="jpeg", data=b""), "cannot be decoded"),
        (SimpleNamespace(format="16UC1; compressedDepth", data=b""), "compressedDepth"),
    ]:
        with pytest.raises(InputError, match=cause):
            decode_image(message)
