"""The commands in the manual's code blocks, run as written on the rendered cell.

A page's commands run in order, in an empty folder that is also the home. For a new command:
- a file or folder that it reads gets a row in `INPUTS`, unless an earlier command writes it;
- a program other than `statrec` gets a row in `CHECKS`, or else in `NOT_RUN`.
"""

import ast
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import asdict, fields
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml

from statrec_ros.cli.main import main
from statrec_ros.settings import NODE_SETTINGS
from statrec_ros.simulation.cell import (
    WORKPLACE,
    fixture,
    looking_at,
    take_frame,
    teaching_frames,
    teaching_poses,
    tour,
    write_bag,
)
from statrec_ros.simulation.solids import ELBOW, prism, solid_of

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
TEACHING_VIEWS = 24
PICKING = {
    language: re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/pick.md").read_text(), re.S)
    for language in ("yaml", "python")
}

# The fixture that makes each input.
INPUTS = {
    "teach_bag": "teaching_bag",
    "side_bag": "side_bag",
    "cell_bag": "working_bag",
    "work_bag": "working_bag",
    "run.mcap": "working_mcap",
    "~/.ros/statrec/views/bracket": "views",
    "bracket.statrec": "model",
    "models": "models",
    "bin.yaml": "region",
    "clip.png": "flat_picture",
    "clip.statrec": "flat_model",
    "belt.mp4": "belt",
    "empty_belt.mp4": "empty_belt",
    "shim_bag": "flat_bag",
    "photos": "board_photos",
    "housing.stl": "drawing",
    "bracket.stl": "drawing",
}

# The commands that begin with these words, and why they cannot be run here.
NOT_RUN = {
    "source": "it needs a ROS install",
    "export": "it only sets a variable",
    "rosdep install": "it changes the system",
    "python3 -m venv": "it installs",
    "pip install": "it installs",
    "~/statrec-env/bin/pip install": "it installs",
    "~/statrec-env/bin/python -m colcon build": "colcon is not among the tests' packages",
    "ros2 bag record": "rosbag2 has no wheel",
    "python -m benchmarks.edge_classifier": "it needs rendered cells, and rewrites the package",
    "python -m benchmarks.verifier": "it needs rendered cells, and rewrites the package",
    "python -m benchmarks.depth_verifier": "it needs rendered cells, and rewrites the package",
    "python -m benchmarks.board": "it needs rendered cells",
    "python -m benchmarks.piles": "it needs rendered cells",
    "env PYTHONPATH=DIR/../tools/cells": "it needs the cells' renderer",
    ".venv/bin/python examples/empty_bin.py": "test/nodes/test_empty_bin.py runs it",
}


def commands_of(page):
    """The words of each command in the page's shell blocks."""
    pieces = page.read_text().split("```")
    prose, fenced = "".join(pieces[::2]), (piece.partition("\n") for piece in pieces[1::2])
    blocks = [text for language, _, text in fenced if language in ("", "sh", "bash", "shell")]
    indented = re.findall(r"^    ((?:make|python|ros2|statrec) .*)", prose, re.MULTILINE)
    lines = "\n".join(blocks + indented).replace("\\\n", " ").splitlines()
    commands = (shlex.split(line, comments=True) for line in lines)
    return [unwrapped(words) for words in commands if words]


def unwrapped(words):
    return words[3:] if words[:4] == ["ros2", "run", "statrec_ros", "statrec"] else words


def start_of(words, starts):
    return next((start for start in starts if " ".join(words).startswith(start)), None)


def commands_for(starts):
    """A parameter for each of the manual's commands that begins in one of these ways."""
    found = [(page, words) for page in PAGES for words in commands_of(page)]
    return [
        pytest.param(words, id=f"{page.stem}: {' '.join(words[:4])}")
        for page, words in found
        if start_of(words, starts)
    ]


def own_commands_of(page):
    return [words[1:] for words in commands_of(page) if words[0] == "statrec"]


def status_of(arguments):
    try:
        return main(arguments)
    except SystemExit as stop:
        return stop.code


# The inputs. The manual's bracket is the cell's elbow.


