"""Whether the taught views show one rigid thing: neighbouring views should share their states."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.features.scene import scene_of
from statrec_ros.geometry.directions import neighbours_of
from statrec_ros.geometry.estimates import MEDIAN_TO_SIGMA
from statrec_ros.geometry.part import Part
from statrec_ros.points.learning.sightings import Sighting
from statrec_ros.points.pose.assignment import assign, empty_match
from statrec_ros.points.pose.body import Stock, body_of
from statrec_ros.points.states import States

NEIGHBOURS = 8  # the ring of views around one
BLUR = 0.7  # px, at which a final fit is judged too
OUTLYING = 5.0  # standard deviations below the median agreement, from which a view is a stray
LONELY = (0.4, 0.65)  # of the median agreement; that limit stays between these
LEAST_SIDE = 4  # views before and after a move, and pairs across it
LEAST_MOVE = 1.5e-3  # m; an arm's own error may jump by this as it flips its wrist or elbow
BROKEN = 0.5  # of the agreement on either side, below which the part has moved


@dataclass(frozen=True, eq=False)
class Agreement:
    """For each view and its nearest neighbours, the share of features from the same states."""

    neighbours: Integers  # (V, NEIGHBOURS)
    shares: Floats  # (V, NEIGHBOURS)

    @classmethod
    def of(cls, sightings: Sequence[Sighting], states: States, part: Part) -> "Agreement":
        """Views are in the order in which they were taken."""
        directions = np.array([sighting.direction for sighting in sightings])
        neighbours = neighbours_of(directions, NEIGHBOURS)
        found = np.array([_found(sighting, states, part) for sighting in sightings], np.float32)
        common = np.array(
            [
                np.minimum(own, found[near]).sum(axis=1)
                for own, near in zip(found, neighbours, strict=True)
            ]
        )
        totals = found.sum(axis=1)
        return cls(neighbours, common / (np.maximum(totals[:, None], totals[neighbours]) + 1e-9))

    def in_motions(self, motions: Floats) -> "Agreement":
        """How alike the same neighbours' corrections (V, D) are, which are in metres.

        Refining each view's pose would hide that the part has moved, but for this.
        """
        gaps = np.linalg.norm(motions[:, None] - motions[self.neighbours], axis=2)
        return Agreement(
            self.neighbours, np.exp(-((gaps / max(np.median(gaps), LEAST_MOVE)) ** 2) / 2)
        )

    def strays(self) -> Flags:
        """The views that agree with none of their neighbours, as a wrong pose makes them."""
        best = np.sort(self.shares, axis=1)[:, -2]
        relative = best / (np.median(best) + 1e-9)
        spread = MEDIAN_TO_SIGMA * np.median(np.abs(relative - 1))
        return np.asarray(relative < np.clip(1 - OUTLYING * spread, *LONELY))

    def rupture(self) -> int | None:
        """The first view after the part has moved, if earlier and later views disagree."""
        views, worst, where = np.arange(len(self.shares))[:, None], BROKEN, None
        for first in range(LEAST_SIDE, len(views) - LEAST_SIDE + 1):
            late = np.broadcast_to(views >= first, self.shares.shape)
            across = late != (self.neighbours >= first)
            sides = [self.shares[~across & side] for side in (late, ~late)]
            if min(across.sum(), *map(len, sides)) >= LEAST_SIDE:
                ratio = self.shares[across].mean() / (min(side.mean() for side in sides) + 1e-9)
                worst, where = (ratio, first) if ratio < worst else (worst, where)
        return where


def _found(sighting: Sighting, states: States, part: Part) -> Floats:
    """The features that each state emitted in this view."""
    scene = scene_of(sighting.features, sighting.camera)
    body = body_of(Stock.of(states, part), states.rates(sighting.direction), -np.inf)
    match = empty_match(scene, body)
    assign(scene, body, sighting.camera_from_object, BLUR, match)
    return np.minimum(match.found, 2 * match.expected)
