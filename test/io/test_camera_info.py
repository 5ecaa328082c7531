from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import inverse, transform
from statrec_ros.io.calibration import calibration_of
from statrec_ros.io.messages import is_rectified
from statrec_ros.settings import camera_info_topic
from statrec_ros.simulation.cell import camera_info

CAMERA = Camera(640, 480, 600.0, 610.0, 322.0, 236.0, (-0.1, 0.02, 0.0, 0.0, 0.0))
POINT = np.array([[0.05, 0.02, 0.5]])


def test_raw_images_use_k_and_d():
    assert calibration_of(camera_info(CAMERA), rectified=False).camera == CAMERA


def test_rectified_images_use_p_and_r():
    r = Rotation.from_euler("y", 0.02).as_matrix()
    p = np.array([[550, 0, 300, 0], [0, 550, 250, 0], [0, 0, 1, 0.0]])
    found = calibration_of(replace(camera_info(CAMERA), r=r.ravel(), p=p.ravel()), rectified=True)
    u, v, w = p[:, :3] @ r @ POINT[0]
    pixel = found.camera.project(transform(inverse(found.optical_from_camera), POINT))
    assert pixel[0] == pytest.approx([u / w, v / w])


def test_a_binned_pixel_lies_in_the_middle_of_those_that_it_sums():
    info = replace(camera_info(CAMERA), binning_x=2, binning_y=2)
    info.roi = replace(info.roi, x_offset=100, y_offset=40, width=400, height=300)
    camera = calibration_of(info, rectified=False).camera
    assert (camera.width, camera.height) == (200, 150)
    assert 2 * camera.project(POINT) + 0.5 + (100, 40) == pytest.approx(CAMERA.project(POINT))


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"k": np.zeros(9)}, "not calibrated"), ({"distortion_model": "omni"}, "'omni'")],
)
def test_an_unusable_calibration_is_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        calibration_of(replace(camera_info(CAMERA), **change), rectified=False)


def test_topic_names():
    assert camera_info_topic("/wrist/image_raw/compressed") == "/wrist/camera_info"
    assert camera_info_topic("image") == "camera_info"
    assert is_rectified("auto", "/wrist/image_rect_color")
    assert not is_rectified("auto", "/direct/image_raw")
    assert not is_rectified("false", "/wrist/image_rect")


def pinhole(width, height, cx, cy):
    return camera_info(Camera(width, height, 600.0, 600.0, cx, cy))


@pytest.mark.parametrize(
    ("info", "size"),
    [
        (pinhole(640, 480, 160, 120), "320x240"),
        (pinhole(640, 480, 402, 297), "800x600"),
        (pinhole(480, 400, 319.5, 239.5), "640x480"),
        (pinhole(1280, 720, 955, 548), "1920x1080"),
        (pinhole(1000, 700, 250, 175), "501x351"),
    ],
)
def test_the_calibration_of_another_size_is_refused_unless_it_is_vouched_for(info, size):
    with pytest.raises(InputError, match=f"about {size} pixels"):
        calibration_of(info, rectified=False)
    assert calibration_of(info, rectified=False, off_center=True).camera.cx == info.k[2]


@pytest.mark.parametrize("center", [(305.6, 243.7), (345, 262), (317, 201), (160, 240), (500, 100)])
def test_a_decenterd_lens_and_a_calibrated_crop_are_taken(center):
    camera = calibration_of(pinhole(640, 480, *center), rectified=False).camera
    assert (camera.cx, camera.cy) == center


def test_a_transposed_matrix_is_refused():
    with pytest.raises(InputError, match="transposed"):
        calibration_of(replace(camera_info(CAMERA), k=CAMERA.matrix.T.ravel()), rectified=False)


@pytest.mark.parametrize("scale", [0.0, 0.5, 0.97])
def test_without_a_lens_rectified_images_are_copies_whatever_p_says(scale):
    info = camera_info(CAMERA.pinhole)
    found = calibration_of(replace(info, p=scale * info.p), rectified=True)
    assert found.camera == CAMERA.pinhole


def test_with_a_lens_a_zero_p_is_named():
    with pytest.raises(InputError, match="p is zero"):
        calibration_of(replace(camera_info(CAMERA), p=np.zeros(12)), rectified=True)


def test_an_ideal_lens_may_be_called_pinhole():
    info = replace(camera_info(CAMERA.pinhole), distortion_model="pinhole")
    assert calibration_of(info, rectified=False).camera == CAMERA.pinhole