def recorded(folder, frames):
    places = [fixture("part", ELBOW.resting(*WORKPLACE)), fixture("table", np.eye(4))]
    write_bag(folder / "bag", [*places, *tour(frames)])
    return folder / "bag"


def filmed(folder, images):
    video = cv2.VideoWriter(
        str(folder / "film.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 25, (320, 240), False
    )
    for image in images:
        video.write(image)
    video.release()
    return folder / "film.mp4"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return lambda: tmp_path_factory.mktemp("manual")


@pytest.fixture(scope="module")
def teaching_bag(folder):
    return recorded(folder(), teaching_frames(ELBOW, TEACHING_VIEWS))


@pytest.fixture(scope="module")
def side_bag(folder):
    placements = [(ELBOW, ELBOW.resting(*WORKPLACE, yaw=1.0))]
    return recorded(folder(), [take_frame(placements, pose) for pose in teaching_poses(6)])


@pytest.fixture(scope="module")
def working_bag(folder, short_tour):
    return recorded(folder(), short_tour)


@pytest.fixture(scope="module")
def working_mcap(working_bag):
    return next(working_bag.glob("*.mcap"))


@pytest.fixture(scope="module")
def views(folder, teaching_bag):
    path, part = folder() / "bracket", ["--size", *map(str, ELBOW.part.size)]
    assert main(["collect", str(teaching_bag), f"--out={path}", "--object-frame=part", *part]) == 0
    return path


@pytest.fixture(scope="module")
def model(models):
    return models / "bracket.statrec"


@pytest.fixture(scope="module")
def models(folder, views):
    path = folder() / "bracket.statrec"
    assert main(["train", str(views), "--name=bracket", f"--out={path}"]) == 0
    return path.parent


@pytest.fixture(scope="module")
def drawing(folder, mesh_of):
    mesh_of(ELBOW).export(path := folder() / "elbow.stl")
    return path


@pytest.fixture(scope="module")
def region(folder):
    path = folder() / "bin.yaml"
    path.write_text(PICKING["yaml"][0])
    return path


@pytest.fixture(scope="module")
def flat_picture(folder, badge):
    path = folder() / "badge.png"
    cv2.imwrite(str(path), badge)
    return path


@pytest.fixture(scope="module")
def flat_model(folder, flat_picture):
    path = folder() / "clip.statrec"
    assert main(["train", str(flat_picture), "--flat", "--name=clip", f"--out={path}"]) == 0
    return path


@pytest.fixture(scope="module")
def belt(folder, shelves, with_badge):
    return filmed(folder(), [with_badge(shelves(n), (100 + 4 * n, 120)) for n in range(3)])


@pytest.fixture(scope="module")
def empty_belt(folder, shelves):
    return filmed(folder(), map(shelves, range(12)))


@pytest.fixture(scope="module")
def flat_bag(folder):
    outline = [(0, 0), (90, 0), (90, 20), (32, 26), (20, 62), (0, 62)]
    shim = solid_of("shim", prism(outline, 0, 2), albedo=0.9)
    frame = take_frame([(shim, shim.resting(*WORKPLACE))], looking_at(elevation=1.5))
    return recorded(folder(), [frame] * 2)


def provide(word, request):
    """Put a copy of the input that the word names in its place, unless something is there."""
    name, path = word.rstrip("/"), Path(word).expanduser()
    if (maker := INPUTS.get(name)) and not path.exists():
        made = request.getfixturevalue(maker)
        path.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if made.is_dir() else shutil.copy)(made, path)


@pytest.mark.parametrize("page", list(filter(own_commands_of, PAGES)), ids=lambda page: page.name)
def test_a_pages_statrec_commands_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    # The kernels' cache stays where it is, or the demo's nodes would compile them again.
    monkeypatch.setenv("XDG_CACHE_HOME", os.getenv("XDG_CACHE_HOME") or str(Path.home() / ".cache"))
    monkeypatch.setenv("HOME", str(tmp_path))
    for words in own_commands_of(page):
        if words[0] in ("demo", "play"):
            pytest.importorskip("rclpy")
        for before, word in pairwise(words):
            if before not in ("--out", "--name", "--surface"):
                provide(word, request)
        assert status_of([re.sub("^~", str(tmp_path), word) for word in words]) == 0, words
    for results in tmp_path.rglob("*.jsonl"):
        assert '"label"' in results.read_text(), f"nothing was found for {results.name}"


