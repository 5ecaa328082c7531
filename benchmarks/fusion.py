"""The error of three fused views of a resting part, about 30 degrees apart, against that of one.

Views with known poses become the frames of a hand camera that goes round a resting part.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from benchmarks.data import Data, Run, trained
from benchmarks.running import parser_of, refusing_bad_data
from benchmarks.tables import header, row
from statrec_ros.geometry.directions import pairwise_angles
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.part import nearest_equivalent, same_pose
from statrec_ros.geometry.poses import (
    CHI2_GATES,
    Pose,
    apply_step,
    chi_squared,
    distance_between,
    inverse,
    step_between,
)
from statrec_ros.io.bop import Scene
from statrec_ros.localization.fusion import ARM_SHARE
from statrec_ros.localization.localizer import Localizer
from statrec_ros.model import Model
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import CAMERA, WORKPLACE, looking_at, take_frame, teaching_views
from statrec_ros.simulation.solids import ANVIL, ELBOW, RAMP
from statrec_ros.tasks import limit_library_threads

APART = np.radians((20.0, 40.0))  # between each two views of a triple
TRIPLES = 300  # of a row, at most
PERIOD_NS = 600_000_000
RENDERED = 40  # views of each solid
HAND_EYE = np.repeat(LocalizerSettings().hand_eye_uncertainty, 3)
RESTING = ELBOW.resting(*WORKPLACE)

Subject = tuple[Model, Sequence[View]]


class Error(NamedTuple):
    """That of a detection."""

    millimeters: float
    degrees: float
    chi_squared: float
    sigma: float  # mm; the root of the position's variances
    views: int


def held_out(data: Data) -> Iterator[Subject]:
    """Each machined part, taught on two views of three, with the third ones."""
    run = Run("machined/plain")
    for model, described in zip(data.models(run), data.objects(run).values(), strict=True):
        scene = Scene(data.folder / run.group / f"teach_{model.part.name}", with_depth=False)
        views = scene.views(described["id"])
        yield trained([v for index, v in enumerate(views) if index % 3], model.part), views[::3]


def in_scene(data: Data, run: Run) -> Iterator[Subject]:
    """Each of the run's parts, with the frames that show it."""
    scene = Scene(data.folder / run.scene, with_depth=False)
    for model, described in zip(data.models(run), data.objects(run).values(), strict=True):
        yield model, scene.views(described["id"])


def rendered() -> Iterator[Subject]:
    """The simulated cell's solids, turned against the light since they were taught."""
    rng = np.random.default_rng(0)
    for solid in (ELBOW, RAMP, ANVIL):
        truth, views = solid.resting(0.51, 0.01, 0.7), []
        for seed in range(RENDERED):
            place = rng.uniform((0, 0.6, 0.35, -0.3), (6.3, 1.3, 0.45, 0.3))
            camera = looking_at((*WORKPLACE, 0.02), *place)
            image = take_frame([(solid, truth)], camera, seed).image
            views.append(View(image, CAMERA, inverse(camera) @ truth))
        yield trained(teaching_views(solid), solid.part), views


def triples(subject: Subject, count: int, rng: np.random.Generator) -> list[list[View]]:
    """Up to `count` of them, each in a random order."""
    model, views = subject
    directions = np.array([model.part.direction_to_camera(v.camera_from_object) for v in views])
    between = pairwise_angles(directions, directions)
    apart = (APART[0] < between) & (between < APART[1])
    every = combinations(range(len(views)), 3)
    found = [t for t in every if all(apart[pair] for pair in combinations(t, 2))]
    return [[views[k] for k in rng.permutation(t)] for t in rng.permutation(found)[:count]]


def errors(subjects: Sequence[Subject], robot: float) -> Iterator[tuple[Error, Error]]:
    """Of each triple's last view, alone and fused. `robot` scales the robot's stated errors."""
    rng = np.random.default_rng(0)
    for subject in subjects:
        model = subject[0]
        alone, fusing = Localizer([model], LocalizerSettings(tracking=False)), Localizer([model])
        for views in triples(subject, TRIPLES // len(subjects), rng):
            faults = robot * (rng.normal(0, HAND_EYE) + ARM_SHARE * rng.normal(0, HAND_EYE, (3, 6)))
            *earlier, last = map(_frame, views, faults, range(1, 4))
            # An empty frame, whose stamp jumps back, ends the previous triple's track and history.
            for frame in (replace(last, image=np.zeros_like(last.image), stamp_ns=0), *earlier):
                fusing.localize(frame)
            one, three = (_error(each, last, model) for each in (alone, fusing))
            if one and three:
                yield one, three


def _frame(view: View, fault: Pose, number: int) -> Frame:
    camera = RESTING @ inverse(view.camera_from_object) @ apply_step(np.eye(4), fault)
    return Frame(view.image, view.camera, stamp_ns=number * PERIOD_NS, target_from_camera=camera)


def _error(localizer: Localizer, frame: Frame, model: Model) -> Error | None:
    right = [d for d in localizer.localize(frame) if same_pose(d.pose, RESTING, model.part)]
    if not right:
        return None
    found = min(right, key=lambda each: distance_between(each.pose, RESTING))
    step = step_between(nearest_equivalent(RESTING, found.pose, model.part), found.pose)
    distance, angle = np.linalg.norm(step.reshape(2, 3), axis=1)
    misfit = chi_squared(step, found.covariance)
    sigma = np.sqrt(found.covariance[:3, :3].trace())
    return Error(1000 * distance, np.degrees(angle), misfit, 1000 * sigma, found.views)


def print_row(name: str, pairs: Sequence[tuple[Error, Error]]) -> None:
    """The medians, and the shares in per cent."""
    one, three = (Error(*np.median(column, axis=0)) for column in zip(*pairs, strict=True))
    row(
        name,
        len(pairs),
        *(f"{a:.3f}, {b:.3f}, {b / a:.2f}" for b, a in zip(three[:2], one, strict=False)),
        f"{one.sigma:.2f}, {three.sigma:.2f}",
        f"{three.chi_squared:.1f}",
        f"{100 * np.mean([fused.chi_squared < CHI2_GATES[-1] for _, fused in pairs]):.0f}",
        f"{100 * np.mean([fused.views == 3 for _, fused in pairs]):.0f}",
    )


@refusing_bad_data()
def main() -> None:
    """Print a table for an exact robot, and one for a robot that is as good as is stated."""
    parser = parser_of("fusion", __doc__)
    arguments = parser.parse_args()
    limit_library_threads()
    data = Data(arguments.data, arguments.out)
    rows = {
        "`machined`, held-out teaching views": list(held_out(data)),
        "`machined/plain`": list(in_scene(data, Run("machined/plain"))),
        "`gantry/plain`": list(in_scene(data, Run("gantry/plain"))),
        "Simulated cell": list(rendered()),
    }
    for title, robot in (("Exact robot", 0.0), ("Robot with the stated errors", 1.0)):
        errors_of = "mm: one, three, ratio", "Degrees: one, three, ratio", "Sigma, mm: one, three"
        header(title, "Triples", *errors_of, "Chi squared", "Covered, %", "All three fused, %")
        for name, subjects in rows.items():
            print_row(name, list(errors(subjects, robot)))


if __name__ == "__main__":
    main()
