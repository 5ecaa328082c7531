import json
import math
import shutil
import time
from dataclasses import replace

import pytest
from geometry_msgs.msg import PoseArray, PoseStamped
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray, LabelInfo
from visualization_msgs.msg import MarkerArray

from benchmarks.faults import altered, late, lost
from statrec_ros.cli.main import main
from statrec_ros.demo.scenario import COMPILING, pose_of
from statrec_ros.geometry.poses import distance_between, from_quaternion, inverse
from statrec_ros.io.messages import stamp_of
from statrec_ros.io.models import load_model, read_model_file, save_model
from statrec_ros.localization.localizer import Localizer
from statrec_ros.nodes.base import LATCHED
from statrec_ros.simulation import cell
from statrec_ros.simulation.cell import IMAGE_NS, START_NS, STOP_NS, take_frame, tour, write_bag
from statrec_ros.simulation.solids import ELBOW

TRUTH = ELBOW.resting(0.53, -0.04, 1.1)
FRAME = take_frame([(ELBOW, TRUTH)])
GRASP = "top: {position: [0, 0, 0.02], approach: [0, 0, -1], cup: {diameter: 0.01}}"


@pytest.fixture
def start(rig, elbow_file):
    def localizer(**parameters):
        rig.start("localizer", **{"models_dir": elbow_file.parent} | parameters)
        classes = rig.listen(LabelInfo, "/localizer/label_info", LATCHED)
        assert rig.wait("models", lambda: classes, COMPILING)[0].class_map[0].class_name == "elbow"
        return rig.listen(Detection3DArray, "/localizer/detections")

    return localizer


def command_line_pose(source, models, out, *flags):
    assert main(map(str, ["localize", source, "--models", models, "--out", out, *flags])) == 0
    (found,) = json.loads(out.read_text().splitlines()[-1])["detections"]
    return from_quaternion(found["position"], found["orientation"])


def test_library_command_line_node_and_snapshot_give_the_same_pose(
    rig, start, tmp_path, elbow_file, assert_near
):
    (expected,) = Localizer([load_model(elbow_file)]).localize(FRAME)
    assert_near(expected.pose, TRUTH)
    arrays = start(target_frame="base_link", threads=2, snapshots_dir=tmp_path)
    bag, out = tmp_path / "bag", tmp_path / "out.jsonl"
    write_bag(bag, tour([FRAME]))
    rig.play(bag)
    (found,) = rig.wait("detections", lambda: arrays)[0].detections
    success, snapshot = rig.call("/localizer/snapshot")
    assert success and stamp_of(found) == START_NS + IMAGE_NS
    assert found.results[0].pose.covariance == pytest.approx(expected.covariance.ravel(), rel=1e-6)
    for pose in (
        pose_of(found.results[0].pose.pose),
        command_line_pose(bag, elbow_file, out, "--frame", "base_link", "--threads", 3),
        command_line_pose(snapshot, elbow_file, out),
    ):
        assert pose == pytest.approx(expected.pose, abs=1e-9)
    status = rig.next_status("localizer")
    assert 0 < float(status["search_seconds"]) < float(status["frame_seconds"])
    assert float(status["exposure_mean"]) == pytest.approx(FRAME.image.mean() / 255, abs=0.005)
    assert float(status["exposure_clipped"]) == 0 and float(status["blur_pixels"]) < 1.5
    assert float(status["axes_share"]) == (expected.proposer == "axes")


def test_depth_and_plane_come_in_live_and_stay_in_a_snapshot(rig, start, tmp_path, elbow_file):
    frame = take_frame([(ELBOW, TRUTH)], with_depth=True)
    planed = replace(frame, camera_from_plane=inverse(frame.target_from_camera))
    (expected,) = Localizer([load_model(elbow_file)]).localize(planed)
    arrays = start(target_frame="base_link", plane_frame="base_link", snapshots_dir=tmp_path)

    def play(number, shown):
        events = late(cell.DEPTH_TOPIC, 0.02)(tour([shown], START_NS + number * 10**9))
        write_bag(tmp_path / f"bag{number}", events)
        rig.play(tmp_path / f"bag{number}")
        (found,) = rig.wait("detections", lambda: arrays[number:])[0].detections
        return pose_of(found.results[0].pose.pose)

    assert play(0, frame) == pytest.approx(expected.pose, abs=1e-9)
    snapshot = rig.call("/localizer/snapshot")[1]
    again = command_line_pose(snapshot, elbow_file, tmp_path / "out.jsonl")
    assert again == pytest.approx(expected.pose, abs=1e-9)
    play(1, replace(frame, depth=frame.depth + 0.05))
    play(2, replace(frame, depth=None))
    rig.await_status("localizer", "depth/fault", "nearest depth is stamped")
    for number, mode in ((3, "off"), (4, "refine")):
        assert rig.set("localizer", depth=mode)[0] and rig.next_status("localizer")
        assert rig.call("/localizer/reload")[0] and rig.next_status("localizer")
        play(number, frame)
    rig.await_status("localizer", "plane/resting", "5")
    status = rig.next_status("localizer")
    counts = [status[f"depth/{key}"] for key in ("used", "contradicts", "unfit")]
    assert counts == ["2", "1", "1"]


