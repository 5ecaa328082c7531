"""An output replaces only an earlier one of its own kind, and only if its run ends well."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from statrec_ros.io import models
from statrec_ros.io.models import load_model, save_model
from statrec_ros.io.sequences import CODECS
from statrec_ros.localization.localizer import Localizer
from statrec_ros.model import FoundPlacement
from statrec_ros.report.page import report_training

EVERY_RESULT = ("--out", "a.jsonl", "--csv", "a.csv", "--video", "a.mp4", "--overlays", "seen")


def contents():
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}


@pytest.fixture
def leaves_all(refused):
    """Runs a command that must fail without changing any file, and gives its message."""

    def message(*words):
        before, line = contents(), refused(*words)
        assert contents() == before
        return line

    return message


@pytest.fixture
def images(with_badge, shelves):
    """Twelve images of a fixed camera. The first two show the badge."""
    Path("images").mkdir()
    for number in range(12):
        image = with_badge(shelves(number), (100, 90)) if number < 2 else shelves(number)
        cv2.imwrite(f"images/{number}.png", image)
    return "images"


@pytest.fixture
def commands(statrec, part, short_bag, elbow_file, badge_file, badge, images):
    """For a file of each kind, the command that writes it, up to that file's name."""
    cv2.imwrite("badge.png", badge)
    assert statrec("collect", short_bag, "--out", "views", *part) == 0
    search = ["localize", "images/0.png", "--models", badge_file]
    return {
        "lines.jsonl": [*search, "--out"],
        "rows.csv": ["localize", "views", "--models", elbow_file, "--csv"],
        "video.mp4": [*search, "--video"],
        "plan.json": ["plan-views", *part, "--out"],
        "scores.json": ["evaluate", "views", "--models", elbow_file, "--out"],
        "page.html": ["inspect", badge_file, "--out"],
        "scene.background": ["background", images, "--out"],
        "badge.statrec": ["train", "badge.png", "--flat", "--name", "badge", "--out"],
    }


def test_each_output_replaces_its_own_kind_and_no_other(statrec, leaves_all, commands):
    for name, command in commands.items():
        Path(name).touch()
        assert statrec(*command, name) == 0 == statrec(*command, name)
    kinds = {name: Path(name).read_bytes() for name in commands}
    foreign = [b"image_width: 640\n", b"[1, 2]", b'{"frame_id": "a"}', b"<!DOCTYPE html>\n<p>"]
    foreign += [Path(name).read_bytes() for name in ("badge.png", "views/000000.json")]
    for name, command in commands.items():
        for content in [*foreign, *(kinds[other] for other in kinds if other != name)]:
            Path(name).write_bytes(content)
            assert f"{name} would be overwritten" in leaves_all(*command, name)


@pytest.mark.parametrize("suffix", [".json", ".jsonl", ".yaml", ".csv", ""])
def test_a_plan_of_any_format_is_replaced(statrec, part, suffix):
    plan = Path(f"plan{suffix}")
    assert statrec("plan-views", *part, "--out", plan) == 0
    longer = plan.stat().st_size
    assert statrec("plan-views", *part, "--view-count", 12, "--out", plan) == 0
    assert plan.stat().st_size < longer


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_not_replaced_through_a_link(statrec, leaves_all, images, badge_file, link):
    search = ["--models", badge_file]
    assert statrec("localize", f"{images}/0.png", *search, "--video", "a.mp4", "--overlays=a") == 0
    Path("b").mkdir()
    link(Path("a.mp4").resolve(), "b.mp4")
    link(Path("a/0.png").resolve(), "b/0.png")
    assert "b.mp4" in leaves_all("localize", "a.mp4", *search, "--video", "b.mp4")
    assert "input a/0.png" in leaves_all("localize", "a", *search, "--overlays", "b")


def test_a_bag_keeps_its_files_and_may_hold_results(statrec, leaves_all, short_bag, badge_file):
    bag = Path(shutil.copytree(short_bag, "bag"))
    (bag / "empty.yaml").touch()
    search = ["localize", bag, "--models", badge_file, "--out"]
    for file in list(bag.iterdir()):
        assert "would be overwritten" in leaves_all(*search, file)
    assert statrec(*search, "bag/poses.jsonl") == 0 == statrec(*search, "bag/poses.jsonl")


@pytest.mark.parametrize("suffix", CODECS)
def test_only_a_video_of_overlays_is_replaced(statrec, leaves_all, images, badge_file, suffix):
    video = f"a{suffix}"
    search = ["localize", images, "--models", badge_file, "--video", video]
    assert statrec(*search) == 0 == statrec(*search)
    capture = cv2.VideoCapture(video)
    assert [capture.grab() for _ in range(13)] == [True] * 12 + [False]
    own = cv2.VideoWriter(video, cv2.VideoWriter.fourcc(*CODECS[suffix]), 25, (64, 48))
    own.write(np.zeros((48, 64, 3), np.uint8))
    own.release()
    assert "is not a video that statrec" in leaves_all(*search)


@pytest.mark.parametrize(("name", "shown"), [("1.png", "1.png"), ("11.png", "3.png")])
def test_overlays_never_replace_other_images(statrec, leaves_all, images, badge_file, name, shown):
    search = ["localize", images, "--models", badge_file, "--out", "a.jsonl", "--overlays", "seen"]
    assert statrec(*search) == 0 == statrec(*search)
    cv2.imwrite(f"seen/{name}", cv2.imread(f"images/{shown}"))
    assert f"{name} would be overwritten" in leaves_all(*search)


