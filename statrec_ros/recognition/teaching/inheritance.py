"""Keeping the reported frame at its place on the part, when the part is trained anew."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.poses import UNMOVED, place_of, transform
from statrec_ros.geometry.symmetry import nearest_equivalent
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.recognition.teaching.registration import register

SAME_FRAME = 1.0  # px at the box's corners; less is the registration's own error


def with_frame_of(earlier: ObjectModel, model: ObjectModel, views: Sequence[View]) -> ObjectModel:
    """`model`, which has learned from `views`, reporting the frame that `earlier` did.

    A frame that the user gives with the views outranks the earlier one, unless that was moved.
    """
    moved = earlier.part.origin != UNMOVED
    if not (moved or (model.site and model.site.found_frame)):
        return model
    if (new_from_old := register(earlier, views)) is None:
        if not moved:
            return model
        raise InputError(
            f"The earlier model of '{model.part.name}' is not found in these views, so its moved "
            "origin cannot be kept",
            "Teach the same side of the part, or remove that model and set the origin again.",
        )
    new_from_old = nearest_equivalent(new_from_old, np.eye(4), earlier.part)
    corners = earlier.part.corners
    shift = np.linalg.norm(transform(new_from_old, corners) - corners, axis=1).max()
    same = shift < SAME_FRAME * model.points.octaves[0].resolution
    carried = place_of(new_from_old @ earlier.part.object_from_reported)
    return replace(model, part=replace(model.part, origin=earlier.part.origin if same else carried))