def test_faults_give_a_reason_and_no_pose_and_the_node_goes_on(rig, start, tmp_path, assert_near):
    arrays = start(target_frame="base_link", publish_tf=True, tf_timeout=0.5)
    poses = rig.listen(PoseStamped, "/localizer/pose")
    markers = rig.listen(MarkerArray, "/localizer/markers")
    transforms = rig.listen(TFMessage, "/tf")
    rig.await_status("localizer", "message", "No images arrive on /wrist/image_raw")

    def play(number, frame, fault=list):
        write_bag(tmp_path / f"bag{number}", fault(tour([frame], START_NS + number * STOP_NS)))
        rig.play(tmp_path / f"bag{number}")

    play(0, FRAME, lost("/tf"))
    rig.await_status("localizer", "message", "No TF for the image's stamp")
    play(1, FRAME, altered(cell.INFO_TOPIC, lambda info: info.k.fill(0)))
    rig.await_status("localizer", "message", "not calibrated")
    play(2, take_frame([]))
    assert rig.wait("an empty result", lambda: arrays)[0].detections == [] and not poses
    rig.await_status("localizer", "message", "best rejected")
    play(3, FRAME, late("/tf", 0.3))
    assert_near(pose_of(rig.wait("a pose", lambda: poses)[0].pose), TRUTH)

    status = rig.next_status("localizer")
    assert status["ok"] and status["dropped/no_tf"] == status["dropped/bad_calibration"] == "1"
    rig.wait("the part's markers", lambda: len(markers[-1].markers) > 1)
    assert markers[-1].markers[1].scale.x == ELBOW.part.size[0]
    assert any(t.child_frame_id.startswith("elbow_") for m in transforms for t in m.transforms)


def test_services_and_live_settings_with_a_best_effort_camera(
    rig, start, live_camera, assert_near, elbow_file, tmp_path
):
    start(max_age=2, models_dir=shutil.copytree(elbow_file.parent, tmp_path / "models"))
    with live_camera(FRAME.image, age=10):
        rig.await_status("localizer", "message", "s old")
    with live_camera(FRAME.image):
        asked = time.time()
        success, line = rig.call("/localizer/localize")
        assert success, line
        result = json.loads(line)
        assert result["stamp"] > asked and result["frame_id"] == "optical"
        (found,) = result["detections"]
        pose = from_quaternion(found["position"], found["orientation"])
        assert_near(pose, inverse(FRAME.target_from_camera) @ TRUTH)

        assert not rig.set("localizer", min_score=1.5)[0]
        assert rig.set("localizer", max_position_sigma=0)[0]
        assert rig.call("/localizer/reload") == (True, "Serving elbow.")
        success, line = rig.call("/localizer/localize")
        assert not success and not json.loads(line)["detections"][0]["pickable"]
    assert rig.set("localizer", max_position_sigma=0.005)[0]
    pick_from_two_parts(rig, live_camera, tmp_path)


def pick_from_two_parts(rig, live_camera, tmp_path):
    """Grasps, a failed pick, a region and compressed depth, all given to a running node."""

    def detections():
        return json.loads(rig.call("/localizer/localize")[1])["detections"]

    frame = take_frame([(ELBOW, TRUTH), (ELBOW, ELBOW.resting(0.48, 0.07))], with_depth=True)
    kinds = {"pose": PoseStamped, "grasps": PoseArray, "markers": MarkerArray}
    poses, grasps, markers = (rig.listen(kinds[name], f"/localizer/{name}") for name in kinds)
    failed, region = rig.node.create_publisher(String, "/localizer/pick_failed", 5), tmp_path / "r"
    (tmp_path / "models/elbow.grasps.yaml").write_text(GRASP)
    with live_camera(frame.image, depth=frame.depth):
        rig.wait("grasps", lambda: grasps and grasps[-1].poses and failed.get_subscription_count())
        rig.wait("markers", lambda: any(m.ns == "gripper" for a in markers for m in a.markers))
        followed = pose_of(poses[-1].pose)
        assert pose_of(grasps[-1].poses[0])[:3, 3] == pytest.approx(
            followed[:3] @ (0, 0, 0.02, 1), abs=0.002
        )
        first, second = sorted(
            detections(), key=lambda d: math.dist(d["position"], followed[:3, 3])
        )
        assert first["velocity"] == pytest.approx([0, 0, 0], abs=0.02) and not first["moving"]
        for text in ("no id", str(first["instance"])):
            failed.publish(String(data=text))
        rig.wait("the other", lambda: distance_between(pose_of(poses[-1].pose), followed) > 0.05)
        assert [d["instance"] for d in detections()] == [second["instance"], first["instance"]]

        region.write_text(f"center: {first['position']}\nsize: [80, 80, 80]")
        assert rig.set("localizer", region=str(region))[0]
        assert "line 2: 'size'" in rig.call("/localizer/reload")[1]
        region.write_text(f"center: {first['position']}\nsize: [0.08, 0.08, 0.08]")
        assert rig.call("/localizer/reload")[0]
        assert [d["failed_picks"] for d in detections()] == [1]
        rig.await_status("localizer", "depth/used", "")


def test_it_does_not_switch_to_a_failed_model(rig, live_camera, elbow_file, failed_elbow, tmp_path):
    path = shutil.copy(elbow_file, tmp_path / "elbow.statrec")
    rig.start("localizer", models_dir=tmp_path)
    classes = rig.listen(LabelInfo, "/localizer/label_info", LATCHED)
    rig.wait("models", lambda: classes, COMPILING)
    with live_camera(FRAME.image):
        for _ in range(2):
            save_model(failed_elbow, path)
        rig.await_status("localizer", "message", "failed its verdict")
        success, message = rig.call("/localizer/reload")
        assert not success and message.startswith("Serving elbow. ")
        assert rig.next_status("localizer")["model/elbow"] == read_model_file(elbow_file).digest
        assert rig.call("/localizer/localize")[0]
