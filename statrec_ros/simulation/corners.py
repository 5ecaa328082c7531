"""What an imperfect corner detector finds in an orthographic image of a solid."""

import cv2
import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.directions import look_at_rotations
from statrec_ros.geometry.poses import from_rpy
from statrec_ros.geometry.vectors import unit_vectors
from statrec_ros.point_mixture.orthographic.learning import Corners, CornerView, Projection
from statrec_ros.simulation.solids import Solid

SIGMA = 0.0003  # m; about half a pixel of the cell's camera
MISSED = 0.1  # of the visible corners
OUTLIERS = 2  # corners an image that belong to nothing
FIELD = 0.15  # m; the image's side
MAX_OFFSET = 0.02  # m by which the solid is off the image's center, along each axis
TOUCHING = 1e-6  # m; a face that is no farther in front of a vertex does not hide it


def corner_view(solid: Solid, rng: np.random.Generator) -> CornerView:
    """The solid from a random direction above its table, at a random roll and place."""
    direction = unit_vectors(rng.normal(size=(1, 3)))
    direction[:, 2] = abs(direction[:, 2])
    roll = from_rpy((0, 0, 0), 0, 0, rng.uniform(0, 2 * np.pi))[:3, :3]
    rotation, offset = (
        roll @ look_at_rotations(direction)[0],
        rng.uniform(-MAX_OFFSET, MAX_OFFSET, 2),
    )
    found = visible(solid, rotation) & (rng.random(len(solid.vertices)) > MISSED)
    points = rng.normal(solid.vertices[found] @ rotation[:2].T + offset, SIGMA)
    outliers = rng.uniform(-FIELD / 2, FIELD / 2, (OUTLIERS, 2))
    corners = Corners(rng.permutation(np.concatenate([points, outliers])), SIGMA, FIELD**2)
    return corners, Projection(rotation[:2], offset)


def visible(solid: Solid, camera_from_object: Floats) -> Flags:
    """Which of the solid's vertices no face hides, under this 3x3 rotation."""
    vertices = solid.vertices @ camera_from_object.T
    hidden = np.zeros(len(vertices), bool)
    for face in (face @ camera_from_object.T for face in solid.faces):
        normal = np.cross(face, np.roll(face, -1, axis=0)).sum(axis=0)
        behind = (vertices - face[0]) @ normal * normal[2] > TOUCHING * normal[2] ** 2
        outline = face[:, :2].astype(np.float32)
        hidden |= behind & [cv2.pointPolygonTest(outline, v[:2], False) > 0 for v in vertices]
    return ~hidden
