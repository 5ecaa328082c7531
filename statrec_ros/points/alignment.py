"""Corrections to the taught views' poses, by fitting each view to what all views agree on."""

import numpy as np

from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, transform
from statrec_ros.points.assignment import Body, assign, empty_match, scene_of
from statrec_ros.points.refine import curvature, move
from statrec_ros.points.sightings import Sighting
from statrec_ros.points.states import States

BLURS = (3.0, 2.5, 2.0, 1.5, 1.0, 0.8)  # px
# px by which the robot's error is expected to move the part's rim, for each parameter. Images
# say little about distance and tilt, so there the robot is trusted more.
DOUBT = np.array([1.0, 1.0, 0.3, 0.3, 0.3, 0.3])


def aligned_pose(sighting: Sighting, states: States, part: Part) -> Pose:
    """The most probable `camera_from_object`, with the given one as the prior's mean."""
    scene, given = scene_of(sighting.features, sighting.camera), sighting.camera_from_object
    body = Body.of(states.seen_from(sighting.direction), part, states.resolution)
    match = empty_match(len(body.states.weights), len(scene.features.weights))
    depth = transform(given, body.centre)[2]
    per_px = sighting.resolution * np.array([1, 1, depth / body.radius, *[1 / body.radius] * 3])
    prior, change, pose = np.diag((DOUBT * per_px) ** -2), np.zeros(6), given.copy()
    for blur in BLURS:
        assign(scene, body, pose, blur, match)
        hessian, gradient = curvature(scene, body, pose, match)
        change += np.linalg.solve(hessian + prior, gradient - prior @ change)
        pose[:] = given
        move(pose, body.centre, change)
    return pose
