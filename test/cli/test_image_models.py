from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

from statrec_ros.appearance.matching import best_matches
from statrec_ros.appearance.observation import Observation
from statrec_ros.appearance.teaching import train_flat
from statrec_ros.geometry.poses import from_quaternion, inverse
from statrec_ros.simulation.cell import (
    CAMERA,
    WORKPLACE,
    fixture,
    looking_at,
    take_frame,
    tour,
    write_bag,
)
from statrec_ros.simulation.solids import ELBOW, prism, solid_of

TABLE = take_frame([]).image[:240, :320]


def write(folder, images):
    Path(folder).mkdir()
    for number, image in enumerate(images):
        cv2.imwrite(f"{folder}/view {number}.png", image)
    return folder


def film(name, images):
    video = cv2.VideoWriter(name, cv2.VideoWriter.fourcc(*"MJPG"), 25, (320, 240), False)
    for image in images:
        video.write(image)
    video.release()


def assert_at(found, pixel, angle=0, scale=1):
    assert found["pixel"] == pytest.approx(pixel, abs=1.5) and found["pickable"]
    assert found["angle_deg"] == pytest.approx(angle, abs=2)
    assert found["scale"] == pytest.approx(scale, rel=0.03)


def test_a_flat_part_is_found_where_the_library_finds_it(localize, badge, badge_file, with_badge):
    scene = with_badge(TABLE, (190.3, 110.6), 35, 1.2)
    full, empty = localize(write("scenes", [scene, TABLE]), badge_file, "--overlays", "pictures")
    (by_looks,) = localize("scenes", badge_file, "--method", "appearance")[0]["detections"]
    (found,) = full["detections"]
    assert_at(found, (190.3, 110.6), 35, 1.2)
    assert not {"position", "turn_deg"} & found.keys() and empty["detections"] == []
    (match,) = best_matches([train_flat([badge])], Observation(scene))
    assert by_looks["pixel"] == pytest.approx(match.pixel, abs=0.01)
    drawn = np.argwhere(np.ptp(cv2.imread("pictures/view 0.png")[60:], axis=2) > 60)
    assert np.median(drawn, axis=0) == pytest.approx((110.6 - 60, 190.3), abs=20)


def test_more_parts_than_the_first_search_looks_for(localize, badge_file, with_badge):
    places, scene = [(x, y) for x in (60, 160, 260) for y in (60, 180)], TABLE
    for place in places:
        scene = with_badge(scene, place)
    (line,) = localize(write("scenes", [scene]), badge_file)
    assert sorted(tuple(np.round(f["pixel"], -1)) for f in line["detections"]) == places


@pytest.mark.parametrize("method", ["points", "appearance"])
def test_a_video_is_followed_by_local_search(localize, badge_file, with_badge, method):
    path = [((100 + 4 * step, 120), 3 * step) for step in range(5)] + [((250, 70), -90)]
    film("clip.avi", [with_badge(TABLE, *place) for place in path])
    lines = localize("clip.avi", badge_file, "--method", method)
    assert [line["frame"] for line in lines] == list("012345")
    assert [line["stamp"] for line in lines] == pytest.approx(np.arange(6) / 25)
    found = [only for (only,) in (line["detections"] for line in lines)]
    for each, place in zip(found, path, strict=True):
        assert_at(each, *place)
    assert [each["search"] == "tracking" for each in found] == [False, *[True] * 4, False]
    assert (found[0]["search"] == "appearance") == (method == "appearance")
    assert [each["instance"] - found[0]["instance"] for each in found] == [0] * 5 + [1]


def test_a_flat_part_on_a_known_table_gets_a_metric_pose(statrec, localize, refused):
    outline = [(0, 0), (90, 0), (90, 20), (32, 26), (20, 62), (0, 62)]
    shim, table = solid_of("shim", prism(outline, 0, 1.5), albedo=0.9), fixture("table", np.eye(4))
    taught = take_frame([(shim, shim.resting(*WORKPLACE))], looking_at(elevation=1.5))
    truth = shim.resting(0.53, -0.02, 2.0)
    write_bag(Path("teach"), [table, *tour([taught] * 2)])
    write_bag(Path("work"), [table, *tour([take_frame([(shim, truth)])] * 2)])
    train = ["train", "teach", "--flat", "--name", "shim", "--out", "a.statrec", "--height", 0.0015]
    assert "desk" in refused(*train, "--plane-frame", "desk")
    assert statrec(*train, "--plane-frame", "table") == 0
    flags = ["--frame", "base_link", "--overlays", "pictures"]
    for line in localize("work", "a.statrec", "--plane-frame", "table", *flags):
        (found,) = line["detections"]
        assert found["pickable"]
        assert found["position"] == pytest.approx(truth[:3, 3], abs=0.001)
        pose = from_quaternion(found["position"], found["orientation"])
        assert pose[:3, :3] == pytest.approx(truth[:3, :3], abs=0.01)
    for line in localize("work", "a.statrec"):
        assert not any("position" in found or found["pickable"] for found in line["detections"])


