"""Regions, grasps and compressed depth, from a bag to the JSON line."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import statrec_ros as sr
from statrec_ros.geometry.poses import from_quaternion, from_rpy, inverse
from statrec_ros.io.messages import stamp_of
from statrec_ros.io.views import write_snapshot
from statrec_ros.localization.frame_features import EdgeFeatures
from statrec_ros.simulation import cell
from statrec_ros.simulation.solids import ELBOW

INSIDE, OUTSIDE = ELBOW.resting(0.53, -0.07, 1.1), ELBOW.resting(0.48, 0.09)
FRAME = cell.take_frame([(ELBOW, INSIDE), (ELBOW, OUTSIDE)], with_depth=True)
BASE_FROM_BIN = from_rpy((0.53, -0.07, 0), 0, 0, 0.3)
GRASP = "top: {position: [0, 0, 0.02], approach: [0, 0, -1], cup: {diameter: 0.01}}"


def compressed(event):
    if event.topic != cell.DEPTH_TOPIC:
        return event
    message = cell.compressed_depth_image(FRAME.depth, stamp_of(event.message))
    return replace(event, topic="/depth/compressedDepth", message=message)


@pytest.fixture(autouse=True)
def files(in_scratch_folder, elbow_file):
    events = map(compressed, cell.tour([FRAME]))
    cell.write_bag(Path("bag"), [cell.fixture("bin", BASE_FROM_BIN), *events])
    Path("bin.yaml").write_text("{frame: bin, center: [0, 0, 0.02], size: [0.1, 0.1, 0.04]}")
    Path("elbow.grasps.yaml").write_text(GRASP)
    shutil.copy(elbow_file, "elbow.statrec")


@pytest.mark.parametrize("flags", [[], ["--frame", "base_link"]])
def test_only_the_part_in_the_region_is_reported_with_its_grasp(localize, flags, capsys):
    (line,) = localize("bag", "elbow.statrec", "--region", "bin.yaml", "--overlays", "o", *flags)
    (found,), truth = line["detections"], INSIDE if flags else inverse(cell.looking_at()) @ INSIDE
    (grasp,) = found["grasps"]
    pose = from_quaternion(grasp["position"], grasp["orientation"])
    assert (grasp["name"], found["visible"], line["status"]) == ("top", 1, "pickable")
    assert pose[:3, 3] == pytest.approx(truth[:3] @ (0, 0, 0.02, 1), abs=0.002)
    assert pose[:3, 2] == pytest.approx(-truth[:3, 2], abs=0.02)
    assert "refined 1 poses" in capsys.readouterr().err


def test_the_library_searches_only_the_regions_window_and_a_snapshot_keeps_it(
    localize, monkeypatch
):
    (frame,), model = sr.read_frames("bag", region="bin.yaml"), sr.load_model("elbow.statrec")
    assert np.nanmax(np.abs(frame.depth - FRAME.depth)) < 0.00051
    localizer = sr.Localizer(
        [model], grasps={"elbow": sr.read_grasps("elbow.grasps.yaml", model.part)}
    )
    windows, edges_of = [], EdgeFeatures.of
    monkeypatch.setattr(EdgeFeatures, "of", lambda *a: windows.append(a[3]) or edges_of(*a))
    (found,) = localizer.localize(frame)
    assert frame.image[windows[0]].size < 0.7 * frame.image.size
    localizer.report_failed_pick(found.instance)
    assert localizer.localize(frame)[0].failed_picks == 1
    write_snapshot(Path("snapshot"), [frame], sr.LocalizerSettings(), None)
    ((again,),) = (line["detections"] for line in localize("snapshot", "elbow.statrec"))
    assert again["grasps"][0]["position"] == pytest.approx(found.grasps[0].position)


def test_mistakes_are_refused_with_one_message(refused, statrec, capsys):
    flags = "--models", "elbow.statrec", "--out", "out.jsonl", "--region", "bin.yaml"
    write_snapshot(Path("snapshot"), [FRAME], sr.LocalizerSettings(), None)
    assert "this source has no TF" in refused("localize", "snapshot", *flags)
    Path("bin.yaml").write_text(Path("bin.yaml").read_text().replace("bin", "tote"))
    assert "'tote' is unknown" in refused("localize", "bag", *flags)
    assert statrec("set-origin", "elbow.statrec", "--position", 0, 0, 0.03) == 0
    assert "elbow.grasps.yaml are in the reported frame" in capsys.readouterr().err
    assert "elbow.grasps.yaml, line 1: 'position' lies" in refused("localize", "bag", *flags)
