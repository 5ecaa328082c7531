import json
from pathlib import Path

import numpy as np
import pytest
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray

from statrec_ros.cli.main import main
from statrec_ros.demo.scenario import COMPILING


def test_a_fixed_camera_without_calibration_or_tf(
    rig, tmp_path, live_camera, badge_file, with_badge, shelves
):
    scene = tmp_path / "scene"
    folders = {"models_dir": badge_file.parent, "snapshots_dir": tmp_path, "background": scene}
    rig.start("localizer", target_frame="base_link", **folders)
    rig.await_status("localizer", "model/badge", "", COMPILING)
    boxes = rig.listen(Detection2DArray, "/localizer/detections_2d")
    lines = rig.listen(String, "/localizer/result")
    with live_camera(shelves(0), calibrated=False):
        rig.await_status("localizer", "message", f"Cannot read {scene}")
        assert rig.call("/localizer/learn_background") == (True, str(scene))
        rig.await_status("localizer", "background", "static")
        assert "best rejected" in rig.next_status("localizer")["message"]

    with live_camera(with_badge(shelves(1), (150, 120), 30), calibrated=False):
        seen = rig.wait("the part", lambda: boxes and boxes[-1].detections)[0]
        line = rig.wait("its line", lambda: [m.data for m in lines if "badge" in m.data])[0]
        snapshot = Path(rig.call("/localizer/snapshot")[1])
    center, found = seen.bbox.center, json.loads(line)["detections"][0]
    assert seen.header.frame_id == "optical"
    assert seen.results[0].hypothesis.class_id == "badge"
    for pose in (
        (center.position.x, center.position.y, np.degrees(center.theta)),
        (*found["pixel"], found["angle_deg"]),
    ):
        assert pose == pytest.approx((150, 120, 30), abs=1.5)
    assert (seen.bbox.size_x, seen.bbox.size_y) == pytest.approx((70, 50), abs=15)

    out = tmp_path / "out.jsonl"
    assert main(map(str, ["localize", snapshot, "--models", badge_file, "--out", out])) == 0
    replayed = json.loads(out.read_text().splitlines()[-1])
    assert replayed["background"] == "static"
    assert replayed["detections"][0]["pixel"] == pytest.approx(found["pixel"], abs=0.2)

    with live_camera(with_badge(shelves(1, 25), (150, 120)), calibrated=False):
        rig.await_status("localizer", "message", "no longer matches")
        result = rig.wait("the fall-back", lambda: [m for m in lines if "fallback" in m.data])[0]
    assert json.loads(result.data)["detections"][0]["pixel"] == pytest.approx((150, 120), abs=1.5)
