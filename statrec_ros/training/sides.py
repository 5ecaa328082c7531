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
from statrec_ros.geometry.directions import pairwise_angles
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, inverse, transform
from statrec_ros.geometry.transform_link import same_mount
from statrec_ros.model import Model
from statrec_ros.model.hand_eye import HandEye
from statrec_ros.point_mixture.states import (
    BLEND_WIDTH,
    RELIABLE,
    VERY_RELIABLE,
    States,
    state_reliability,
)
from statrec_ros.tasks import Progress, sub_progress
from statrec_ros.training import view_checks
from statrec_ros.training.bounding_box import reframed
from statrec_ros.training.reconstruction import (
    CRISP,
    Reconstruction,
    refitted,
    with_robot_corrected,
)
from statrec_ros.training.registration import register
from statrec_ros.training.segmentation import (
    fit_support_plane,
    segment_part,
    states_in_box,
    states_near,
)

SAME_SIDE = np.radians(10.0)  # of tilt against the first side
MAX_NOVELTY = 0.05  # of the edges; other light brings out fewer, another face's pocket has more


class _Side(NamedTuple):
    """A side's views that agree, the part's states (N, 3) in them, and the robot's error."""

    views: list[View]
    outline: Floats
    hand_eye: HandEye | None


@dataclass(frozen=True, eq=False)
class Sides:
    """A part's views from every side so far, corrected and in its object frame, and their `model`.

    `outline` (N, 3) are the states that the sides vouch for.
    """

    model: Model
    views: Sequence[View]
    outline: Floats

    @property
    def part(self) -> Part:
        """The part as it was given, without what training has found."""
        return self.model.appearance_box or self.model.part

    def adding(self, name: str, views: Sequence[View], progress: Progress) -> "Sides":
        """With views whose poses refer to any frame in which the part rested meanwhile."""
        corrected = [replace(self.model.corrected(v), name=f"{name}/{v.name}") for v in views]
        given_from_object = register(self.model, corrected, sub_progress(progress, 0, 0.1))
        if given_from_object is None:
            raise InputError(
                f"The views of {name} overlap too little with the earlier ones to be registered",
                "Show at least three directions that the model knows, of this same part. To teach "
                "its underside, lay it on a side first.",
            )
        placed = reframed(corrected, given_from_object)
        try:
            side = self._side(placed, given_from_object, sub_progress(progress, 0.1, 0.4))
        except InputError as error:
            raise InputError(f"In {name}: {error.cause}", error.remedy) from error
        outliers = sorted({view.name for view in placed} - {view.name for view in side.views})
        model = replace(self.model, set_aside=(*self.model.set_aside, *outliers))
        if not (model.hand_eye and same_mount(model.hand_eye.mount, views[-1].mount)):
            model = replace(model, hand_eye=side.hand_eye)  # the robot has been calibrated since
        outline = np.vstack([self.outline, side.outline])
        views = [*self.views, *side.views]
        return Sides(
            refitted(model, views, outline, sub_progress(progress, 0.4, 1)), views, outline
        )

    def _side(self, views: list[View], given_from_object: Pose, progress: Progress) -> _Side:
        """Views of the first side that are too few to learn from are taken as they are."""
        shown = [view for view in views if view_checks.shows_box(view, self.part)]
        upright = given_from_object[2, 2] > np.cos(SAME_SIDE)
        if upright and len(view_checks.well_apart(shown, self.part)) < view_checks.MIN_VIEWS:
            return _Side(shown, np.empty((0, 3)), None)
        shown = view_checks.showing_the_box(views, self.part)
        shape = Reconstruction.of(shown, self.part, sub_progress(progress, 0, 0.5))
        shape, hand_eye = with_robot_corrected(shape, sub_progress(progress, 0.5, 1))
        own = _own(shape, given_from_object)
        if upright and _novelty(own, self.model) > MAX_NOVELTY:
            raise InputError(
                "The part has the outline of a known side but other edges, so it cannot be told "
                "which way up it lies",
                "If it was turned over, lay it on a side first, or give this face another name.",
            )
        agreement = replace(shape, outline=own.means).agreement
        return _Side(view_checks.consistent(shape.views, agreement), own.means, hand_eye)


def _own(shape: Reconstruction, given_from_object: Pose) -> States:
    """The part's states, told from those of a table that lies anyhow in the object frame."""
    boxed = shape.states.subset(states_in_box(shape.states, shape.part))
    view_checks.check_states(boxed)
    reliable = shape.states.subset(state_reliability(shape.states) > RELIABLE)
    level = inverse(fit_support_plane(reliable.transformed(given_from_object))) @ given_from_object
    return boxed.subset(segment_part(boxed.transformed(level), _around(shape.part, level)))


def _novelty(states: States, model: Model) -> float:
    """The share of the edges that a crisp model lacks, in the directions that it knows."""
    known = model.octaves[0]
    familiar = pairwise_angles(states.directions, known.directions).min(axis=1) < BLEND_WIDTH
    shown = states.weights[:, familiar].sum(axis=1) * (state_reliability(states) > VERY_RELIABLE)
    novel = shown[~states_near(states, known.means)].sum() / max(shown.sum(), 1.0)
    return float(novel) if model.repeatability > CRISP else 0.0


def _around(part: Part, level_from_object: Pose) -> Part:
    """The upright box that holds the part's."""
    corners = transform(level_from_object, part.corners)
    return Part(part.name, tuple(np.ptp(corners, axis=0)), tuple(corners.mean(axis=0)))
