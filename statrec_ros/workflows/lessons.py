"""What the settings say about the part that is taught, and about its place."""

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.geometry.part import CONTINUOUS, PartSpec
from statrec_ros.geometry.poses import ZERO_XYZ_RPY
from statrec_ros.settings import PartSettings
from statrec_ros.training.training_set import CaptureSpec


def brief_of(name: str, settings: PartSettings) -> PartSpec:
    """What the settings say about the part."""
    if not (settings.symmetry == "continuous" or settings.symmetry.isdecimal()):
        raise InputError(
            f"The symmetry is '{settings.symmetry}'", "Give a whole number or 'continuous'."
        )
    order = CONTINUOUS if settings.symmetry == "continuous" else int(settings.symmetry)
    return PartSpec(name, settings.size if any(settings.size) else None, settings.center, order)


def reference_frame(settings: PartSettings) -> str:
    """The TF frame in which the part stands still."""
    return settings.object_frame or settings.fixed_frame


def lesson_of(name: str, settings: PartSettings, rectified: bool) -> CaptureSpec:
    """The part and its place. On a later side, the model so far will say where it lies."""
    brief, frame = brief_of(name, settings), reference_frame(settings)
    if (settings.object_frame and settings.object_pose) or not frame:
        raise InputError(
            "It is not clear where the part stands",
            "Give its object frame, or a fixed frame with or without its object pose.",
        )
    if len(settings.object_pose) not in (0, 6) or not np.isfinite(settings.object_pose).all():
        raise InputError(
            f"The object pose is {list(settings.object_pose)}", "Give x, y, z, roll, pitch and yaw."
        )
    if settings.side > 1:
        return CaptureSpec(PartSpec(name), frame, None, rectified, settings.side)
    x, y, z, roll, pitch, yaw = settings.object_pose or ZERO_XYZ_RPY
    placed = settings.object_frame or settings.object_pose
    return CaptureSpec(brief, frame, (x, y, z, roll, pitch, yaw) if placed else None, rectified)
