"""A pose's mirror image in depth, which looks alike if the matched states are nearly flat."""

import numpy as np

from statrec_ros.compiled import kernel
from statrec_ros.geometry.poses import Pose
from statrec_ros.geometry.vectors import Triple, cross, dot, moved, turned
from statrec_ros.points.density import invert
from statrec_ros.points.pose.assignment import Match
from statrec_ros.points.pose.body import Body
from statrec_ros.points.pose.gauss_newton import move

TILTS = np.radians([1.0, 30.0])  # a twin of less is the pose itself, and of more looks different
ITERATIONS = 12  # of the inverse power method; states that it leaves in doubt are not flat


@kernel
def mirrored(body: Body, pose: Pose, match: Match) -> Pose:
    """`pose` again if the states' plane is tilted too little or too much to have a twin."""
    middle, normal = _plane(body, match)
    twin, sight, normal = pose.copy(), moved(pose, middle), turned(pose, normal)
    (x, y, z), cosine = cross(normal, sight), dot(normal, sight)
    if np.tan(TILTS[0]) < np.sqrt(x * x + y * y + z * z) / abs(cosine) < np.tan(TILTS[1]):
        move(twin, middle, (0.0, 0.0, 0.0, 2 * x / cosine, 2 * y / cosine, 2 * z / cosine))
    return twin


@kernel
def _plane(body: Body, match: Match) -> tuple[Triple, Triple]:
    """The matched states' centroid, and the direction in which they spread least."""
    first, second, weight = np.zeros(3), np.zeros((3, 3)), 1e-9
    for state in range(len(match.found)):
        found = float(min(match.found[state], match.expected[state]))
        weight += found
        for i in range(3):
            first[i] += found * body.means[i, state]
            for j in range(3):
                second[i, j] += found * body.means[i, state] * body.means[j, state]
    for i in range(3):
        for j in range(3):
            ridge = (i == j) * 1e-6 * weight * body.box.radius**2  # flat states have no inverse
            second[i, j] += ridge - first[i] * first[j] / weight
    invert(second)
    normal = (0.3, 0.5, 0.8)  # any start that is square to no usual face
    for _ in range(ITERATIONS):
        x, y, z = turned(second, normal)
        length = np.sqrt(x * x + y * y + z * z)
        normal = (x / length, y / length, z / length)
    return (first[0] / weight, first[1] / weight, first[2] / weight), normal