def test_overlays_without_the_mark_are_known_by_their_boxes(statrec, images, badge_file):
    search = ["localize", images, "--models", badge_file, "--overlays", "seen"]
    assert statrec(*search) == 0
    for file in Path("seen").iterdir():
        picture = cv2.imread(str(file))
        picture[0, 0] ^= file.name == "0.png"
        cv2.imwrite(str(file), picture)
    without_parts = Path("seen/5.png").read_bytes()
    assert statrec(*search) == 0
    assert b"statrec" in Path("seen/0.png").read_bytes()
    assert Path("seen/5.png").read_bytes() == without_parts


def test_results_go_through_pipes_and_links(statrec, images, badge_file):
    os.mkfifo("pipe")
    reader = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    Path("link.mp4").symlink_to("a.mp4")
    flags = ["--out", "pipe", "--video", "link.mp4"]
    assert statrec("localize", f"{images}/0.png", "--models", badge_file, *flags) == 0
    assert json.loads(os.read(reader, 10**5))["frame"] == "0"
    os.close(reader)
    assert Path("pipe").is_fifo() and Path("link.mp4").is_symlink()
    assert cv2.VideoCapture("a.mp4").grab()


@pytest.fixture
def search(statrec, part, short_bag, elbow_file):
    assert statrec("collect", short_bag, "--out", "views", *part) == 0
    return ["localize", "views", "--models", elbow_file, *EVERY_RESULT]


def test_bad_input_midway_leaves_the_earlier_results(statrec, leaves_all, search):
    assert statrec(*search) == 0
    shutil.copy("views/000001.png", "views/000000.png")
    Path("views/000003.png").write_text("damaged")
    assert "000003.png" in leaves_all(*search)


def test_ctrl_c_keeps_what_was_done_only_if_that_replaces_nothing(statrec, search, monkeypatch):
    original = Localizer.process

    def interrupted_at(name):
        def search_until(localizer, frame):
            if frame.name == name:
                raise KeyboardInterrupt
            return original(localizer, frame)

        monkeypatch.setattr(Localizer, "process", search_until)
        assert statrec(*search) == 130
        return contents()

    first = interrupted_at("000002")
    assert len(first[Path("a.jsonl")].splitlines()) == 2 == len(list(Path("seen").iterdir()))
    assert cv2.VideoCapture("a.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 2
    assert interrupted_at("000004") == first


def test_dropping_all_frames_leaves_the_earlier_results(
    statrec, refused, leaves_all, short_bag, elbow_file
):
    search = ["localize", short_bag, "--models", elbow_file]
    assert statrec(*search, *EVERY_RESULT) == 0
    assert "'world'" in leaves_all(*search, *EVERY_RESULT, "--frame", "world")
    assert "'world'" in refused(*search, "--out", "new.jsonl", "--frame", "world")
    assert Path("new.jsonl").read_text().count('"dropped"') == 6


def test_a_model_of_another_name_is_not_replaced(
    statrec, leaves_all, badge, badge_file, elbow_file
):
    cv2.imwrite("badge.png", badge)
    train = ["train", "badge.png", "--flat", "--name", "badge", "--out", "a.statrec"]
    shutil.copy(elbow_file, "a.statrec")
    assert "the model of 'elbow', not 'badge'" in leaves_all(*train)
    shutil.copy(badge_file, "a.statrec.previous")
    assert "previous would be" in leaves_all("set-origin", "a.statrec", "--rpy", 0, 0, 1)
    shutil.copy(badge_file, "a.statrec")
    shutil.copy(elbow_file, "a.statrec.previous")
    assert "previous would be" in leaves_all(*train)


def test_training_replaces_only_its_own_page(elbow_file, badge_file):
    model = replace(
        load_model(elbow_file), found_placement=FoundPlacement("base_link", (0.0,) * 6, True, True)
    )
    path, page = Path("a.statrec"), Path("a.statrec.html")
    save_model(model, path)
    page.write_text("my notes")
    assert "page was not written" in " ".join(report_training(model, path))
    assert page.read_text() == "my notes"
    page.unlink()
    report_training(model, path)
    assert "elbow" in page.read_text()
    report_training(load_model(Path(shutil.copy(badge_file, path))), path)
    assert "elbow" not in page.read_text()


def test_a_failed_verdict_gives_status_1(statrec, part, short_bag, failed_elbow, monkeypatch):
    monkeypatch.setattr(models, "train", lambda *_, **__: failed_elbow)
    assert statrec("train", short_bag, *part, "--name", "elbow", "--out", "a.statrec") == 1
    assert not load_model(Path("a.statrec")).verdict.passed


def test_collecting_leaves_a_folder_that_only_looks_like_views(leaves_all, part, short_bag):
    Path("mine").mkdir()
    for name in ("part.json", "1.json"):
        Path("mine", name).write_text('{"price": 3}')
        assert "holds other files" in leaves_all("collect", short_bag, "--out", "mine", *part)


def test_collecting_does_not_move_its_bag_aside(statrec, leaves_all, part, short_bag):
    assert statrec("collect", short_bag, "--out", "views", *part) == 0
    bag = shutil.copytree(short_bag, "views/bag")
    assert "holds the bag" in leaves_all("collect", bag, "--out", "views", *part)
