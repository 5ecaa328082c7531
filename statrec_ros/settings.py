"""Typed settings: the one definition behind node parameters, flags and the reference page."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from statrec_ros.errors import InputError


def setting(
    default: Any,
    description: str,
    *,
    bounds: tuple[float, float] | None = None,
    choices: tuple[str, ...] | None = None,
) -> Any:
    """A dataclass field with its description and its valid values."""
    metadata = {"description": description, "bounds": bounds, "choices": choices}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Settings:
    """A group of settings that refuses values outside their bounds or choices."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            value = getattr(self, entry.name)
            bounds, choices = entry.metadata["bounds"], entry.metadata["choices"]
            if choices and value not in choices:
                raise InputError(f"{entry.name} is {value!r}", f"Use one of {', '.join(choices)}.")
            if bounds and not all(bounds[0] <= number <= bounds[1] for number in np.ravel(value)):
                raise InputError(
                    f"{entry.name} is {value!r}", f"Use values from {bounds[0]} to {bounds[1]}."
                )


@dataclass(frozen=True)
class LocalizerSettings(Settings):
    """What `Localizer` searches for, and what it calls pickable."""

    method: str = setting("auto", "Which density finds the parts.", choices=("auto", "points"))
    distance_range: tuple[float, float] = setting(
        (0.0, 0.0),
        "Nearest and farthest distance of a part from the camera, in metres. Zeros mean 0.7 times "
        "the nearest taught view and 1.5 times the farthest.",
        bounds=(0.0, 100.0),
    )
    tracking: bool = setting(True, "Start from the previous frame's poses, and keep instance ids.")
    class_priors: tuple[str, ...] = setting(
        (), "How common the classes are, as NAME=WEIGHT. A class that is not listed has weight 1."
    )
    min_score: float = setting(0.99, "Least score of a pickable detection.", bounds=(0.0, 1.0))
    max_position_sigma: float = setting(
        0.005, "Largest standard deviation of a pickable position, in metres.", bounds=(0.0, 1.0)
    )
    max_angle_sigma: float = setting(
        0.05, "Largest standard deviation of a pickable orientation, in radians.", bounds=(0.0, 4.0)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        near, far = self.distance_range
        if (near or far) and not 0 < near < far:
            raise InputError(
                f"distance_range runs from {near} to {far}",
                "Give the nearest distance first and both above zero, in metres.",
            )
