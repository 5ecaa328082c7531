import csv
import json
from pathlib import Path

import numpy as np
import pytest
import yaml

from statrec_ros.geometry.poses import from_quaternion, inverse, transform


def poses_of(plan):
    return np.array([from_quaternion(**entry) for entry in plan["poses"]])


def test_every_format_holds_the_same_poses(statrec, part, elbow_settings, capsys):
    assert statrec("plan-views", *part, "--view-count", 20) == 0
    plan = json.loads(capsys.readouterr().out)
    assert plan["frame_id"] == "base_link" and len(plan["poses"]) == 20
    for pose in poses_of(plan):
        x, y, z = transform(inverse(pose), np.array(elbow_settings["object_pose"][:3]))
        assert np.hypot(x, y) < 1e-9 and 0.25 < z < 0.5

    def written(name):
        assert statrec("plan-views", *part, "--view-count", 20, "--out", name) == 0
        return Path(name).read_text()

    assert json.loads(written("new/a.json")) == yaml.safe_load(written("a.yaml")) == plan
    lines = [json.loads(line) for line in written("a.jsonl").splitlines()]
    rows = list(csv.reader(written("a.csv").splitlines()))[1:]
    for entry, line, row in zip(plan["poses"], lines, rows, strict=True):
        assert line == entry | {"frame_id": row[0]}
        assert list(map(float, row[1:])) == entry["position"] + entry["orientation"]


def test_a_views_folder_leaves_what_is_missing(statrec, part, short_bag, short_tour, capsys):
    assert statrec("collect", short_bag, "--out", "views", *part) == 0
    assert statrec("plan-views", "views") == 0
    planned = poses_of(json.loads(capsys.readouterr().out))[:, :3, 2]
    taken = np.array([frame.target_from_camera[:3, 2] for frame in short_tour])
    assert 38 <= len(planned) <= 45 and (planned @ taken.T).max() < np.cos(0.12)


def test_size_and_place_may_be_missing(statrec, short_bag, elbow_settings, capsys):
    def aims(*words):
        """The frame, and the point that all cameras look at."""
        assert statrec("plan-views", *words) == 0
        plan = json.loads(capsys.readouterr().out)
        poses = poses_of(plan)
        across = np.hstack([poses[:, :3, 0], poses[:, :3, 1]]).reshape(-1, 3)
        offsets = np.sum(across * np.repeat(poses[:, :3, 3], 2, axis=0), axis=1)
        return plan["frame_id"], pytest.approx(np.linalg.lstsq(across, offsets, None)[0], abs=0.01)

    place = elbow_settings["object_pose"]
    assert statrec("collect", short_bag, "--out", "views") == 0
    assert aims("views") == ("base_link", place[:3]) == aims("--object-pose", *place)
    assert aims("--size", 0.1, 0.1, 0.1) == ("object", [0, 0, 0])


def test_a_link_is_written_through(statrec, part):
    Path("link.json").symlink_to("plan.json")
    assert statrec("plan-views", *part, "--out", "link.json") == 0
    assert len(json.loads(Path("plan.json").read_text())["poses"]) == 50


def test_the_tour_begins_at_the_start(statrec, part, capsys):
    assert statrec("plan-views", *part, "--start", 0.5, 0.35, 0.15, 2.0, 0, 0) == 0
    assert poses_of(json.loads(capsys.readouterr().out))[0, 1, 3] > 0.2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--out", "plan.png"], ".yaml"),
        (["--size", 10, 7, 4], "centimeters"),
        (["--center", 0, 0, 20], "meters"),
        (["--view-count", 3], "from 12 to"),
        (["--min-elevation", 20], "min_elevation"),
        (["--view-distance", 0.03], "at least"),
        (["--camera", "none.yaml"], "Cannot read"),
        (["--start", 500, 0, 400, 180, 0, 0], "meters and radians"),
        (["--object-pose", 500, 0, 20, 0, 0, 0], "meters"),
    ],
)
def test_bad_input_gets_one_message(refused, part, flags, cause):
    assert cause in refused("plan-views", *part, *flags)
    assert not list(Path().iterdir())


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1"])
def test_a_frames_name_is_no_formula_in_the_csv(statrec, name):
    assert statrec("plan-views", f"--object-frame={name}", "--out", "a.csv") == 0
    with Path("a.csv").open(newline="") as file:
        assert {row["frame_id"] for row in csv.DictReader(file)} == {f"'{name}"}


def test_a_semicolon_begins_no_cell_in_the_csv(statrec):
    assert statrec("plan-views", "--object-frame", "a;=1", "--out", "a.csv") == 0
    assert Path("a.csv").read_text().splitlines()[1].startswith('"a;=1",')
