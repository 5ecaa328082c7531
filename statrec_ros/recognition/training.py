"""From taught views to a model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statrec_ros.appearance.posed import train_posed
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.points.learning.symmetry import with_found_symmetry
from statrec_ros.points.model import PointModel
from statrec_ros.points.search.aspects import SEARCH_DIAMETER
from statrec_ros.recognition.depth.range_teaching import learn_ranges
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.recognition.teaching import admission
from statrec_ros.recognition.teaching.footing import Footing, learn_footing
from statrec_ros.recognition.teaching.study import Study, with_robot_corrected
from statrec_ros.tasks import Progress, ignore_progress, part_of

EXACT = 0.25  # px; a smaller correction of the views' poses is only the fit's own noise


def train(views: Sequence[View], part: Part, progress: Progress = ignore_progress) -> ObjectModel:
    """Learn a part from views with known poses, in the order in which they were taken.

    Views that miss the box or contradict the others are set aside. If the others show that the
    robot's poses or its hand-eye transform are off, those are corrected.
    """
    given = admission.showing_the_box(views, part)
    progress(0.0, "Finding the part's shape")
    first = Study.of(given, part, part_of(progress, 0.05, 0.3))
    checked, hand_eye = with_robot_corrected(first, part_of(progress, 0.3, 0.55))
    admission.check_states(checked.own)
    consistent = admission.consistent(checked.views, checked.agreement)
    admission.check_box(checked.states, part)
    kept = [
        view
        for view, as_checked in zip(given, checked.views, strict=True)
        if as_checked in consistent
    ]

    study = settled(checked, consistent, part_of(progress, 0.55, 0.65))
    footing = learn_footing(kept, study.own, part)
    model = model_of(study, checked.repeatability, footing, part_of(progress, 0.65, 0.95))
    ranges = learn_ranges(study.views, study.own, part, part_of(progress, 0.95, 1.0))
    aside = tuple(view.name or str(i) for i, view in enumerate(views) if view not in kept)
    progress(1.0, "Done")
    return replace(model, set_aside=aside, ranges=ranges, hand_eye=hand_eye)


def model_of(
    study: Study, repeatability: float, footing: Footing, progress: Progress
) -> ObjectModel:
    """Both densities of a study whose views are final."""
    part, octaves = study.part, [study.own]
    if (diameter := part.diameter / study.states.resolution) > 0.9 * SEARCH_DIAMETER:
        octaves.append(study.coarser(diameter / np.sqrt(2), part_of(progress, 0, 0.3)).own)
    distances = [float(np.linalg.norm(each.origin - part.center)) for each in study.sightings]
    symmetric = with_found_symmetry(study.own, part)
    return ObjectModel(
        part=symmetric,
        points=PointModel(tuple(octaves), study.look.palette),
        appearance=train_posed(study.views, part, study.look.surface, part_of(progress, 0.3, 1)),
        hull=study.look.hull,
        repeatability=repeatability,
        view_count=len(study.views),
        distances=(min(distances), max(distances)),
        set_aside=(),
        symmetry_found=symmetric.symmetry != part.symmetry,
        footing=footing,
    )


def settled(study: Study, views: Sequence[View], progress: Progress) -> Study:
    """The study of only these of its views, each with its aligned pose if that matters."""
    if study.misalignment > EXACT:
        aligned = dict(zip(study.views, study.aligned, strict=True))
        views = [replace(v, camera_from_object=aligned[v].camera_from_object) for v in views]
    return study if views == study.views else Study.of(views, study.part, progress, study.outline)
