"""A collector loses no views by being slow: neither of a live camera, nor of a bag it replays."""

import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.faults import late, lost
from statrec_ros.cli.main import main
from statrec_ros.io.views import ViewsFolder
from statrec_ros.nodes.replay import PRIVATE
from statrec_ros.simulation.cell import DEPTH_TOPIC, IMAGE_TOPIC, teaching_frames, tour, write_bag
from statrec_ros.simulation.solids import ELBOW


@pytest.fixture
def replay(rig, tmp_path):
    def run(bag, *flags, private=PRIVATE):
        command = [sys.executable, "-m", "statrec_ros.nodes.view_collector", "--bag", bag, *flags]
        command += ["--ros-args", "-p", f"views_dir:={tmp_path}"]
        for name in private:
            command += ["-r", f"{name}:=/private/{name.lstrip('/')}"]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    return run


def test_images_do_not_overtake_their_tf_in_a_backlog(rig, tmp_path):
    write_bag(tmp_path / "bag", tour(teaching_frames(ELBOW, 20)))
    rig.start("view_collector", views_dir=tmp_path, tf_timeout=0.2)
    collector = rig.processes["view_collector"]
    rig.play(tmp_path / "bag", 20, lambda *_: collector.send_signal(signal.SIGSTOP))
    collector.send_signal(signal.SIGCONT)
    rig.await_status("view_collector", "views", "20", 10)


def test_a_replay_at_any_rate_keeps_the_views_of_the_command(replay, tmp_path):
    frames = teaching_frames(ELBOW, 6, with_depth=True)
    events = late(DEPTH_TOPIC, 0.05)(late("/tf", 0.5)(tour(frames[:1] * 40 + frames)))
    last = max(e.time_ns for e in events if e.topic == IMAGE_TOPIC)  # whose TF never comes
    events = [replace(e, topic=e.topic.replace("raw", "rect")) for e in events]
    write_bag(bag := tmp_path / "bag", [e for e in events if e.time_ns < last + 3 * 10**8])
    result = replay(bag, "--rate", "1000")
    assert result.returncode == 0, result.stderr
    assert "Kept 5 of 46 rectified images" in result.stderr and "1 no_tf" in result.stderr
    assert main(["collect", str(bag), "--out", str(tmp_path / "offline")]) == 0
    live, offline = (ViewsFolder(tmp_path / name).views() for name in ("part", "offline"))
    for one, other in zip(live, offline, strict=True):
        assert one.depth is not None
        for field in ("image", "depth", "camera_from_object"):
            assert np.array_equal(getattr(one, field), getattr(other, field), equal_nan=True)


def test_a_bag_without_views_fails_so_that_old_ones_are_not_trained(replay, tmp_path, short_tour):
    write_bag(tmp_path / "bag", lost("/tf_static")(tour(short_tour)))
    result = replay(tmp_path / "bag", "--rate", "100")
    assert result.returncode == 2 and "None of the images" in result.stderr


def test_a_bag_is_not_replayed_on_a_cells_topics(replay, short_bag):
    result = replay(short_bag, private=set(PRIVATE) - {"/tf"})
    assert result.returncode == 2 and "on /tf would disturb" in result.stderr
