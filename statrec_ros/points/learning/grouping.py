"""Which states hang together as one structure."""

import numpy as np
import scipy

from statrec_ros.arrays import Floats, Integers
from statrec_ros.points.states import SPACING

LINK = 1.6 * SPACING  # px; states this close belong to one structure
LEAST_GROUP = 5  # states; fewer are outliers, which would stretch a footprint or a box


def groups_of(points: Floats) -> Integers:
    """Return a label for each point (N, D) in px, by single-linkage clustering."""
    first, second = scipy.spatial.cKDTree(points).query_pairs(LINK, output_type="ndarray").T
    graph = scipy.sparse.coo_array(
        (np.ones(len(first)), (first, second)), (len(points), len(points))
    )
    return np.asarray(scipy.sparse.csgraph.connected_components(graph, directed=False)[1])
