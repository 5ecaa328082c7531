import hashlib
import shutil
from pathlib import Path

import pytest

from statrec_ros.simulation.faults import lost
from statrec_ros.simulation.recording import INFO_TOPIC, tour, write_bag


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


def test_models(inspect, refused, elbow_file, badge_file):
    text = inspect(elbow_file)
    assert hashlib.sha256(elbow_file.read_bytes()).hexdigest()[:12] in text and "'elbow'" in text
    assert "in the image (flat)" in inspect(badge_file)
    Path("cut.statrec").write_bytes(elbow_file.read_bytes()[:999])
    assert "cannot use cut.statrec" in refused("inspect", "cut.statrec")
