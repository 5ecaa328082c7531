"""Times of the localizer node, as a subscriber sees them."""

import json
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
from std_msgs.msg import String
from vision_msgs.msg import Detection3DArray

from benchmarks.speed.commands import REPEATS, megabytes
from statrec_ros.arrays import Floats
from statrec_ros.demo.rig import Rig, open_rig
from statrec_ros.demo.scenario import COMPILING
from statrec_ros.geometry.frames import Frame
from statrec_ros.io.models import model_path, save_model
from statrec_ros.simulation.cell import FRAME_NS, INFO_TOPIC, START_NS, Event, film, write_bag

PERIOD_NS = 100_000_000  # between images, so that no frame waits for another
IDLE = 10.0  # s
TOPIC = "/localizer/detections"


@dataclass(frozen=True)
class Served:
    """Each frame's milliseconds, and its detections as JSON."""

    latencies: Floats  # from publishing the image to receiving the detections
    times: Floats  # (frames, 2) of the search and its per-axis tasks
    detections: list


@contextmanager
def _rig_with(models: list, folder: Path) -> Iterator[Rig]:
    shutil.rmtree(folder, ignore_errors=True)
    for model in models:
        save_model(model, model_path(folder / "models", model.part.name))
    with open_rig(folder / "logs") as rig:
        yield rig


def _start(rig: Rig, folder: Path, **parameters: object) -> None:
    rig.start("localizer", models_dir=folder / "models", target_frame="base_link", **parameters)


def _arrivals(rig: Rig) -> list[float]:
    arrivals: list[float] = []
    rig.node.create_subscription(
        Detection3DArray, TOPIC, lambda _: arrivals.append(time.perf_counter()), 100, raw=True
    )
    return arrivals


def _at_rest(frames: Sequence[Frame], tf_rate: int) -> Iterator[Event]:
    """The frames of a camera that stands still, with TF at this rate."""
    for index, frame in enumerate(frames):
        still, begin_ns = replace(frame, target_from_camera=np.eye(4)), START_NS + index * PERIOD_NS
        yield from islice(film([still], begin_ns), index > 0, None)
        for time_ns in range(begin_ns, begin_ns + PERIOD_NS, 10**9 // tf_rate)[1:]:
            yield from islice(film([still], time_ns), 1, 2)


def served(
    models: list, frames: Sequence[Frame], folder: Path, threads: int, tf_rate: int = 10
) -> Served:
    """Every frame gets a full search."""
    with _rig_with(models, folder) as rig:
        _start(rig, folder, threads=threads, tracking=False)
        write_bag(folder / "bag", events := list(_at_rest(frames, tf_rate)))
        arrivals, lines, sent = _arrivals(rig), rig.listen(String, "/localizer/result"), []
        rig.await_status("localizer", f"model/{models[0].part.name}", "", COMPILING)
        rig.play(folder / "bag", progress=lambda *_: sent.append(time.perf_counter()))
        rig.wait("every frame's result", lambda: len(lines) == len(arrivals) == len(frames))
    before_images = [
        at for at, event in zip(sent, events, strict=True) if event.topic == INFO_TOPIC
    ]
    results = [json.loads(line.data) for line in lines]
    times = np.array([(result["seconds"], result["search_seconds"]) for result in results])
    latencies = np.subtract(arrivals, before_images)
    return Served(1000 * latencies, 1000 * times, [result["detections"] for result in results])


def first_pose(models: list, frames: Sequence[Frame], folder: Path) -> float:
    """The seconds from starting the node's process to its first result, with the camera running."""
    seconds = []
    with _rig_with(models, folder) as rig:
        write_bag(folder / "bag", film(frames))
        arrivals = _arrivals(rig)
        for _ in range(REPEATS + 1):  # the first also makes the camera's publishers
            start = time.perf_counter()
            _start(rig, folder)
            rig.play(folder / "bag")
            seconds.append(rig.wait("a result", lambda: arrivals)[0] - start)
            rig.stop()
            time.sleep(0.5)
            arrivals.clear()
    return float(np.median(seconds[1:]))


def endurance(
    models: list, frames: Sequence[Frame], folder: Path, count: int, rate: float
) -> tuple[list[float], float]:
    """The node's MB after each tenth of `count` searched frames, and its idle share of a core."""
    with _rig_with(models, folder) as rig:
        _start(rig, folder)
        arrivals, memory, pid = _arrivals(rig), [], rig.processes["localizer"].pid
        rig.await_status("localizer", f"model/{models[0].part.name}", "", COMPILING)
        there_and_back = [*frames, *frames[::-1]] * 4
        write_bag(folder / "bag", film(there_and_back))
        assert len(there_and_back) * FRAME_NS > 2 * 10**9, "TF has to see the bag loop"
        while len(memory) < 10:
            rig.play(folder / "bag", rate)
            if len(arrivals) >= (len(memory) + 1) * count / 10:
                memory.append(megabytes(pid, "VmRSS"))
        before = _processor_seconds(pid)
        time.sleep(IDLE)
        return memory, (_processor_seconds(pid) - before) / IDLE


def _processor_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")
