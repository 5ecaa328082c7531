"""A pose's mirror image in depth, which looks alike if the matched states are nearly flat."""

import numpy as np

from statrec_ros.compiled import kernel
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.vectors import Triple, cross, dot, moved, turned
from statrec_ros.points.density import invert
from statrec_ros.points.pose.assignment import Match
from statrec_ros.points.pose.body import VisibleStates
from statrec_ros.points.pose.gauss_newton import apply_increment

MIRROR_TILT_RANGE = np.radians([1.0, 30.0])  # less is the pose itself; more looks different
POWER_ITERATIONS = 12  # of the inverse power method; states that it leaves in doubt are not flat


@kernel
def mirrored(visible: VisibleStates, pose: Pose, assignment: Match) -> Pose:
    """Return the pose's mirror image in depth, which looks alike if the states are nearly flat.

    It is `pose` again if the matched states' plane is tilted too little or too much for that.
    """
    middle, normal = _fit_plane(visible, assignment)
    twin, sight, normal = pose.copy(), moved(pose, middle), turned(pose, normal)
    (x, y, z), cosine = cross(normal, sight), dot(normal, sight)
    tangent = np.sqrt(x * x + y * y + z * z) / abs(cosine)
    if np.tan(MIRROR_TILT_RANGE[0]) < tangent < np.tan(MIRROR_TILT_RANGE[1]):
        change = (0.0, 0.0, 0.0, 2 * x / cosine, 2 * y / cosine, 2 * z / cosine)
        apply_increment(twin, middle, change)
    return twin


@kernel
def _fit_plane(visible: VisibleStates, assignment: Match) -> tuple[Triple, Triple]:
    """Return the matched states' centroid, and the direction in which they spread least."""
    first, second, weight = np.zeros(3), np.zeros((3, 3)), 1e-9
    for state in range(len(assignment.found)):
        found = float(min(assignment.found[state], assignment.expected[state]))
        weight += found
        for i in range(3):
            first[i] += found * visible.means[i, state]
            for j in range(3):
                second[i, j] += found * visible.means[i, state] * visible.means[j, state]
    for i in range(3):
        for j in range(3):
            ridge = (i == j) * 1e-6 * weight * visible.box.radius**2  # flat states have no inverse
            second[i, j] += ridge - first[i] * first[j] / weight
    invert(second)
    normal = (0.3, 0.5, 0.8)  # any start that is perpendicular to no usual face
    for _ in range(POWER_ITERATIONS):
        x, y, z = turned(second, normal)
        length = np.sqrt(x * x + y * y + z * z)
        normal = (x / length, y / length, z / length)
    return (first[0] / weight, first[1] / weight, first[2] / weight), normal
