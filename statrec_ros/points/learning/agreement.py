"""Whether the taught views show one rigid thing: neighboring views should share their states."""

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
from statrec_ros.points.pose.body import Stock, select_states
from statrec_ros.points.pose.fitting import JUDGING_BLUR
from statrec_ros.points.states import States

NEIGHBORS = 8  # the ring of views around one
OUTLIER_SIGMAS = 5.0  # below the median agreement, from which a view is an outlier
OUTLIER_LIMITS = (0.4, 0.65)  # of the median agreement; that limit stays between these
MIN_SEGMENT_VIEWS = 4  # views before and after a move, and pairs across it
MIN_DISPLACEMENT = 1.5e-3  # m; an arm's own error may jump by this as it flips its wrist or elbow
CHANGE_POINT_RATIO = 0.5  # of the agreement on either side, below which the part has moved


@dataclass(frozen=True, eq=False)
class Agreement:
    """For each view and its nearest neighbors, the share of features from the same states."""

    neighbors: Integers  # (V, NEIGHBOURS)
    shares: Floats  # (V, NEIGHBOURS)

    @classmethod
    def of(cls, views: Sequence[Sighting], states: States, part: Part) -> "Agreement":
        """Compare each view with its neighbors. Views are in the order in which they were taken."""
        directions = np.array([view.direction for view in views])
        neighbors = neighbours_of(directions, NEIGHBORS)
        found = np.array([_state_counts(view, states, part) for view in views], np.float32)
        pairs = zip(found, neighbors, strict=True)
        common = np.array([np.minimum(own, found[near]).sum(axis=1) for own, near in pairs])
        totals = found.sum(axis=1)
        return cls(neighbors, common / (np.maximum(totals[:, None], totals[neighbors]) + 1e-9))

    def in_motions(self, corrections: Floats) -> "Agreement":
        """Return how alike the same neighbors' pose corrections (V, D) are, given in meters.

        Refining each view's pose would hide that the part has moved, but for this.
        """
        gaps = np.linalg.norm(corrections[:, None] - corrections[self.neighbors], axis=2)
        sigma = max(np.median(gaps), MIN_DISPLACEMENT)
        return Agreement(self.neighbors, np.exp(-((gaps / sigma) ** 2) / 2))

    def strays(self) -> Flags:
        """Return which views agree with none of their neighbors, as a wrong pose makes them."""
        best = np.sort(self.shares, axis=1)[:, -2]
        relative = best / (np.median(best) + 1e-9)
        spread = MEDIAN_TO_SIGMA * np.median(np.abs(relative - 1))
        return np.asarray(relative < np.clip(1 - OUTLIER_SIGMAS * spread, *OUTLIER_LIMITS))

    def rupture(self) -> int | None:
        """Return the first view after the part has moved, if earlier and later views disagree."""
        views, worst, where = np.arange(len(self.shares))[:, None], CHANGE_POINT_RATIO, None
        for first in range(MIN_SEGMENT_VIEWS, len(views) - MIN_SEGMENT_VIEWS + 1):
            late = np.broadcast_to(views >= first, self.shares.shape)
            across = late != (self.neighbors >= first)
            sides = [self.shares[~across & side] for side in (late, ~late)]
            if min(across.sum(), *map(len, sides)) >= MIN_SEGMENT_VIEWS:
                ratio = self.shares[across].mean() / (min(side.mean() for side in sides) + 1e-9)
                worst, where = (ratio, first) if ratio < worst else (worst, where)
        return where


def _state_counts(view: Sighting, states: States, part: Part) -> Floats:
    """Return the number of features that each state emitted in this view."""
    scene = scene_of(view.features, view.camera)
    visible = select_states(Stock.of(states, part), states.rates(view.direction), -np.inf)
    assignment = empty_match(scene, visible)
    assign(scene, visible, view.camera_from_object, JUDGING_BLUR, assignment)
    return np.minimum(assignment.found, 2 * assignment.expected)
