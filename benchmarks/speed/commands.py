"""Times and peak memory of whole commands."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

from benchmarks.speed.cell import Cell, solid
from benchmarks.tables import figure, header, row
from statrec_ros.simulation.cell import WORKPLACE, film, tour, write_bag

REPEATS = 5


def measured(*words: object) -> tuple[float, float]:
    """The seconds and the peak MB of Python with these arguments."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *map(str, words)], stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )
    peak = 0.0
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        peak = max(peak, megabytes(process.pid, "VmHWM"))
        time.sleep(0.005)
    if process.wait():
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return time.perf_counter() - start, peak


def megabytes(pid: int, field: str) -> float:
    """An entry of a process's status; 0 once it has ended."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(f"{field}:")) * 1024 / 1e6


def statrec(*words: object) -> tuple[float, float]:
    """`measured`, of a command."""
    return measured("-m", "statrec_ros", *words)


def bare_import() -> float:
    """The seconds that the start is compared with."""
    return float(np.median([measured("-c", "import numba, cv2, rclpy")[0] for _ in range(REPEATS)]))


def teaching(cell: Cell) -> None:
    """From a bag to a model, and searching that bag."""
    header(
        "Image",
        "Views",
        "`inspect`, s",
        "`collect`, s",
        "`train`, s",
        "`train`, MB",
        "`localize`, s",
        "its median frame, ms",
    )
    folder, part = cell.out / "commands", solid(0)
    box = ["--size", *part.part.size, "--object-pose", *part.resting(*WORKPLACE)[:3, 3], 0, 0, 0]
    bag, views, model, lines = (folder / name for name in ("bag", "views", "a.statrec", "a.jsonl"))
    for height, count in ((480, 48), (480, 480), (720, 48), (1080, 48)):
        shutil.rmtree(folder, ignore_errors=True)
        sized = replace(cell, height=height)
        write_bag(bag, tour(sized.teaching(0, count)))
        reading = statrec("inspect", bag)[0]
        collecting = statrec("collect", bag, "--out", views, *box, "--min-view-angle", 0.001)[0]
        training = statrec("train", views, "--name", "a", "--out", model)
        searching = statrec("localize", bag, "--models", model, "--out", lines, "--no-tracking")[0]
        frame = 1000 * np.median(
            [json.loads(line)["seconds"] for line in lines.read_text().splitlines()]
        )
        name, kept = f"{sized.camera.width}x{height}", len(list(views.rglob("*.png")))
        row(name, kept, *map(figure, (reading, collecting, *training, searching, frame)))


def first_pose(cell: Cell, compiled: bool = True) -> float:
    """The seconds of `localize` on a bag with one frame."""
    bag, lines = cell.out / "one_frame", cell.out / "one_frame.jsonl"
    shutil.rmtree(bag, ignore_errors=True)
    write_bag(bag, film(cell.sweep()[:1]))
    words = "localize", bag, "--models", *cell.model_files(1), "--out", lines
    if compiled:
        return float(np.median([statrec(*words)[0] for _ in range(REPEATS)]))
    with TemporaryDirectory() as empty, patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        return statrec(*words)[0]
