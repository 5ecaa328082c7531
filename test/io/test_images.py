from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statrec_ros.errors import InputError
from statrec_ros.io.images import ImageDecoder, decode_image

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


@pytest.mark.parametrize(
    ("encoding", "order"),
    [("yuv422", "uyvy"), ("uyvy", "uyvy"), ("yuv422_yuy2", "yuyv"), ("yuyv", "yuyv")],
)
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
        (raw(np.full((4, 4), 0.6, "f4"), "32FC1"), "holds depth"),
        (raw(np.array([[600, np.nan]], "f4"), "32FC1"), "holds depth"),
        (raw(np.zeros((4, 4), "i2"), "16SC1"), "encoding is '16SC1'"),
        (raw(np.zeros((4, 4), "u1"), "nv12"), "4x4 nv12 image has 16 bytes"),
        (raw(np.zeros((4, 4, 2), "u1"), "nv24"), "4x4 nv24 image has 32 bytes"),
        (raw(np.zeros((3, 3, 2), "u1"), "yuv422"), "3x3 yuv422"),
        (SimpleNamespace(format="jpeg", data=b"not a jpeg"), "damaged"),
        (SimpleNamespace(format="jpeg", data=b""), "cannot be decoded"),
        (SimpleNamespace(format="16UC1; compressedDepth", data=b""), "compressedDepth"),
    ]:
        with pytest.raises(InputError, match=cause):
            decode_image(message)


# BT.601's color bars, as Y, U, V and B, G, R. cv_bridge converts with the same constants.
BARS = [
    ((16, 128, 128), (0, 0, 0)),
    ((235, 128, 128), (255, 255, 255)),
    ((81, 90, 240), (0, 0, 255)),
    ((145, 54, 34), (0, 255, 0)),
    ((41, 240, 110), (255, 0, 0)),
    ((210, 16, 146), (0, 255, 255)),
]


@pytest.mark.parametrize("encoding", ["nv12", "nv21", "nv24"])
@pytest.mark.parametrize("padding", [0, 6])
@pytest.mark.parametrize("step_covers_all_planes", [False, True])
def test_semi_planar_yuv(encoding, padding, step_covers_all_planes):
    yuv, bgr = (
        np.array(side, "u1").reshape(2, 3, 3).repeat(2, 0).repeat(2, 1)
        for side in zip(*BARS, strict=True)
    )
    chroma = {"nv12": yuv[::2, ::2, 1:], "nv21": yuv[::2, ::2, :0:-1], "nv24": yuv[..., 1:]}
    message = raw(yuv[..., 0], encoding, padding)
    message.data += raw(chroma[encoding], "", padding * (2 if encoding == "nv24" else 1)).data
    if step_covers_all_planes:
        message.step = len(message.data) // message.height
    assert decode_image(message) == pytest.approx(bgr.astype(int), abs=2)


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize(("name", "dtype", "gain"), [("8UC", "u1", 1), ("16UC", "u2", 16)])
def test_opencvs_types_are_gray_or_bgr(channels, name, dtype, gain):
    values = np.full((2, 2, channels), [220, 120, 40, 255][:channels], dtype) * gain
    decoded = decode_image(raw(values, f"{name}{channels}"))
    assert np.ravel(decoded[0, 0]).tolist() == [220, 120, 40][:channels]


def test_gray_levels_may_come_as_floats_or_as_a_16_bit_png():
    values = np.array([[0, 512, 1023]], "u2")
    for message in raw(values.astype("f4"), "32FC1"), compressed(values, "16UC1; png compressed "):
        assert decode_image(message).tolist() == [[0, 128, 255]]


@pytest.mark.parametrize(
    "topic", ["/wrist/image_raw", "/depth_camera/image", "/depth/ir/image", "/depthai/left/image"]
)
def test_16uc1_is_a_picture(topic):
    assert ImageDecoder(topic).decode(raw(np.array([[3200]], "u2"), "16UC1")) == 200


@pytest.mark.parametrize("topic", ["/depth", "/ir/depth/image", "/aligned_depth_to_infra1/image"])
def test_16uc1_on_a_depth_topic_is_not(topic):
    with pytest.raises(InputError, match=f"{topic} holds depth"):
        ImageDecoder(topic).decode(raw(np.array([[3200]], "u2"), "16UC1"))


@pytest.mark.parametrize("text", ["h264", "H.265", "hevc_nvenc", "bgr8; theora", "zstd", "qoi"])
def test_another_codec_is_named_and_not_called_damaged(text):
    with pytest.raises(InputError, match=f"'{text}', which is not supported.*republish"):
        decode_image(SimpleNamespace(format=text, data=bytes([0, 0, 0, 1, 0x67]) + bytes(99)))
