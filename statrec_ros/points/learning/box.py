"""How the learned states fit the part's box."""

import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.part import Part
from statrec_ros.points.learning.firmness import CLEAR, FIRM, firmness
from statrec_ros.points.learning.grouping import groups_of
from statrec_ros.points.learning.table import LOW, TABLE_SLACK, heights_of
from statrec_ros.points.states import States

BOX_SLACK = 1.0  # px; the states of an edge on the box's face lie to either side of it
ATTACHED = 0.2  # of the most states that any structure has in the box; a neighbour has fewer there


def in_box(states: States, part: Part) -> Flags:
    """The states within the part's box."""
    return np.asarray(part.outside_by(states.means) / states.resolution < BOX_SLACK)


def overhang(states: States, part: Part) -> tuple[float, Floats]:
    """The share of the part's structure that lies outside the box, and the points that do."""
    outside, strength = part.outside_by(states.means) / states.resolution, firmness(states)
    height = heights_of(states, (strength > FIRM) & (outside < 0))
    clear = ((height > LOW) & (strength > FIRM)) | ((height > TABLE_SLACK) & (strength > CLEAR))
    raised = np.flatnonzero(clear)
    groups = groups_of(states.means[raised] / states.resolution)
    within = np.bincount(groups, outside[raised] < 0)
    attached = raised[within[groups] >= ATTACHED * within.max(initial=1)]
    beyond = attached[outside[attached] > 2 * BOX_SLACK]
    return len(beyond) / max(len(attached), 1), states.means[beyond]
