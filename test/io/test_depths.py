import json
import struct
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statrec_ros.errors import InputError
from statrec_ros.io.bop import Scene
from statrec_ros.io.images import decode_depth
from statrec_ros.io.views import ViewsFolder
from statrec_ros.simulation.cell import depth_image, teaching_views
from statrec_ros.simulation.solids import ELBOW

METRES = np.array([[0.5, np.nan, 1.25], [np.nan, 65.535, 0.001]])
MILLIMETRES = [[500, 0, 1250], [0, 65535, 1]]
FLOATS = [[0.5, np.nan, 1.25], [0, 65.535, 0.001]]


@given(st.sampled_from([("16UC1", "u2"), ("32FC1", "f4")]), st.booleans(), st.integers(0, 5))
def test_both_encodings_give_meters_in_any_byte_order_and_padding(encoding, big, padding):
    name, kind = encoding
    values = np.array(MILLIMETRES if kind == "u2" else FLOATS, f"{'<>'[big]}{kind}")
    rows = np.pad(values.view(np.uint8), ((0, 0), (0, padding)))
    fields = {"encoding": name, "is_bigendian": big, "step": rows.shape[1], "data": rows.ravel()}
    depth = decode_depth(replace(depth_image(METRES), **fields))
    assert depth == pytest.approx(METRES, nan_ok=True)


def compressed(label, values, *quantization):
    png = cv2.imencode(".png", np.array(values, np.uint16))[1].tobytes()
    return SimpleNamespace(format=label, data=struct.pack("<iff", 0, *quantization) + png)


def test_compressed_depth_holds_millimeters_or_quantized_inverse_meters():
    whole = compressed("16UC1; compressedDepth", MILLIMETRES, np.nan, np.nan)
    assert decode_depth(whole) == pytest.approx(METRES, nan_ok=True)
    a, b = 10100, -1009  # image_transport's defaults, up to 10 m
    inverse = compressed("32FC1; compressedDepth png", [[a / 0.5 + b, 0, a / 1.25 + b]], a, b)
    assert decode_depth(inverse) == pytest.approx(METRES[:1], nan_ok=True)
    for data in (b"", whole.data[:40], bytes(60)):
        with pytest.raises(InputError, match="format to png"):
            decode_depth(SimpleNamespace(format="16UC1; compressedDepth rvl", data=data))


@pytest.mark.parametrize(
    ("fields", "cause"), [({"encoding": "mono8"}, "16UC1"), ({"data": b"1234"}, "4 bytes")]
)
def test_other_images_are_refused(fields, cause):
    with pytest.raises(InputError, match=cause):
        decode_depth(replace(depth_image(METRES), **fields))


def test_a_scenes_depth_is_scaled_and_may_be_missing_or_damaged(tmp_path):
    entry = {"cam_K": [9, 0, 1, 0, 9, 1, 0, 0, 1], "depth_scale": 0.1}
    (tmp_path / "scene_camera.json").write_text(json.dumps(dict.fromkeys("012", entry)))
    for folder in ("gray", "depth"):
        (tmp_path / folder).mkdir()
    for number in range(3):
        cv2.imwrite(str(tmp_path / f"gray/{number}.png"), np.zeros((2, 3), np.uint8))
    cv2.imwrite(str(tmp_path / "depth/0.png"), np.array(MILLIMETRES, np.uint16))
    (tmp_path / "depth/1.png").write_text("cut off")
    whole, damaged, missing = Scene(tmp_path)
    assert whole.depth == pytest.approx(METRES / 10, nan_ok=True)
    assert damaged.depth is None and "no depth map" in damaged.depth_fault
    assert missing.depth is None and not missing.depth_fault


def test_a_views_depth_is_stored_and_removed_with_it(tmp_path):
    (view,), folder = teaching_views(ELBOW, 1, with_depth=True), ViewsFolder(tmp_path)
    folder.add(replace(view, depth=None))
    folder.add(view)
    without, with_it = folder.views()
    assert without.depth is None and np.array_equal(with_it.depth, view.depth, equal_nan=True)
    folder.remove_last()
    assert sorted(file.name for file in tmp_path.iterdir()) == ["000000.json", "000000.png"]
