"""How much a fit's features say about its pose."""

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.compiled import kernel
from statrec_ros.geometry.vectors import cross, moved
from statrec_ros.points.assignment import Body, Match, Scene, pixel_gradient


@kernel
def information(scene: Scene, body: Body, pose: Floats, match: Match) -> Floats:
    """The Fisher information (6, 6) of the edge points, taken as independent.

    Q's curvature would overstate it. Where a near and a far edge fall together, as the top and the
    foot of a wall do from above, Q counts both, and seems to know the tilt. The image shows one
    edge, so each point here moves as the mean of the states that share it.
    """
    features, centre = scene.features, moved(pose, body.centre)
    used = np.unique(match.pairs[:, 1])
    rows, shares, precisions = np.zeros((len(used), 6)), np.zeros(len(used)), np.zeros(len(used))
    for p in range(len(match.shares)):
        state, k = match.pairs[p, 0], match.pairs[p, 1]
        i, point = np.searchsorted(used, k), moved(pose, body.states.means[state])
        slope = pixel_gradient(scene, match, state, 0, point)
        turn = cross((point[0] - centre[0], point[1] - centre[1], point[2] - centre[2]), slope)
        sign = (
            match.normals[state, 0] * features.normals[k, 0]
            + match.normals[state, 1] * features.normals[k, 1]
        )
        for axis, value in enumerate(slope + turn):
            rows[i, axis] += match.shares[p] * sign * value
        shares[i] += match.shares[p]
        precisions[i] += match.shares[p] * features.weights[k] / match.variances[state, 0]
    rows *= (np.sqrt(precisions) / shares).reshape(-1, 1)
    return rows.T @ rows
