import json

import cv2
import numpy as np
import pytest

from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Camera
from statrec_ros.io.bop import Scene


@pytest.fixture
def scene(tmp_path):
    (tmp_path / "rgb").mkdir()
    for number in (2, 10):
        cv2.imwrite(str(tmp_path / f"rgb/{number:06d}.png"), np.full((4, 6, 3), number, "u1"))
    camera = {"cam_K": [500, 0, 3, 0, 510, 2, 0, 0, 1]}
    pose = {"cam_R_m2c": [0, -1, 0, 1, 0, 0, 0, 0, 1], "cam_t_m2c": [10, 20, 400]}
    truth = {"2": [{"obj_id": 1, **pose}], "10": [{"obj_id": 1, **pose}, {"obj_id": 5, **pose}]}
    (tmp_path / "scene_camera.json").write_text(json.dumps({"10": camera, "2": camera}))
    (tmp_path / "scene_gt.json").write_text(json.dumps(truth))
    return tmp_path


def test_frames_need_no_truth(scene):
    (scene / "scene_gt.json").unlink()
    frames = list(Scene(scene))
    assert [(f.name, f.image[0, 0, 0]) for f in frames] == [("000002", 2), ("000010", 10)]
    assert frames[0].camera == Camera(6, 4, 500, 510, 3, 2)


def test_views_are_those_of_one_object_in_metres(scene):
    (view,) = Scene(scene).views(5)
    assert view.name == "000010"
    assert view.camera_from_object @ [1, 0, 0, 1] == pytest.approx([0.01, 1.02, 0.4, 1])


@pytest.mark.parametrize("object_id", [None, 3])
def test_an_unclear_object_is_refused_with_the_choices(scene, object_id):
    with pytest.raises(InputError, match=r"\[1, 5\].*--object-id"):
        Scene(scene).views(object_id)


def test_a_damaged_scene_is_refused(scene):
    (scene / "rgb/000010.png").unlink()
    with pytest.raises(InputError, match="no image 10"):
        Scene(scene)
    (scene / "scene_camera.json").write_text('{"2": {}}')
    with pytest.raises(InputError, match=r"scene_camera\.json.*cam_K"):
        Scene(scene)
