"""The directions from which a part was not taught, and so is not searched for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.directions import (
    MAX_EXTRAPOLATION,
    fibonacci_sphere,
    pairwise_angles,
    thin_out,
)
from statrec_ros.geometry.part import direction_angles

SAMPLES = 2000  # over the sphere: 4.5 degrees apart
SAME_GAP = np.radians(50.0)  # blind directions that are closer are named once
LEAST_GAP = np.radians(4.0)  # a blind spot's radius; refinement reaches across a smaller one
NAMED_GAPS = 3  # at most; more would not be read
STEEP = 80  # degrees of elevation, beyond which a direction has no side to speak of
_SIDES = ("+x", "+x+y", "+y", "-x+y", "-x", "-x-y", "-y", "+x-y")


def bearings(directions: Floats) -> Floats:
    """Azimuth and elevation (..., 2) in degrees."""
    x, y, z = np.moveaxis(np.asarray(directions), -1, 0)
    return np.degrees(np.stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))], axis=-1))


def in_words(direction: Floats) -> str:
    """Such as 'the +x side, 40 degrees up'."""
    azimuth, elevation = bearings(direction)
    if abs(elevation) > STEEP:
        return "straight above" if elevation > 0 else "straight below"
    side = _SIDES[round(azimuth / 45) % len(_SIDES)]
    return f"the {side} side, {abs(elevation):.0f} degrees {'up' if elevation >= 0 else 'down'}"


@dataclass(frozen=True, eq=False)
class BlindSpots:
    """Of a part with this symmetry, taught from these directions (K, 3)."""

    taught: Floats
    symmetry: int

    def are_blind(self, directions: Floats) -> Flags:
        """Which of these directions (N, 3) are."""
        return np.asarray(self._to_nearest(directions) > MAX_EXTRAPOLATION)

    @cached_property
    def covered(self) -> float:
        """The share of the directions above the table that are not blind."""
        return 1 - float(self.are_blind(fibonacci_sphere(SAMPLES)[: SAMPLES // 2]).mean())

    @property
    def floor(self) -> float:
        """The elevation in degrees below which all directions are blind."""
        return float(bearings(self.taught)[:, 1].min() - np.degrees(MAX_EXTRAPOLATION))

    @cached_property
    def gaps(self) -> Floats:
        """The middles (G, 3) of the widest blind spots that lie no lower than the lowest view."""
        samples = fibonacci_sphere(SAMPLES)
        wide = self._to_nearest(samples) > MAX_EXTRAPOLATION + LEAST_GAP
        blind = samples[(samples[:, 2] >= self.taught[:, 2].min()) & wide]
        if not len(blind):
            return blind
        blind = blind[np.argsort(-self._to_nearest(blind))]
        return np.asarray(blind[thin_out(pairwise_angles(blind, blind), SAME_GAP)[:NAMED_GAPS]])

    def describe(self) -> str:
        """What is covered, and what is not."""
        places = [f"from {in_words(gap)}" for gap in self.gaps]
        if self.floor > 0:
            places.insert(0, f"from lower than {self.floor:.0f} degrees above the table")
        elif self.floor > -90:
            places.append("from underneath")
        covered = f"the views cover {self.covered:.0%} of the directions above the table."
        return f"{covered} The part may not be found {'; '.join(places)}." if places else covered

    def _to_nearest(self, directions: Floats) -> Floats:
        return np.asarray(direction_angles(directions, self.taught, self.symmetry).min(axis=1))
