"""A first-time user's way through the three nodes, with no size and no place."""

import json
import re
import time
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from std_msgs.msg import String

from benchmarks.faults import calibrated_as
from statrec_ros.demo.scenario import COMPILING
from statrec_ros.geometry.part import PartSpec
from statrec_ros.geometry.poses import from_quaternion, from_rpy
from statrec_ros.io.models import load_model, read_model_file
from statrec_ros.io.views import ViewsFolder
from statrec_ros.localization.localizer import Localizer
from statrec_ros.nodes.base import LATCHED
from statrec_ros.simulation.cell import (
    START_NS,
    TOOL_FROM_CAMERA,
    WORKPLACE,
    looking_at,
    take_frame,
    teaching_poses,
    teaching_views,
    tour,
    write_bag,
)
from statrec_ros.simulation.solids import RAMP
from statrec_ros.training.training_set import CaptureSpec

WRONG = TOOL_FROM_CAMERA @ from_rpy((0.0012, -0.0012, 0.001), 0.005, 0.005, -0.005)
ON_ITS_SIDE = np.pi / 2
VIEWS = 30  # which all fit into the collector's queue
AHEAD_NS = 600 * 10**9  # so that a frame counts as taken after a request, however late that comes


@pytest.fixture
def show(rig, tmp_path):
    """Shows the ramp from these poses: in a bag from the past, or else `live`."""
    past = count(START_NS, 60 * 10**9)

    def play(placed, poses, hand_eye, live=False):
        frames = [take_frame([(RAMP, placed)], pose) for pose in poses]
        start = time.time_ns() + AHEAD_NS if live else next(past)
        write_bag(tmp_path / str(start), calibrated_as(hand_eye)(tour(frames, start)))
        rig.play(tmp_path / str(start), 1 if live else 10)
        return frames

    return play


def pasted_from(text):
    (line,) = re.findall(r"^  ros2 run tf2_ros static_transform_publisher (.*)$", text, re.M)
    assert line.endswith("--frame-id tool0 --child-frame-id camera_optical_frame")
    numbers = [float(word) for word in line.split()[1:14:2]]
    return from_quaternion(numbers[:3], numbers[3:])


def test_from_a_new_part_to_fused_poses_of_two_sides(rig, tmp_path, show, assert_near):
    rig.start("view_collector", views_dir=tmp_path)
    rig.start("trainer", views_dir=tmp_path, models_dir=tmp_path)
    rig.start("localizer", models_dir=tmp_path, target_frame="base_link")
    ready = rig.listen(String, "/trainer/model_ready", LATCHED)

    def train():
        before = len(ready)
        assert rig.call("/trainer/train")[0]
        file = read_model_file(
            Path(rig.wait("the model", lambda: ready[before:], COMPILING)[0].data)
        )
        rig.await_status("localizer", "model/part", file.digest, COMPILING)
        return file.model

    show(RAMP.resting(*WORKPLACE), teaching_poses(VIEWS), WRONG)
    rig.await_status("view_collector", "views", str(VIEWS))
    train()
    for text in (rig.log_of("trainer").read_text(), rig.next_status("trainer")["message"]):
        assert "Found the box: --size" in text and "Verdict: " in text
        corrected = pasted_from(text)
        assert np.linalg.norm((corrected - TOOL_FROM_CAMERA)[:2, 3]) < 0.001

    assert rig.set("view_collector", side=2)[0]
    rig.stop_static_tf()
    show(RAMP.resting(*WORKPLACE, 1.0, ON_ITS_SIDE), teaching_poses(VIEWS), corrected)
    rig.await_status("view_collector", "views", str(VIEWS))
    assert rig.set("view_collector", auto_capture=False)[0]
    model = train()
    assert model.view_count == 2 * VIEWS

    placed, gains = RAMP.resting(0.51, 0.01, 0.4, ON_ITS_SIDE), []
    for azimuth in (0.0, 1.0, 2.0):
        searched = int(rig.next_status("localizer")["frames"])
        (frame,) = show(placed, [looking_at(azimuth=azimuth)], corrected, live=True)
        rig.await_status("localizer", "frames", str(searched + 1))
        success, line = rig.call("/localizer/localize")
        assert success, line
        (found,) = json.loads(line)["detections"]
        assert_near(from_quaternion(found["position"], found["orientation"]), placed)
        (alone,) = Localizer([model]).localize(frame)
        fused = np.reshape(found["covariance"], (6, 6))
        gains.append(np.linalg.det(alone.covariance) / np.linalg.det(fused))
    assert gains[0] == pytest.approx(1, rel=0.1) and min(gains[1:]) > 1.5


def test_a_model_that_fails_its_verdict_is_saved_but_not_announced(rig, tmp_path):
    folder = ViewsFolder(tmp_path / "part")
    folder.begin(
        CaptureSpec(replace(PartSpec.of(RAMP.part), symmetry=4), "part", (0.0,) * 6, False)
    )
    for view in teaching_views(RAMP, 20):
        folder.add(view)
    rig.start("trainer", views_dir=tmp_path, models_dir=tmp_path)
    ready = rig.listen(String, "/trainer/model_ready", LATCHED)
    assert rig.call("/trainer/train")[0]
    rig.await_status("trainer", "training", "False", COMPILING)
    status = rig.next_status("trainer")
    assert "failed its verdict" in status["message"] and "Verdict: FAILED" in status["report"]
    assert status["level"] == "ERROR"
    assert not (ready or load_model(tmp_path / "part.statrec").verdict.passed)
