import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.linalg import block_diag

from statrec_ros.geometry.poses import from_quaternion
from statrec_ros.io.models import load_model
from statrec_ros.io.views import ViewsFolder
from statrec_ros.simulation.cell import WORKPLACE, teaching_frames, tour, write_bag
from statrec_ros.simulation.solids import ELBOW


def test_from_a_bag_to_poses_in_the_base_frame(
    tmp_path, statrec, localize, part, short_bag, assert_near
):
    write_bag(tmp_path / "teach", tour(teaching_frames(ELBOW)))
    assert statrec("collect", "teach", "--out", "views", *part) == 0
    assert len(ViewsFolder(tmp_path / "views").records) == 48
    assert statrec("train", "views", "--name", "coudé 1", "--out", "models/a.statrec") == 0
    assert load_model(tmp_path / "models/a.statrec").part.size == ELBOW.part.size

    flags = ["--no-tracking", "--overlays", "pictures", "--frame", "base_link"]
    lines = localize(short_bag, "models", *flags)
    assert [line["frame"] for line in lines] == list("012345")
    assert lines[0]["stamp"] == 1_700_000_000.11 and lines[0]["frame_id"] == "base_link"
    for (found,) in (line["detections"] for line in lines):
        assert found["label"] == "coudé 1"
        assert np.linalg.eigvalsh(np.reshape(found["covariance"], (6, 6))).min() > 0
        pose = from_quaternion(found["position"], found["orientation"])
        assert_near(pose, ELBOW.resting(*WORKPLACE))
    assert len(list(tmp_path.glob("pictures/*.png"))) == 6


def test_a_frame_without_tf_has_a_line_but_no_pose(
    tmp_path, localize, short_tour, elbow_file, capsys
):
    events = list(tour(short_tour[:2]))
    write_bag(tmp_path / "bag", events[:15] + [e for e in events[15:] if e.topic != "/tf"])
    first, second = localize("bag", elbow_file, "--frame", "base_link")
    assert first["detections"] and not second["detections"] and "No TF" in second["dropped"]
    assert capsys.readouterr().err.count("No TF") == 1


def test_bad_input_to_localize(tmp_path, refused, short_bag, elbow_file):
    (tmp_path / "bad.statrec").write_text("nonsense")
    (tmp_path / "empty").mkdir()
    good = ["--models", elbow_file, "--out", "out.jsonl"]
    assert "does not exist" in refused("localize", "nowhere", *good)
    assert "is not a source" in refused("localize", "empty", *good)
    for change, cause in [
        (["--frame", "world"], "'world' is unknown"),
        (["--models", "bad.statrec"], "bad.statrec"),
        (["--models", "empty"], "no .statrec files"),
        (["--models", "missing.statrec"], "No such file"),
        (["--distance", 0.9, 0.2], "nearest distance first"),
        (["--threads", 1000], "threads"),
        (["--out", "empty"], "Cannot write"),
        (["--image-topic", "/other"], "/wrist/image_raw"),
    ]:
        assert cause in refused("localize", short_bag, *good, *change)


def test_a_refused_training_loses_neither_views_nor_model(
    tmp_path, statrec, refused, part, short_tour, elbow_file
):
    write_bag(tmp_path / "bag", tour(short_tour[:2]))
    shutil.copy(elbow_file, "old.statrec")
    assert statrec("collect", "bag", "--out", "views", *part) == 0
    for source in (["views"], ["bag", *part]):
        assert "2 views" in refused("train", *source, "--name", "elbow", "--out", "old.statrec")
    assert len(ViewsFolder(tmp_path / "views").views()) == 2
    assert (tmp_path / "old.statrec").read_bytes() == elbow_file.read_bytes()


def test_collecting_nothing_says_why(tmp_path, refused, part, short_bag):
    collect = ["collect", short_bag, "--out", "views", *part[:4]]
    assert "not in sight" in refused(*collect, "--object-pose", 3, 0, 0, 0, 0, 0)
    assert "'part' is unknown" in refused(*collect, "--object-frame", "part")
    assert not (tmp_path / "views").exists()


def test_the_process_ends_with_one_message_and_no_traceback():
    command = [sys.executable, "-m", "statrec_ros", "collect", "no.mcap", "--out", "views"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2 and len(result.stderr.splitlines()) == 1


def test_the_covariance_is_turned_into_the_target_frame(localize, short_tour, elbow_file):
    write_bag(Path("bag"), tour(short_tour[:1]))
    in_camera, in_base = (
        np.reshape(localize("bag", elbow_file, *flags)[0]["detections"][0]["covariance"], (6, 6))
        for flags in ([], ["--frame", "base_link", "--hand-eye-uncertainty", "0", "0"])
    )
    turn = block_diag(*[short_tour[0].target_from_camera[:3, :3]] * 2)
    assert in_base == pytest.approx(turn @ in_camera @ turn.T, rel=1e-6, abs=1e-15)