def test_the_picking_loop_runs_with_the_pages_files(tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    for name in ("bracket.statrec", "cell_bag", "bin.yaml"):
        provide(name, request)
    Path("bracket.grasps.yaml").write_text(PICKING["yaml"][1])
    tried = []
    exec(PICKING["python"][0], names := {"robot": SimpleNamespace(pick=tried.append)})
    assert tried[-1][:3, 3] == pytest.approx(
        ELBOW.resting(*WORKPLACE)[:3] @ (0, 0, 0.02, 1), abs=0.002
    )
    assert names["best"].failed_picks == len(tried) - 1 > 0


# The other programs.


def require_parameters(nodes, texts, others=()):
    """Each name is a parameter of one of the nodes, and its value is one that they accept."""
    kinds = {kind for node in nodes for kind in NODE_SETTINGS[node]}
    assert texts.keys() <= {entry.name for kind in kinds for entry in fields(kind)} | {*others}
    for kind in kinds:
        kind.parse(asdict(kind()) | {name: yaml.safe_load(text) for name, text in texts.items()})


def check_make(words, request):
    assert subprocess.run(["make", "--dry-run", *words], cwd=ROOT).returncode == 0


def check_launch(words, request):
    """`launch` has no wheel, so the arguments are read from the source."""
    name, *arguments = words
    source = (ROOT / "launch" / name).read_text()
    nodes = re.findall(r'"(\w+)"', re.search(r"declare_arguments\((.*?)\)", source)[1])
    common = ast.parse((ROOT / "statrec_ros/nodes/launching.py").read_text())
    declared = next(node for node in ast.walk(common) if isinstance(node, ast.Dict)).keys
    others = [key.value for key in declared]
    others += re.findall(r'DeclareLaunchArgument\(\s*"(\w+)"', source)
    require_parameters(nodes, dict(word.split(":=", 1) for word in arguments), others)


def check_run(words, request):
    name, *arguments = words
    texts = dict(word.split(":=", 1) for flag, word in pairwise(arguments) if flag == "-p")
    require_parameters([name], texts, ["use_sim_time"])


def check_parameter(words, request):
    node, name, text = words
    node = node.rpartition("/")[2]
    require_parameters([node], {name: text})
    assert name in {
        f.name for kind, live in NODE_SETTINGS[node].items() if live for f in fields(kind)
    }


def check_service(words, request):
    name, kind = words[:2]
    assert request.getfixturevalue("graph").get(name) == [kind]


def check_topic(words, request):
    assert next(word for word in words if word.startswith("/")) in request.getfixturevalue("graph")


@pytest.fixture(scope="module")
def graph(folder, models):
    """The types of the running nodes' topics and services."""
    pytest.importorskip("rclpy")
    from statrec_ros.demo.rig import open_rig
    from statrec_ros.demo.scenario import COMPILING

    with open_rig(folder()) as rig:
        rig.start("view_collector", views_dir=folder())
        rig.start("trainer")
        rig.start("localizer", models_dir=models)
        rig.await_status("localizer", "model/bracket", "", COMPILING)
        for name in NODE_SETTINGS:
            rig.next_status(name)
        return dict(rig.node.get_topic_names_and_types() + rig.node.get_service_names_and_types())


CHECKS = {
    "make": check_make,
    "ros2 launch statrec_ros": check_launch,
    "ros2 run statrec_ros": check_run,
    "ros2 param set": check_parameter,
    "ros2 service call": check_service,
    "ros2 topic": check_topic,
}


@pytest.mark.parametrize("words", commands_for(CHECKS))
def test_a_command_names_what_exists(words, request):
    start = start_of(words, CHECKS)
    CHECKS[start](words[len(start.split()) :], request)


def test_no_command_goes_unnoticed():
    known = ["statrec", *CHECKS, *NOT_RUN]
    commands = [words for page in PAGES for words in commands_of(page)]
    assert [shlex.join(words) for words in commands if not start_of(words, known)] == []
