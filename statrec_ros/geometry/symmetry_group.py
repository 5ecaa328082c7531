"""A part's symmetry as explicit rotations, as axes, and as BOP's `models_info.json` lists it."""

from typing import Any

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.part import CONTINUOUS, Part
from statrec_ros.geometry.poses import from_rpy, inverse, rigid

MILLIMETERS = 1000.0  # in a meter


def symmetry_poses(part: Part, steps: int = 1) -> Floats:
    """Return the poses (N, 4, 4) in the object frame that leave the part as it is.

    The identity is the first. A continuous symmetry is sampled at `steps` angles.
    """
    order, frame = part.symmetry or steps, rigid(part.symmetry_frame, part.center)
    turns = [
        from_rpy((0, 0, 0), roll, 0, 2 * np.pi * step / order)
        for roll in (0, np.pi)[: 1 + bool(part.flip)]
        for step in range(order)
    ]
    return np.asarray(frame @ np.array(turns) @ inverse(frame))


def symmetry_axes(part: Part) -> Floats:
    """Return the directions (N, 3) through the box's center: the axis, and then any flip's."""
    return np.reshape(
        [part.axis, *filter(None, [part.flip])] if part.symmetry != 1 else [], (-1, 3)
    )


def distance_from_axes(part: Part, point: Floats) -> float:
    """Return how far a point lies from the farthest axis; 0 if no symmetry moves it."""
    offsets = np.cross(symmetry_axes(part), point - part.center)
    return float(np.linalg.norm(offsets, axis=1).max(initial=0))


def bop_symmetries(part: Part) -> dict[str, list[Any]]:
    """Return `symmetries_discrete` and `symmetries_continuous`, in the reported frame and in mm."""
    reported_from_object = inverse(part.object_from_reported)
    poses = reported_from_object @ symmetry_poses(part)[1:] @ part.object_from_reported
    poses[:, :3, 3] *= MILLIMETERS
    axis = {
        "axis": _plain(reported_from_object[:3, :3] @ part.axis),
        "offset": _plain(MILLIMETERS * reported_from_object[:3] @ [*part.center, 1]),
    }
    return {
        "symmetries_discrete": _plain(poses.reshape(-1, 16)),
        "symmetries_continuous": [axis] if part.symmetry == CONTINUOUS else [],
    }


def _plain(values: Floats) -> list[Any]:
    return list((values.round(9) + 0.0).tolist())  # which turns -0.0 into 0.0
