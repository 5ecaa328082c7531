"""The flat search's time against that of OpenCV's LINE-2D, on one thread."""

import json
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from benchmarks.papers.flat import flat_model, occluded_scenes, searcher
from benchmarks.papers.flat_scenes import plate, teaching_image
from benchmarks.papers.table import Row, Rows
from statrec_ros.appearance.model import DEFAULT_SCALE_RANGE
from statrec_ros.tasks import limit_library_threads

PEERS = "STATREC_PEERS"  # the variable that names a Python with opencv-contrib
TIMED = 40  # scenes
NAME = "The flat search's median time, over LINE-2D's at the same angles and scales"


def flat_speed(data: Path, out: Path, seed: int) -> Rows:
    """Both search the occluded plate's scenes, at every angle and the default scales."""
    python = Path(os.environ.get(PEERS, ".venv-peers/bin/python"))
    if not python.is_file():
        yield Row(NAME, f"not run: set `{PEERS}` to a Python with opencv-contrib", target="<= 0.5")
        return
    limit_library_threads()
    taught = teaching_image(plate())
    images = [scene.image for scene in occluded_scenes(plate(), data, seed)[:TIMED]]
    with TemporaryDirectory() as folder:
        for name, image in [("part", taught), *((f"scene{n}", i) for n, i in enumerate(images))]:
            cv2.imwrite(f"{folder}/{name}.png", image)
        command = [
            str(python),
            str(Path(__file__).with_name("line2d.py")),
            folder,
            *map(str, DEFAULT_SCALE_RANGE),
        ]
        peer = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    search = searcher([flat_model("plate", taught)])
    own, other = np.median([search(image).seconds for image in images]), np.median(peer["seconds"])
    measured = (
        f"{own / other:.2f}: {1e3 * own:.1f} ms, against {1e3 * other:.1f} ms "
        f"with {peer['templates']} templates"
    )
    yield Row(NAME, measured, target="<= 0.5", met=bool(own <= other / 2))
