"""How far a state can be trusted: a misplaced one fits only a few neighboring views."""

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.directions import blend
from statrec_ros.points.states import BLEND_WIDTH, SPACING, States

BEST_DIRECTIONS = 0.2  # of the directions; more than a misplaced state fits
FIRM = 0.4  # the reliability of a state whose position can be trusted
CLEAR = 0.7  # that of a state which no soft shadow leaves


def firmness(states: States) -> Floats:
    """Return how fully each state shows in its best directions, from 0 to about 1.

    A misplaced state scores low, since it fits only a few neighboring views.
    """
    rates = states.weights @ blend(states.directions, states.directions, BLEND_WIDTH).T
    best = np.sort(rates, axis=1)[:, -int(BEST_DIRECTIONS * len(states.directions)) - 1 :]
    return best.mean(axis=1) / np.where(states.is_edge, SPACING, 1.0)
