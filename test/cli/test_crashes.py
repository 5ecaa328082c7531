"""A kill or a full disk in the middle of a write, by the kernel's limit on a file's size."""

import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from statrec_ros.io.views import ViewsFolder
from statrec_ros.simulation.cell import tour, write_bag

# With its default action, the limit's signal kills; ignored, it makes the write fail.
ENDINGS = [("SIG_DFL", -signal.SIGXFSZ), ("SIG_IGN", 2)]
LIMITED = """
import resource, signal, sys
from statrec_ros.cli.main import main
signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
sys.exit(main(sys.argv[3:]))
"""


def limited(*words):
    command = [sys.executable, "-c", LIMITED, *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode < 0 or "free space" in result.stderr
    return result.returncode


@pytest.mark.parametrize(("action", "status"), ENDINGS)
def test_during_capture_no_stored_view_is_lost(statrec, part, short_tour, action, status):
    noisy = short_tour[3].image + np.random.default_rng(0).integers(0, 16, (480, 640), "u1")
    write_bag(Path("bag"), tour([*short_tour[:3], replace(short_tour[3], image=noisy)]))
    room = len(cv2.imencode(".png", noisy)[1]) - 1
    assert limited(action, room, "collect", "bag", "--out", "views", *part) == status
    stored = [view.image for view in ViewsFolder(Path("views")).views()]
    assert np.array_equal(stored, [frame.image for frame in short_tour[:3]])
    assert statrec("collect", "bag", "--out", "views", "--resume", *part) == 0
    assert len(ViewsFolder(Path("views")).views()) == 4


@pytest.mark.parametrize(("action", "status"), ENDINGS)
def test_during_training_the_old_model_stays_whole(badge, badge_file, action, status):
    cv2.imwrite("badge.png", badge)
    shutil.copy(badge_file, "old.statrec")
    train = ["train", "badge.png", "--flat", "--name", "badge", "--out", "old.statrec"]
    assert limited(action, badge_file.stat().st_size // 2, *train) == status
    assert Path("old.statrec").read_bytes() == badge_file.read_bytes()


@pytest.mark.parametrize(("action", "status"), ENDINGS)
@pytest.mark.parametrize(
    "output", [("--out", "a.jsonl"), ("--video", "a.avi"), ("--overlays", "a")]
)
def test_during_a_search_the_earlier_results_stay_whole(
    statrec, badge, badge_file, output, action, status
):
    cv2.imwrite("badge.png", badge)
    localize = ["localize", "badge.png", "--models", badge_file, *output]
    assert statrec(*localize) == 0
    earlier = {file: file.read_bytes() for file in Path().rglob("*.*")}
    assert limited(action, 100, *localize) == status
    assert {file: file.read_bytes() for file in earlier} == earlier
