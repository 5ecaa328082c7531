import signal
import subprocess
import sys

import numpy as np
import pytest
from sensor_msgs.msg import Image
from std_msgs.msg import Float32
from visualization_msgs.msg import MarkerArray

from statrec_ros.cli.main import main
from statrec_ros.geometry.part import PartSpec
from statrec_ros.io.files import safe_name
from statrec_ros.io.views import ViewsFolder
from statrec_ros.simulation.cell import START_NS, STOP_NS, teaching_views, tour, write_bag
from statrec_ros.simulation.solids import ELBOW
from statrec_ros.training.training_set import CaptureSpec


def test_the_collector_keeps_the_views_that_the_command_keeps(
    rig, tmp_path, short_bag, elbow_settings
):
    size, place = elbow_settings["size"], [float(x) for x in elbow_settings["object_pose"]]
    rig.start("view_collector", name="../6 é", views_dir=tmp_path, size=size, object_pose=place)
    markers = rig.listen(MarkerArray, "/view_collector/markers")
    pictures = rig.listen(Image, "/view_collector/debug_image")
    play = [sys.executable, "-m", "statrec_ros", "play", short_bag, "--wait", "--rate", "3"]
    subprocess.run(play, check=True)
    rig.await_status("view_collector", "views", "6")
    flags = ["--size", *size, "--object-pose", *place]
    assert main(map(str, ["collect", short_bag, "--out", tmp_path / "offline", *flags])) == 0

    live, offline = (ViewsFolder(tmp_path / n).views() for n in (safe_name("../6 é"), "offline"))
    for one, other in zip(live, offline, strict=True):
        assert np.array_equal(one.image, other.image)
        assert np.array_equal(one.camera_from_object, other.camera_from_object)
    assert len(markers[-1].markers[-1].points) == 6 and pictures[-1].encoding == "bgr8"


def test_capture_and_undo_on_request(rig, tmp_path, short_tour, elbow_settings):
    rig.start("view_collector", views_dir=tmp_path, auto_capture=False)
    assert "image" in rig.call("/view_collector/capture")[1]
    assert not rig.set("view_collector", size=[0.1, 0.1])[0]
    assert not rig.set("view_collector", tf_timeout=2.0)[0]
    place = [float(x) for x in elbow_settings["object_pose"]]
    assert rig.set("view_collector", name="a", size=elbow_settings["size"], object_pose=place)[0]
    folder = ViewsFolder(tmp_path / "a")
    for number in (1, 2):
        bag = tmp_path / f"bag{number}"
        write_bag(bag, tour([short_tour[number]], START_NS + number * STOP_NS))
        rig.play(bag)
        assert len(folder.records) == number - 1
        assert rig.call("/view_collector/capture") == (True, f"Views of 'a': {number}.")
    success, message = rig.call("/view_collector/capture")
    assert not success and len(folder.records) == 2, message
    assert rig.call("/view_collector/undo")[0]
    (view,) = folder.views()
    assert np.array_equal(view.image, short_tour[1].image)
    rig.processes["view_collector"].send_signal(signal.SIGTERM)
    assert rig.processes["view_collector"].wait(2) == 0


def test_the_trainer_survives_bad_views_and_can_be_cancelled(rig, tmp_path):
    rig.start("trainer", name="elbow", views_dir=tmp_path, models_dir=tmp_path / "models")
    progress = rig.listen(Float32, "/trainer/progress")
    success, message = rig.call("/trainer/train")
    assert not success and "no views" in message

    folder = ViewsFolder(tmp_path / "elbow")
    folder.begin(CaptureSpec(PartSpec.of(ELBOW.part), "part", (0.0,) * 6, False))
    for view in teaching_views(ELBOW, 100):
        folder.add(view)
    assert rig.call("/trainer/train")[0]
    assert "being trained" in rig.call("/trainer/train")[1]
    rig.wait("progress", lambda: progress)
    assert rig.call("/trainer/cancel")[0]
    rig.await_status("trainer", "message", "cancelled")
    assert not list(tmp_path.glob("models/*")) and len(folder.records) == 100


def test_a_parameter_file_as_people_type_it(rig, tmp_path):
    lines = ["/**:", "  ros__parameters:", "    name: 6 écrous", "    size: [1, 1, 1]"]
    (tmp_path / "p.yaml").write_text("\r\n".join([*lines, "    object_frame: part"]), "utf-8-sig")
    append = ["sh", "-c", 'exec "$@" --params-file "$0"', tmp_path / "p.yaml"]
    rig.start("view_collector", append, views_dir=tmp_path)
    rig.await_status("view_collector", "folder", safe_name("6 écrous"))


@pytest.mark.parametrize(
    ("node", "parameter", "cause"),
    [
        ("localizer", "min_score:=2.0", "min_score is out of range"),
        ("view_collector", "size:=[1, 0.5, 1]", "write 0.0"),
        ("localizer", "qos_overrides./tf.subscription.depth:=0", "from 1 to"),
        ("trainer", "once:=true", "no views"),
    ],
)
def test_a_node_that_cannot_work_exits_with_its_reason(rig, tmp_path, node, parameter, cause):
    command = [sys.executable, "-m", f"statrec_ros.nodes.{node}", "--ros-args", "-p", parameter]
    result = subprocess.run([*command, "-p", f"views_dir:={tmp_path}"], capture_output=True)
    assert result.returncode == 2 and cause in result.stderr.decode()
    assert b"Traceback" not in result.stderr
