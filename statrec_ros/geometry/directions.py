"""Viewing directions, and the point that a set of cameras looks at.

A viewing direction is a unit vector from a part toward the camera, in the object frame.
"""

from collections.abc import Sequence

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import Pose, inverse, transform
from statrec_ros.geometry.vectors import dot
from statrec_ros.jit.decorators import kernel

MAX_EXTRAPOLATION = np.radians(16.0)  # from the nearest taught direction, up to which a model holds

MIN_AXIS_SPREAD = np.radians(4.0)  # rms angle of the optical axes; less leaves the distance open
TYPICAL_AIM_ERROR = 0.1  # rad by which a camera that is aimed by eye misses the part
MAX_AIM_ERROR = np.pi / 4  # rad; the median camera has the point in its image
MIN_DEPTH = 0.001  # m; the axes of a camera that only rotates meet in the camera itself
REWEIGHTINGS = 8  # each discounts the cameras that miss the last estimate


def fibonacci_sphere(count: int) -> Floats:
    """Return directions (count, 3) spread evenly on a Fibonacci spiral, from the top down."""
    z = 1 - (2 * np.arange(count) + 1) / count
    azimuth = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack(
        [np.sqrt(1 - z * z) * np.cos(azimuth), np.sqrt(1 - z * z) * np.sin(azimuth), z]
    )


def spaced_directions(spacing: float) -> Floats:
    """Return directions on the whole sphere that are about this angle apart."""
    return fibonacci_sphere(round(4 * np.pi / spacing**2))


def pairwise_angles(first: Floats, second: Floats) -> Floats:
    """Return the angle (N, M) between each of `first` (N, 3) and each of `second` (M, 3)."""
    return np.arccos(np.clip(first @ second.T, -1, 1))


def nearest_directions(directions: Floats, count: int) -> Integers:
    """Return the indices (N, up to `count`) of each direction's neighbors, nearest first."""
    return np.argsort(pairwise_angles(directions, directions), axis=1)[:, 1 : count + 1]


def thin_out(separations: Floats, spacing: float) -> Integers:
    """Return the indices of items that are at least `spacing` apart, taken greedily in order.

    `separations` (N, N) holds their distances.
    """
    free, taken = np.ones(len(separations), bool), []
    while free.any():
        taken.append(int(free.argmax()))
        free &= separations[taken[-1]] >= spacing
    return np.array(taken, int)


@kernel
def blend_weights(directions: Floats, nodes: Floats, width: float) -> Floats:
    """Return weights (N, K) that sum to 1 and interpolate between `nodes` over `width` rad."""
    weights = np.empty((len(directions), len(nodes)))
    for i in range(len(directions)):
        nearest, total = -1.0, 0.0
        for j in range(len(nodes)):
            weights[i, j] = dot(directions[i], nodes[j])
            nearest = max(nearest, weights[i, j])
        for j in range(len(nodes)):
            weights[i, j] = np.exp((weights[i, j] - nearest) / width**2)
            total += weights[i, j]
        for j in range(len(nodes)):
            weights[i, j] /= total
    return weights


def look_at_rotations(directions: Floats) -> Floats:
    """Return the rotations `camera_from_object` (N, 3, 3) of upright cameras in each direction."""
    azimuth = np.arctan2(directions[:, 1], directions[:, 0])
    right = np.column_stack([-np.sin(azimuth), np.cos(azimuth), np.zeros(len(azimuth))])
    return np.stack([right, np.cross(-directions, right), -directions], axis=1)


def fixation_point(frame_from_cameras: Sequence[Pose]) -> Floats | None:
    """Return the point nearest to the optical axes, or None unless it is in front of the cameras.

    Cameras that look elsewhere, as on the way to the part, hardly count.
    """
    poses = np.reshape(frame_from_cameras, (-1, 4, 4))
    origins, axes = poses[:, :3, 3], poses[:, :3, 2]
    projectors, weights = np.eye(3) - axes[:, :, None] * axes[:, None], np.ones(len(poses))
    for _ in range(REWEIGHTINGS):
        normal = np.tensordot(weights, projectors, 1)
        if not np.linalg.eigvalsh(normal)[0] > MIN_AXIS_SPREAD**2 * weights.sum():
            return None
        point = np.linalg.solve(normal, np.einsum("n,nij,nj->i", weights, projectors, origins))
        depths = np.sum((point - origins) * axes, axis=1)
        errors = np.arctan2(np.linalg.norm(np.cross(point - origins, axes), axis=1), depths)
        weights = 1 / (1 + (errors / TYPICAL_AIM_ERROR) ** 2)
    is_seen = np.median(errors) < MAX_AIM_ERROR and np.median(depths) > MIN_DEPTH
    return point if is_seen else None


def field_of_view_at(point: Floats, frame_from_cameras: Sequence[Pose], camera: Camera) -> Floats:
    """Return the width and height, in meters, that the median camera sees at this point's depth."""
    depth = np.median([transform(inverse(pose), point)[2] for pose in frame_from_cameras])
    return np.asarray(depth * np.array([camera.width / camera.fx, camera.height / camera.fy]))


def look_at_point(
    frame_from_cameras: Sequence[Pose], camera: Camera, hint: Floats | None
) -> Floats | None:
    """Return the hinted position if most cameras see it, or else their fixation point."""
    if hint is not None and len(frame_from_cameras):
        seen = np.array([transform(inverse(pose), hint) for pose in frame_from_cameras])
        offsets = np.abs(seen[:, :2]) * [camera.fx / camera.width, camera.fy / camera.height]
        if np.mean(2 * offsets.max(axis=1) < seen[:, 2]) > 0.5:
            return hint
    return fixation_point(frame_from_cameras)
