from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from statrec_ros.geometry.poses import from_quaternion
from statrec_ros.io.models import load_model
from statrec_ros.simulation.cell import fixture, take_frame, teaching_frames, tour, write_bag
from statrec_ros.simulation.solids import ELBOW

TRUTH = ELBOW.resting(0.53, -0.04, 1.1)
FRAME = take_frame([(ELBOW, TRUTH)], with_depth=True)


def test_a_part_is_taught_with_depth_and_plane_and_found_in_depth_alone(
    statrec, part, localize, assert_near
):
    table = fixture("table", np.eye(4))
    write_bag(Path("teach"), [table, *tour(teaching_frames(ELBOW, 30, with_depth=True))])
    write_bag(
        Path("run"), tour([replace(FRAME, image=0 * FRAME.image), replace(FRAME, depth=None)])
    )
    flags = ["--name", "elbow", "--out", "elbow.statrec", "--plane-frame", "table", *part]
    assert statrec("train", "teach", *flags) == 0
    assert load_model(Path("elbow.statrec")).support_plane.measured
    dark, shallow = localize("run", "elbow.statrec", "--depth", "only", "--frame", "base_link")
    (found,) = dark["detections"]
    assert_near(from_quaternion(found["position"], found["orientation"]), TRUTH)
    assert "nearest depth is stamped" in shallow["dropped"]


def test_the_summary_counts_what_became_of_depth_and_plane(localize, elbow_file, capsys):
    depths = FRAME.depth, FRAME.depth + 0.05, FRAME.depth[:100]
    write_bag(Path("run"), tour([replace(FRAME, depth=depth) for depth in depths]))
    localize("run", elbow_file, "--plane-frame", "base_link")
    said = capsys.readouterr().err
    assert "refined 1 poses" in said and "contradicts 1 poses" in said and "640x100" in said
    assert "3 parts rest on the plane" in said
    localize("run", elbow_file, "--depth", "off")
    assert "epth" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [(["--plane-frame", "table"], "'table' is unknown"), (["--depth", "only"], "has no depth")],
)
def test_what_is_missing_is_named(refused, short_bag, elbow_file, flags, cause):
    assert cause in refused("localize", short_bag, "--models", elbow_file, "--out", "o", *flags)


def test_inspect_describes_depth(statrec, capsys):
    write_bag(Path("run"), tour([FRAME]))
    assert statrec("inspect", "run") == 0
    assert "Depth /depth: 640x480 pixels as '32FC1'" in capsys.readouterr().out
