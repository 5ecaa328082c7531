"""What release 0.1.0 stored still opens, and gives the same parts at the same poses.

Only the commands, the public names and the files are used, so these tests outlive the classes.
"""

import io
import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import statrec_ros as sr
from statrec_ros.cli.main import main

RELEASED = Path(__file__).parent / "fixtures" / "v1"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())
MODELS = ["posed", "depth", "flat", "metric_flat", "turntable", "boxed"]
ORIGINS = {
    "posed": (0.02, -0.01, 0.023, 0, 0, 0.5),
    "depth": (0, 0, 0, 0, 0, 0),
    "metric_flat": (0, 0, 0, 0, 0, 0),
}
MOVED = {
    "^/mixture": "",
    "^/points": "",
    "^/name": "/part/name",
    "^/appearance/model": "/appearance",
    "^/appearance/part": "/appearance_box",
    "^/footing": "/support_plane",
    "^/site": "/found_placement",
}
TOLERANCES = {"position": 0.001, "pixel": 0.5, "angle_deg": 0.5, "turn_deg": 1.0, "scale": 0.01}
ANGLE_TOLERANCE = 0.01  # rad


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "v1"))


def statrec(*words):
    assert main([str(word) for word in words]) == 0


def assert_found(case, *flags, angle=ANGLE_TOLERANCE):
    statrec("localize", *case["arguments"].split(), *flags, "--out", "out.jsonl")
    line, expected = json.loads(Path("out.jsonl").read_text()), case["detection"]
    assert (line["frame_id"], line.get("background")) == (case["frame_id"], case["background"])
    (found,) = line["detections"]
    assert (found["label"], found["pickable"]) == (expected["label"], expected["pickable"])
    for key, tolerance in TOLERANCES.items():
        assert found.get(key) == pytest.approx(expected.get(key), abs=tolerance), key
    if "orientation" in expected:
        cosine = abs(np.dot(found["orientation"], expected["orientation"]))
        assert 2 * np.arccos(min(cosine, 1)) < angle


def content_of(path):
    """The file's JSON, with each array's type, shape and bytes in place of its name."""
    with zipfile.ZipFile(path) as archive:

        def resolved(node):
            if isinstance(node, dict):
                return {key: resolved(value) for key, value in node.items()}
            if isinstance(node, list):
                return [resolved(value) for value in node]
            if isinstance(node, str) and node.endswith(".npy"):
                array = np.load(io.BytesIO(archive.read(node)))
                return array.dtype.str, array.shape, array.tobytes()
            return node

        return resolved(json.loads(archive.read("statrec.json")))


@pytest.mark.parametrize("case", [name for name in EXPECTED if name != "views"])
def test_the_same_part_is_found_at_the_same_pose(case):
    assert_found(EXPECTED[case])


def test_both_sides_of_the_views_folder_train_a_model(capsys):
    statrec("train", "views", "--name", "ramp", "--out", "new/ramp.statrec")
    assert "from 30 views" in capsys.readouterr().err
    # Two models that were learned apart each have an error of their own.
    assert_found(EXPECTED["views"], "--models", "new", angle=np.sqrt(2) * ANGLE_TOLERANCE)


def test_the_settings_of_a_snapshot_apply():
    settings = Path("snapshot/snapshot.json")
    strict = json.loads(settings.read_text()) | {"max_position_sigma": 1e-6}
    settings.write_text(json.dumps(strict))
    case = EXPECTED["snapshot"]
    assert_found(case | {"detection": case["detection"] | {"pickable": False}})


@pytest.mark.parametrize("name", MODELS)
def test_a_model_can_be_inspected(name, capsys):
    statrec("inspect", f"{name}.statrec")
    label = EXPECTED[name.replace("depth", "snapshot").replace("_", " ")]["detection"]["label"]
    assert label in capsys.readouterr().out


def values_in(node, path=""):
    """Each value and array of a tree, by the keys and indices that lead to it."""
    if not (node and isinstance(node, dict | list)):
        return {path: node}
    branches = node.items() if isinstance(node, dict) else enumerate(node)
    return {k: v for key, each in branches for k, v in values_in(each, f"{path}/{key}").items()}


def assert_whole(path):
    """Every value of the released file is in the saved one, where the manual says."""
    old, new = content_of(RELEASED / path), content_of(path)
    assert (old["version"], new["kind"], new["version"]) == (1, "Model", 2)
    values = values_in(new["tree"])
    for key, value in values_in(old["tree"]).items():
        if key == "/mixture/metric":
            assert values["/pose_space"] == ("plane" if value else "image")
        elif key == "/mixture":
            assert value is None and values["/octaves"] == []
        else:
            for pattern, moved in MOVED.items():
                key = re.sub(pattern, moved, key)
            assert values[key] == value, key


@pytest.mark.parametrize("name", MODELS)
def test_a_model_stays_whole_when_it_is_saved_again(name):
    path = f"{name}.statrec"
    sr.save_model(sr.load_model(path), path)
    assert_whole(path)
    assert Path(f"{path}.previous").read_bytes() == (RELEASED / path).read_bytes()
    sr.save_model(sr.load_model(path), "again.statrec")
    assert Path("again.statrec").read_bytes() == Path(path).read_bytes()


@pytest.mark.parametrize(("name", "origin"), ORIGINS.items(), ids=ORIGINS)
def test_a_model_stays_whole_when_its_origin_is_moved_and_moved_back(name, origin):
    path = f"{name}.statrec"
    statrec("set-origin", path, "--position", 0.01, 0.02, 0.03, "--rpy", 0.1, 0.2, 0.3)
    with pytest.raises(AssertionError, match="/part/origin"):
        assert_whole(path)
    statrec("set-origin", path, "--position", *origin[:3], "--rpy", *origin[3:])
    assert_whole(path)
