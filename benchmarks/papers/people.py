"""Experiments on heads: a class before a static background, and one head that is followed."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from benchmarks.papers.compose import read
from benchmarks.papers.table import Row, Rows
from statrec_ros.appearance.matching import Match, best_matches, follow
from statrec_ros.appearance.model import AppearanceModel, Options
from statrec_ros.appearance.observation import Observation, StaticBackground, learn_static
from statrec_ros.appearance.teaching import ImageBox, train_class
from statrec_ros.arrays import Floats, Image

DETECTIONS, MAX_DISTANCE = 5, 8.0  # per frame; px
# The mall's labels are points. Its heads are 10 px high at the top row and 22 px at the bottom.
HEAD_AT_TOP, HEAD_PER_ROW = 10.0, 12.0 / 480
WALKING_SHRINK = 0.25  # its heads then have the size of the mall's
WALKING_EMPTY = 50  # frames before the first person; later, people stand on one spot half the time
PAPER = Options(multiscale=True, dependent=False, expectation=True, spacing=2.0)
GIRL_TAUGHT = 50


def mall(data: Path) -> tuple[list[Image], list[Floats], list[ImageBox]]:
    """The frames, each one's head points, and boxes around those of the first half."""
    folder = data / "people" / "mall"
    frames = [read(path, cv2.IMREAD_COLOR) for path in sorted(folder.glob("*.jpg"))]
    labels = np.loadtxt(folder / "heads.csv", delimiter=",", skiprows=1)
    points: list[Floats] = [labels[labels[:, 0] == index + 1, 1:] for index in range(len(frames))]
    boxes = [
        ImageBox(index, x - (side - 1) / 2, y - (side - 1) / 2, side, side)
        for index in range(len(frames) // 2)
        for x, y in points[index]
        for side in [HEAD_AT_TOP + HEAD_PER_ROW * y]
    ]
    return frames, points, boxes


def heads(data: Path, out: Path, seed: int) -> Rows:
    """The five best detections in each frame of the mall's second half."""
    frames, points, boxes = mall(data)
    half = len(frames) // 2
    scene = learn_static(frames[:half])

    def wrong(model: AppearanceModel, background: StaticBackground | None) -> float:
        found = [
            best_matches([model], Observation(f, background), DETECTIONS) for f in frames[half:]
        ]
        right = sum(on_heads(*pair) for pair in zip(found, points[half:], strict=True))
        return 1 - right / (DETECTIONS * len(found))

    model = train_class(frames[:half], boxes)
    share = wrong(model, scene)
    yield Row(
        "Heads before a static background, wrong", f"{share:.1%}", "5%", "<= 5%", share <= 0.05
    )
    yield Row("The same, object alone", f"{wrong(model, None):.1%}", "20%")
    paper = train_class(frames[:half], boxes, PAPER)
    name = "Heads, the paper's settings (2 px four-value, independent, expectation)"
    yield Row(name, f"{wrong(paper, scene):.1%}", "5%")
    cv2.imwrite(str(out / "walking.png"), _walking(data, model))
    yield Row("The mall's model on `people/walking`", "pictures in `walking.png`")


def on_heads(matches: Sequence[Match], points: Floats) -> int:
    """How many matches can each be given a head of their own."""
    pixels = np.array([match.pixel for match in matches])
    near = np.linalg.norm(pixels[:, None] - points, axis=2) <= MAX_DISTANCE
    return int(near[linear_sum_assignment(near, maximize=True)].sum())


def girl(data: Path, out: Path, seed: int) -> Rows:
    """A global search in the first untaught frame, then local searches only."""
    folder = data / "people" / "girl"
    frames = [read(path) for path in sorted((folder / "img").glob("*.jpg"))]
    truth = np.loadtxt(folder / "groundtruth_rect.txt") - (1, 1, 0, 0)
    boxes = [ImageBox(index, *box) for index, box in enumerate(truth[:GIRL_TAUGHT])]
    model = train_class(frames[:GIRL_TAUGHT], boxes)
    matches = best_matches([model], Observation(frames[GIRL_TAUGHT]))
    for frame in frames[GIRL_TAUGHT + 1 :]:
        matches.append(follow(model, Observation(frame), matches[-1]))
    offsets = np.array([match.pixel for match in matches]) - truth[GIRL_TAUGHT:, :2]
    inside = np.all((offsets >= 0) & (offsets < truth[GIRL_TAUGHT:, 2:]), axis=1)
    present = np.array([match.present for match in matches])
    measured = (
        f"centre in the head's box in {inside.sum()} of {len(inside)} frames; "
        f"in {inside[present].sum()} of the {present.sum()} that it calls present"
    )
    yield Row("Following one head by local search", measured, "no errors")


def _walking(data: Path, model: AppearanceModel) -> Image:
    """A sheet of frames from another place, with each one's best head if it has one."""
    video, frames = cv2.VideoCapture(str(next((data / "people" / "walking").glob("*.mp4")))), []
    while (frame := video.read()[1]) is not None:
        frames.append(cv2.resize(frame, None, None, WALKING_SHRINK, WALKING_SHRINK, cv2.INTER_AREA))
    scene, tiles = learn_static(frames[:WALKING_EMPTY]), []
    for index in np.linspace(0, len(frames) - 1, 48).astype(int):
        match = best_matches([model], Observation(frames[index], scene))[0]
        tiles.append(frames[index].copy())
        if match.present:
            cv2.circle(
                tiles[-1], np.round(match.pixel).astype(int), round(8 * match.scale), (0, 255, 0)
            )
    return np.vstack([np.hstack(tiles[start : start + 8]) for start in range(0, len(tiles), 8)])
