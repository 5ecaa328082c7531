"""Retraining keeps the reported frame at its place on the part, or is refused."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from statrec_ros.errors import InputError
from statrec_ros.geometry.poses import angle_between, distance_between, from_quaternion
from statrec_ros.io.models import load_model
from statrec_ros.model import FoundPlacement
from statrec_ros.simulation.cell import (
    WORKPLACE,
    looking_at,
    take_frame,
    teaching_views,
    tour,
    write_bag,
)
from statrec_ros.simulation.solids import RAMP, prism, solid_of
from statrec_ros.training.reported_frame import with_flat_frame_of, with_frame_of

OUTLINE = np.array([(0, 0), (90, 0), (90, 20), (32, 26), (20, 62), (0, 62)])
PLANE = ("--plane-frame", "base_link")
GRASP = ("--position", 0.03, -0.02, 0.001, "--rpy", 0.2, -0.3, 1.5)
MODEL = Path("shim.statrec")


def filmed(path, outline=OUTLINE, yaw=0.0):
    shim = solid_of("shim", prism(outline.tolist(), 0, 2), albedo=0.9)
    frame = take_frame([(shim, shim.resting(*WORKPLACE, yaw))], looking_at(elevation=1.5))
    write_bag(Path(path), tour([frame]))
    return path


def training(bag):
    return ["train", bag, "--flat", "--height", 0.002, *PLANE, "--name", "shim", "--out", MODEL]


@pytest.fixture
def pose(statrec, localize):
    """Teaches the shim, and gives the pose that its model reports in the first bag."""
    assert statrec(*training(filmed("bag"))) == 0

    def reported():
        (found,) = localize("bag", MODEL, *PLANE)[0]["detections"]
        return from_quaternion(found["position"], found["orientation"])

    return reported


@pytest.mark.parametrize("origin", [GRASP, ()])
def test_a_flat_part_keeps_its_frame_however_it_lies(statrec, pose, origin, capsys):
    assert statrec("set-origin", MODEL, *origin) == 0
    before, stored = pose(), load_model(MODEL).part.origin
    assert statrec(*training("bag")) == 0
    assert load_model(MODEL).part.origin == stored
    assert statrec(*training(filmed("turned", yaw=2.2))) == 0
    assert "stays the earlier model's" in capsys.readouterr().err
    assert distance_between(pose(), before) < 0.001 and angle_between(pose(), before) < 0.02


@pytest.mark.parametrize("outline", [OUTLINE[::-1] * (-1, 1), 1.1 * OUTLINE], ids=["over", "large"])
def test_a_flat_part_that_is_not_found_is_refused(refused, pose, outline):
    before = MODEL.read_bytes()
    assert "origin cannot be kept" in refused(*training(filmed("other", outline)))
    assert MODEL.read_bytes() == before


def test_a_model_in_pixels_does_not_replace_a_moved_origin(statrec, refused, pose, badge):
    assert statrec("set-origin", MODEL, *GRASP) == 0
    cv2.imwrite("badge.png", badge)
    assert "another kind" in refused("train", "badge.png", "--flat", "--name=shim", "--out", MODEL)


def test_an_unreadable_model_is_not_replaced(statrec, refused, pose):
    assert statrec("set-origin", MODEL, *GRASP) == 0
    MODEL.write_bytes(damaged := MODEL.read_bytes()[:-100])
    message = refused(*training("bag"))
    assert "frame cannot be kept" in message and "copy shim.statrec.previous" in message
    assert MODEL.read_bytes() == damaged


def test_an_emptied_model_gets_the_frame_of_the_previous_one(statrec, pose):
    assert statrec("set-origin", MODEL, *GRASP) == 0
    previous = Path(shutil.copy(MODEL, "shim.statrec.previous"))
    MODEL.write_bytes(b"")
    assert statrec(*training("bag")) == 0
    assert load_model(MODEL).part.origin == load_model(previous).part.origin != (0,) * 6


def test_a_found_frame_replaces_only_one_that_was_never_served(elbow_file, failed_elbow):
    given, views = load_model(elbow_file), teaching_views(RAMP, 6)
    found = replace(given, found_placement=FoundPlacement("base_link", (0.0,) * 6, True, True))
    with pytest.raises(InputError, match="not found in these views, so its origin cannot be kept"):
        with_frame_of(found, found, views)
    assert with_frame_of(failed_elbow, found, views) is found
    assert with_frame_of(found, given, views) is given


def test_flat_and_posed_models_do_not_share_frames(statrec, pose, elbow_file):
    assert statrec("set-origin", MODEL, *GRASP) == 0
    flat, posed = load_model(MODEL), load_model(elbow_file)
    for inherit, earlier, model in (with_frame_of, flat, posed), (with_flat_frame_of, posed, flat):
        with pytest.raises(InputError, match="another kind"):
            inherit(earlier, model, [])
