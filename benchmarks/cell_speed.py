"""Print the speed tables of held-out factory parts, each as ratios within this one run."""

import os
import sys
import time
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.data import Data
from benchmarks.held_out import HeldOutPart, parts_in
from benchmarks.running import parser_of, refusing_bad_data
from benchmarks.speed.commands import megabytes
from benchmarks.speed.library import UNTRACKED, on_threads, timed
from benchmarks.tables import figure, header, row
from statrec_ros.arrays import Floats
from statrec_ros.geometry.frames import Frame
from statrec_ros.io.models import load_model
from statrec_ros.localization.localizer import Localizer
from statrec_ros.tasks import limit_library_threads

SCENES = "loose", "overhead", "mixed", "absent", "dropped", "tray", "bin", "bin_depth"
ALL_SIDES = "dropped", "bin", "bin_depth"
AGAINST_PEERS = ["loose", "mixed"]
SQUARES = (13, 21, 37, 75)  # px of the checkerboards
CLASSES = (1, 5, 20, 100)


def searched(part: HeldOutPart, kind: str, frames: list[Frame] | None = None) -> Floats:
    """Return the ms of each frame's full search, on one thread."""
    localizer = Localizer([part.model(kind in ALL_SIDES)], UNTRACKED)
    return timed([localizer], frames or part.frames(kind))[0, :, 0]


def peers(parts: list[HeldOutPart], data: Data, options: Namespace) -> None:
    """Each part is trained and searched for beside each peer. Figures are medians over parts."""
    searches, teachings = [], []
    for part in parts:
        training = part.train()
        line, sift = (
            part.peer(data, options.peer_python, p, AGAINST_PEERS) for p in ("line2d", "sift")
        )
        own = np.array([np.median(searched(part, kind)) for kind in AGAINST_PEERS])
        others = 1000 * np.array([line[0], sift[0]])
        searches.append([own, *others, others.min(axis=0) / own])
        teachings.append([training, line[1], training / line[1]])
    header("Scene", "ms", "LINE-2D, ms", "SIFT + PnP, ms", "Times as fast as the faster")
    for kind, values in zip(AGAINST_PEERS, np.median(searches, axis=0).T, strict=True):
        row(f"`{kind}`", *map(figure, values))
    header("Training with its verdict, s", "LINE-2D's teaching, s", "Ratio", "Worst ratio")
    row(*map(figure, (*np.median(teachings, axis=0), np.max(teachings, axis=0)[2])))


def depth(parts: list[HeldOutPart], data: Data, options: Namespace) -> None:
    """Against OpenCV's surface matching, which takes two minutes for a part."""
    header("`bin_depth`", "ms", "Surface matching, ms", "Times as fast")
    for part in parts[:: options.stride]:
        other = 1000 * part.surface_matching(data, options.peer_python)
        own = np.median(searched(part, "bin_depth"))
        row(part.name, *map(figure, (own, other, other / own)))


def frames(parts: list[HeldOutPart], *_: object) -> None:
    """The median frame and the slowest of any part."""
    times = {kind: np.concatenate([searched(part, kind) for part in parts]) for kind in SCENES}
    patterns = [searched(p, "mixed", _patterns(p.frames("mixed")[0])) for p in parts]
    header("Scene", "Median, ms", "Slowest, ms", "Slowest against the median of `mixed`")
    for kind, ms in (times | {"noise, checkerboards": np.concatenate(patterns)}).items():
        row(kind, *map(figure, (np.median(ms), ms.max(), ms.max() / np.median(times["mixed"]))))


def _patterns(frame: Frame) -> list[Frame]:
    rng, (y, x, _) = np.random.default_rng(0), np.indices(frame.image.shape)
    noises = [cv2.GaussianBlur(rng.normal(size=x.shape), (0, 0), blur) for blur in (0.1, 2, 5)]
    boards = [cv2.GaussianBlur((x // s + y // s) % 2 - 0.5, (0, 0), 0.7) for s in SQUARES]
    images = (128 + 50 * each / each.std() + rng.normal(0, 2, x.shape) for each in noises + boards)
    return [replace(frame, image=image.clip(0, 255).astype(np.uint8)) for image in images]


def classes(parts: list[HeldOutPart], _: Data, options: Namespace) -> None:
    """In `mixed`, with the part's own class and others from `--catalog`."""
    header("Classes", "Load, s", "MB", "ms", "Against one", "Pickable parts of the class")
    others, first = [], None
    for count in (count for count in CLASSES if count <= len(options.catalog) + 1):
        while len(others) < count - 1:
            model = load_model(options.catalog[len(others)])
            others.append(replace(model, part=replace(model.part, name=f"other{len(others)}")))
        medians, loading, picks = [], [], 0
        for part in parts[:: options.stride]:
            start = time.perf_counter()
            localizer = Localizer([part.model(), *others], UNTRACKED)
            loading.append(time.perf_counter() - start)
            results = list(map(localizer.process, part.frames("mixed")))
            medians.append(1000 * np.median([result.seconds for result in results]))
            picks += sum(d.pickable and d.label == part.name for r in results for d in r.detections)
        first = medians if first is None else first
        ratio, size = np.median(np.divide(medians, first)), megabytes(os.getpid(), "VmRSS")
        row(count, *map(figure, (max(loading), size, np.median(medians), ratio)), picks)


def tracking(parts: list[HeldOutPart], *_: object) -> None:
    """A frame is tracked if following its parts has spared it the search."""
    figures = []
    for part in parts:
        belt, model = part.frames("belt"), part.model()
        full, tracked = timed([Localizer([model], UNTRACKED), Localizer([model])], belt)
        if (spared := tracked[:, 1] == 0).any():
            ms = np.median(full[spared, 0]), np.median(tracked[spared, 0])
            figures.append([*ms, ms[1] / ms[0], 100 * spared.mean()])
    header("`belt`: full search, ms", "Tracked frame, ms", "Ratio", "Tracked frames, %")
    row(*map(figure, np.median(figures, axis=0)))


def threads(parts: list[HeldOutPart], _: Data, options: Namespace) -> None:
    """Two against one."""
    header("Scene", "One thread, ms", "Two threads, ms", "Speed-up")
    for kind in ("loose", "mixed", "bin"):
        some = parts[:: options.stride]
        times = [on_threads([p.model(kind in ALL_SIDES)], p.frames(kind))[..., 0] for p in some]
        one, two = np.hstack(times)
        row(f"`{kind}`", *map(figure, np.median([one, two, one / two], axis=1)))


@refusing_bad_data()
def main() -> None:
    """Print the chosen tables. Models in the output folder are reused, but for `peers`."""
    tables = {f.__name__: f for f in (classes, peers, depth, frames, tracking, threads)}
    parser = parser_of("cell_speed", __doc__)
    parser.add_argument("cells", nargs="+", type=Path, help="folders of make_cells.py")
    parser.add_argument("--tables", nargs="+", choices=list(tables), default=list(tables))
    parser.add_argument("--peer-python", default=sys.executable, help="one with opencv-contrib")
    parser.add_argument("--catalog", nargs="+", type=Path, default=[], help="other parts' models")
    parser.add_argument("--stride", type=int, default=5, help="slow tables take every such part")
    options = parser.parse_args()
    limit_library_threads()
    data = Data(options.data, options.out)
    for name in options.tables:
        tables[name](parts_in(options.cells, options.out), data, options)


if __name__ == "__main__":
    main()
