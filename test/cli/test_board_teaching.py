"""Teaching on the marker board, from photos and before a fixed camera."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from statrec_ros import Frame, Localizer, load_model, read_views
from statrec_ros.cli.main import main
from statrec_ros.geometry.poses import distance_between, from_xyz_rpy, inverse, transform
from statrec_ros.io.calibration import read_calibration
from statrec_ros.simulation.cell import (
    CAMERA,
    WORKPLACE,
    film,
    looking_at,
    take_frame,
    teaching_poses,
    write_bag,
)
from statrec_ros.simulation.desk import BASE_FROM_BOARD, photo
from statrec_ros.simulation.solids import ELBOW


@pytest.fixture(scope="module")
def file(board_photos, tmp_path_factory):
    out, board = (
        tmp_path_factory.mktemp("board") / "elbow.statrec",
        board_photos.with_name("board.yaml"),
    )
    assert (
        main(["train", str(board_photos), f"--board={board}", "--name=elbow", f"--out={out}"]) == 0
    )
    return out


def test_the_calibration_is_saved_as_ros_has_it(file):
    camera = read_calibration(file.with_name("elbow.camera.yaml"), rectified=False).camera
    assert camera.matrix == pytest.approx(CAMERA.matrix, abs=2)


def test_the_part_is_found_elsewhere_at_its_true_distance(file, assert_near):
    model, truth = load_model(file), ELBOW.resting(0.47, 0.03, 2.0)
    base_from_object = BASE_FROM_BOARD @ from_xyz_rpy(model.found_placement.place)
    (found,) = Localizer([model]).localize(take_frame([(ELBOW, truth)]))
    expected = truth @ inverse(ELBOW.resting(*WORKPLACE)) @ base_from_object
    assert_near(found.pose, expected)
    assert distance_between(found.pose, expected) < 0.005 * 0.4


def test_the_pattern_is_not_learned(file):
    model = load_model(file)
    on_board = transform(from_xyz_rpy(model.found_placement.place), model.octaves[0].means)
    assert np.abs(on_board[:, :2]).max() < 0.06  # the markers begin at 67 mm
    assert Localizer([model]).localize(Frame(photo([], looking_at()), CAMERA)) == []


def test_a_fixed_camera_is_taught_by_moving_the_board(board_photos, tmp_path):
    images = [cv2.imread(str(board_photos / f"{index}.png"), 0) for index in (10, 20, 30)]
    still = take_frame([])
    frames = [replace(still, image=image) for image in (still.image, *images) for _ in range(12)]
    write_bag(tmp_path / "bag", [each for each in film(frames) if "tf" not in each.topic])
    data = read_views(tmp_path / "bag", board=board_photos.with_name("board.yaml"))
    assert data.spec.frame == "board"
    for view, pose in zip(data.views, teaching_poses(36)[10::10], strict=True):
        assert distance_between(view.camera_from_object, inverse(pose) @ BASE_FROM_BOARD) < 0.001
