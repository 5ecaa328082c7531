import json
from dataclasses import replace

import numpy as np
from std_msgs.msg import String
from vision_msgs.msg import LabelInfo

from statrec_ros.demo.scenario import COMPILING
from statrec_ros.geometry.poses import from_rpy
from statrec_ros.nodes.base import LATCHED
from statrec_ros.simulation.cell import START_NS, looking_at, take_frame, tour, write_bag
from statrec_ros.simulation.solids import ELBOW

TRUTH = ELBOW.resting(0.5, 0.01, 0.7)
WRONG = from_rpy((0.001, -0.001, 0.001), 0.003, 0.003, -0.005)  # 3 mm at the part: no fault yet


def test_the_node_fuses_views_and_warns_of_a_wrong_hand_eye_transform(rig, tmp_path, elbow_file):
    frames = [take_frame([(ELBOW, TRUTH)], looking_at(azimuth=0.9 * k), k) for k in range(7)]
    again = [take_frame([(ELBOW, TRUTH)], f.target_from_camera, 9) for f in frames]
    wrong = [replace(f, target_from_camera=f.target_from_camera @ WRONG) for f in again]
    write_bag(tmp_path / "right", tour(frames[:3]))
    write_bag(tmp_path / "wrong", tour(wrong, START_NS + 5 * 10**9))
    rig.start("localizer", models_dir=elbow_file.parent, target_frame="base_link")
    classes = rig.listen(LabelInfo, "/localizer/label_info", LATCHED)
    rig.wait("the model", lambda: classes, COMPILING)
    lines = rig.listen(String, "/localizer/result")

    rig.play(tmp_path / "right")
    rig.wait("three results", lambda: len(lines) == 3)
    found = [json.loads(line.data)["detections"][0] for line in lines]
    sizes = [np.linalg.det(np.reshape(each["covariance"], (6, 6))) for each in found]
    assert sizes[2] < min(sizes[:2]) and np.linalg.norm(found[2]["position"] - TRUTH[:3, 3]) < 2e-4
    assert "shift_metres" not in rig.next_status("localizer")

    rig.play(tmp_path / "wrong")
    rig.await_status("localizer", "message", "shift with the viewpoint", 10)
    status = rig.next_status("localizer")
    assert not status["ok"] and 0.001 < float(status["shift_metres"]) < 0.005
