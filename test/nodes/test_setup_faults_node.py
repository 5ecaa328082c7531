"""The node agrees with the command on a wrong set-up, and recovers once that is mended."""

import json

import numpy as np
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import LabelInfo

from benchmarks.faults import calibrated_as
from statrec_ros.demo.scenario import COMPILING
from statrec_ros.geometry.poses import rigid
from statrec_ros.nodes.base import LATCHED
from statrec_ros.nodes.outputs import header, transform_message
from statrec_ros.simulation.cell import OPTICAL_FRAME, START_NS, TOOL_FROM_CAMERA, tour, write_bag

WRONG = TOOL_FROM_CAMERA @ rigid(np.eye(3), (0.015, 0, 0))


def started(rig, elbow_file):
    rig.start("localizer", models_dir=elbow_file.parent, target_frame="base_link")
    classes = rig.listen(LabelInfo, "/localizer/label_info", LATCHED)
    rig.wait("the model", lambda: classes, COMPILING)
    return rig.listen(String, "/localizer/result")


def test_a_wrong_mount_is_an_error_that_outlasts_a_reload(rig, tmp_path, elbow_file, short_tour):
    write_bag(tmp_path / "bag", calibrated_as(WRONG)(tour(short_tour[:5])))
    write_bag(tmp_path / "more", calibrated_as(WRONG)(tour(short_tour[:1], START_NS + 2 * 10**9)))
    lines = started(rig, elbow_file)
    rig.play(tmp_path / "bag", 0.5)
    rig.await_status("localizer", "message", "from where TF mounts it", 10)
    assert rig.call("/localizer/reload")[0]
    rig.play(tmp_path / "more")
    rig.wait("the last result", lambda: json.loads(lines[-1].data)["stamp"] > START_NS / 1e9 + 2)
    results = [json.loads(line.data) for line in lines]
    assert sum(result["status"] == "pickable" for result in results) <= 4
    assert results[-1]["detections"][0]["reason"] == "wrong_mount"


def test_a_rival_transform_stops_poses_until_its_publisher_does(
    rig, tmp_path, elbow_file, short_tour
):
    rival = rig.node.create_publisher(TFMessage, "/tf_static", LATCHED)
    rival.publish(
        TFMessage(transforms=[transform_message(header(0, "tool0"), OPTICAL_FRAME, WRONG)])
    )
    write_bag(tmp_path / "first", tour(short_tour[:2]))
    lines = started(rig, elbow_file)
    rig.play(tmp_path / "first")
    rig.await_status("localizer", "message", "has two publishers", 10)
    assert not lines

    rig.node.destroy_publisher(rival)
    for second in range(1, 60):  # the camera goes on until the node has noticed
        write_bag(tmp_path / str(second), tour(short_tour[:2], START_NS + second * 10**9))
        rig.play(tmp_path / str(second))
        if lines:
            break
    assert json.loads(lines[0].data)["status"] == "pickable"
