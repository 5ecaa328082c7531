"""The names that `import statrec_ros` offers, used as the manual shows them."""

import ast
import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import statrec_ros as sr
from statrec_ros.cli.main import main
from statrec_ros.simulation.cell import tour, write_bag

ROOT = Path(__file__).parent.parent
VIEWS = ROOT / "test/fixtures/v1/views"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def packages_after(code):
    command = [sys.executable, "-c", f"import sys, statrec_ros as sr; {code}; print(*sys.modules)"]
    modules = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    return {module.partition(".")[0] for module in modules.split()}


def test_the_import_loads_no_library_and_no_name_needs_ros():
    assert not packages_after("pass") & {"numpy", "cv2", "numba"}
    assert "rclpy" not in packages_after("from statrec_ros import *")


def test_help_and_type_checkers_see_the_same_names():
    nodes = ast.walk(ast.parse(Path(sr.__file__).read_text()))
    ours = [n for n in nodes if isinstance(n, ast.ImportFrom) and "statrec_ros" in n.module]
    typed = {alias.name: node.module for node in ours for alias in node.names}
    assert typed == {name: getattr(sr, name).__module__ for name in sr.__all__}
    assert typed.keys() <= set(dir(sr)) and not hasattr(sr, "teach")


def test_the_example_finds_both_poses(tmp_path, capsys):
    runpy.run_path(str(ROOT / "examples/train_and_localize.py"))["main"](tmp_path)
    errors = re.findall(r"elbow at .* m, (.*) mm off, pickable", capsys.readouterr().out)
    assert len(errors) == 2 and max(map(float, errors)) < 3


def test_a_bag_gives_the_views_that_collect_keeps(short_bag):
    assert main(["collect", str(short_bag), "--out", "views", "--name", "elbow"]) == 0
    direct, stored = sr.read_views(str(short_bag)), sr.read_views("views")
    assert (direct.name, stored.name, len(direct.views)) == ("short", "elbow", 6)
    assert direct.renamed("elbow").spec == stored.spec and stored.spec.box is None
    for one, other in zip(direct.views, stored.views, strict=True):
        assert np.array_equal(one.image, other.image)
        assert np.array_equal(one.camera_from_object, other.camera_from_object)


def test_arguments_correct_what_a_views_folder_remembers():
    stored = sr.read_views(VIEWS)
    part = sr.read_views(VIEWS, size=np.full(3, 0.1), symmetry=2).spec.part
    assert (part.size, part.symmetry, part.center) == ((0.1,) * 3, 2, stored.spec.part.center)
    assert len(sr.read_views(VIEWS, add=[VIEWS]).later_sides) == 2 * len(stored.later_sides) + 1


def test_a_bop_scene_takes_an_object_id(short_tour):
    Path("scene/gray").mkdir(parents=True)
    cv2.imwrite("scene/gray/000004.png", short_tour[0].image)
    pose = {"cam_R_m2c": np.eye(3).ravel().tolist()}
    truth = [pose | {"obj_id": n, "cam_t_m2c": [0, 0, 100 * n]} for n in (3, 5)]
    camera = {"cam_K": [620, 0, 319.5, 0, 620, 239.5, 0, 0, 1]}
    Path("scene/scene_camera.json").write_text(json.dumps({4: camera}))
    assert [frame.name for frame in sr.read_frames("scene")] == ["000004"]
    Path("scene/scene_gt.json").write_text(json.dumps({4: truth}))
    (view,) = sr.read_views("scene", object_id=5).views
    assert view.camera_from_object[2, 3] == pytest.approx(0.5)


def test_frames_give_the_poses_of_the_command(short_bag, elbow_file):
    flags = ["--models", str(elbow_file), "--out", "out.jsonl", "--no-tracking"]
    assert main(["localize", str(short_bag), *flags]) == 0
    lines = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    localizer = sr.Localizer([sr.load_model(str(elbow_file))], sr.LocalizerSettings(tracking=False))
    for line, frame in zip(lines, sr.read_frames(str(short_bag)), strict=True):
        (found,), (written,) = localizer.localize(frame), line["detections"]
        assert found.position == pytest.approx(written["position"], abs=1e-5)


def test_a_bag_without_a_calibration_serves_only_image_models(short_tour, elbow_file):
    write_bag(Path("bare"), (e for e in tour(short_tour) if "camera_info" not in e.topic))
    frames = list(sr.read_frames("bare"))
    assert [frame.is_calibrated for frame in frames] == [False] * 6
    with pytest.raises(sr.InputError, match="calibrat"):
        sr.Localizer([sr.load_model(elbow_file)]).localize(frames[0])


def test_damaged_frames_are_skipped_with_a_warning(caplog):
    shutil.copytree(VIEWS, "views")
    names = [frame.name for frame in sr.read_frames("views")]
    assert not caplog.records
    for name in names[:2]:
        Path(f"views/{name}.png").write_text("damaged")
    assert [frame.name for frame in sr.read_frames("views")] == names[2:]
    first, total = caplog.messages
    assert f"{names[0]}.png" in first and "2 bad_image" in total


def test_mistakes_are_refused(short_bag):
    with pytest.raises(sr.InputError, match="does not exist"):
        sr.read_frames("missing")
    with pytest.raises(sr.InputError, match="'world'"):
        list(sr.read_frames(short_bag, frame="world"))
    for read in (sr.read_views, sr.read_frames):
        with pytest.raises(TypeError, match=r"'topic'.*image_topic"):
            read(short_bag, topic="/image")
