"""Range images and the table's plane, on the frames of `machined/plain` that have depth."""

import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.data import Data, Figures, Run
from benchmarks.papers.table import Row, Rows
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import Pose, rigid
from statrec_ros.io.bop import Scene
from statrec_ros.localization.detection import Result
from statrec_ros.localization.localizer import Localizer
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.solids import degraded

ALL, L_PIECE = Run("machined/plain", depth=True), Run("machined/plain", ("l_piece",), depth=True)
MIN_ADD, MAX_MM = 90.0, 0.4
FIRST = 30  # frames of the scene have depth
LIFT = 0.005  # m


class _FirstFrames(Data):
    """Scores only the frames that have depth."""

    def _tool(self, python: str, name: str, *arguments: object) -> subprocess.CompletedProcess[str]:
        return super()._tool(python, name, *arguments, "--first", FIRST)


def ranges(data: Path, out: Path, seed: int) -> Rows:
    """Depth alone, depth after the image, and the plane in place of depth."""
    sets = _FirstFrames(data, out)
    scene = list(sets.frames(ALL))
    frames, unscored = scene[:FIRST], [Result(frame, []) for frame in scene[FIRST:]]

    def measured(run: Run, depth: str, some: list[Frame]) -> tuple[Figures, list[Result]]:
        localizer = Localizer(sets.models(run), LocalizerSettings(depth=depth, tracking=False))
        results = [Result(frame, localizer.localize(frame)) for frame in some]
        return sets.score(run, results + unscored)["all"], results

    def cheap(bias: float) -> list[Frame]:
        depths = (frame.depth for frame in frames if frame.depth is not None)
        spoiled = (degraded(depth, seed + number, bias) for number, depth in enumerate(depths))
        return [replace(frame, depth=depth) for frame, depth in zip(frames, spoiled, strict=True)]

    faults = "2 mm of noise, 10% holes and flying pixels"
    only, _ = measured(L_PIECE, "only", frames)
    target, met = f"add >= {MIN_ADD:g}", only["add"] >= MIN_ADD
    yield Row("`--depth only`, `l_piece`", _said(only), target=target, met=met)
    yield Row(f"The same with {faults}", _said(measured(L_PIECE, "only", cheap(0.0))[0]))

    off, refined = (measured(ALL, depth, frames)[0] for depth in ("off", "refine"))
    yield Row("`--depth off`, five classes", _said(off))
    target, met = f"<= {MAX_MM} mm", refined["mm"] <= MAX_MM
    yield Row("`--depth refine`", _said(refined), target=target, met=met)
    biased, _ = measured(ALL, "refine", cheap(0.02))
    met = biased["mm"] <= off["mm"] and biased["add"] >= off["add"]
    target = "add and mm no worse than without depth"
    yield Row(f"The same with {faults}, and a 2% bias", _said(biased), target=target, met=met)
    yield Row("The same with a 0.2% bias", _said(measured(ALL, "refine", cheap(0.002))[0]))

    tables = _tables(sets)
    for lift, name in ((0.0, "The table's plane, no depth"), (LIFT, "The parts 5 mm above it")):
        lowered = rigid(np.eye(3), (0, 0, -lift))
        planed = [replace(f, camera_from_plane=tables[f.name] @ lowered) for f in frames]
        figures, results = measured(ALL, "off", planed)
        resting = [found.resting for result in results for found in result.detections]
        said = f"{_said(figures)}; {sum(resting)} of {len(resting)} held to it"
        yield Row(name, said, target="none held", met=not any(resting)) if lift else Row(name, said)


def _tables(sets: Data) -> dict[str, Pose]:
    """What TF would say of the table in each frame: it is under any of the frame's true parts."""
    scene, tables = Scene(sets.folder / ALL.scene, with_depth=False), {}
    for described in sets.objects(ALL).values():
        foot = rigid(np.eye(3), (0, 0, np.min(described["points_mm"], axis=0)[2] / 1000))
        tables |= {v.name: v.camera_from_object @ foot for v in scene.views(described["id"])}
    return tables


def _said(figures: Figures) -> str:
    errors = f"{figures['mm']} mm, {figures['degrees']}°"
    return f"add {figures['add']}; {errors}; wrong {figures['wrong']}; covered {figures['covered']}"
