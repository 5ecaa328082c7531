"""A part's states, laid out for the kernels that fit a pose."""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.compiled import kernel
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.vectors import Triple
from statrec_ros.points.states import States
from statrec_ros.quick import padded


class Box(NamedTuple):
    """A part's bounding box and symmetry, in the form that kernels take."""

    centre: Triple  # which steps rotate about
    radius: float  # m
    symmetry: int
    flat: bool = False  # whether it faces a far camera, so that it cannot tilt

    @classmethod
    def of(cls, part: Part, flat: bool = False) -> "Box":
        """Pack the box of `part`."""
        return cls(part.centre, part.diameter / 2, part.symmetry, flat)


class Stock(NamedTuple):
    """A part's `States` and box, in the form that kernels take."""

    means: Floats
    covariances: Floats
    tangents: Floats
    weights: Floats
    directions: Floats
    resolution: float
    box: Box

    @classmethod
    def of(cls, states: States, part: Part, flat: bool = False) -> "Stock":
        """Pack the states as contiguous doubles; another type or layout would be compiled anew."""
        plain = (np.require(getattr(states, name), float, ["C", "W"]) for name in cls._fields[:5])
        return cls._make([*plain, float(states.resolution), Box.of(part, flat)])


class VisibleStates(NamedTuple):
    """The states that a pose is fitted with, along the last axis, padded with weightless ones."""

    means: Floats  # (3, L)
    covariances: Floats  # (3, 3, L)
    tangents: Floats  # (3, L)
    weights: Floats  # (L,)
    resolution: float  # m/px in the taught views, where the weights hold
    box: Box


@kernel
def select_states(mixture: Stock, weights: Floats, min_weight: float) -> VisibleStates:
    """Return the states whose weight is above `min_weight`, in their order."""
    shown, count = np.empty(len(weights) + 1, np.int32), 0
    for state in range(len(weights)):
        shown[count] = state
        count += weights[state] > min_weight
    size, single = padded(count), np.float32
    visible = VisibleStates(
        np.empty((3, size), single), np.empty((3, 3, size), single), np.empty((3, size), single),
        np.zeros(size, single), mixture.resolution, mixture.box,
    )  # fmt: skip
    for k in range(size):
        state = shown[min(k, count - 1)]
        visible.weights[k] = weights[state] if k < count else 0.0
        for i in range(3):
            visible.means[i, k] = mixture.means[state, i]
            visible.tangents[i, k] = mixture.tangents[state, i]
            for j in range(3):
                visible.covariances[i, j, k] = mixture.covariances[state, i, j]
    return visible
