"""A replay hears the same robot as a command does."""

import subprocess
import sys
from dataclasses import replace

import numpy as np

from statrec_ros.cli.main import main
from statrec_ros.io.views import ViewsFolder
from statrec_ros.nodes.replay import PRIVATE
from statrec_ros.simulation.cell import START_NS, hand_eye, tour, write_bag


def test_another_robots_tf_is_not_replayed(rig, tmp_path, short_tour, short_bag):
    first, *rest = tour(short_tour)
    other = replace(hand_eye(START_NS + 1, np.eye(4)), topic="/other/tf_static")
    write_bag(bag := tmp_path / "bag", [first, other, *rest])
    command = [sys.executable, "-m", "statrec_ros.nodes.view_collector", "--bag", bag, "--rate=99"]
    command += ["--ros-args", "-p", f"views_dir:={tmp_path}"]
    command += [word for name in PRIVATE for word in ("-r", f"{name}:=/own/{name.lstrip('/')}")]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0 and "not /other/tf_static" in result.stderr, result.stderr
    assert main(["collect", str(short_bag), "--out", str(tmp_path / "alone")]) == 0
    replayed, alone = (ViewsFolder(tmp_path / name).views() for name in ("part", "alone"))
    assert np.array_equal(*([v.camera_from_object for v in views] for views in (replayed, alone)))
