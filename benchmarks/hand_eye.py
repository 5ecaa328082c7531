"""Print the error in base_link of a miscalibrated robot that pastes what training has printed."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import numpy as np

from benchmarks.data import statrec
from benchmarks.faults import calibrated_as
from benchmarks.running import parser_of, refusing_bad_data
from benchmarks.tables import header, row
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import Pose, apply_step, from_quaternion, from_rpy, inverse
from statrec_ros.geometry.vectors import unit_vectors
from statrec_ros.io.bop import Scene
from statrec_ros.simulation.cell import (
    BASE_FRAME,
    TOOL_FROM_CAMERA,
    fixture,
    shaken,
    tour,
    write_bag,
)

SETS = ("machined", "gantry")
BASE_FROM_PART = from_rpy((0.55, -0.12, 0.04), 0, 0, 0.4)
HAND_EYE_ERROR = np.array([0.002, np.radians(0.5)])
NOISE = np.array([0.0005, np.radians(0.1)])
READINGS = {"in all": 1 / np.sqrt(3), "on each axis": 1.0}  # of that noise


@dataclass(frozen=True)
class Cell:
    """One part's frames, and a folder for the bags and models that are made of them."""

    name: str
    described: Any
    teaching: list[Frame]
    test: list[Frame]
    scratch: Path

    @classmethod
    def of(cls, folder: Path, name: str, described: Any, scratch: Path) -> "Cell":
        """In each frame, the camera is placed so that the part is at `BASE_FROM_PART`."""
        teaching, test = (
            [
                Frame(
                    v.image,
                    v.camera,
                    target_from_camera=BASE_FROM_PART @ inverse(v.camera_from_object),
                )
                for v in Scene(folder / scene).views(described["id"])
            ]
            for scene in (described.get("teach", f"teach_{name}"), "plain")
        )
        return cls(name, described, teaching, test, scratch)

    def train(self, frames: Sequence[Frame], hand_eye: Pose) -> tuple[Path, Pose]:
        """A model's file, alone in its folder, and the hand-eye transform once that is pasted."""
        file = Path(mkdtemp(dir=self.scratch)) / f"{self.name}.statrec"
        size, order = self.described["size_m"], self.described["symmetry_z"] or "continuous"
        part = ["--object-frame", "part", "--size", *size, "--symmetry", order]
        said = self._run("train", frames, hand_eye, "--name", self.name, "--out", file, *part)
        numbers = [float(number) for number in re.findall(r"--q?[xyzw] (\S+)", said)]
        return file, from_quaternion(numbers[:3], numbers[3:]) if numbers else hand_eye

    def errors(self, model: Path, frames: Sequence[Frame], hand_eye: Pose) -> list[float]:
        """For each frame, the nearest detection's in millimeters; infinite if there is none."""
        file = self.scratch / "poses.jsonl"
        flags = ["--models", model, "--out", file, "--frame", BASE_FRAME, "--no-tracking"]
        self._run("localize", frames, hand_eye, *flags)
        found = (json.loads(line)["detections"] for line in file.read_text().splitlines())
        misses = ([d["position"] - BASE_FROM_PART[:3, 3] for d in each] for each in found)
        return [1000 * float(min(map(np.linalg.norm, each), default=np.inf)) for each in misses]

    def _run(self, command: str, frames: Sequence[Frame], hand_eye: Pose, *words: object) -> str:
        with TemporaryDirectory(dir=self.scratch) as folder:
            events = [fixture("part", BASE_FROM_PART), *calibrated_as(hand_eye)(tour(frames))]
            write_bag(bag := Path(folder) / "bag", events)
            return statrec(command, bag, *words)


def perfect(cell: Cell, noises: Sequence[Any], seeds: int) -> list[list[float]]:
    """The errors of a model from a perfect robot: as that is, then with each noise in the test."""
    model, _ = cell.train(cell.teaching, TOOL_FROM_CAMERA)
    tests = [
        [f for seed in range(seeds) for f in shaken(cell.test, noise, _seed(cell, seed, 1))]
        for noise in noises
    ]
    return [cell.errors(model, frames, TOOL_FROM_CAMERA) for frames in (cell.test, *tests)]


def miscalibrated(cell: Cell, noise: Any, seed: int) -> list[list[float]]:
    """The errors before pasting, after it, and after it with the noise in the test frames too."""
    directions = unit_vectors(np.random.default_rng(_seed(cell, seed, 2)).normal(size=(2, 3)))
    wrong = TOOL_FROM_CAMERA @ apply_step(np.eye(4), (directions * HAND_EYE_ERROR[:, None]).ravel())
    model, pasted = cell.train(shaken(cell.teaching, noise, _seed(cell, seed, 0)), wrong)
    noisy = shaken(cell.test, noise, _seed(cell, seed, 1))
    runs = (cell.test, wrong), (cell.test, pasted), (noisy, pasted)
    return [cell.errors(model, *run) for run in runs]


def _seed(cell: Cell, seed: int, purpose: int) -> int:
    return int(1000 * seed + 10 * cell.described["id"] + purpose)


def measure(folder: Path, seeds: int, scratch: Path) -> None:
    """A set's rows. Medians are over its parts, frames and seeds."""
    objects = json.loads((folder / "objects.json").read_text())
    cells = [Cell.of(folder, name, described, scratch) for name, described in objects.items()]
    noises = [NOISE * share for share in READINGS.values()]
    exact, *shaky = _medians([perfect(cell, noises, seeds) for cell in cells])
    for reading, noise, reference in zip(READINGS, noises, shaky, strict=True):
        runs = [[miscalibrated(cell, noise, seed) for cell in cells] for seed in range(seeds)]
        before, after, noisy = _medians([run for seeded in runs for run in seeded])
        singly = ", ".join(f"{_medians(seeded)[1] / exact:.1f}" for seeded in runs)
        figures = (f"{value:.2f}" for value in (exact, before, after, after / exact))
        row(f"`{folder.name}`", reading, *figures, singly, f"{noisy:.2f}", f"{reference:.2f}")


def _medians(runs: Sequence[list[list[float]]]) -> list[float]:
    return [float(np.median(np.concatenate(column))) for column in zip(*runs, strict=True)]


@refusing_bad_data()
def main() -> None:
    """Measure the chosen sets."""
    parser = parser_of("hand_eye", __doc__, out=None)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--seeds", type=int, default=3, help="errors that are drawn for each part")
    arguments = parser.parse_args()
    header(
        *("Set", "Noise", "Perfect robot", "Not pasted", "Pasted", "Ratio", "Ratio by seed"),
        *("Pasted, noisy test", "True transform, noisy test"),
    )
    with TemporaryDirectory() as scratch:
        for name in arguments.sets:
            measure(arguments.data / name, arguments.seeds, Path(scratch))


if __name__ == "__main__":
    main()
