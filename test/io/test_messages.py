from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import inverse, transform
from statrec_ros.io.camera_info import calibration_of
from statrec_ros.io.messages import camera_info_topic, is_rectified
from statrec_ros.simulation.recording import camera_info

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
