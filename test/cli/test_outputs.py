import csv
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from statrec_ros.geometry.poses import inverse, rigid
from statrec_ros.io import sequences
from statrec_ros.io.bop import object_ids
from statrec_ros.simulation.cell import STOP_NS, WORKPLACE
from statrec_ros.simulation.solids import ELBOW


def frames_of(path):
    capture = cv2.VideoCapture(str(path))
    return capture.get(cv2.CAP_PROP_FPS), list(iter_frames(capture))


def iter_frames(capture):
    while (frame := capture.read()[1]) is not None:
        yield frame


@pytest.fixture
def badges(with_badge):
    """Three images, of which the first has odd sides and the last is larger."""
    Path("images").mkdir()
    for number, shape in enumerate([(201, 301), (201, 301), (300, 300)]):
        cv2.imwrite(f"images/{number}.png", with_badge(np.zeros(shape), (100, 90), 20 * number))
    return "images"


def test_the_csv_is_in_the_cameras_frame_and_the_video_keeps_time(
    statrec, short_bag, short_tour, elbow_file, assert_near
):
    flags = ["--frame", "base_link", "--scene-id", 4, "--object-ids", "elbow=7", "--video", "a.mp4"]
    flags += ["--no-tracking"]
    assert statrec("localize", short_bag, "--models", elbow_file, "--out", "a.csv", *flags) == 0
    rows = list(csv.DictReader(Path("a.csv").read_text().splitlines()))
    assert list(rows[0]) == ["scene_id", "im_id", "obj_id", "score", "R", "t", "time"]
    for index, (row, frame) in enumerate(zip(rows, short_tour, strict=True)):
        assert (row["scene_id"], row["im_id"], row["obj_id"]) == ("4", str(index), "7")
        assert 0.99 < float(row["score"]) <= 1 and float(row["time"]) > 0
        rotation, millimeters = (np.array(row[key].split(" "), float) for key in "Rt")
        truth = inverse(frame.target_from_camera) @ ELBOW.resting(*WORKPLACE)
        assert_near(rigid(rotation.reshape(3, 3), millimeters / 1000), truth)
    rate, pictures = frames_of("a.mp4")
    assert rate == pytest.approx(1e9 / STOP_NS, abs=0.01)
    for picture, frame in zip(pictures, short_tour, strict=True):
        assert np.median(np.abs(picture[..., 1].astype(int) - frame.image)) < 5
        assert (picture[..., 1].astype(int) - picture[..., 2] > 40).sum() > 300


@pytest.mark.parametrize("name", ["a.mp4", "100%d/é.AVI"])
def test_frames_of_another_size_are_fitted_in(localize, badges, badge_file, capsys, name):
    assert len(localize(badges, badge_file, "--video", name)) == 3
    assert [picture.shape for picture in frames_of(name)[1]] == [(202, 302, 3)] * 3
    assert capsys.readouterr().err.count("differ in size") == 1
    assert not list(Path().rglob(".*"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--video", "a.gif"], ".mp4"),
        (["--video", "out.jsonl/a.mp4"], "Cannot write"),
        (["--video", "a.mkv"], "no codec"),
        (["--video", "out.jsonl"], "named twice"),
        (["--csv", "a.csv"], "report pixels"),
    ],
)
def test_a_result_that_cannot_be_written_is_refused_before_any_work(
    refused, badges, badge_file, monkeypatch, flags, cause
):
    monkeypatch.setitem(sequences.CODECS, ".mkv", "none")
    Path("out.jsonl").write_text("earlier")
    assert cause in refused(
        "localize", badges, "--models", badge_file, "--out", "out.jsonl", *flags
    )
    assert Path("out.jsonl").read_text() == "earlier"
    assert {path.name for path in Path().iterdir()} == {"images", "out.jsonl"}


def test_the_source_is_never_overwritten(statrec, refused, badges, badge_file):
    assert statrec("localize", badges, "--models", badge_file, "--video", "a.mp4") == 0
    assert "twice" in refused("localize", "a.mp4", "--models", badge_file, "--video", "./a.mp4")
    assert "nowhere" in refused("localize", "a.mp4", "--models", badge_file)


@pytest.mark.parametrize(
    ("source", "flag", "target"),
    [
        ("images", "--overlays", "images"),
        ("images/0.png", "--overlays", "images"),
        ("images", "--out", "models/badge.statrec"),
    ],
)
def test_images_and_models_are_never_overwritten(refused, badges, badge_file, source, flag, target):
    Path("models").mkdir()
    shutil.copy(badge_file, "models/badge.statrec")
    before = {file: file.read_bytes() for file in Path().glob("*/*")}
    assert target in refused("localize", source, "--models", "models", flag, target)
    assert {file: file.read_bytes() for file in Path().glob("*/*")} == before


def test_object_ids_are_given_or_read_from_the_name_or_free(refused, short_bag, elbow_file):
    names = ["obj_000002", "nut_m6", "bolt_m6", "cat", "can"]
    expected = {"obj_000002": 2, "cat": 6, "bolt_m6": 1, "can": 3, "nut_m6": 4}
    assert object_ids(names, ["cat=6"]) == expected
    flags = ["--csv", "a.csv", "--object-ids", "elbo=1"]
    assert "one of elbow" in refused("localize", short_bag, "--models", elbow_file, *flags)
