"""The exact fit of one pose, with all the states that show."""

import math
from collections.abc import Sequence

import numpy as np

from statrec_ros.compiled import formula, kernel
from statrec_ros.features.pyramid import Level
from statrec_ros.features.scene import Scene
from statrec_ros.geometry.part import direction_to_camera
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.vectors import moved, square_up
from statrec_ros.points.pose.assignment import Match, assign, empty_match
from statrec_ros.points.pose.body import Stock, VisibleStates, select_states
from statrec_ros.points.pose.refine import refine_pose
from statrec_ros.points.states import LEAST_WEIGHT, rates

MAX_MAGNIFICATION = 1.5  # of the taught views; a finer octave shows edges that were not taught
ANNEALING = ((1.4, 1), (0.9, 1))  # px of blur, and steps
MAX_FINAL_STEPS = 10  # at the blur that the fit's own residuals call for
FINAL_BLUR_RANGE = (0.25, 1.0)  # px
BLUR_GAIN = 1.8  # px for each px^2 of mean squared residual
JUDGING_BLUR = 0.7  # px; an edge in another light or at another distance may be off by this


def paired_octaves(full: Level, octaves: Sequence[Stock], pose: Pose) -> tuple[Level, Stock]:
    """Return the frame's octave nearest to the part's finest, and the part's that suits it."""
    distance = math.hypot(*moved(pose, octaves[0].box.centre))
    level = full.at_most(MAX_MAGNIFICATION * distance / octaves[0].resolution)
    return level, min(
        octaves, key=lambda s: abs(math.log(s.resolution * level.camera.fx / distance))
    )


@kernel
def fit_pose(scene: Scene, mixture: Stock, pose: Pose) -> tuple[VisibleStates, Match]:
    """Refine `pose` in place. Return the visible states, and the E step to score the pose by."""
    square_up(pose)
    visible = seen_at(mixture, pose)
    assignment = empty_match(scene, visible)
    for blur, steps in ANNEALING:
        refine_pose(scene, visible, pose, blur, steps, assignment)
    blur = min(max(BLUR_GAIN * roughness(assignment), FINAL_BLUR_RANGE[0]), FINAL_BLUR_RANGE[1])
    visible = seen_at(mixture, pose)
    assignment = empty_match(scene, visible)
    refine_pose(scene, visible, pose, blur, MAX_FINAL_STEPS, assignment)
    assign(scene, visible, pose, JUDGING_BLUR, assignment)
    return visible, assignment


@kernel
def seen_at(mixture: Stock, pose: Pose) -> VisibleStates:
    """Return the states that are visible at this pose."""
    direction = np.array(direction_to_camera(pose, mixture.box.centre))
    weights = rates(mixture.weights, mixture.directions, direction)
    return select_states(mixture, weights, LEAST_WEIGHT)


@formula
def roughness(assignment: Match) -> float:
    """Return the mean squared offset of edges from their states, in px^2."""
    squares, count = 0.0, 1e-9
    for state in range(len(assignment.found)):
        found = min(assignment.found[state], assignment.expected[state])
        squares += found * (assignment.offsets[0, state] / (assignment.found[state] + 1e-9)) ** 2
        count += found
    return squares / count
