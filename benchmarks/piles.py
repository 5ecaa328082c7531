"""Piles from three views against one, on the scenes of `pile_views.py`, without depth.

Both figures are those of each pile's last frame: after the other two, and by itself. `WORK` is that
of `run_cells.py`, and holds the models of all sides.
"""

import json
import runpy
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.running import parser_of, refusing_bad_data
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import inverse, rigid
from statrec_ros.io.bop import Scene
from statrec_ros.io.models import load_model
from statrec_ros.io.results import result_line
from statrec_ros.localization.detection import Result
from statrec_ros.localization.localizer import Localizer
from statrec_ros.model import Model
from statrec_ros.tasks import limit_library_threads

VIEWS = 3
PERIOD_NS = 2 * 10**9  # in which the arm moves on
FIGURES = {
    "exposed": np.mean,
    "pickable": np.mean,
    "unsafe": np.sum,
    "covered": np.mean,
    "mm": np.median,
    "degrees": np.median,
}


def robot_frames(scene: Path) -> list[Frame]:
    """Return the scene's frames, each with its camera's true pose in the cell."""
    cameras = json.loads((scene / "scene_camera.json").read_text()).values()
    poses = [
        rigid(np.reshape(c["cam_R_w2c"], (3, 3)), np.divide(c["cam_t_w2c"], 1000)) for c in cameras
    ]
    return [
        replace(frame, stamp_ns=PERIOD_NS * (1 + k), target_from_camera=inverse(pose))
        for k, (frame, pose) in enumerate(zip(Scene(scene, with_depth=False), poses, strict=True))
    ]


def last_result(model: Model, frames: list[Frame]) -> Result:
    """Return the last frame's result in its camera's frame, which is that of the truth."""
    *_, result = map(Localizer([model]).process, frames)
    camera_from_cell = inverse(frames[-1].camera_pose)
    moved = [replace(d, estimate=d.estimate.transformed(camera_from_cell)) for d in result.metric]
    return replace(result, detections=moved)


def last_frames_of(scene: Path, out: Path) -> Path:
    """Return a copy of the scene's truth, with only each pile's last frame."""
    (copy := out / scene.name).mkdir(parents=True, exist_ok=True)
    shutil.copyfile(scene.parent / "objects.json", out / "objects.json")
    for file in scene.glob("scene_*.json"):
        last = list(json.loads(file.read_text()).items())[VIEWS - 1 :: VIEWS]
        (copy / file.name).write_text(json.dumps(dict(last)))
    return copy


@refusing_bad_data()
def main() -> None:
    """Print each part's figures, and then those of all parts."""
    parser = parser_of("piles", __doc__, "build/piles")
    parser.add_argument("folders", type=Path, nargs="+", metavar="CELLS WORK")
    arguments = parser.parse_args()
    limit_library_threads()
    score = runpy.run_path(str(arguments.data.resolve().parent / "tools" / "score.py"))["score"]
    rows: dict[int, list[Any]] = {1: [], VIEWS: []}
    for cells, work in zip(arguments.folders[::2], arguments.folders[1::2], strict=True):
        for name, described in json.loads((cells / "objects.json").read_text()).items():
            file = work / ("all" if described["sides"] else "one") / name / f"{name}.statrec"
            scene, lines = cells / f"views_{name}", arguments.out / "results.jsonl"
            frames, truth = robot_frames(scene), last_frames_of(scene, arguments.out)
            model = load_model(file) if file.exists() else None
            for count, figures in rows.items():
                seen = [frames[end - count : end] for end in range(VIEWS, len(frames) + 1, VIEWS)]
                results = [
                    last_result(model, some) if model else Result(some[-1], []) for some in seen
                ]
                lines.write_text("\n".join(map(result_line, results)))
                figures.append(score(truth, lines, [name])["all"])
                print(name, count, *(f"{key} {figures[-1][key]}" for key in FIGURES), flush=True)
    for count, figures in rows.items():
        pooled = {k: how([f[k] for f in figures if f[k] is not None]) for k, how in FIGURES.items()}
        print("all", count, *(f"{key} {value:.3g}" for key, value in pooled.items()))


if __name__ == "__main__":
    main()
