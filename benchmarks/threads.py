"""Two threads against one, in the library and inside the localizer node."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from benchmarks.data import Data, Run
from statrec_ros.arrays import Floats
from statrec_ros.geometry.poses import Pose
from statrec_ros.io.models import save_model
from statrec_ros.recognition.localizer import Localizer
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.recording import START_NS, STOP_NS, tour, write_bag
from statrec_ros.tasks import thread_pool

NODE_FRAMES = 15  # each takes two seconds, since diagnostics come once a second
Timings = tuple[Floats, list[Pose]]  # seconds (frames, 2) of the stage and the frame; the poses


def scaling(data: Data, run: Run) -> Iterator[tuple[str, str, str, str, bool]]:
    """Rows of median times and the median of the frames' speed-ups."""
    for where, measure in (("Library", _in_library), ("Node", _in_node)):
        (one, poses), (two, others) = (measure(data, run, threads) for threads in (1, 2))
        for column, what in enumerate(("per-axis stage", "whole frame")):
            first, second = (f"{1000 * np.median(times[:, column]):.1f}" for times in (one, two))
            ratio = np.median(one[:, column] / two[:, column])
            yield f"{where}, {what}", first, second, f"{ratio:.2f}", np.array_equal(poses, others)


def _in_library(data: Data, run: Run, threads: int) -> Timings:
    with thread_pool(threads) as run_all:
        results = data.search(
            run, Localizer(data.models(run), LocalizerSettings(tracking=False), run_all)
        )
    seconds = np.array([(result.search_seconds, result.seconds) for result in results])
    return seconds, [found.pose for result in results for found in result.detections]


def _in_node(data: Data, run: Run, threads: int) -> Timings:
    from vision_msgs.msg import Detection3DArray  # the other tables need no ROS

    from statrec_ros.nodes.rehearsal import COMPILING, pose_of
    from statrec_ros.nodes.rig import open_rig

    folder = data.out / "node"
    shutil.rmtree(folder, ignore_errors=True)
    for model in data.models(run):
        save_model(model, folder / "models" / f"{model.part.name}.statrec")
    seconds = []
    with open_rig(folder / "logs") as rig:
        rig.start("localizer", models_dir=folder / "models", threads=threads, tracking=False)
        rig.await_status("localizer", f"model/{model.part.name}", "", COMPILING)
        inbox = rig.listen(Detection3DArray, "/localizer/detections")
        for index, frame in enumerate(islice(data.frames(run), NODE_FRAMES)):
            still = replace(frame, target_from_camera=np.eye(4))
            write_bag(folder / str(index), tour([still], START_NS + index * STOP_NS))
            rig.play(folder / str(index))
            rig.wait("the detections", lambda index=index: len(inbox) > index)
            status = rig.next_status("localizer")
            seconds.append((float(status["search_seconds"]), float(status["frame_seconds"])))
    found = [detection for message in inbox for detection in message.detections]
    return np.array(seconds), [pose_of(each.results[0].pose.pose) for each in found]
