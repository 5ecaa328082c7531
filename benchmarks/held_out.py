"""Folders of `make_cells.py`: their parts' models and frames, and the peers' times on them."""

import json
import re
import shutil
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from benchmarks.data import Data, statrec
from benchmarks.speed.library import seconds_of
from statrec_ros.arrays import Floats
from statrec_ros.geometry.frames import Frame
from statrec_ros.io.bop import Scene
from statrec_ros.io.models import load_model
from statrec_ros.model import Model


@dataclass(frozen=True)
class HeldOutPart:
    """One part of a folder. Its models go into `out`, and are used again."""

    folder: Path
    name: str
    out: Path

    @cached_property
    def described(self) -> dict:
        """Its entry in `objects.json`."""
        return json.loads((self.folder / "objects.json").read_text())[self.name]

    def file(self, all_sides: bool = False) -> Path:
        """Its model's path, as `run_cells.py` has it."""
        kind = "all" if all_sides and self.described["sides"] else "one"
        return self.out / kind / self.name / f"{self.name}.statrec"

    def train(self, all_sides: bool = False) -> float:
        """Return the seconds that `statrec train` takes, with its verdict."""
        part, file = self.described, self.file(all_sides)
        file.parent.mkdir(parents=True, exist_ok=True)
        sides = [self.folder / side for side in part["sides"]] if all_sides else []
        words = ["train", self.folder / part["teach"], "--object-id", part["id"], "--out", file]
        words += ["--name", self.name, "--size", *part["size_m"], *["--add"] * bool(sides), *sides]
        return seconds_of(lambda: statrec(*words))

    def model(self, all_sides: bool = False) -> Model:
        """Return its model, which is trained if there is none."""
        if not self.file(all_sides).exists():
            self.train(all_sides)
        return load_model(self.file(all_sides))

    def frames(self, kind: str) -> list[Frame]:
        """Return a scene's frames, as a camera without a robot gives them at 30 Hz."""
        scene = self.folder / f"{kind.removesuffix('_depth')}_{self.name}"
        return [
            replace(frame, target_from_camera=None, stamp_ns=1 + index * 10**9 // 30)
            for index, frame in enumerate(Scene(scene, with_depth=kind.endswith("_depth")))
        ]

    def peer(self, data: Data, python: str, peer: str, kinds: list[str]) -> tuple[Floats, float]:
        """Return a peer's median seconds in each scene, and those of its teaching.

        The scenes are given to it as one, since it teaches for far longer than it searches.
        """
        with tempfile.TemporaryDirectory() as scratch:
            for name in ("objects.json", self.described["teach"]):
                Path(scratch, name).symlink_to((self.folder / name).resolve())
            scene, lines = Path(scratch, "scene"), Path(scratch, "peer.jsonl")
            counts = _joined([self.folder / f"{kind}_{self.name}" for kind in kinds], scene)
            said = data.tool(python, "peers.py", peer, scene, self.name, lines).stderr
            scenes = np.split(_seconds_in(lines), np.cumsum(counts)[:-1])
        return np.array(list(map(np.median, scenes))), int(re.findall(r"taught in (\d+)", said)[0])

    def surface_matching(self, data: Data, python: str) -> float:
        """Return the median seconds of OpenCV's surface matching in its bin."""
        lines = self.out / "ppf.jsonl"
        data.tool(python, "cells/ppf_peer.py", self.folder / f"bin_{self.name}", self.name, lines)
        return float(np.median(_seconds_in(lines)))


def parts_in(folders: list[Path], out: Path) -> list[HeldOutPart]:
    """Return the parts of these folders."""
    return [
        HeldOutPart(folder, name, out)
        for folder in folders
        for name in json.loads((folder / "objects.json").read_text())
    ]


def _joined(scenes: list[Path], target: Path) -> list[int]:
    """Copy the scenes' images and cameras into one, and return their numbers of frames."""
    (target / "rgb").mkdir(parents=True)
    cameras, counts = {}, []
    for scene in scenes:
        own = json.loads((scene / "scene_camera.json").read_text())
        counts.append(len(own))
        for number, camera in own.items():
            shutil.copy(
                scene / f"rgb/{int(number):06d}.jpg", target / f"rgb/{len(cameras):06d}.jpg"
            )
            cameras[len(cameras)] = camera
    (target / "scene_camera.json").write_text(json.dumps(cameras))
    (target / "scene_gt.json").write_text(json.dumps({number: [] for number in cameras}))
    return counts


def _seconds_in(lines: Path) -> Floats:
    return np.array([json.loads(line)["seconds"] for line in lines.read_text().splitlines()])
