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
from statrec_ros.points.pose.body import Body, Stock, body_of
from statrec_ros.points.pose.refine import refine
from statrec_ros.points.states import LEAST_WEIGHT, rates

FINEST = 1.5  # times the taught views' resolution; a finer octave shows edges that were not taught
APPROACH = ((1.4, 1), (0.9, 1))  # px of blur, and steps
FINISHING_STEPS = 10  # at most, at the blur that the fit's own misses call for
FINISHING_BLUR = (0.25, 1.0)  # px
BLUR_GAIN = 1.8  # px for each px^2 of roughness
JUDGING_BLUR = 0.7  # px; an edge in another light or at another distance may be off by this


def paired_octaves(full: Level, octaves: Sequence[Stock], pose: Pose) -> tuple[Level, Stock]:
    """The frame's octave that is nearest to the part's finest, and the part's that suits that."""
    distance = math.hypot(*moved(pose, octaves[0].box.centre))
    level = full.at_most(FINEST * distance / octaves[0].resolution)
    return level, min(
        octaves, key=lambda s: abs(math.log(s.resolution * level.camera.fx / distance))
    )


@kernel
def fit_pose(scene: Scene, stock: Stock, pose: Pose) -> tuple[Body, Match]:
    """Refine `pose` in place. Gives the states that show, and the E step to judge it by."""
    square_up(pose)
    body = seen_at(stock, pose)
    match = empty_match(scene, body)
    for blur, steps in APPROACH:
        refine(scene, body, pose, blur, steps, match)
    blur = min(max(BLUR_GAIN * roughness(match), FINISHING_BLUR[0]), FINISHING_BLUR[1])
    body = seen_at(stock, pose)
    match = empty_match(scene, body)
    refine(scene, body, pose, blur, FINISHING_STEPS, match)
    assign(scene, body, pose, JUDGING_BLUR, match)
    return body, match


@kernel
def seen_at(stock: Stock, pose: Pose) -> Body:
    """The states that show at this pose."""
    direction = np.array(direction_to_camera(pose, stock.box.centre))
    return body_of(stock, rates(stock.weights, stock.directions, direction), LEAST_WEIGHT)


@formula
def roughness(match: Match) -> float:
    """The mean squared offset of edges from their states, in px^2."""
    squares, count = 0.0, 1e-9
    for state in range(len(match.found)):
        found = min(match.found[state], match.expected[state])
        squares += found * (match.offsets[0, state] / (match.found[state] + 1e-9)) ** 2
        count += found
    return squares / count
