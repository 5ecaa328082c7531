"""A part is taught without a size or a place, gets a grasp point, and is taught again."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from benchmarks.faults import calibrated_as
from statrec_ros.geometry.poses import from_quaternion, from_rpy
from statrec_ros.io.models import load_model
from statrec_ros.simulation.cell import (
    TOOL_FROM_CAMERA,
    WORKPLACE,
    take_frame,
    teaching_poses,
    tour,
    write_bag,
)
from statrec_ros.simulation.solids import ELBOW, RAMP, prism, rectangle, solid_of

GRASP = from_rpy((0.02, -0.01, 0.023), 0.0, 0.0, 0.5)
ON_ITS_SIDE = np.pi / 2


def filmed(path, solid, yaw=0.0, roll=0.0, count=36, fault=list):
    placements = [(solid, solid.resting(*WORKPLACE, yaw, roll))]
    poses = teaching_poses(count)
    frames = [take_frame(placements, pose, seed) for seed, pose in enumerate(poses)]
    write_bag(path, fault(tour(frames)))
    return path


@pytest.fixture(scope="module")
def taught(statrec, tmp_path_factory):
    """A folder with the ramp's `views`, and its model with the origin at the grasp point."""
    folder = tmp_path_factory.mktemp("ramp")
    views, model = folder / "views", folder / "ramp.statrec"
    assert statrec("collect", filmed(folder / "bag", RAMP, yaw=0.3), "--out", views) == 0
    assert statrec("train", views, "--name", "ramp", "--out", model) == 0
    assert statrec("set-origin", model, "--position", *GRASP[:3, 3], "--rpy", 0, 0, 0.5) == 0
    return folder


@pytest.fixture
def train(statrec, taught):
    """Trains over a copy of that model."""
    shutil.copy(taught / "ramp.statrec", ".")
    return lambda *words: ["train", *words, "--name", "ramp", "--out", "ramp.statrec"]


@pytest.fixture
def assert_grasped(localize, assert_near, tmp_path_factory):
    def check(model, roll=0.0):
        placed, bag = RAMP.resting(0.52, 0.02, 1.0, roll), tmp_path_factory.mktemp("pick") / "bag"
        write_bag(bag, tour([take_frame([(RAMP, placed)])]))
        ((found,),) = (line["detections"] for line in localize(bag, model, "--frame", "base_link"))
        assert found["pickable"]
        assert_near(from_quaternion(found["position"], found["orientation"]), placed @ GRASP)

    return check


def test_the_found_frame_is_upright_in_the_middle_of_the_part(taught, assert_grasped):
    model = load_model(taught / "ramp.statrec")
    assert model.verdict.passed
    assert model.found_placement.place == pytest.approx((*WORKPLACE, 0.023, 0, 0, 0.3), abs=0.002)
    assert model.support_plane.height == pytest.approx(-0.023, abs=0.0005)
    assert_grasped(taught / "ramp.statrec")


def test_the_origin_survives_teaching_the_part_turned_round(statrec, train, assert_grasped, capsys):
    """And that on a robot whose hand-eye transform has since gone wrong."""
    knocked = calibrated_as(TOOL_FROM_CAMERA @ from_rpy((0.001, -0.0015, 0), 0.006, 0.005, 0.004))
    assert statrec(*train(filmed(Path("again"), RAMP, yaw=3.0, fault=knocked))) == 0
    assert "Found the part in 'base_link': --object-pose" in capsys.readouterr().err
    assert_grasped("ramp.statrec")


def test_an_origin_that_cannot_be_kept_is_not_lost(refused, train, taught):
    assert "origin cannot be kept" in refused(*train(filmed(Path("other"), ELBOW)))
    assert Path("ramp.statrec").read_bytes() == (taught / "ramp.statrec").read_bytes()


def test_another_side_is_added(statrec, train, taught, assert_grasped):
    shutil.copytree(taught / "views", "views")
    bag = filmed(Path("side"), RAMP, 1.0, ON_ITS_SIDE)
    assert statrec("collect", bag, "--out", "views", "--side", 2) == 0
    assert statrec(*train("views")) == 0
    model = load_model(Path("ramp.statrec"))
    assert model.view_count == 72 and model.verdict.passed
    assert model.part.origin == load_model(taught / "ramp.statrec").part.origin
    assert_grasped("ramp.statrec")
    assert_grasped("ramp.statrec", ON_ITS_SIDE)


def test_a_few_views_of_the_moved_part_are_added(statrec, train, taught):
    assert statrec(*train(taught / "views", "--add", filmed(Path("few"), RAMP, 2.0, count=6))) == 0
    assert load_model(Path("ramp.statrec")).view_count == 42


def test_a_side_without_overlap_is_refused(refused, train, taught):
    underside = filmed(Path("under"), RAMP, roll=np.pi, count=16)
    assert "under overlap too little" in refused(*train(taught / "views", "--add", underside))
    assert "Teach side 1 first" in refused("collect", underside, "--out", "none", "--side", 2)


def test_an_underside_is_not_taken_for_the_top_that_has_its_outline(refused):
    outline = [(0, 0), (70, 0), (90, 25), (70, 50), (0, 50)]
    plain = solid_of("plate", prism(outline, 0, 20), albedo=0.85)
    boss = prism(rectangle(15, 12, 28, 24), 20, 23)
    marked = solid_of("plate", prism(outline, 0, 20) + boss, albedo=0.85)
    top, under = filmed(Path("top"), plain), filmed(Path("under"), marked)
    words = ["train", top, "--add", under, "--name", "plate", "--out", "plate.statrec"]
    message = refused(*words)
    assert "which way up" in message and "lay it on a side first" in message
