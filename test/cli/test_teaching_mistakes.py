"""From a bag with a mistake to a good model that names the bad views, or to the likely cause."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.faults import altered
from statrec_ros.geometry.poses import from_quaternion, from_rpy
from statrec_ros.io.views import ViewsFolder
from statrec_ros.simulation.cell import (
    WORKPLACE,
    take_frame,
    teaching_frames,
    teaching_poses,
    tour,
    write_bag,
)
from statrec_ros.simulation.solids import ELBOW

TRAIN = ["train", "bag", "--name", "elbow", "--out", "elbow.statrec"]
MOVED = ELBOW.resting(WORKPLACE[0] + 0.012, WORKPLACE[1] - 0.01, 0.4)


@pytest.fixture(scope="module")
def frames():
    return teaching_frames(ELBOW)


@pytest.fixture
def assert_good_model(localize, short_bag, assert_near):
    def check():
        for line in localize(short_bag, "elbow.statrec", "--frame", "base_link", "--no-tracking"):
            (found,) = line["detections"]
            pose = from_quaternion(found["position"], found["orientation"])
            assert_near(pose, ELBOW.resting(*WORKPLACE))

    return check


def misplaced(frame, error):
    return replace(frame, target_from_camera=frame.target_from_camera @ error)


def in_millimeters(message):
    position = message.transforms[0].transform.translation
    position.x, position.y, position.z = np.multiply([position.x, position.y, position.z], 1000)


def test_a_camera_frame_that_is_not_optical(refused, part, short_tour):
    optical_from_link = from_rpy((0, 0, 0), np.pi / 2, -np.pi / 2, 0)
    write_bag(Path("bag"), tour([misplaced(frame, optical_from_link) for frame in short_tour]))
    assert "not an optical frame" in refused(*TRAIN, *part)


@pytest.mark.parametrize("topic", ["/tf", "/tf_static"])
def test_tf_in_millimeters(refused, part, short_tour, topic):
    write_bag(Path("bag"), altered(topic, in_millimeters)(tour(short_tour)))
    assert "millimeters" in refused(*TRAIN, *part)


@pytest.mark.parametrize(
    "flags", [["--object-pose", 500, 0, 20, 0, 0, 0], ["--size", 9, 7, 4], ["--size", 90, 70, 40]]
)
def test_a_part_in_millimeters(refused, part, short_tour, flags):
    write_bag(Path("bag"), tour(short_tour))
    assert "in meters" in refused(*TRAIN, *part, *flags)


@pytest.mark.parametrize("position", [(500, 0, 20), (-0.5, 0, 0.02)])
def test_a_wrong_place_without_a_size(refused, frames, position):
    write_bag(Path("bag"), tour(frames[::3]))
    assert "is said to be" in refused(*TRAIN, "--object-pose", *position, 0, 0, 0)


def test_a_place_in_degrees(refused, short_tour):
    write_bag(Path("bag"), tour(short_tour))
    assert "in radians" in refused(*TRAIN, "--object-pose", 0.5, 0, 0.02, 0, 0, 25)


def test_flags_that_do_not_suit_the_source(refused, short_tour):
    write_bag(Path("bag"), tour(short_tour))
    Path("side.png").touch()
    assert "side.png has no poses" in refused(*TRAIN, "--add", "side.png")
    assert "its own calibration" in refused(*TRAIN, "--camera", "camera.yaml")


@pytest.mark.parametrize("aimed", [True, False])
def test_a_hand_eye_transform_hung_from_the_base(refused, part, short_tour, aimed):
    def from_the_base(message):
        message.transforms[0].header.frame_id = "base_link"

    write_bag(Path("bag"), altered("/tf_static", from_the_base)(tour(short_tour)))
    place = ["--object-pose", 0.09, 0, 0.43, 0, 0, 0] if aimed else []
    assert "not from its base" in refused(*TRAIN, *part, *place)


def test_a_part_that_moved_before_teaching_was_resumed(statrec, refused, part, frames):
    write_bag(Path("first"), tour(frames[::2]))
    assert statrec("collect", "first", "--out", "views", *part) == 0
    poses, resume = teaching_poses(12, seed=1)[::-1], ["--out", "views", "--resume", *part]
    write_bag(Path("moved"), tour([take_frame([(ELBOW, MOVED)], pose) for pose in poses]))
    assert "it has moved" in refused("collect", "moved", *resume)
    assert len(ViewsFolder(Path("views")).records) < 27  # those far from any earlier one pass
    relit = [
        take_frame([(ELBOW, ELBOW.resting(*WORKPLACE))], p, 5, (-0.3, 0.4, 0.9)) for p in poses
    ]
    write_bag(Path("unmoved"), tour(relit))
    assert statrec("collect", "unmoved", *resume) == 0
    assert len(ViewsFolder(Path("views")).records) > 32


def test_a_few_views_with_wrong_poses(statrec, part, frames, capsys, assert_good_model):
    wrong, error = (5, 20, 33), from_rpy((0.012, -0.008, 0), 0, 0, 0.1)
    taught = [misplaced(f, error) if index in wrong else f for index, f in enumerate(frames)]
    write_bag(Path("bag"), tour(taught))
    assert statrec(*TRAIN, *part) == 0
    assert "Set aside 000005, 000020, 000033," in capsys.readouterr().err
    assert_good_model()


@pytest.mark.parametrize("first_moved", [24, 38])
def test_a_part_that_moved_during_teaching(
    statrec, part, frames, capsys, assert_good_model, first_moved
):
    later = [take_frame([(ELBOW, MOVED)], f.target_from_camera) for f in frames[first_moved:]]
    write_bag(Path("bag"), tour(frames[:first_moved] + later))
    status, message = statrec(*TRAIN, *part), capsys.readouterr().err
    assert "moved" in message
    if status == 0:
        assert all(f"{index:06d}" in message for index in range(first_moved, 48))
        assert_good_model()
    else:
        assert not Path("elbow.statrec").exists()
