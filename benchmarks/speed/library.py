"""Times within one process."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.data import trained
from benchmarks.speed.cell import SIZES, TRAY_DISTANCES, Cell, solid, tray
from benchmarks.tables import figure, header, row
from statrec_ros.arrays import Floats
from statrec_ros.geometry.frames import Frame
from statrec_ros.io.models import load_model
from statrec_ros.localization.localizer import Localizer
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import thread_pool

UNTRACKED = LocalizerSettings(tracking=False)
SLOW_FRAMES = 3  # for the appearance density, which takes a second


def seconds_of(work: Callable[[], object]) -> float:
    """Its wall time."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def timed(localizers: Sequence[Localizer], frames: Sequence[Frame], pause: float = 0) -> Floats:
    """Milliseconds (localizers, frames, 2) of the frame and its per-axis tasks, taken in turns."""
    times = np.empty((len(localizers), len(frames), 2))
    for column, frame in enumerate(frames):
        for index, localizer in enumerate(localizers):
            time.sleep(pause)
            result = localizer.process(frame)
            times[index, column] = result.seconds, result.search_seconds
    return 1000 * times


def medians(localizers: Sequence[Localizer], frames: Sequence[Frame]) -> Floats:
    """Each localizer's median time for a frame, in ms."""
    return np.median(timed(localizers, frames)[..., 0], axis=1)


def by_size(cell: Cell) -> None:
    """One class on one thread, taught with the camera that searches."""
    header(
        "Image",
        "Train, s",
        "Load, ms",
        "Search, ms",
        "Against 640x480",
        "Printed table, ms",
        "`points`, ms",
        "`appearance`, ms",
    )
    first, _ = None, Localizer(cell.models(1))  # the first in a process also loads the kernels
    for height, width in SIZES.items():
        sized = replace(cell, height=height)
        (file,), frames = sized.model_files(1), sized.scenes()
        training = seconds_of(partial(trained, sized.views(0), solid(0).part))
        loading = seconds_of(lambda file=file: Localizer([load_model(file)]))
        auto, points, appearance = (
            Localizer(sized.models(1), replace(UNTRACKED, method=method))
            for method in ("auto", "points", "appearance")
        )
        search, by_points = medians([auto, points], frames)
        others = (
            *medians([auto], sized.scenes(printed=True)),
            by_points,
            *medians([appearance], frames[:SLOW_FRAMES]),
        )
        first = first or search
        row(
            f"{width}x{height}",
            *map(figure, (training, 1000 * loading, search, search / first, *others)),
        )


def by_instances(cell: Cell) -> None:
    """One class on one thread, in rows before a 5 MP camera."""
    header("Parts", "Found", "ms", "Against a tenth as many")
    settings, times = replace(UNTRACKED, distance_range=TRAY_DISTANCES), {}
    localizer = Localizer(cell.models(1), settings)
    for count in (1, 2, 10, 20, 100, 200):
        frame = tray(count)
        (times[count],) = medians([localizer], [frame] * 3)
        ratio = figure(times[count] / times[count // 10]) if count >= 10 else None
        row(count, len(localizer.localize(frame)), figure(times[count]), ratio)


def on_threads(models: list, frames: Sequence[Frame], pause: float = 0) -> Floats:
    """`timed`, on one thread and on two."""
    with thread_pool(2) as run_all:
        return timed(
            [Localizer(models, UNTRACKED), Localizer(models, UNTRACKED, run_all)], frames, pause
        )
