from dataclasses import replace

import cv2
import numpy as np
import pytest

from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Camera
from statrec_ros.io.calibration import read_calibration

CAMERA = Camera(640, 480, 600.0, 610.0, 322.0, 236.0, (-0.1, 2e-05, 0.0, 0.0))
TEXT = """\
image_width: 640
image_height: 480
camera_name: Kamera über dem Tisch
camera_matrix:
  rows: 3
  cols: 3
  data: [600, 0., 322,
         0, 6.1e2, 236.0, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 4, data: [-.1, 2e-5, 0, 0]}
projection_matrix: {rows: 3, cols: 4, data: [550, 0, 300, -33, 0, 550, 250, 0, 0, 0, 1, 0]}
"""


@pytest.fixture
def read(tmp_path):
    def calibration(content, rectified=False):
        (tmp_path / "c.yaml").write_bytes(content)
        return read_calibration(tmp_path / "c.yaml", rectified)

    return calibration


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_as_people_save_it(read, encoding, newline):
    assert read(TEXT.replace("\n", newline).encode(encoding)).camera == CAMERA


def test_the_rectified_half_stays_in_the_cameras_own_frame(read):
    found = read(TEXT.encode(), rectified=True)
    assert found.camera == Camera(640, 480, 550, 550, 300, 250) and not found.optical_from_camera


def test_as_opencv_writes_it(tmp_path):
    storage = cv2.FileStorage(str(tmp_path / "c.yml"), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.write("camera_matrix", CAMERA.matrix)
    storage.write("distortion_coefficients", np.array([CAMERA.distortion]).T)
    storage.release()
    assert read_calibration(tmp_path / "c.yml", False).camera == CAMERA


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("camera_matrix", "matrix", "no 'camera_matrix'"),
        ("6.1e2", "six", "'six'"),
        ("[600,", "[0,", "not calibrated"),
        ("[600,", "[[600,", "not a calibration"),
        ("plumb_bob", "omni", "'omni'"),
        (TEXT, "", "not a calibration"),
    ],
)
def test_what_is_no_calibration_is_refused(read, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read(TEXT.replace(old, new).encode())


def with_lens(lines, coefficients="-.1, 2e-5, 0, 0"):
    old = TEXT[TEXT.index("distortion_model") : TEXT.index("projection_matrix")]
    return TEXT.replace(old, f"{lines}\ndistortion_coefficients: [{coefficients}]\n").encode()


@pytest.mark.parametrize(
    ("lines", "fisheye"),
    [
        ("fisheye_model: 1", True),
        ("Fisheye: True", True),
        ("fisheye_model: 1\ndistortion_model: equidistant", True),
        ("camera_model: pinhole\ndistortion_model: equi", True),
        ("model_type: KANNALA_BRANDT", True),
        ("Camera.type: KannalaBrandt8", True),
        ("model: OPENCV_FISHEYE", True),
        ("fisheye_model: 0", False),
        ("fisheye_model: 0\ndistortion_model: rational_polynomial", False),
        ("distortion_model: radtan\ncamera_model: acA1300-60gm", False),
        ("image_width: 640", False),
    ],
)
def test_the_lens_model_in_other_tools_words(read, lines, fisheye):
    assert read(with_lens(lines)).camera == replace(CAMERA, fisheye=fisheye)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (with_lens("fisheye_model: 1\ndistortion_model: plumb_bob"), "contradictory"),
        (with_lens("camera_model: omni"), "'omni'"),
        (with_lens("fisheye_model: 1", ".1, .1, 0, 0, .1"), "5 distortion coefficients"),
        (with_lens("", ".1, .1, .1"), "3 distortion coefficients"),
        (with_lens("", ".1, .1, 0, 0, .1, .1"), "6 distortion coefficients"),
        (with_lens("image_width: 320"), "'image_width' is given twice"),
        (TEXT.replace("-.1,", "-0,1,").encode(), "5 numbers, not 1 x 4"),
        (TEXT.replace("[600, 0.,", "[600, 4,").encode(), "skew of 4"),
    ],
)
def test_what_would_be_misread_is_refused(read, content, cause):
    with pytest.raises(InputError, match=rf"c\.yaml: .*{cause}"):
        read(content)


def test_trailing_zeros_and_a_slight_skew_do_no_harm(read):
    content = with_lens("fisheye: 1", ".1, .1, 0, 0, 0").replace(b"[600, 0.,", b"[600, .3,")
    assert read(content).camera.fisheye


@pytest.mark.parametrize("name", ["camera_matrix", "projection_matrix"])
def test_a_matrix_by_columns_is_refused(read, name):
    matrices = {"camera_matrix": CAMERA.matrix, "projection_matrix": CAMERA.matrix @ np.eye(3, 4)}
    matrices[name] = matrices[name].T
    lines = ["image_width: 640", "image_height: 480", "distortion_coefficients: []"]
    lines += [f"{key}: {matrix.tolist()}" for key, matrix in matrices.items()]
    with pytest.raises(InputError, match=f"{name} is transposed"):
        read("\n".join(lines).encode(), rectified=True)
