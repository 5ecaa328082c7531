"""How two models of one flat part lie to each other, from frames that show it on the table."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import UNMOVED, Pose, from_rpy, inverse, rigid, transform
from statrec_ros.recognition.flat.model import FlatModel
from statrec_ros.recognition.flat.table_localizer import TableLocalizer
from statrec_ros.recognition.teaching.registration import SEARCHED

MAX_SCALE_ERROR = 0.03  # a part that looks larger or smaller by more is of another size
MAX_FRAMES = 5  # that are tried; all show the part, and the first is the plainest


def register_flat(old: FlatModel, new: FlatModel, frames: Sequence[Frame]) -> Pose | None:
    """Return `new_from_old` between their object frames, or None if no frame surely shows both."""
    models = [replace(model, part=replace(model.part, origin=UNMOVED)) for model in (old, new)]
    searches = [(model, TableLocalizer([model], SEARCHED)) for model in models]
    for frame in frames[:MAX_FRAMES]:
        plane_from_old, plane_from_new = (
            _resting_pose(model, localizer, frame, new.part.size[2])
            for model, localizer in searches
        )
        if plane_from_old is not None and plane_from_new is not None:
            return inverse(plane_from_new) @ plane_from_old
    return None


def _resting_pose(
    model: FlatModel, localizer: TableLocalizer, frame: Frame, height: float
) -> Pose | None:
    """Return `plane_from_object` of the frame's only instance, level with its face at `height`.

    The plane fixes tilt and distance far better than the image of a flat part does.
    """
    assert frame.camera_from_plane is not None
    plane_from_camera = inverse(frame.camera_from_plane)
    seen = Frame(frame.image, frame.camera, camera_from_plane=frame.camera_from_plane)
    found = [each for each in localizer.localize(seen) or [] if each.score > SEARCHED.min_score]
    if len(found) != 1:
        return None
    pose, eye, face = plane_from_camera @ found[0].pose, plane_from_camera[:3, 3], model.face
    ray = transform(pose, np.array(face)) - eye
    scale = (height - eye[2]) / ray[2]
    if abs(scale - 1) > MAX_SCALE_ERROR:
        return None
    yaw = math.atan2(pose[1, 0] - pose[0, 1], pose[0, 0] + pose[1, 1])
    rotation = from_rpy((0, 0, 0), 0, 0, yaw)[:3, :3]
    return rigid(rotation, eye + scale * ray - rotation @ face)
