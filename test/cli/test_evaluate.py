import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from statrec_ros.geometry.poses import ZERO_XYZ_RPY, inverse, to_xyz_rpy
from statrec_ros.io.models import load_model, save_model
from statrec_ros.model import FoundPlacement
from statrec_ros.simulation.cell import (
    CAMERA,
    looking_at,
    take_frame,
    teaching_poses,
    tour,
    write_bag,
)
from statrec_ros.simulation.solids import ELBOW

TRUTH = ELBOW.resting(0.51, 0.01, 1.0)


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    path = tmp_path_factory.mktemp("evaluate") / "bag"
    poses = teaching_poses(6, seed=3)[:4]
    write_bag(path, tour([take_frame([(ELBOW, TRUTH)], pose) for pose in poses]))
    return path


@pytest.fixture
def evaluate(statrec):
    def figures(source, model, *flags):
        assert statrec("evaluate", source, "--model", model, "--out", "out.json", *flags) == 0
        return json.loads(Path("out.json").read_text())

    return figures


def placed(shift=0.0):
    x, *rest = to_xyz_rpy(TRUTH)
    return ["--object-pose", x + shift, *(round(value, 9) + 0.0 for value in rest)]


@pytest.mark.parametrize(("millimeters", "wrong"), [(0, 0), (3, 0), (20, 4)])
def test_the_error_is_that_against_the_given_place(evaluate, bag, elbow_file, millimeters, wrong):
    figures = evaluate(bag, elbow_file, *placed(millimeters / 1000))
    assert (figures["truth"], figures["instances"], figures["wrong"]) == ("given", 4, wrong)
    assert figures["pickable"] == 4 - wrong
    if not wrong:
        assert figures["median"]["mm"] == pytest.approx(millimeters, abs=0.3)
        assert figures["covered"]["position"] == (0 if millimeters else 1)


def test_without_a_true_frame_the_spread_is_scored(evaluate, statrec, bag, elbow_file, capsys):
    found = replace(
        load_model(elbow_file),
        found_placement=FoundPlacement("base_link", ZERO_XYZ_RPY, True, True),
    )
    save_model(found, Path("found.statrec"))
    assert statrec("collect", bag, "--out", "views") == 0
    for words in ((bag, elbow_file), ("views", elbow_file), (bag, "found.statrec", *placed(0.02))):
        figures = evaluate(*words)
        assert (figures["truth"], figures["pickable"]) == ("spread", 4)
        assert figures["p95"]["mm"] < 0.5 and "no true pose" in capsys.readouterr().out


def test_every_instance_in_a_bop_scene_counts(evaluate, elbow_file):
    poses = [ELBOW.resting(0.5, y, 10 * y) for y in (-0.07, 0.07)]
    Path("scene/gray").mkdir(parents=True)
    image = take_frame([(ELBOW, pose) for pose in poses]).image
    truth = [
        {"obj_id": 3, "cam_R_m2c": p[:3, :3].tolist(), "cam_t_m2c": (1000 * p[:3, 3]).tolist()}
        for p in inverse(looking_at()) @ np.array(poses)
    ]
    tables = {
        "camera": [{"cam_K": CAMERA.matrix.tolist()}] * 3,
        "gt": [truth, truth, truth[:1]],
        "gt_info": [[{"visib_fract": share} for share in each] for each in ([1, 1], [1, 0.1], [1])],
    }
    for name, rows in tables.items():
        Path(f"scene/scene_{name}.json").write_text(json.dumps(dict(enumerate(rows))))
    for number in range(3):
        cv2.imwrite(f"scene/gray/{number}.png", image)
    figures = evaluate("scene", elbow_file)
    assert (figures["instances"], figures["pickable"], figures["elsewhere"]) == (4, 4, ["2"])


def test_refusals(refused, bag, elbow_file, badge_file, failed_elbow):
    save_model(replace(failed_elbow, part=replace(ELBOW.part, name="other")), Path("o.statrec"))
    assert "--name" in refused("evaluate", bag, "--models", elbow_file, "o.statrec")
    assert "posed views" in refused("evaluate", bag, "--models", badge_file)
    assert "does not say where" in refused("evaluate", badge_file.parent, "--models", elbow_file)
    assert "No TF" in refused("evaluate", bag, "--models", elbow_file, "--object-frame", "none")
    assert "only 0" in refused("evaluate", bag, "--models", elbow_file, "--distance", 2, 3)
