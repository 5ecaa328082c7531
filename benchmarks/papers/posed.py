"""Coarse 6-DoF poses from the appearance density alone."""

import json
import time
from pathlib import Path

import numpy as np

from benchmarks.papers.table import Row, Rows
from statrec_ros.appearance.observation import Observation
from statrec_ros.appearance.placement import LOG_SCALE, PIXEL
from statrec_ros.appearance.posed import placement_of, propose, train_posed
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, angle_between
from statrec_ros.io.bop import Scene

# The reach of the refinement: degrees, share of the distance, and pixels at the model's scale.
REACH = (12.0, 0.08, 5.0)
# Each object's scenes, and the most frames that are taken from each, evenly spread.
SCENES = {
    ("gantry", "dino"): {"plain": 101, "pasted": 50},
    ("linemod", "cat"): {"cat_same_room": 30, "cat_pasted": 30},
}


def proposals(data: Path, out: Path, seed: int) -> Rows:
    """How often the best proposal, and any of the five, is within the refinement's reach."""
    for (folder, name), scenes in SCENES.items():
        known = json.loads((data / folder / "objects.json").read_text())[name]
        part = Part(name, tuple(known["size_m"]))
        taught = Scene(data / folder / known.get("teach", f"teach_{name}")).views(known["id"])
        appearance = train_posed(taught, part)
        distances = [float(np.linalg.norm(view.camera_from_object[:3, 3])) for view in taught]
        reach = 0.7 * min(distances), 1.5 * max(distances)
        for scene, most in scenes.items():
            views = Scene(data / folder / scene).views(known["id"])
            views, near = views[:: -(-len(views) // most)], []
            start = time.process_time()
            for view in views:
                found = propose([appearance], Observation(view.image), view.camera, [reach])
                near.append([_within_reach(each.camera_from_object, view, part) for each in found])
            measured = (
                f"{sum(frame[0] for frame in near)} and {sum(map(any, near))} of {len(views)}; "
                f"{(time.process_time() - start) / len(views):.2f} s a frame"
            )
            yield Row(
                f"`{folder}/{scene}`: the best and any of five proposals within 12°, 8%, 5 px",
                measured,
            )


def _within_reach(pose: Pose, view: View, part: Part) -> bool:
    found, truth = (placement_of(p, part, view.camera) for p in (pose, view.camera_from_object))
    errors = (
        np.degrees(angle_between(pose, view.camera_from_object)),
        abs(found[LOG_SCALE] - truth[LOG_SCALE]),
        np.linalg.norm(found[PIXEL] - truth[PIXEL]) / np.exp(truth[LOG_SCALE]),
    )
    return bool(np.all(np.less(errors, REACH)))
