"""The example's closed loop, through the real node."""

import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped
from std_msgs.msg import String

from statrec_ros.demo.scenario import pose_of
from statrec_ros.simulation.cell import BASE_FRAME

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(monkeypatch):
    pytest.importorskip("mujoco")
    monkeypatch.setattr(sys, "path", [str(EXAMPLES), *sys.path])
    return runpy.run_path(str(EXAMPLES / "empty_bin.py"))


def test_a_bin_is_emptied_without_a_collision(example, tmp_path):
    totals = example["main"](tmp_path, bins=1, parts=5)
    assert (totals["taken"], totals["left"], totals["collision"]) == (5, 0, 0)


def test_the_simulator_tells_a_hold_from_a_miss_and_from_a_collision(example):
    bin = example["SimulatedBin"](example["sr"].read_region(EXAMPLES / "bin.yaml"), 0, seed=0)
    bin.poses = [np.array([[1, 0, 0, 0.5], [0, 1, 0, 0], [0, 0, 1, 0.021], [0, 0, 0, 1.0]])]

    def down_to(x, z):
        return bin.pick(
            np.array([[1, 0, 0, x], [0, -1, 0, 0], [0, 0, -1, z], [0, 0, 0, 1.0]])
        ).value

    assert down_to(0.51, 0.03) == "no seal"  # above the plate
    assert down_to(0.492, 0.016) == "collision"  # on the plate, but against the block
    assert down_to(0.51, 0.016) == "taken" and not bin.poses


def test_the_node_says_where_to_look_when_nothing_is_pickable(rig, elbow_file, short_bag):
    rig.start(
        "localizer", models_dir=elbow_file.parent, target_frame=BASE_FRAME, max_angle_sigma=0.0
    )
    rig.await_status("localizer", "model/elbow", "", 600)
    views, lines = (
        rig.listen(PoseStamped, "/localizer/next_view"),
        rig.listen(String, "/localizer/result"),
    )
    rig.next_status("localizer")
    rig.play(short_bag)
    rig.wait("a view and a result", lambda: views and lines)
    line = json.loads(lines[0].data)
    assert line["status"] == "none_pickable" and views[0].header.frame_id == BASE_FRAME
    assert pose_of(views[0].pose)[:3, 3] == pytest.approx(line["next_view"]["position"])
