"""Groups of edge points that may each hold one part, as a virtual camera sees them."""

from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.arrays import Flags, Floats, Integers
from statrec_ros.features.points import CELL, PointFeatures
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.vectors import unit
from statrec_ros.geometry.virtual_camera import facing

LEAST_EDGE = 60.0  # px of contour in a region
SLICES = 20  # along a region's long axis
WAIST = 0.7  # of the width on either side
FULL_SLOPE = 3.0  # times the faintest; fainter edges are often a shadow's, and count less


@dataclass(frozen=True, eq=False)
class Region:
    """Edge points in the normalised image plane of a camera that looks at their middle."""

    virtual_from_real: Floats  # (3, 3)
    points: Floats  # (N, 2)
    normals: Floats  # (N, 2)
    weights: Floats  # (N,)


def connected(features: PointFeatures, free: Flags) -> list[Integers]:
    """The groups of free edge points that touch, longest contour first."""
    chosen = np.flatnonzero(free & features.is_edge)
    columns, rows = (features.points[chosen] / CELL).astype(int).T
    occupied = np.zeros(features.starts.shape, np.uint8)
    occupied[rows, columns] = 1
    labels = cv2.connectedComponents(cv2.dilate(occupied, np.ones((2, 2), np.uint8)))[1][
        rows, columns
    ]
    lengths = np.bincount(labels, features.weights[chosen])
    ranked = np.argsort(-lengths, kind="stable")[: np.sum(lengths > LEAST_EDGE)]
    return [chosen[labels == label] for label in ranked]


def parted(features: PointFeatures, members: Integers) -> list[Integers]:
    """A group cut at its waist, as between two parts that touch; nothing if it has none."""
    points = features.points[members] - features.points[members].mean(axis=0)
    across, along = (points @ np.linalg.eigh(points.T @ points)[1]).T
    slices = ((along - along.min()) * (SLICES - 1e-6) / np.ptp(along)).astype(int)
    widths = np.array([np.ptp(across[slices == i]) if i in slices else 0 for i in range(SLICES)])
    bellies = np.minimum(np.maximum.accumulate(widths), np.maximum.accumulate(widths[::-1])[::-1])
    waist = int(np.argmax(bellies - widths))
    if widths[waist] >= WAIST * bellies[waist]:
        return []
    return [members[slices < waist], members[slices > waist]]


def region_of(features: PointFeatures, members: Integers, camera: Camera) -> Region:
    """Turn the camera towards these features. Their normals hardly change by that."""
    pixels = np.column_stack([features.points[members], np.ones(len(members))])
    rays = pixels @ np.linalg.inv(camera.matrix).T
    turn = facing(rays.mean(axis=0))
    rays = rays @ turn.T
    weights = features.weights[members] * np.minimum(features.slopes[members] / FULL_SLOPE, 1)
    return Region(turn, rays[:, :2] / rays[:, 2:], unit(features.normals[members]), weights)
