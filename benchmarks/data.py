"""The benchmark's data sets: their models, their scenes, and the scorer and peers beside them."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass, field, replace
from io import StringIO
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from statrec_ros.cli.main import main
from statrec_ros.errors import InputError
from statrec_ros.geometry.directions import pairwise_angles
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.part import Part
from statrec_ros.io.bop import Scene
from statrec_ros.io.models import load_model
from statrec_ros.io.results import result_line
from statrec_ros.localization.detection import Result
from statrec_ros.localization.localizer import Localizer
from statrec_ros.model import Model
from statrec_ros.training.pipeline import train
from statrec_ros.training.training_set import TrainingSet
from statrec_ros.training.validation import far_apart

Figures = dict[str, Any]


@dataclass(frozen=True)
class Run:
    """A scene, with these classes loaded and scored; none means all of its set's."""

    scene: str
    classes: tuple[str, ...] = ()
    gray: bool = False
    depth: bool = False  # with the depth that some frames have; the peers use none
    alone: bool = False  # with that depth, and without the images
    views: int | None = None  # teach on only this many, evenly spread

    @property
    def group(self) -> str:
        """The folder of the scene's set."""
        return self.scene.split("/")[0]

    def __str__(self) -> str:
        notes = [
            *self.classes,
            *["grey"] * self.gray,
            *["depth alone" if self.alone else "with depth"] * self.depth,
            *[f"{self.views} views"] * bool(self.views),
        ]
        return ", ".join([f"`{self.scene}`", *notes])


@dataclass
class Data:
    """`folder` holds the sets, and `out` takes scratch files."""

    folder: Path
    out: Path
    _models: dict[tuple[str, str, int | None], Model] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.out.mkdir(parents=True, exist_ok=True)

    @property
    def tools(self) -> Path:
        """The folder of the scorer and the peers."""
        return self.folder.resolve().parent / "tools"

    def objects(self, run: Run) -> dict[str, Any]:
        """The descriptions of the run's classes."""
        known = json.loads((self.folder / run.group / "objects.json").read_text())
        return {name: known[name] for name in run.classes or known}

    def models(self, run: Run) -> list[Model]:
        """The run's models, each trained once."""
        for name, described in self.objects(run).items():
            if (run.group, name, run.views) not in self._models:
                self._models[run.group, name, run.views] = self._train(run, name, described)
        return [self._models[run.group, name, run.views] for name in self.objects(run)]

    def teaching_views(self, run: Run, name: str) -> list[View]:
        """Those of one of the run's classes."""
        described = self.objects(run)[name]
        scene = Scene(self.folder / run.group / described.get("teach", f"teach_{name}"))
        return scene.views(described["id"])

    def frames(self, run: Run) -> Iterator[Frame]:
        """The scene's frames, without their truth."""
        for frame in Scene(self.folder / run.scene):
            if run.gray:
                frame = replace(frame, image=cv2.cvtColor(frame.image, cv2.COLOR_BGR2GRAY))
            yield frame if run.depth else replace(frame, depth=None)

    def search(self, run: Run, localizer: Localizer) -> list[Result]:
        """Localize and time each frame."""
        return list(map(localizer.process, self.frames(run)))

    def score(self, run: Run, results: list[Result]) -> dict[str, Figures]:
        """The scorer's figures, for each class and for "all"."""
        file = self.out / "statrec.jsonl"
        file.write_text("\n".join(map(result_line, results)))
        return self._score(run, file)

    def peer(self, python: str, name: str, run: Run) -> Figures:
        """The figures of `line2d` or `sift` on a run with one class."""
        file = self.out / f"{name}.jsonl"
        said = self.tool(
            python, "peers.py", name, self.folder / run.scene, *run.classes, file
        ).stderr
        return self._score(run, file)["all"] | {
            "teaching": int(re.findall(r"taught in (\d+)", said)[0])
        }

    def training_seconds(self, run: Run) -> float:
        """From reading a scene's views to the model with its verdict, as the peers are timed."""
        ((name, described),), start = self.objects(run).items(), time.perf_counter()
        train(TrainingSet.of(self.teaching_views(run, name), part_of(name, described)))
        return time.perf_counter() - start

    def _score(self, run: Run, file: Path) -> dict[str, Figures]:
        return json.loads(
            self.tool(
                sys.executable, "score.py", self.folder / run.scene, file, *run.classes
            ).stdout
        )

    def tool(self, python: str, name: str, *arguments: object) -> subprocess.CompletedProcess[str]:
        """Run one of `tools`, which has to succeed."""
        command = [python, self.tools / name, *arguments]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
        if done.returncode:
            raise InputError(f"{name} has failed: {done.stderr.strip()}", "Check --data.")
        return done

    def _train(self, run: Run, name: str, described: Any) -> Model:
        """From the part's teaching bag where there is one, as a user would."""
        if (bag := self.folder / "bags" / f"teach_{name}").exists():
            file = self.out / f"{name}.statrec"
            words = ["train", bag, "--name", name, "--out", file, "--object-frame", "part"]
            statrec(*words, "--size", *described["size_m"])
            model = load_model(file)
            assert isinstance(model, Model)
            return model
        return self._from_scene(run, name, described)

    def _from_scene(self, run: Run, name: str, described: Any) -> Model:
        part, views = part_of(name, described), self.teaching_views(run, name)
        return trained(_spread(views, part, run.views) if run.views else views, part)


def trained(
    views: Sequence[View], part: Part, later_sides: dict[str, Sequence[View]] | None = None
) -> Model:
    """The model of views with a known box, without a verdict."""
    return train(replace(TrainingSet.of(views, part), later_sides=later_sides or {}), verdict=False)


def part_of(name: str, described: Any) -> Part:
    """What a set's `objects.json` lets training know."""
    return Part(name, tuple(described["size_m"]), symmetry=described["symmetry_z"])


def statrec(*words: object) -> str:
    """Run a command that has to succeed. Gives its messages, which would break into a table."""
    with redirect_stderr(StringIO()) as said:
        if main(list(map(str, words))) not in (0, 1):  # 1 is a verdict, which tables show
            raise InputError(said.getvalue().strip(), "Check --data.")
    return said.getvalue()


def _spread(views: list[View], part: Part, count: int) -> list[View]:
    """Views that are each the farthest from those chosen before, in their given order."""
    directions = np.array([part.direction_to_camera(view.camera_from_object) for view in views])
    chosen = far_apart(pairwise_angles(directions, directions), count, first=0)
    return [views[index] for index in sorted(chosen)]
