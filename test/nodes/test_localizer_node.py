import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import cv2
import pytest
from geometry_msgs.msg import PoseStamped
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray, LabelInfo
from visualization_msgs.msg import MarkerArray

from statrec_ros.cli.main import main
from statrec_ros.geometry.poses import from_quaternion, inverse
from statrec_ros.io.bags import typestore
from statrec_ros.io.messages import stamp_of
from statrec_ros.io.models import load_model
from statrec_ros.nodes.base import LATCHED
from statrec_ros.nodes.conversions import header
from statrec_ros.nodes.rehearsal import COMPILING, Rehearsal, pose_of
from statrec_ros.recognition.localizer import Localizer
from statrec_ros.simulation import recording
from statrec_ros.simulation.cell import CAMERA, looking_at, take_frame
from statrec_ros.simulation.recording import IMAGE_NS, START_NS, STOP_NS, tour, write_bag
from statrec_ros.simulation.solids import ELBOW, RAMP

TRUTH = ELBOW.resting(0.53, -0.04, 1.1)
FRAME = take_frame([(ELBOW, TRUTH)])


@pytest.fixture
def start(rig, elbow_file):
    def localizer(**parameters):
        rig.start("localizer", models_dir=elbow_file.parent, **parameters)
        classes = rig.listen(LabelInfo, "/localizer/label_info", LATCHED)
        assert rig.wait("models", lambda: classes, COMPILING)[0].class_map[0].class_name == "elbow"
        return rig.listen(Detection3DArray, "/localizer/detections")

    return localizer


def command_line_pose(source, models, out, *flags):
    assert main(map(str, ["localize", source, "--models", models, "--out", out, *flags])) == 0
    (found,) = json.loads(out.read_text().splitlines()[-1])["detections"]
    return from_quaternion(found["position"], found["orientation"])


@contextmanager
def live_camera(rig, age=0.0):
    """A best-effort camera that sends compressed images, and its CameraInfo once, latched."""
    topic, done = f"{recording.IMAGE_TOPIC}/compressed", threading.Event()
    images = rig.node.create_publisher(CompressedImage, topic, qos_profile_sensor_data)
    infos = rig.node.create_publisher(CameraInfo, recording.INFO_TOPIC, LATCHED)
    info = recording.camera_info(CAMERA)
    infos.publish(bytes(typestore().serialize_cdr(info, info.__msgtype__)))
    data = cv2.imencode(".jpg", FRAME.image)[1].tobytes()

    def stream():
        while not done.wait(0.05):
            stamp = header(time.time_ns() - int(age * 1e9), "optical")
            images.publish(CompressedImage(header=stamp, format="jpeg", data=data))

    with ThreadPoolExecutor(1) as pool:
        streaming = pool.submit(stream)
        try:
            yield
        finally:
            done.set()
        streaming.result()
    for publisher in (images, infos):
        rig.node.destroy_publisher(publisher)


def test_three_processes_take_a_part_from_camera_topics_to_a_pose_in_base_link(
    rig, tmp_path, assert_near
):
    cell = Rehearsal(rig, tmp_path, tmp_path)
    poses = rig.listen(PoseStamped, "/localizer/pose")
    labels = rig.listen(String, "/localizer/label")
    cell.show(RAMP)
    assert not poses
    cell.train()
    cell.await_models()
    moved = RAMP.resting(0.46, 0.05, -2.0)
    by_class, _ = cell.look(take_frame([(RAMP, moved)], looking_at(azimuth=-1.0), seed=7))
    assert poses[-1].header.frame_id == "base_link" and labels[-1].data == "ramp"
    assert_near(pose_of(poses[-1].pose), moved)
    assert_near(by_class["ramp"], moved)


def test_library_command_line_node_and_snapshot_give_the_same_pose(
    rig, start, tmp_path, elbow_file, assert_near
):
    (expected,) = Localizer([load_model(elbow_file).model]).localize(FRAME)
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
    assert float(status["axes_share"]) == (expected.search == "axes")


def test_faults_give_a_reason_and_no_pose_and_the_node_goes_on(rig, start, tmp_path, assert_near):
    arrays = start(target_frame="base_link", publish_tf=True, tf_timeout=0.5)
    poses = rig.listen(PoseStamped, "/localizer/pose")
    markers = rig.listen(MarkerArray, "/localizer/markers")
    transforms = rig.listen(TFMessage, "/tf")
    rig.await_status("localizer", "message", "No images arrive on /wrist/image_raw")

    def play(number, frame, change=lambda events: events):
        events = change(list(tour([frame], START_NS + number * STOP_NS)))
        write_bag(tmp_path / f"bag{number}", sorted(events, key=lambda event: event.time_ns))
        rig.play(tmp_path / f"bag{number}")

    def uncalibrated(events):
        next(e for e in events if e.topic == recording.INFO_TOPIC).message.k[:] = 0
        return events

    def late_tf(events):
        return [replace(e, time_ns=e.time_ns + 3 * 10**8 * (e.topic == "/tf")) for e in events]

    play(0, FRAME, lambda events: [event for event in events if event.topic != "/tf"])
    rig.await_status("localizer", "message", "No TF for the image's stamp")
    play(1, FRAME, uncalibrated)
    rig.await_status("localizer", "message", "not calibrated")
    play(2, take_frame([]))
    assert rig.wait("an empty result", lambda: arrays)[0].detections == [] and not poses
    play(3, FRAME, late_tf)
    assert_near(pose_of(rig.wait("a pose", lambda: poses)[0].pose), TRUTH)

    status = rig.next_status("localizer")
    assert status["ok"] and status["dropped/no_tf"] == status["dropped/bad_calibration"] == "1"
    assert markers[-1].markers[1].scale.x == ELBOW.part.size[0]
    assert any(t.child_frame_id.startswith("elbow_") for m in transforms for t in m.transforms)


def test_services_and_live_settings_with_a_best_effort_camera(rig, start, assert_near):
    start(max_age=2)
    with live_camera(rig, age=10):
        rig.await_status("localizer", "message", "s old")
    with live_camera(rig):
        asked = time.time()
        success, line = rig.call("/localizer/localize")
        assert success, line
        result = json.loads(line)
        assert result["stamp"] > asked and result["frame_id"] == "optical"
        (found,) = result["detections"]
        pose = from_quaternion(found["position"], found["orientation"])
        assert_near(pose, inverse(FRAME.target_from_camera) @ TRUTH)

        assert rig.set("localizer", max_position_sigma=0)[0]
        assert rig.call("/localizer/reload") == (True, "Serving elbow.")
        success, line = rig.call("/localizer/localize")
        assert not success and not json.loads(line)["detections"][0]["pickable"]
