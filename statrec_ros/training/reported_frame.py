"""Keeping the reported frame in its place on the part when the part is taught again."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.part import Part, nearest_equivalent
from statrec_ros.geometry.poses import (
    ZERO_XYZ_RPY,
    Pose,
    from_rpy,
    inverse,
    rigid,
    to_xyz_rpy,
    transform,
)
from statrec_ros.localization.localizer import Localizer
from statrec_ros.model import Model
from statrec_ros.training.registration import SEARCHED, register
from statrec_ros.training.side_fit import Placed, Side

MAX_SCALE_ERROR = 0.03  # a flat part that looks larger or smaller by more is of another size
MAX_FRAMES = 5  # of a flat part that are tried; all show it, and the first is the plainest

SAME_FRAME = 1.0  # px at the box's corners; less is the registration's own error
_NOT_FOUND = "is not found in these views", "Teach the same side of the part"
_OTHER_KIND = "is of another kind", "Teach it as before"


def register_flat(old: Model, new: Model, frames: Sequence[Frame]) -> Pose | None:
    """Return `new_from_old` between their object frames, or None if no frame surely shows both."""
    models = [replace(model, part=replace(model.part, origin=ZERO_XYZ_RPY)) for model in (old, new)]
    searches = [(model, Localizer([model], SEARCHED)) for model in models]
    for frame in frames[:MAX_FRAMES]:
        plane_from_old, plane_from_new = (
            _resting_pose(model, localizer, frame, new.part.size[2])
            for model, localizer in searches
        )
        if plane_from_old is not None and plane_from_new is not None:
            return inverse(plane_from_new) @ plane_from_old
    return None


def _resting_pose(model: Model, localizer: Localizer, frame: Frame, height: float) -> Pose | None:
    """Return `plane_from_object` of the frame's only instance, level with its face at `height`.

    The plane fixes tilt and distance far better than the image of a flat part does.
    """
    assert frame.camera_from_plane is not None
    plane_from_camera = inverse(frame.camera_from_plane)
    seen = Frame(frame.image, frame.camera, camera_from_plane=frame.camera_from_plane)
    found = [each for each in localizer.process(seen).metric if each.score > SEARCHED.min_score]
    if len(found) != 1:
        return None
    pose, eye, face = plane_from_camera @ found[0].pose, plane_from_camera[:3, 3], model.face_center
    ray = transform(pose, np.array(face)) - eye
    scale = (height - eye[2]) / ray[2]
    if abs(scale - 1) > MAX_SCALE_ERROR:
        return None
    yaw = math.atan2(pose[1, 0] - pose[0, 1], pose[0, 0] + pose[1, 1])
    rotation = from_rpy((0, 0, 0), 0, 0, yaw)[:3, :3]
    return rigid(rotation, eye + scale * ray - rotation @ face)


def with_frame_of(earlier: Model | None, model: Model, views: Sequence[View]) -> Model:
    """Return `model`, which has learned from `views`, reporting the frame that `earlier` did.

    A frame that the user gives with the views outranks the earlier one, unless that was moved.
    """
    if not (earlier and earlier.is_metric):
        return model
    found = model.found_placement
    if not (earlier.has_moved_origin or (found and found.found_frame)):
        return model
    if not earlier.is_posed:
        raise _lost(earlier.part, *_OTHER_KIND)
    known = Placed(Side(earlier.octaves[0], ()), np.eye(4))
    if (match := register(Side.of(model.octaves[0], views, model.part), [known], earlier)) is None:
        if earlier.faults and not earlier.has_moved_origin:
            return model  # no node has ever reported that frame
        raise _lost(earlier.part, *_NOT_FOUND)
    return _with_origin(
        model, earlier.part, inverse(match.placed.object_from_side), model.octaves[0].resolution
    )


def with_flat_frame_of(earlier: Model | None, model: Model, frames: Sequence[Frame]) -> Model:
    """Return `model`, which has learned from `frames`, reporting the frame that `earlier` did.

    One that reports pixels has no frame, so it may not replace a model whose origin was moved.
    """
    if not (earlier and earlier.is_metric and (model.is_metric or earlier.has_moved_origin)):
        return model
    if earlier.is_posed or not model.is_metric:
        raise _lost(earlier.part, *_OTHER_KIND)
    if (new_from_old := register_flat(earlier, model, frames)) is None:
        raise _lost(earlier.part, *_NOT_FOUND)
    return _with_origin(model, earlier.part, new_from_old, model.resolution)


def _with_origin(new: Model, old: Part, new_from_old: Pose, resolution: float) -> Model:
    new_from_old = nearest_equivalent(new_from_old, np.eye(4), old)
    shift = np.linalg.norm(transform(new_from_old, old.corners) - old.corners, axis=1).max()
    same = shift < SAME_FRAME * resolution
    carried = to_xyz_rpy(new_from_old @ old.object_from_reported)
    return replace(new, part=replace(new.part, origin=old.origin if same else carried))


def _lost(part: Part, why: str, remedy: str) -> InputError:
    origin = "origin" if part.origin == ZERO_XYZ_RPY else "moved origin"
    return InputError(
        f"The earlier model of '{part.name}' {why}, so its {origin} cannot be kept",
        f"{remedy}, or remove that model and set the origin and the robot's grasps again.",
    )
