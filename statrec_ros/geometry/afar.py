"""The image plane as a camera that is very far away.

To such a camera, a flat part's position, angle and scale are a pose like any other: the scale is
its distance, and its two tilts are frozen.
"""

import math
from typing import NamedTuple

import numpy as np

from statrec_ros.compiled import formula
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import Pose, rigid
from statrec_ros.geometry.vectors import Triple, Vector, moved, pixel_of

FOCAL = 2e5  # px; 2000 px off the axis, perspective stretches a part by only 5e-5


class Similarity(NamedTuple):
    """The pixel of a point of a flat part, and the part's angle and scale in the image."""

    pixel: tuple[float, float]
    angle: float  # of the object's x axis, counter-clockwise as displayed
    magnification: float  # px/m


def camera_for(shape: tuple[int, ...], focal: float = FOCAL) -> Camera:
    """Return the weak-perspective camera of an image with this height and width."""
    return Camera(shape[1], shape[0], focal, focal, (shape[1] - 1) / 2, (shape[0] - 1) / 2)


@formula
def seen_from_afar(position: Triple, depth: float) -> Triple:
    """Return x, y and 0 of the point at which a position's ray reaches this depth.

    Depth is left out because the least change of scale is a long way in depth.
    """
    return position[0] * depth / position[2], position[1] * depth / position[2], 0.0


def pose_of(seen: Similarity, point: Vector, camera: Camera) -> Pose:
    """Return `camera_from_object` of a part that faces the camera, with `point` at `seen`."""
    cosine, sine = math.cos(seen.angle), math.sin(seen.angle)
    rotation = np.array([[cosine, -sine, 0], [-sine, -cosine, 0], [0, 0, -1]])
    ray = np.array([seen.pixel[0] - camera.cx, seen.pixel[1] - camera.cy, camera.fx])
    return rigid(rotation, ray / seen.magnification - rotation @ point)


def similarity_of(pose: Pose, point: Vector, camera: Camera) -> Similarity:
    """Return a pose's similarity at `point`: the inverse of `pose_from_similarity`."""
    position = moved(pose, point)
    angle = math.atan2(-pose[1, 0] - pose[0, 1], pose[0, 0] - pose[1, 1])
    return Similarity(pixel_of(camera.intrinsics, position), angle, camera.fx / position[2])
