"""A stand-in for the box of a part whose size or place is not known yet."""

from collections.abc import Sequence

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.directions import field_of_view_at, look_at_point
from statrec_ros.geometry.part import MAX_SIDE, Part, PartSpec
from statrec_ros.geometry.poses import Pose
from statrec_ros.training.training_set import CaptureSpec

USUAL_SHARE = 0.45  # of the image's shorter side that a part's diagonal spans


def provisional(
    lesson: CaptureSpec, object_from_cameras: Sequence[Pose], camera: Camera
) -> Part | None:
    """The lesson's box, or else one of a usual size where these cameras look, if they agree."""
    if lesson.box:
        return lesson.box
    hint = np.array(lesson.part.center) if lesson.pose else None
    if (aim := look_at_point(object_from_cameras, camera, hint)) is None:
        return None
    return usual_box(lesson.part, aim, field_of_view_at(aim, object_from_cameras, camera))


def usual_box(brief: PartSpec, center: Floats, field: Floats) -> Part:
    """A box for a part that cameras with this field of view, in metres, are aimed at."""
    side = min(USUAL_SHARE * field.min() / np.sqrt(3), MAX_SIDE)
    return brief.with_box(brief.size or [side] * 3, center)
