"""How far a state can be trusted: a misplaced one fits only a few neighbouring views."""

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.directions import blend
from statrec_ros.points.states import BLEND_WIDTH, SPACING, States

BEST_SHARE = 0.2  # of the directions; more than a misplaced state fits
FIRM = 0.4  # the `firmness` of a state whose place can be trusted
CLEAR = 0.7  # that of a state which no soft shadow leaves


def firmness(states: States) -> Floats:
    """How fully each state shows, from 0 to about 1, in its best directions."""
    rates = states.weights @ blend(states.directions, states.directions, BLEND_WIDTH).T
    best = np.sort(rates, axis=1)[:, -int(BEST_SHARE * len(states.directions)) - 1 :]
    return best.mean(axis=1) / np.where(states.is_edge, SPACING, 1.0)
