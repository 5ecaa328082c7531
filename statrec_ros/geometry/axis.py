"""The axes of rotations, as lines in space."""

from typing import NamedTuple

import numpy as np
import scipy

from statrec_ros.arrays import Floats
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, angle_between, rigid, to_rotvec
from statrec_ros.geometry.vectors import unit_vectors

MIN_AXIS_ANGLE = np.radians(35.0)  # a smaller rotation does not fix its axis
PARALLEL = np.cos(np.radians(3.0))
COAXIAL = 0.015  # box diagonals between two axes that are one
MIN_COAXIAL = 4  # rotations; any square corner has three


class Axis(NamedTuple):
    """A line in the object frame."""

    point: Floats
    direction: Floats

    @classmethod
    def of(cls, pose: Pose, near: Floats) -> "Axis":
        """Return a pose's screw axis, through its point that is nearest to `near`."""
        direction = unit_vectors(to_rotvec(pose[:3, :3]))
        shift = pose[:3, :3] @ near + pose[:3, 3] - near
        return cls(near + np.linalg.lstsq(np.eye(3) - pose[:3, :3], shift, 1e-3)[0], direction)

    def rotations(self, angles: Floats) -> Floats:
        """Return the poses (N, 4, 4) of the rotations about it."""
        turns = scipy.spatial.transform.Rotation.from_rotvec(np.outer(angles, self.direction))
        return np.array([rigid(r, self.point - r @ self.point) for r in turns.as_matrix()])


def screw_axes(poses: Floats, near: Floats) -> list[Axis]:
    """Return the axes of those of the poses (N, 4, 4) that rotate far enough to have one."""
    return [Axis.of(p, near) for p in poses if angle_between(p, np.eye(4)) > MIN_AXIS_ANGLE]


def shared_axis(near_symmetries: Floats, part: Part) -> Axis | None:
    """Return the axis that many near-symmetries share, as on a printed can."""
    if part.symmetry != 1 or not (axes := screw_axes(near_symmetries, np.array(part.center))):
        return None
    points, directions = np.array(axes).swapaxes(0, 1)
    coaxial = scipy.spatial.distance.cdist(points, points) < COAXIAL * part.diameter
    coaxial &= np.abs(cosines := directions @ directions.T) > PARALLEL
    if coaxial[best := coaxial.sum(axis=1).argmax()].sum() < MIN_COAXIAL:
        return None
    aligned = (np.sign(cosines[best])[:, None] * directions)[coaxial[best]]
    return Axis(np.median(points[coaxial[best]], axis=0), unit_vectors(np.median(aligned, axis=0)))
