"""Whether a part lacks the symmetry of its model, or has one that its model lacks."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from statrec_ros.arrays import Floats
from statrec_ros.geometry.part import CONTINUOUS, Part
from statrec_ros.geometry.poses import from_place, from_rpy, transform
from statrec_ros.geometry.symmetry import same_pose
from statrec_ros.points.learning.firmness import FIRM, firmness
from statrec_ros.points.learning.symmetry import HIGHEST_ORDER, ODD_TURNS, with_found_symmetry
from statrec_ros.points.states import States
from statrec_ros.recognition.examination.verdict import Trial
from statrec_ros.recognition.model import ObjectModel

ON_AXIS = 0.02  # box diagonals between the box's centre and the axis that the edges show
PROTRUDING = 0.95  # the quantile of the points that counts; the rest may be shadows


def asymmetry(model: ObjectModel) -> float:
    """By how many box diagonals the part sticks out of itself after a symmetric turn.

    Trials cannot tell, since they count such poses as equal. It is 0 if the edges bear the symmetry
    out. Else both they and the hull have to show it, since a print on the part changes only the
    edges, and a shadow mostly the hull.
    """
    part, states = model.part, model.points.octaves[0]
    if part.symmetry == 1 or model.symmetry_found or _is_borne_out(states, part):
        return 0.0
    shapes = states.means[firmness(states) > FIRM], model.hull
    turns = ODD_TURNS if part.symmetry == CONTINUOUS else [2 * np.pi / part.symmetry]
    misfits = (min(_misfit(shape - part.center, turn) for shape in shapes) for turn in turns)
    return max(misfits) / part.diameter


def overlooked_symmetry(trials: Sequence[Trial], part: Part) -> int | None:
    """The least symmetry with which all the wrong poses would be right, if there is one."""
    misses = [from_place(trial.outcome.miss) for trial in trials if trial.outcome and trial.wrong]
    if part.symmetry != 1 or any(same_pose(miss, np.eye(4), part) for miss in misses):
        return None
    for order in (*range(2, HIGHEST_ORDER + 1), CONTINUOUS) if misses else ():
        if all(same_pose(miss, np.eye(4), replace(part, symmetry=order)) for miss in misses):
            return order
    return None


def _is_borne_out(states: States, part: Part) -> bool:
    shown = with_found_symmetry(states, replace(part, symmetry=1))
    order, said = shown.symmetry, part.symmetry
    includes = order == CONTINUOUS or (said != CONTINUOUS and order % said == 0)
    return includes and math.dist(shown.center, part.center) < ON_AXIS * part.diameter


def _misfit(points: Floats, turn: float) -> float:
    turned = transform(from_rpy((0, 0, 0), 0, 0, turn), points)
    return float(np.quantile(scipy.spatial.cKDTree(points).query(turned)[0], PROTRUDING))
