"""The launch files under `ros2 launch`, wherever that and the built package are installed."""

import shutil
import signal
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import pytest
from ament_index_python import get_packages_with_prefixes
from geometry_msgs.msg import PoseStamped

from statrec_ros.demo.scenario import COMPILING, pose_of
from statrec_ros.io.models import load_model
from statrec_ros.io.views import ViewsFolder
from statrec_ros.simulation.cell import (
    DEPTH_TOPIC,
    IMAGE_TOPIC,
    WORKPLACE,
    teaching_frames,
    tour,
    write_bag,
)
from statrec_ros.simulation.solids import ELBOW

ROS2 = shutil.which("ros2")
pytestmark = pytest.mark.skipif(
    not (ROS2 and "statrec_ros" in get_packages_with_prefixes()),
    reason="needs ros2 launch and a sourced workspace",
)


@contextmanager
def launched(name, /, **arguments):
    words = [f"{key}:={value}" for key, value in arguments.items()]
    command = [ROS2, "launch", "--noninteractive", "statrec_ros", f"{name}.launch.py", *words]
    with subprocess.Popen(command) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0


def test_localize(rig, elbow_file, short_bag, assert_near):
    place = {"image_topic": IMAGE_TOPIC, "namespace": "cell", "models_dir": elbow_file.parent}
    with launched("localize", **place):
        rig.await_status("cell/localizer", "model/elbow", "", COMPILING)
        poses = rig.listen(PoseStamped, "/cell/localizer/pose")
        rig.play(short_bag)
        found = rig.wait("a pose", lambda: poses)[0]
    assert found.header.frame_id == "base_link"
    assert_near(pose_of(found.pose), ELBOW.resting(*WORKPLACE))


def test_teach(rig, tmp_path, elbow_settings):
    events = tour(teaching_frames(ELBOW, 6, with_depth=True))
    moved = (replace(e, topic=e.topic.replace(DEPTH_TOPIC, "/wrist/aligned")) for e in events)
    write_bag(tmp_path / "bag", moved)
    topics = {"image_topic": IMAGE_TOPIC, "depth_topic": "/wrist/aligned"}
    with launched("teach", **topics, views_dir=tmp_path, **elbow_settings):
        rig.play(tmp_path / "bag")
        rig.await_status("view_collector", "views", "6")
        rig.call("/trainer/train")
        rig.await_status("trainer", "message", "6 views")
    assert all(view.depth is not None for view in ViewsFolder(tmp_path / "part").views())


def test_train_from_bag(rig, tmp_path, elbow_settings):
    write_bag(tmp_path / "bag", tour(teaching_frames(ELBOW, 30)))
    folders = {"bag": tmp_path / "bag", "views_dir": tmp_path, "models_dir": tmp_path}
    with launched("train_from_bag", name="elbow", rate=20, **folders, **elbow_settings) as process:
        process.wait(COMPILING)
    assert len(ViewsFolder(tmp_path / "elbow").records) == 30
    assert load_model(tmp_path / "elbow.statrec").part.size == ELBOW.part.size
