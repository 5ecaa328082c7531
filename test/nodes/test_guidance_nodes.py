import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from geometry_msgs.msg import PoseArray
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import MarkerArray

from statrec_ros.cli.main import main
from statrec_ros.demo.scenario import COMPILING, pose_of
from statrec_ros.geometry.poses import from_quaternion, from_rpy, inverse, rigid, transform
from statrec_ros.io.messages import stamp_of
from statrec_ros.io.views import ViewsFolder
from statrec_ros.localization.localizer import Localizer
from statrec_ros.nodes.base import LATCHED
from statrec_ros.nodes.outputs import header, transform_message
from statrec_ros.report.overlay import COVERED, MISSING
from statrec_ros.simulation.cell import (
    START_NS,
    STOP_NS,
    WORKPLACE,
    looking_at,
    take_frame,
    tour,
    write_bag,
)
from statrec_ros.simulation.solids import ELBOW
from statrec_ros.training.pipeline import train
from statrec_ros.training.training_set import TrainingSet

ROOT = Path(__file__).parents[2]
TAUGHT, TRUTH = ELBOW.resting(*WORKPLACE), ELBOW.resting(0.53, -0.04, 1.1)
FRAME = take_frame([(ELBOW, TRUTH)])
COUNT = 24


@pytest.fixture
def show(rig, tmp_path):
    """Moves the arm to a pose, and gives the collector's plan after that."""

    def plan_after(pose, plans):
        number = len(list(tmp_path.glob("bag*")))
        start, bag = START_NS + number * STOP_NS, tmp_path / f"bag{number}"
        write_bag(bag, tour([take_frame([(ELBOW, TAUGHT)], pose, number)], start))
        rig.play(bag, rate=5)
        return rig.wait("a plan", lambda: [p for p in plans if 0 < stamp_of(p) - start < STOP_NS])[
            -1
        ]

    return plan_after


def named(markers):
    return {marker.ns: marker for marker in markers.markers}


def test_following_the_published_poses_covers_everything_and_trains(
    rig, show, tmp_path, elbow_settings, assert_near, capsys
):
    size, place = elbow_settings["size"], [float(x) for x in elbow_settings["object_pose"]]
    rig.start("view_collector", views_dir=tmp_path, size=size, object_pose=place, view_count=COUNT)
    plans = rig.listen(PoseArray, "/view_collector/next_views")
    markers = rig.listen(MarkerArray, "/view_collector/markers")
    pictures = rig.listen(Image, "/view_collector/debug_image")
    plan = rig.wait("a plan", lambda: plans)[0]
    assert plan.header.frame_id == "base_link"

    def offline(*words):
        assert main(map(str, ["plan-views", "--view-count", COUNT, *words])) == 0
        entries = json.loads(capsys.readouterr().out)["poses"]
        return pytest.approx(np.array([from_quaternion(**entry) for entry in entries]), abs=1e-6)

    assert np.array([*map(pose_of, plan.poses)]) == offline(
        "--size", *size, "--object-pose", *place
    )
    for left in reversed(range(COUNT)):
        plan = show(pose_of(plan.poses[0]), plans)
        assert len(plan.poses) == left
        if left == COUNT // 2:
            assert np.array([*map(pose_of, plan.poses)]) == offline(tmp_path / "part")
            rig.await_status("view_collector", "coverage", "0.50")
            dots = named(markers[-1])
            assert len(dots["missing"].points) == len(dots["covered"].points) == left
            colors = np.frombuffer(pictures[-1].data, np.uint8).reshape(480, 640, 3)[:180, 480:]
            for color in (COVERED, MISSING):
                assert (np.abs(colors.astype(int) - color).max(axis=2) < 40).sum() > 100
    rig.await_status("view_collector", "message", "train now")
    views = ViewsFolder(tmp_path / "part").views()

    assert rig.call("/view_collector/undo")[0]
    rig.wait("the undone view", lambda: len(plans[-1].poses) == 1)
    assert rig.set("view_collector", view_distance=0.05)[0]
    rig.play(tmp_path / f"bag{COUNT - 1}")
    rig.await_status("view_collector", "message", "does not fit")
    model = train(TrainingSet.of(views, ELBOW.part), verdict=False)
    assert_near(Localizer([model]).localize(FRAME)[0].pose, TRUTH)


