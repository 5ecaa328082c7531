import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from statrec_ros.geometry.poses import from_quaternion, rigid
from statrec_ros.io.models import load_model, save_model
from statrec_ros.report.overlay import GOOD
from statrec_ros.simulation.cell import WORKPLACE, looking_at, take_frame, tour, write_bag
from statrec_ros.simulation.solids import prism, solid_of

POSITION, RPY = (0.03, -0.02, 0.019), (0.2, -0.3, 1.5)
OBJECT_FROM_GRASP = rigid(Rotation.from_euler("xyz", RPY).as_matrix(), POSITION)
FLAGS = ("--position", *POSITION, "--rpy", *RPY)


@pytest.fixture
def model(elbow_file):
    return Path(shutil.copy(elbow_file, "elbow.statrec"))


def test_the_pose_moves_and_the_box_stays(statrec, localize, model, short_tour):
    write_bag(Path("bag"), tour(short_tour[3:4]))

    def outcome():
        (line,) = localize("bag", model, "--overlays", "seen", "--csv", "rows.csv")
        (found,), picture = line["detections"], cv2.imread("seen/0.png").astype(int)
        row = Path("rows.csv").read_text().splitlines()[1].split(",")
        pose = from_quaternion(found["position"], found["orientation"])
        return pose, found["pixel"], picture, np.array(" ".join(row[4:6]).split(), float)

    taught, _, before, taught_row = outcome()
    assert statrec("set-origin", model, *FLAGS) == 0
    moved, pixel, after, row = outcome()
    assert moved == pytest.approx(taught @ OBJECT_FROM_GRASP)
    assert row == pytest.approx(taught_row)
    box, same = (np.abs(picture - GOOD).max(axis=2) < 20 for picture in (before, after))
    assert (box & same).sum() > 0.8 * box.sum()
    u, v = np.round(pixel).astype(int)
    assert np.ptp(after[v, u]) > 60 > np.ptp(before[v, u])


def test_it_is_absolute_and_keeps_what_is_not_given(statrec, model, capsys):
    taught, previous = model.read_bytes(), Path("elbow.statrec.previous")
    for _ in range(2):
        assert statrec("set-origin", model, *FLAGS) == 0
        assert load_model(model).part.origin == (*POSITION, *RPY)
        assert previous.read_bytes() == taught
    assert "85.9 degrees" in capsys.readouterr().out
    assert statrec("set-origin", model, "--position", 0, 0, 0) == 0
    assert load_model(model).part.origin == (0, 0, 0, *RPY)
    assert statrec("set-origin", model, "--rpy", 0, 0, 0) == 0
    assert model.read_bytes() == taught


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--position", 0, 0, 2), "millimeters"),
        (("--position", 0, "nan", 0), "meters"),
        (("--rpy", 0, 0, 90), "radians"),
        (("--rpy", "nan", 0, 0), "radians"),
    ],
)
def test_wrong_units_leave_the_model_as_it_is(refused, model, elbow_file, flags, cause):
    assert cause in refused("set-origin", model, *flags)
    assert model.read_bytes() == elbow_file.read_bytes()


def test_a_failed_model_is_named_and_never_displaces_the_good_one(
    statrec, localize, model, failed_elbow, short_bag, capsys
):
    good = model.read_bytes()
    save_model(failed_elbow, model)
    assert statrec("set-origin", model, *FLAGS) == 0
    assert "failed its verdict" in capsys.readouterr().err
    assert Path("elbow.statrec.previous").read_bytes() == good
    assert localize(short_bag, model)[0]["detections"]
    assert capsys.readouterr().err.count("failed its verdict") == 1


def test_a_flat_part_of_known_size_has_a_frame_too(statrec, localize):
    outline = [(0, 0), (90, 0), (90, 20), (32, 26), (20, 62), (0, 62)]
    shim = solid_of("shim", prism(outline, 0, 2), albedo=0.9)
    frame = take_frame([(shim, shim.resting(*WORKPLACE))], looking_at(elevation=1.5))
    write_bag(Path("bag"), tour([frame]))
    plane, flat = ("--plane-frame", "base_link"), ("--flat", "--height", 0.002, "--name", "shim")
    assert statrec("train", "bag", *flat, *plane, "--out", "shim.statrec") == 0

    def pose():
        (found,) = localize("bag", "shim.statrec", *plane)[0]["detections"]
        return from_quaternion(found["position"], found["orientation"])

    taught = pose()
    assert statrec("set-origin", "shim.statrec", *FLAGS) == 0
    assert pose() == pytest.approx(taught @ OBJECT_FROM_GRASP)


def test_a_model_without_metric_poses_is_refused(refused, badge_file):
    assert "reports pixels" in refused("set-origin", badge_file, *FLAGS)
