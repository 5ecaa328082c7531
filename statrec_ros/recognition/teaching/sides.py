"""Adding views to a model that were taken after the part had been moved, or turned over.

Each side has a table and shadows of its own, so each says by itself which states are the part's.
The model is then learned from all views together, and keeps the states that some side vouches for.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.directions import angles
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.mount import same_mount
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, inverse, transform
from statrec_ros.points.learning.box import in_box
from statrec_ros.points.learning.firmness import CLEAR, FIRM, firmness
from statrec_ros.points.learning.isolation import part_states, states_along
from statrec_ros.points.learning.table import table_of
from statrec_ros.points.states import BLEND_WIDTH, States
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.recognition.robot.hand_eye import HandEye
from statrec_ros.recognition.teaching import admission
from statrec_ros.recognition.teaching.registration import register
from statrec_ros.recognition.teaching.study import CRISP, Study, with_robot_corrected
from statrec_ros.recognition.teaching.survey import reframed
from statrec_ros.recognition.training import model_of, settled
from statrec_ros.tasks import Progress, ignore_progress, part_of

SAME_SIDE = np.radians(10.0)  # of tilt against the first side
MOST_NOVELTY = 0.05  # of the edges; other light brings out fewer, another face's pocket has more


class _Side(NamedTuple):
    """A side's views that agree, the part's states (N, 3) in them, and the robot's error."""

    views: list[View]
    outline: Floats
    hand_eye: HandEye | None


@dataclass(frozen=True, eq=False)
class Sides:
    """A part's views from every side so far, corrected and in its object frame, and their `model`.

    `part` is as it was given, and `outline` (N, 3) are the states that the sides vouch for.
    """

    part: Part
    model: ObjectModel
    views: Sequence[View]
    outline: Floats

    @classmethod
    def first(cls, model: ObjectModel, views: Sequence[View], part: Part) -> "Sides":
        """Those of a model that has learned from these views."""
        kept = [model.corrected(view) for view in views if view.name not in model.set_aside]
        return cls(part, model, kept, model.points.octaves[0].means)

    def adding(self, name: str, views: Sequence[View], progress: Progress) -> "Sides":
        """With views whose poses refer to any frame in which the part rested meanwhile."""
        corrected = [replace(self.model.corrected(v), name=f"{name}/{v.name}") for v in views]
        given_from_object = register(self.model, corrected, part_of(progress, 0, 0.1))
        if given_from_object is None:
            raise InputError(
                f"The views of {name} overlap too little with the earlier ones to be registered",
                "Show at least three directions that the model knows, of this same part. To teach "
                "its underside, lay it on a side first.",
            )
        placed = reframed(corrected, given_from_object)
        try:
            side = self._side(placed, given_from_object, part_of(progress, 0.1, 0.4))
        except InputError as error:
            raise InputError(f"In {name}: {error.cause}", error.remedy) from error
        strays = sorted({view.name for view in placed} - {view.name for view in side.views})
        model = replace(self.model, set_aside=(*self.model.set_aside, *strays))
        if not (model.hand_eye and same_mount(model.hand_eye.mount, views[-1].mount)):
            model = replace(model, hand_eye=side.hand_eye)  # the robot has been calibrated since
        outline = np.vstack([self.outline, side.outline])
        more = Sides(self.part, model, [*self.views, *side.views], outline)
        return replace(more, model=more.fit(more.views, part_of(progress, 0.4, 1)))

    def fit(self, views: Sequence[View], progress: Progress = ignore_progress) -> ObjectModel:
        """The model of some of the views. Its footing and its range edges stay the first side's."""
        study = Study.of(views, self.part, part_of(progress, 0, 0.4), self.outline)
        study = settled(study, views, part_of(progress, 0.4, 0.7))
        first = self.model
        model = model_of(study, first.repeatability, first.footing, part_of(progress, 0.7, 1))
        model = replace(model, ranges=first.ranges, hand_eye=first.hand_eye)
        return replace(model, set_aside=first.set_aside)

    def _side(self, views: list[View], given_from_object: Pose, progress: Progress) -> _Side:
        """Views of the first side that are too few to learn from are taken as they are."""
        shown = [view for view in views if admission.shows_box(view, self.part)]
        upright = given_from_object[2, 2] > np.cos(SAME_SIDE)
        if upright and len(admission.well_apart(shown, self.part)) < admission.LEAST_VIEWS:
            return _Side(shown, np.empty((0, 3)), None)
        shown = admission.showing_the_box(views, self.part)
        study = Study.of(shown, self.part, part_of(progress, 0, 0.5))
        study, hand_eye = with_robot_corrected(study, part_of(progress, 0.5, 1))
        own = _own(study, given_from_object)
        if upright and _novelty(own, self.model) > MOST_NOVELTY:
            raise InputError(
                "The part has the outline of a known side but other edges, so it cannot be told "
                "which way up it lies",
                "If it was turned over, lay it on a side first, or give this face another name.",
            )
        agreement = replace(study, outline=own.means).agreement
        return _Side(admission.consistent(study.views, agreement), own.means, hand_eye)


def _own(study: Study, given_from_object: Pose) -> States:
    """The part's states, told from those of a table that lies anyhow in the object frame."""
    boxed = study.states.subset(in_box(study.states, study.part))
    admission.check_states(boxed)
    firm = study.states.subset(firmness(study.states) > FIRM)
    level = inverse(table_of(firm.carried(given_from_object))) @ given_from_object
    return boxed.subset(part_states(boxed.carried(level), _around(study.part, level)))


def _novelty(states: States, model: ObjectModel) -> float:
    """The share of the edges that a crisp model lacks, in the directions that it knows."""
    known = model.points.octaves[0]
    familiar = angles(states.directions, known.directions).min(axis=1) < BLEND_WIDTH
    shown = states.weights[:, familiar].sum(axis=1) * (firmness(states) > CLEAR)
    novel = shown[~states_along(states, known.means)].sum() / max(shown.sum(), 1.0)
    return float(novel) if model.repeatability > CRISP else 0.0


def _around(part: Part, level_from_object: Pose) -> Part:
    """The upright box that holds the part's."""
    corners = transform(level_from_object, part.corners)
    return Part(part.name, tuple(np.ptp(corners, axis=0)), tuple(corners.mean(axis=0)))
