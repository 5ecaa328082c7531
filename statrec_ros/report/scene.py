"""What the 3-D view of a model's page shows."""

from dataclasses import replace
from typing import Any

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.part import CONTINUOUS
from statrec_ros.geometry.poses import ZERO_XYZ_RPY
from statrec_ros.geometry.symmetry_group import symmetry_axes
from statrec_ros.model import Model
from statrec_ros.point_mixture.states import STATE_SPACING, state_reliability
from statrec_ros.report.overlay import axes_of

AXIS_OVERHANG = 0.08  # box diagonals by which a symmetry's axis is drawn beyond the box


def scene_of(model: Model) -> dict[str, Any]:
    """Return what `page.js` draws, about the box's center and in its diagonals."""
    part, states = model.part, model.octaves[0]

    def placed(points: Floats) -> list[list[float]]:
        return list(((points - part.center) / part.diameter).round(4).tolist())

    def ends_of(axis: Floats) -> list[list[float]]:
        half = np.abs(axis) @ part.size / 2 + AXIS_OVERHANG * part.diameter
        return placed(part.center + np.outer([-half, half], axis))

    reach = states.tangents * STATE_SPACING * states.resolution / 2
    frames = {"object frame": replace(part, origin=ZERO_XYZ_RPY)} if model.has_moved_origin else {}
    frames["reported frame"] = part
    names = "continuous" if part.symmetry == CONTINUOUS else f"{part.symmetry}-fold", "flip"
    return {
        "starts": placed(states.means - reach),
        "ends": placed(states.means + reach),
        "firmness": state_reliability(states).clip(0, 1).round(2).tolist(),
        "corners": placed(part.corners),
        "frames": [
            {"name": name, "points": placed(axes_of(each))} for name, each in frames.items()
        ],
        "symmetries": [
            {"name": name, "points": ends_of(axis)}
            for name, axis in zip(names, symmetry_axes(part), strict=False)
        ],
        "vertices": placed(model.surface.vertices) if model.is_metric else [],
        "triangles": model.surface.triangles.tolist() if model.is_metric else [],
    }
