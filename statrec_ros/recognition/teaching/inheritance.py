"""Keeping the reported frame at its place on the part, when the part is trained anew."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import UNMOVED, Pose, place_of, transform
from statrec_ros.geometry.symmetry import nearest_equivalent
from statrec_ros.recognition.flat.registration import register_flat
from statrec_ros.recognition.images.model import ImageModel
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.recognition.teaching.registration import register

SAME_FRAME = 1.0  # px at the box's corners; less is the registration's own error
_NOT_FOUND = "is not found in these views", "Teach the same side of the part"
_OTHER_KIND = "is of another kind", "Teach it as before"


def with_frame_of(
    earlier: ObjectModel | ImageModel | None, model: ObjectModel, views: Sequence[View]
) -> ObjectModel:
    """Return `model`, which has learned from `views`, reporting the frame that `earlier` did.

    A frame that the user gives with the views outranks the earlier one, unless that was moved.
    """
    if earlier is None or earlier.part is None:
        return model
    if not (has_moved_origin(earlier) or (model.site and model.site.found_frame)):
        return model
    if not isinstance(earlier, ObjectModel):
        raise _lost(earlier.part, *_OTHER_KIND)
    if (new_from_old := register(earlier, views)) is None:
        if earlier.verdict and earlier.verdict.faults and not has_moved_origin(earlier):
            return model  # no node has ever reported that frame
        raise _lost(earlier.part, *_NOT_FOUND)
    resolution = model.points.octaves[0].resolution
    return replace(model, part=_with_origin(model.part, earlier.part, new_from_old, resolution))


def flat_with_frame_of(
    earlier: ObjectModel | ImageModel | None, model: ImageModel, frames: Sequence[Frame]
) -> ImageModel:
    """Return `model`, reporting the frame that `earlier` did.

    A metric flat model has learned from `frames`. One that reports pixels has no frame, so it may
    not replace a model whose origin was moved.
    """
    if earlier is None or earlier.part is None or not (model.part or has_moved_origin(earlier)):
        return model
    old, new = earlier.mixture if isinstance(earlier, ImageModel) else None, model.mixture
    if not (old and new and new.metric):
        raise _lost(earlier.part, *_OTHER_KIND)
    if (new_from_old := register_flat(old, new, frames)) is None:
        raise _lost(earlier.part, *_NOT_FOUND)
    part = _with_origin(new.part, old.part, new_from_old, new.resolution)
    return replace(model, mixture=replace(new, part=part))


def has_moved_origin(model: ObjectModel | ImageModel) -> bool:
    """Return whether the model reports another frame than the one that it was taught in."""
    return bool(model.part and model.part.origin != UNMOVED)


def _with_origin(new: Part, old: Part, new_from_old: Pose, resolution: float) -> Part:
    new_from_old = nearest_equivalent(new_from_old, np.eye(4), old)
    shift = np.linalg.norm(transform(new_from_old, old.corners) - old.corners, axis=1).max()
    same = shift < SAME_FRAME * resolution
    carried = place_of(new_from_old @ old.object_from_reported)
    return replace(new, origin=old.origin if same else carried)


def _lost(part: Part, why: str, remedy: str) -> InputError:
    origin = "origin" if part.origin == UNMOVED else "moved origin"
    return InputError(
        f"The earlier model of '{part.name}' {why}, so its {origin} cannot be kept",
        f"{remedy}, or remove that model and set the origin and the robot's grasps again.",
    )
