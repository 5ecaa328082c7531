"""From taught views to a model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statrec_ros.appearance.posed import train_posed
from statrec_ros.arrays import Floats
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.points.agreement import Agreement
from statrec_ros.points.alignment import aligned_pose
from statrec_ros.points.aspects import SEARCH_DIAMETER
from statrec_ros.points.isolation import part_states
from statrec_ros.points.learning import learn_states
from statrec_ros.points.model import PointModel
from statrec_ros.points.sightings import Sighting, sight
from statrec_ros.points.states import States
from statrec_ros.points.symmetry import with_found_symmetry
from statrec_ros.recognition import admission
from statrec_ros.recognition.look import learn_look
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.recognition.range_teaching import learn_ranges
from statrec_ros.recognition.resting import learn_footing
from statrec_ros.tasks import Progress, ignore_progress, part_of

LARGEST_DIAMETER = 440  # px; a box that shows larger is taught at a coarser octave
EXACT = 0.25  # px; a smaller correction of the views' poses is only the fit's own noise


def train(views: Sequence[View], part: Part, progress: Progress = ignore_progress) -> ObjectModel:
    """Learn a part from views with known poses, in the order in which they were taken.

    Views that miss the box or contradict the others are set aside. If the others show that the
    robot's poses are a little off, those are corrected.
    """
    given = admission.showing_the_box(views, part)
    progress(0.0, "Finding the part's shape")
    look = learn_look(given, part)
    sightings, states = _learn(
        given, part, look.palette, LARGEST_DIAMETER, part_of(progress, 0.05, 0.35)
    )
    own = _own(states, part)
    admission.check_states(own)

    poses = [aligned_pose(sighting, states, part) for sighting in sightings]
    aligned = [
        replace(s, camera_from_object=pose) for s, pose in zip(sightings, poses, strict=True)
    ]
    agreement = Agreement.of(aligned, own, part)
    kept = admission.consistent(given, agreement)
    admission.check_box(states, part)
    taught = kept
    if _shift(sightings, aligned, part) > EXACT:
        corrected = dict(zip(given, poses, strict=True))
        taught = [replace(view, camera_from_object=corrected[view]) for view in kept]
    if taught != given:
        look = learn_look(taught, part)
        sightings, states = _learn(
            taught, part, look.palette, LARGEST_DIAMETER, part_of(progress, 0.35, 0.65)
        )
        own = _own(states, part)
    octaves = [own]
    if (diameter := part.diameter / states.resolution) > 0.9 * SEARCH_DIAMETER:
        coarse = _learn(
            taught, part, look.palette, diameter / np.sqrt(2), part_of(progress, 0.65, 0.75)
        )[1]
        octaves.append(_own(coarse, part))

    appearance = train_posed(taught, part, look.surface, part_of(progress, 0.75, 0.95))
    ranges = learn_ranges(taught, own, part, part_of(progress, 0.95, 1.0))
    distances = [float(np.linalg.norm(sighting.origin - part.center)) for sighting in sightings]
    symmetric = with_found_symmetry(octaves[0], part)
    progress(1.0, "Done")
    return ObjectModel(
        part=symmetric,
        points=PointModel(tuple(octaves), look.palette),
        appearance=appearance,
        hull=look.hull,
        repeatability=float(np.median(agreement.shares)),
        view_count=len(taught),
        distances=(min(distances), max(distances)),
        set_aside=tuple(view.name or str(i) for i, view in enumerate(views) if view not in kept),
        symmetry_found=symmetric.symmetry != part.symmetry,
        footing=learn_footing(kept, own, part),
        ranges=ranges,
    )


def _learn(
    views: Sequence[View], part: Part, palette: Floats | None, largest: float, progress: Progress
) -> tuple[list[Sighting], States]:
    sightings = []
    for index, view in enumerate(views):
        progress(0.1 * index / len(views), "Finding features")
        sightings.append(sight(view, part, palette, largest))
    return sightings, learn_states(sightings, part, part_of(progress, 0.1, 1.0))


def _own(states: States, part: Part) -> States:
    return states.subset(part_states(states, part))


def _shift(before: Sequence[Sighting], after: Sequence[Sighting], part: Part) -> float:
    """By how many pixels the box's centre has moved, in the median view."""
    centres = np.array(
        [[s.projection @ [*part.center, 1] for s in side] for side in (before, after)]
    )
    pixels = centres[..., :2] / centres[..., 2:]
    return float(np.median(np.linalg.norm(pixels[0] - pixels[1], axis=1)))