def test_without_size_and_place_it_asks_to_be_aimed_and_then_plans(rig, show, tmp_path):
    rig.start("view_collector", views_dir=tmp_path)
    plans = rig.listen(PoseArray, "/view_collector/next_views")
    pictures = rig.listen(Image, "/view_collector/debug_image")
    write_bag(tmp_path / "bag0", tour([take_frame([(ELBOW, TAUGHT)])]))
    rig.play(tmp_path / "bag0")
    rig.await_status("view_collector", "message", "1. Aim the middle of the image")
    assert pictures and not plans
    plan = show(looking_at(azimuth=1.5), plans)
    assert 44 <= len(plan.poses) < 50
    for pose in map(pose_of, plan.poses):
        assert np.hypot(*transform(inverse(pose), np.array([*WORKPLACE, 0.02]))[:2]) < 1e-6


def test_a_planner_gets_the_grasp_point_and_rviz_the_box(
    rig, tmp_path, elbow_file, live_camera, assert_near
):
    model, grasp = shutil.copy(elbow_file, tmp_path), (0.03, -0.02, 0.019, 0.0, 0.4, 1.5)
    assert main(map(str, ["set-origin", model, "--position", *grasp[:3], "--rpy", *grasp[3:]])) == 0
    rig.start("localizer", models_dir=tmp_path, target_frame="base_link")
    rig.start("view_collector", views_dir=tmp_path)
    mount = transform_message(header(0, "base_link"), "optical", FRAME.target_from_camera)
    rig.node.create_publisher(TFMessage, "/tf_static", LATCHED).publish(
        TFMessage(transforms=[mount])
    )
    rig.await_status("localizer", "model/elbow", "", COMPILING)
    arrays = rig.listen(Detection3DArray, "/localizer/detections")
    markers = rig.listen(MarkerArray, "/localizer/markers")

    def planner(parameter):
        command = [sys.executable, ROOT / "examples/pre_grasp.py", "--ros-args", "-p", parameter]
        return subprocess.run(command, capture_output=True, text=True)

    with live_camera(FRAME.image):
        good, old, other, elsewhere = map(
            planner, ["max_age:=9.0", "max_age:=0.0001", "label:=nut", "planning_frame:=world"]
        )
    assert good.returncode == 0 and "frame_id='base_link'" in good.stdout, good.stderr
    numbers = [float(text) for text in re.findall(r"\b[xyzw]=([-+.\de]+)", good.stdout)]
    reported = TRUTH @ from_rpy(grasp[:3], *grasp[3:])
    above = rigid(Rotation.from_rotvec([np.pi, 0, 0]).as_matrix(), (0, 0, 0.1))
    assert_near(from_quaternion(numbers[:3], numbers[3:]), reported @ above)
    for refusal, cause in ((old, "s old"), (other, "No nut"), (elsewhere, "target_frame")):
        assert refusal.returncode == 1 and cause in refusal.stderr and not refusal.stdout

    (found,), shown = arrays[-1].detections, named(markers[-1])
    assert_near(pose_of(found.results[0].pose.pose), reported)
    assert_near(pose_of(found.bbox.center), TRUTH)
    assert_near(pose_of(shown["box"].pose), TRUTH)
    assert_near(pose_of(shown["surface"].pose), TRUTH)
    corners = np.array([[p.x, p.y, p.z] for p in shown["surface"].points])
    assert np.ptp(corners, axis=0) == pytest.approx(np.ptp(ELBOW.vertices, axis=0), abs=0.005)
    ends = transform(
        pose_of(shown["axes"].pose), np.array([[p.x, p.y, p.z] for p in shown["axes"].points])
    )
    axes = (ends[1::2] - ends[::2]).T
    assert_near(rigid(axes / np.linalg.norm(axes, axis=0), ends[0]), reported)

    config = yaml.safe_load((ROOT / "config/statrec.rviz").read_text())
    displays = [d for d in config["Visualization Manager"]["Displays"] if "Topic" in d]
    assert len(displays) == 5
    for display in displays:
        (plugins, kind), topic = display["Class"].split("/"), display["Topic"]
        (publisher,) = rig.node.get_publishers_info_by_topic(topic["Value"])
        assert plugins == "rviz_default_plugins" and publisher.topic_type.endswith(f"/{kind}")
        assert publisher.qos_profile.reliability.name == topic["Reliability Policy"].upper()
        assert publisher.qos_profile.durability.name == topic["Durability Policy"].upper()
