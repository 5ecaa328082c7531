import json

import cv2
import numpy as np
import pytest

from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Camera
from statrec_ros.io.bop import Scene
from statrec_ros.io.sources import Kind, kind_of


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


def test_views_are_those_of_one_object_in_meters(scene):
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


def add_sensor(folder, name, kinds, number):
    """One frame, whose pixels, depth, focal length and pose all tell `number`."""
    for kind in kinds:
        (folder / f"{kind}_{name}").mkdir()
        values = np.full((4, 6), number, "u2" if kind == "depth" else "u1")
        cv2.imwrite(str(folder / f"{kind}_{name}/000000.png"), values)
    pose = {"obj_id": 1, "cam_R_m2c": np.eye(3).tolist(), "cam_t_m2c": [0, 0, number]}
    for table, entry in [
        ("camera", {"cam_K": [number, 0, 3, 0, number, 2, 0, 0, 1]}),
        ("gt", [pose, pose]),
        ("gt_info", [{"visib_fract": 1}, {"visib_fract": 0}]),
    ]:
        (folder / f"scene_{table}_{name}.json").write_text(json.dumps({"0": entry}))


@pytest.mark.parametrize(
    ("second", "wanted", "number"),
    [("xyz", "", 20), ("zivid", "", 30), ("xyz", "cam_1", 10), ("xyz", "rgb_cam_1/", 10)],
)
def test_all_of_a_frame_is_of_one_sensor(tmp_path, second, wanted, number):
    add_sensor(tmp_path, "cam_1", ["rgb", "depth"], 10)
    add_sensor(tmp_path, second, ["gray", "depth"], 20)
    add_sensor(tmp_path, "photoneo", ["gray", "depth"], 30)
    assert kind_of(tmp_path) is Kind.SCENE
    (case,) = Scene(tmp_path, sensor=wanted).cases(None)
    (pose,), frame = case.shown, case.frame
    told = frame.image[0, 0], frame.camera.fx, 1000 * frame.depth[0, 0], 1000 * pose[2, 3]
    assert told == pytest.approx([number] * 4)


def test_unknown_sensors_are_ranked_by_their_folders_or_chosen(tmp_path):
    for name, kinds in {"a": ["depth"], "b": ["rgb"], "c": ["gray", "depth"]}.items():
        add_sensor(tmp_path, name, kinds, 10)
    assert Scene(tmp_path).sensor == "c"
    with pytest.raises(InputError, match=r"no sensor 'd'.*a, b, c with --image-topic"):
        Scene(tmp_path, sensor="d")


def test_a_scenes_16_bit_images_share_one_scale(scene):
    for number, value in ((2, 3200), (10, 320)):
        cv2.imwrite(str(scene / f"rgb/{number:06d}.png"), np.full((4, 6), value, "u2"))
    assert [frame.image[0, 0] for frame in Scene(scene)] == [200, 20]


def test_a_transposed_camera_matrix_is_refused(scene):
    camera = {"cam_K": [500, 0, 0, 0, 510, 0, 3, 2, 1]}
    (scene / "scene_camera.json").write_text(json.dumps({"2": camera}))
    with pytest.raises(InputError, match="cam_K is transposed"):
        Scene(scene)
