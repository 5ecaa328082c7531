"""Corrections to the taught views' poses, by fitting each view to what all views agree on."""

import numpy as np

from statrec_ros.features.scene import scene_of
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, transform
from statrec_ros.points.learning.sightings import Sighting
from statrec_ros.points.pose.assignment import assign, empty_match
from statrec_ros.points.pose.body import Stock
from statrec_ros.points.pose.fitting import seen_at
from statrec_ros.points.pose.gauss_newton import apply_increment
from statrec_ros.points.pose.refine import hessian_and_gradient
from statrec_ros.points.states import States

REFINEMENT_BLURS = (3.0, 2.5, 2.0, 1.5, 1.0, 0.8)  # px
# px by which the robot's error is expected to move the part's rim, for each parameter. Images
# say little about distance and tilt, so there the robot is trusted more.
PRIOR_SIGMAS = np.array([1.0, 1.0, 0.3, 0.3, 0.3, 0.3])


def aligned_pose(view: Sighting, states: States, part: Part) -> Pose:
    """Return a view's most probable `camera_from_object`, with the given one as prior mean."""
    scene, given = scene_of(view.features, view.camera), view.camera_from_object
    visible, radius = seen_at(Stock.of(states, part), given), part.diameter / 2
    assignment, depth = empty_match(scene, visible), transform(given, np.array(part.centre))[2]
    per_px = view.resolution * np.array([1, 1, depth / radius, *[1 / radius] * 3])
    prior, change, pose = np.diag((PRIOR_SIGMAS * per_px) ** -2), np.zeros(6), given.copy()
    for blur in REFINEMENT_BLURS:
        assign(scene, visible, pose, blur, assignment)
        hessian, gradient = hessian_and_gradient(scene, visible, pose, assignment)
        change += np.linalg.solve(hessian + prior, gradient - prior @ change)
        pose[:] = given
        apply_increment(pose, part.centre, change)
    return pose
