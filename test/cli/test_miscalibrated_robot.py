import re

import numpy as np

from benchmarks.faults import calibrated_as
from statrec_ros.geometry.poses import from_quaternion, from_rpy
from statrec_ros.simulation.cell import (
    TOOL_FROM_CAMERA,
    WORKPLACE,
    shaken,
    teaching_frames,
    tour,
    write_bag,
)
from statrec_ros.simulation.solids import ELBOW

WRONG = TOOL_FROM_CAMERA @ from_rpy((0.0012, -0.0012, 0.001), 0.006, 0.005, -0.004)


def test_pasting_what_train_prints_corrects_the_robot(
    statrec, localize, part, short_tour, tmp_path, capsys
):
    def error_with(hand_eye, bag):
        write_bag(tmp_path / bag, calibrated_as(hand_eye)(tour(short_tour)))
        lines = localize(bag, "elbow.statrec", "--frame", "base_link", "--no-tracking")
        positions = np.array([line["detections"][0]["position"] for line in lines])
        return np.median(np.linalg.norm(positions - ELBOW.resting(*WORKPLACE)[:3, 3], axis=1))

    frames = shaken(teaching_frames(ELBOW, 36), (3e-4, 1e-3))
    write_bag(tmp_path / "teach", calibrated_as(WRONG)(tour(frames)))
    assert statrec("train", "teach", "--name", "elbow", "--out", "elbow.statrec", *part) == 0
    said = capsys.readouterr().err
    assert "--frame-id tool0 --child-frame-id camera_optical_frame" in said
    numbers = [float(number) for number in re.findall(r"--q?[xyzw] (\S+)", said)]
    assert error_with(WRONG, "before") > 0.003
    assert error_with(from_quaternion(numbers[:3], numbers[3:]), "after") < 0.0005
