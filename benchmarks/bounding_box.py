"""Print how well boxes and frames are found, and what they cost in accuracy against given ones."""

from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.data import Data, Run, part_of, trained
from benchmarks.running import parser_of, refusing_bad_data
from benchmarks.tables import header, row
from statrec_ros.geometry.part import PartSpec
from statrec_ros.geometry.poses import from_rpy, inverse, to_xyz_rpy, transform
from statrec_ros.localization.localizer import Localizer
from statrec_ros.model import Model
from statrec_ros.settings import LocalizerSettings
from statrec_ros.tasks import limit_library_threads
from statrec_ros.training.bounding_box import estimate_box, reframed

SETS = {"machined": ("plain", "cluttered"), "gantry": ("plain", "pasted")}
BASE_FROM_PART = from_rpy((0.55, -0.12, 0.04), 0.0, 0.0, 0.44)  # hides the part's frame
COLUMNS = ("add", "wrong", "pickable", "mm", "degrees")


def given(data: Data, group: str, name: str, described: Any) -> Model:
    """The model of the same views that was told the box and the symmetry."""
    return trained(data.teaching_views(Run(group), name), part_of(name, described))


def estimated(data: Data, group: str, told: Model, placed: bool) -> Model:
    """A model that was told nothing but perhaps its frame, and reports that of the truth."""
    name, given_from_true = told.part.name, np.eye(4) if placed else BASE_FROM_PART
    views = reframed(data.teaching_views(Run(group), name), inverse(given_from_true))
    found = estimate_box(views, PartSpec(name), placed)
    object_from_true = inverse(found.given_from_object) @ given_from_true
    points = np.divide(data.objects(Run(group))[name]["points_mm"], 1000)
    volume = np.prod(found.part.size) / np.prod(np.ptp(points, axis=0))
    if len(points) == 8 and not placed:  # the corners of a box, which no turned box holds
        points = told.hull.clip(points.min(axis=0), points.max(axis=0))  # both hold the part
    inside = transform(object_from_true, points) - found.part.center
    room = np.min(np.divide(found.part.size, 2) - np.abs(inside))
    row(name, "box" if placed else "box and frame", f"{1000 * room:.1f}", f"{volume:.2f}")
    part = replace(found.part, origin=to_xyz_rpy(object_from_true))
    return trained(reframed(views, found.given_from_object), part)


@refusing_bad_data()
def main() -> None:
    """Print both tables."""
    parser = parser_of("bounding_box", __doc__)
    arguments = parser.parse_args()
    limit_library_threads()
    data, models = Data(arguments.data, arguments.out), {}
    header("Part", "Found", "Least room, mm", "Volume against its box")
    for group in SETS:
        told = [given(data, group, *each) for each in data.objects(Run(group)).items()]
        models[group, "nothing"] = told
        for found, placed in (("box", True), ("box and frame", False)):
            models[group, found] = [estimated(data, group, model, placed) for model in told]
    header("Scene", "Found", *COLUMNS)
    for (group, found), library in models.items():
        for run in (Run(f"{group}/{scene}") for scene in SETS[group]):
            results = data.search(run, Localizer(library, LocalizerSettings(tracking=False)))
            figures = data.score(run, results)["all"]
            row(run, found, *(figures[column] for column in COLUMNS))


if __name__ == "__main__":
    main()
