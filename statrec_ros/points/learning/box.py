"""How the learned states fit the part's box."""

import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.part import Part
from statrec_ros.points.learning.firmness import CLEAR, FIRM, firmness
from statrec_ros.points.learning.grouping import groups_of
from statrec_ros.points.learning.table import MAX_SHADOW_HEIGHT, TABLE_SLACK, heights_above_table
from statrec_ros.points.states import States

BOX_TOLERANCE = 1.0  # px; the states of an edge on the box's face lie to either side of it
MIN_ATTACHED_SHARE = 0.2  # of the largest cluster's states in the box; a neighbor has fewer


def in_box(states: States, part: Part) -> Flags:
    """Return which states lie within the part's box."""
    return np.asarray(part.outside_by(states.means) / states.resolution < BOX_TOLERANCE)


def overhang(states: States, part: Part) -> tuple[float, Floats]:
    """Return the share of the part's structure outside the box, and the points that lie there."""
    outside, reliability = part.outside_by(states.means) / states.resolution, firmness(states)
    height = heights_above_table(states, (reliability > FIRM) & (outside < 0))
    clear = (height > MAX_SHADOW_HEIGHT) & (reliability > FIRM)
    clear |= (height > TABLE_SLACK) & (reliability > CLEAR)
    raised = np.flatnonzero(clear)
    groups = groups_of(states.means[raised] / states.resolution)
    within = np.bincount(groups, outside[raised] < 0)
    attached = raised[within[groups] >= MIN_ATTACHED_SHARE * within.max(initial=1)]
    beyond = attached[outside[attached] > 2 * BOX_TOLERANCE]
    return len(beyond) / max(len(attached), 1), states.means[beyond]
