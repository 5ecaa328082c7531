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
    """A `Part`, as kernels take it."""

    centre: Triple  # which steps turn about
    radius: float  # m
    symmetry: int
    flat: bool = False  # whether it faces a far camera, so that it cannot tilt

    @classmethod
    def of(cls, part: Part, flat: bool = False) -> "Box":
        """That part's."""
        return cls(part.centre, part.diameter / 2, part.symmetry, flat)


class Stock(NamedTuple):
    """`States` with their box, as kernels take them."""

    means: Floats
    covariances: Floats
    tangents: Floats
    weights: Floats
    directions: Floats
    resolution: float
    box: Box

    @classmethod
    def of(cls, states: States, part: Part, flat: bool = False) -> "Stock":
        """Kernels would be compiled anew for arrays of another type or layout."""
        arrays = (
            states.means,
            states.covariances,
            states.tangents,
            states.weights,
            states.directions,
        )
        plain = (np.require(array, float, ["C", "W"]) for array in arrays)
        return cls._make([*plain, float(states.resolution), Box.of(part, flat)])


class Body(NamedTuple):
    """The states that are fitted, along the last axis. Weightless ones fill up the last lanes."""

    means: Floats  # (3, L)
    covariances: Floats  # (3, 3, L)
    tangents: Floats  # (3, L)
    weights: Floats  # (L,)
    resolution: float  # m/px in the taught views, where the weights hold
    box: Box


@kernel
def body_of(stock: Stock, weights: Floats, least: float) -> Body:
    """The states whose weight is above `least`, in their order."""
    shown, count = np.empty(len(weights) + 1, np.int32), 0
    for state in range(len(weights)):
        shown[count] = state
        count += weights[state] > least
    size, single = padded(count), np.float32
    body = Body(
        np.empty((3, size), single), np.empty((3, 3, size), single), np.empty((3, size), single),
        np.zeros(size, single), stock.resolution, stock.box,
    )  # fmt: skip
    for k in range(size):
        state = shown[min(k, count - 1)]
        body.weights[k] = weights[state] if k < count else 0.0
        for i in range(3):
            body.means[i, k], body.tangents[i, k] = stock.means[state, i], stock.tangents[state, i]
            for j in range(3):
                body.covariances[i, j, k] = stock.covariances[state, i, j]
    return body
