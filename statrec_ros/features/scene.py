"""Point features and their camera, laid out for the kernels that fit poses to them."""

from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.compiled import kernel
from statrec_ros.features.points import PointFeatures
from statrec_ros.geometry.camera import Camera, Intrinsics
from statrec_ros.lanes import WIDTH
from statrec_ros.quick import padded

X, Y, NORMAL_X, NORMAL_Y, WEIGHT, RARITY = range(6)
"""The rows of a packed `table`. The last is one over the feature's clutter."""


class Scene(NamedTuple):
    """Point features and their camera, packed for the kernels that fit poses to them."""

    features: PointFeatures
    table: Floats  # (6, > N + WIDTH) padded with 0, so that a SIMD load may start at any feature
    stretch_weights: Floats  # the summed weight of each contour segment
    intrinsics: Intrinsics


def scene_of(features: PointFeatures, camera: Camera) -> Scene:
    """Return the features of a pinhole camera's image, packed for SIMD kernels."""
    weights = np.bincount(features.stretches, features.weights, 1).astype(float, copy=False)
    return Scene(features, _packed_rows(features), weights, camera.intrinsics)


@kernel
def _packed_rows(features: PointFeatures) -> Floats:
    table = np.zeros((6, padded(len(features.weights)) + WIDTH), np.float32)
    for k in range(len(features.weights)):
        table[X, k], table[Y, k] = features.points[k, 0], features.points[k, 1]
        table[NORMAL_X, k], table[NORMAL_Y, k] = features.normals[k, 0], features.normals[k, 1]
        table[WEIGHT, k], table[RARITY, k] = features.weights[k], 1 / features.clutter[k]
    return table
