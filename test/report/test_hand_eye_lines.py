import re
import shlex
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from statrec_ros.geometry.poses import from_rpy
from statrec_ros.geometry.transform_link import Mount
from statrec_ros.model.hand_eye import AXES, HandEye
from statrec_ros.report.summaries import describe_hand_eye

CORRECTION = from_rpy((0.002, 0, 0), 0, np.radians(0.5), 0)
FOUND = HandEye(CORRECTION, 1e-8 * np.eye(6), True, (), (5e-4, 2e-3))
ANGLES = st.sampled_from([0, np.pi / 2, -np.pi / 2, np.pi]) | st.floats(-3, 3)


def mounted(link=CORRECTION, parent="tool0"):
    return replace(FOUND, mount=Mount(parent, "camera_link", link, np.eye(4)))


@given(st.tuples(ANGLES, ANGLES, ANGLES))
def test_both_lines_give_the_corrected_transform(angles):
    true = from_rpy((0.05, -0.01, 0.03), *angles)
    text = "\n".join(describe_hand_eye(mounted(true @ np.linalg.inv(CORRECTION))))
    flags = [float(number) for number in re.findall(r"--q?[xyzw] (\S+)", text)]
    xyz, rpy = (np.array(words.split(), float) for words in re.findall(r'="(.*?)"', text))
    for position, rotation in (
        (flags[:3], Rotation.from_quat(flags[3:])),
        (xyz, Rotation.from_euler("xyz", rpy)),
    ):
        assert position == pytest.approx(true[:3, 3], abs=1e-6)
        assert rotation.as_matrix() == pytest.approx(true[:3, :3], abs=1e-5)
    assert "2.00 mm and 0.50 degrees" in text


def test_a_frames_name_stays_one_word_of_the_command():
    name = "tool 0; echo '$HOME'"
    (line,) = (line for line in describe_hand_eye(mounted(parent=name)) if "ros2 run" in line)
    assert shlex.split(line)[-4:] == ["--frame-id", name, "--child-frame-id", "camera_link"]


def test_there_is_nothing_to_paste_without_a_mount_or_an_error():
    assert describe_hand_eye(None) == describe_hand_eye(replace(FOUND, significant=False)) == []
    assert "nothing to paste" in describe_hand_eye(FOUND)[-1]
    (line,) = describe_hand_eye(replace(mounted(), significant=False))
    assert "no error" in line


def test_each_open_axis_is_named_with_the_views_that_it_needs():
    lines = describe_hand_eye(replace(mounted(), undetermined=AXES))[-len(AXES) :]
    assert len({line for line in lines if "Not determined" in line and "add views" in line}) == 6


def test_a_withheld_correction_is_not_called_no_error():
    (line,) = describe_hand_eye(replace(mounted(), significant=False, unexplained=True))
    assert "no correction of it makes them agree" in line


def test_a_shift_along_the_optical_axis_casts_doubt_on_the_focal_length():
    axial = replace(mounted(), correction=from_rpy((0, 0, 0.02), 0, 0, 0))
    assert "focal length" in describe_hand_eye(axial)[0]
    assert "focal length" not in describe_hand_eye(mounted())[0]
