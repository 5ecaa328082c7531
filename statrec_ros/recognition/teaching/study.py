"""The states that taught views give, and the choice between given and refined poses."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.points.learning.agreement import Agreement
from statrec_ros.points.learning.alignment import aligned_pose
from statrec_ros.points.learning.isolation import part_states, states_along
from statrec_ros.points.learning.rounds import learn_states
from statrec_ros.points.learning.sightings import Sighting, sight
from statrec_ros.points.states import States
from statrec_ros.recognition.robot.correction import correct, glance, seem_misaimed
from statrec_ros.recognition.robot.hand_eye import HandEye
from statrec_ros.recognition.teaching import admission
from statrec_ros.recognition.teaching.look import Look, learn_look
from statrec_ros.tasks import Progress, part_of

LARGEST_DIAMETER = 440  # px; a box that shows larger is taught at a coarser octave
SHARP = 0.35  # repeatability; poses that are a pixel off give about 0.2, good ones 0.45 to 0.8
CRISP = 0.7  # repeatability; below it, states show in too few views to expose a common error
STEADY = 0.35  # px of scatter in the poses, below which refining them is not worth its time
BETTER = 1.1  # times the repeatability; less is chance


@dataclass(frozen=True, eq=False)
class Study:
    """What is learned from views, with their poses taken as they are."""

    views: Sequence[View]
    part: Part
    look: Look
    sightings: Sequence[Sighting]
    states: States  # of all that is rigid, the table included
    outline: Floats | None = None  # (N, 3) where the part's states are, if that is known

    @classmethod
    def of(
        cls, views: Sequence[View], part: Part, progress: Progress, outline: Floats | None = None
    ) -> "Study":
        """At the finest octave that is taught."""
        look = learn_look(views, part)
        sightings, states = _learn(views, part, look.palette, LARGEST_DIAMETER, progress)
        return cls(views, part, look, sightings, states, outline)

    def coarser(self, largest: float, progress: Progress) -> "Study":
        """At the octave where the box is at most that many pixels across."""
        sightings, states = _learn(self.views, self.part, self.look.palette, largest, progress)
        return replace(self, sightings=sightings, states=states)

    @cached_property
    def own(self) -> States:
        """The part's states."""
        if self.outline is not None:
            return self.states.subset(states_along(self.states, self.outline))
        return self.states.subset(part_states(self.states, self.part))

    @cached_property
    def aligned(self) -> list[Sighting]:
        """Each view, fitted to the states by itself."""
        return [
            replace(sighting, camera_from_object=aligned_pose(sighting, self.states, self.part))
            for sighting in self.sightings
        ]

    @cached_property
    def agreement(self) -> Agreement:
        """Between the aligned views."""
        return Agreement.of(self.aligned, self.own, self.part)

    @property
    def repeatability(self) -> float:
        """The share of a view's features that its neighbours show too."""
        return float(np.median(self.agreement.shares)) if admission.has_states(self.own) else 0.0

    @property
    def misalignment(self) -> float:
        """By how many pixels aligning has moved the box's centre, in the median view."""
        sides = self.sightings, self.aligned
        centres = np.array(
            [[s.projection @ [*self.part.center, 1] for s in side] for side in sides]
        )
        pixels = centres[..., :2] / centres[..., 2:]
        return float(np.median(np.linalg.norm(pixels[0] - pixels[1], axis=1)))


def with_robot_corrected(given: Study, progress: Progress) -> tuple[Study, HandEye | None]:
    """The study of the same views with refined poses if that is better, or else the given one.

    There is no hand-eye if the refinement has failed.
    """
    views, part = given.views, given.part
    if not _is_suspect(given):
        errors, hand_eye = glance(views, given.sightings, given.states, part)
        if not hand_eye.significant and errors.shift_from(0) < STEADY * given.states.resolution:
            return given, hand_eye
    errors, hand_eye = correct(
        views, part, given.look.palette, LARGEST_DIAMETER, part_of(progress, 0, 0.7)
    )
    refined = Study.of(
        [hand_eye.corrected(view) for view in views], part, part_of(progress, 0.7, 1)
    )
    if refined.repeatability <= max(given.repeatability / BETTER, admission.LEAST_AGREEMENT):
        return given, None
    wrong = hand_eye.significant or hand_eye.earlier_wrong
    if not wrong and refined.repeatability < BETTER * given.repeatability:
        return given, replace(hand_eye, given=None, true_from_given=None)
    admission.check_rest(views, refined.agreement.in_motions(_part_motions(refined, errors.own)))
    return refined, hand_eye


def _is_suspect(study: Study) -> bool:
    """Whether the states may have taken up errors of the poses, so that a glance misses those."""
    if study.repeatability < SHARP or study.agreement.rupture() is not None:
        return True
    if study.repeatability > CRISP:
        return False
    if study.misalignment > STEADY and any(view.mount for view in study.views):
        return True
    return seem_misaimed(study.views, study.sightings, study.part)


def _part_motions(study: Study, errors: Floats) -> Floats:
    """The views' own errors (V, 6) as motions of the part, in metres at its rim."""
    rotations = np.array([view.camera_from_object[:3, :3] for view in study.views])
    motions = errors.reshape(-1, 2, 3) @ rotations * [[1], [study.part.diameter / 2]]
    return np.asarray(motions.reshape(-1, 6))


def _learn(
    views: Sequence[View], part: Part, palette: Floats | None, largest: float, progress: Progress
) -> tuple[list[Sighting], States]:
    sightings = []
    for index, view in enumerate(views):
        progress(0.1 * index / len(views), "Finding features")
        sightings.append(sight(view, part, palette, largest))
    return sightings, learn_states(sightings, part, part_of(progress, 0.1, 1.0))