def test_a_turntable_in_natural_order(statrec, localize):
    def view(degrees):
        placement = ELBOW, ELBOW.resting(*WORKPLACE, np.radians(degrees))
        return take_frame([placement], looking_at(distance=0.9)).image[180:300, 260:380]

    write("turn", map(view, range(0, 360, 10)))
    assert statrec("train", "turn", "--turntable", "--name", "elbow", "--out", "a.statrec") == 0
    (line,) = localize(write("scenes", [np.rot90(view(155))]), "a.statrec")
    (found,) = line["detections"]
    assert found["turn_deg"] == pytest.approx(155, abs=6)
    assert found["angle_deg"] == pytest.approx(90, abs=5)


def test_boxes_teach_from_the_images_that_they_name(statrec, localize, with_badge, refused, capsys):
    places = [(80, 90), (200, 150), (150, 70), (240, 100)]
    write("teach", [with_badge(TABLE, place) for place in places])
    rows = [f"view {n}.png,{x - 34.5},{y - 24.5},70,50" for n, (x, y) in enumerate(places[:3])]
    Path("boxes.csv").write_text("\n".join(["image,x,y,width,height", *rows]))
    train = [
        "train",
        "teach",
        "--flat",
        "--boxes",
        "boxes.csv",
        "--name",
        "a",
        "--out",
        "a.statrec",
    ]
    assert statrec(*train) == 0 and "from 3 views" in capsys.readouterr().err
    assert_at(localize("teach/view 3.png", "a.statrec")[0]["detections"][0], places[3])
    Path("boxes.csv").write_text("image,x,y,width,height\nother.png,1,1,9,9")
    assert "Line 2 of boxes.csv names the image 'other'" in refused(*train)


def test_both_kinds_of_model_in_one_run(
    localize, refused, elbow_file, badge_file, with_badge, assert_near
):
    truth = ELBOW.resting(0.5, 0.02, 0.4)
    write("scenes", [with_badge(take_frame([(ELBOW, truth)]).image, (90, 80), -20)])
    Path("scenes/view 1.png").write_text("not an image")
    assert "--camera" in refused("localize", "scenes", "--models", elbow_file, "--out", "out")
    entries = {"camera_matrix": CAMERA.matrix.tolist(), "distortion_coefficients": []}
    Path("c.yaml").write_text(yaml.dump(entries | {"image_width": 640, "image_height": 480}))
    line, damaged = localize("scenes", elbow_file, badge_file, "--camera", "c.yaml")
    pickable = [found for found in line["detections"] if found["pickable"]]
    flat, posed = sorted(pickable, key=lambda found: found["label"])
    assert_at(flat, (90, 80), -20)
    pose = from_quaternion(posed["position"], posed["orientation"])
    assert_near(pose, inverse(looking_at()) @ truth)
    assert "is no image" in damaged["dropped"]


def test_the_background_applies_until_the_camera_moves(
    statrec, localize, refused, badge_file, with_badge, shelves, capsys
):
    write("empty", [shelves(seed) for seed in range(5)])
    assert statrec("background", "empty", "--out", "scene") == 0
    write("scenes", [with_badge(shelves(9, shift), (150, 120)) for shift in (0, 25)])
    lines = localize("scenes", badge_file, "--background", "scene")
    assert [line["background"] for line in lines] == ["static", "fallback"]
    assert "In 1 of 2 frames: The scene no longer matches" in capsys.readouterr().err
    for line in lines:
        assert_at(line["detections"][0], (150, 120))
    write("moving", [shelves(0, shift) for shift in range(0, 200, 25)])
    assert "fixed camera" in refused("background", "moving", "--out", "other")


def test_bad_input_without_poses(refused, badge, badge_file):
    write("one", [badge])
    Path("clip.mp4").write_text("not a video")
    train, search = ["train", "--name", "a", "--out", "a"], ["localize", "--out", "a", "--models"]
    for words, cause in [
        ([*train, "one"], "--flat or --turntable"),
        ([*train, "one", "--turntable"], "at least 8"),
        ([*train, "one", "--turntable", "--flat"], "Choose one"),
        ([*train, "one", "--flat", "--size", 1, 1, 1], "Leave out --size"),
        ([*train, "one", "--flat", "--height", 0.002], "--plane-frame and --height together"),
        ([*train, "one", "--flat", "--height", 0.002, "--plane-frame", "table"], "has no TF"),
        ([*train, "clip.mp4", "--flat"], "Cannot read the video"),
        ([*search, badge_file, "--background", badge_file, "one"], "holds a"),
        ([*search, badge_file, "--scale", 2, 1, "one"], "smallest scale first"),
        ([*search, badge_file, "--frame", "base_link", "one"], "has no TF"),
    ]:
        assert cause in refused(*words)


def test_rivals_share_the_score_while_they_are_followed(statrec, localize, badge, with_badge):
    write("one", [badge])
    for name in ("a", "b"):
        assert statrec("train", "one", "--flat", "--name", name, "--out", f"m/{name}.statrec") == 0
    film("clip.avi", [with_badge(TABLE, (150, 120))] * 2)
    for line in localize("clip.avi", "m", "--class-priors", "b=3"):
        (found,) = line["detections"]
        assert (found["label"], found["pickable"]) == ("b", False)
        assert found["score"] == pytest.approx(0.75, abs=0.05)
    assert found["search"] == "tracking"
