import hashlib
import shlex
import shutil
from pathlib import Path

import pytest

from benchmarks.faults import lost
from statrec_ros.io.models import read_model_file
from statrec_ros.report.page import page as page_of
from statrec_ros.report.page import report_training
from statrec_ros.simulation.cell import INFO_TOPIC, teaching_frames, tour, write_bag
from statrec_ros.simulation.solids import ELBOW


@pytest.fixture
def inspect(statrec, capsys):
    def text(path):
        assert statrec("inspect", path) == 0
        return capsys.readouterr().out

    return text


def test_a_bag(inspect, short_bag):
    text = inspect(short_bag)
    assert "85 messages" in text and "6  /wrist/image_raw" in text and "620.0 px" in text
    assert "base_link -moves-> tool0 -static-> camera_optical_frame" in text


def test_what_a_bag_lacks(inspect, short_tour):
    write_bag(Path("bag"), lost(INFO_TOPIC)(lost("/tf_static")(tour(short_tour))))
    text = inspect("bag")
    assert "no CameraInfo" in text and "no parent for 'camera_optical_frame'" in text


def test_a_cut_off_bag_is_used_and_named(inspect, statrec, short_bag, part, capsys):
    (file,) = Path(shutil.copytree(short_bag, "cut")).glob("*.mcap")
    file.write_bytes(file.read_bytes()[:1_500_000])
    assert "was cut off" in inspect("cut")
    assert statrec("collect", "cut", "--out", "views", *part) == 0
    assert "was cut off" in capsys.readouterr().err and list(Path("views").glob("*.png"))


def test_views(inspect, statrec, short_bag, part):
    assert statrec("collect", short_bag, "--out", "views", *part) == 0
    Path("views/000002.png").unlink()
    text = inspect("views")
    assert "5 unrectified images" in text and "000002.png is missing" in text
    assert "at least 12 views" in text


def test_few_views_do_for_a_later_side_only(inspect, statrec, short_bag, capsys):
    assert statrec("collect", short_bag, "--out", "views") == 0
    assert "at least 12 views" in capsys.readouterr().err
    assert statrec("collect", short_bag, "--out", "views", "--side", 2) == 0
    assert capsys.readouterr().err.endswith("are in views/side2.\n")
    assert inspect("views").count("Missing") == 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"size": null', '"size": [0.1, 0.1]', "in 'size', found 2 values in place of 3. Correct"),
        ('"size": null', '"size": [90, 70, 40]', "Give three lengths in meters"),
        ('"pose": null', '"pose": [0, 0, 0, 0, 0, 90]', "in radians"),
        ('"symmetry"', '"symetry"', "in 'part', 'symetry' is unknown"),
    ],
)
def test_a_slip_in_the_edited_lesson_is_named(statrec, refused, short_bag, old, new, cause):
    assert statrec("collect", short_bag, "--out", "views") == 0
    (file := Path("views/part.json")).write_text(file.read_text().replace(old, new))
    assert cause in refused("inspect", "views")


def test_models(inspect, refused, elbow_file, badge_file):
    text = inspect(elbow_file)
    assert hashlib.sha256(elbow_file.read_bytes()).hexdigest()[:12] in text and "'elbow'" in text
    assert "in the image (flat)" in inspect(badge_file)
    Path("cut.statrec").write_bytes(elbow_file.read_bytes()[:999])
    assert "cannot use cut.statrec" in refused("inspect", "cut.statrec")


def test_what_teaching_would_make_of_a_bag(inspect, short_tour, short_bag):
    assert "6 of 6 images make views" in (text := inspect(short_bag)) and "Next:" not in text
    write_bag(Path("still"), tour(short_tour[:1] * 3))
    assert "Move the camera on" in inspect("still")
    write_bag(Path("armless"), lost("/tf")(tour(short_tour[:2])))
    assert "Missing for training: No transform in it moves" in inspect("armless")


def test_the_next_command_is_one_that_works(inspect, statrec):
    write_bag(Path("my bag"), tour(teaching_frames(ELBOW, 16)))
    assert statrec("collect", "my bag", "--out", "views") == 0
    assert "16 different directions" in (text := inspect("views")) and "Advice" in text
    assert "Next: statrec train views" in text
    program, *words = shlex.split(inspect("my bag").split("Next: ")[1])
    assert program == "statrec" and statrec(*words) == 0
    assert "Verdict: PASSED" in inspect("PART.statrec")


def test_every_kind_gives_a_page(statrec, short_bag, part, elbow_file, badge_file):
    assert statrec("collect", short_bag, "--out", "views", *part) == 0
    shown = {short_bag: "<img", "views": "<img", elbow_file: "<polyline", badge_file: "<canvas"}
    for source, element in shown.items():
        assert statrec("inspect", source, "--out", "pages/page.html") == 0
        assert element in Path("pages/page.html").read_text()


def test_the_page_beside_a_model_is_never_that_of_an_earlier_one(elbow_file):
    path = Path(shutil.copy(elbow_file, "elbow.statrec"))
    file, page = read_model_file(path), Path("elbow.statrec.html")
    report_training(file.model, path)
    assert not page.exists()
    page.write_bytes(page_of("earlier", []))
    report_training(file.model, path)
    assert file.digest in page.read_text()


def test_a_page_does_not_overwrite_a_model(refused, badge_file):
    copy = Path(shutil.copy(badge_file, "badge.statrec"))
    assert "would be overwritten" in refused("inspect", copy, "--out", copy)
    assert copy.read_bytes() == badge_file.read_bytes()
