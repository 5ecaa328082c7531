"""The outlines and creases that a camera sees of a rendered part's mesh."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.depth_buffer import render_depths
from statrec_ros.geometry.mesh import Mesh
from statrec_ros.geometry.poses import Pose, inverse, transform

CREASE = np.cos(np.radians(25.0))  # up to which the renderer shades faces as one
PITCH = 0.5  # px between points
TOLERANCE = 0.0005  # m behind the z-buffer, up to which a point shows


class TrueEdges(NamedTuple):
    """Points (N, 2) in pixels with their normals (N, 2), and how much of each pixel is a part's."""

    points: Floats
    normals: Floats
    mask: Floats


def read_stl(path: Path) -> Mesh:
    """Return a binary file's mesh in meters, given millimeters."""
    facets = np.fromfile(path, [("vectors", "<f4", (4, 3)), ("attributes", "<u2")], offset=84)
    corners = facets["vectors"][:, 1:].reshape(-1, 3)
    vertices, indices = np.unique(corners, axis=0, return_inverse=True)
    return Mesh(vertices.astype(float) / 1000, indices.reshape(-1, 3))


def true_edges(mesh: Mesh, poses: Sequence[Pose], camera: Camera) -> TrueEdges:
    """Return those of the mesh at each `camera_from_mesh`, by a z-buffer of twice the size."""
    doubled = 2 * camera.fx, 2 * camera.fy, 2 * camera.cx + 0.5, 2 * camera.cy + 0.5
    size = 2 * camera.width, 2 * camera.height
    depths = np.min([render_depths(*mesh, pose, doubled, (0, 0, *size)).near for pose in poses], 0)
    sides = _sides(mesh)
    points, normals = map(
        np.vstack, zip(*(_sampled(mesh, *sides, pose, camera) for pose in poses), strict=True)
    )
    pixels = camera.project(points)
    x, y = (2 * pixels + 1).astype(int).clip(0, np.subtract(size, 1)).T
    shown = points[:, 2] < cv2.dilate(depths, np.ones((3, 3)))[y, x] + TOLERANCE
    mask = cv2.resize(np.float32(depths < np.inf), None, None, 0.5, 0.5, cv2.INTER_AREA)
    return TrueEdges(pixels[shown], normals[shown], mask)


def _sides(mesh: Mesh) -> tuple[Integers, Floats]:
    """The vertices (E, 2) of the triangles' shared sides, and both triangles' normals (2, E, 3)."""
    ends = np.sort(mesh.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2))
    order = np.lexsort(ends.T)
    shared = np.flatnonzero((ends[order[1:]] == ends[order[:-1]]).all(axis=1))
    return ends[order[shared]], mesh.normals[order[[shared, shared + 1]] // 3]


def _sampled(
    mesh: Mesh, ends: Integers, faces: Floats, pose: Pose, camera: Camera
) -> tuple[Floats, Floats]:
    """Points (N, 3) in the camera's frame, hidden or not, and their normals (N, 2) in the image."""
    front = np.sum(faces * (inverse(pose)[:3, 3] - mesh.vertices[ends[:, 0]]), axis=2) > 0
    creased = front[0] & (np.sum(faces[0] * faces[1], axis=1) < CREASE)
    first, last = transform(pose, mesh.vertices)[ends[creased | (front[0] != front[1])].T]
    along = camera.project(last) - camera.project(first)
    lengths = np.linalg.norm(along, axis=1, keepdims=True) + 1e-9
    places = np.arange(0, lengths.sum() - PITCH, PITCH)
    side = np.searchsorted(totals := np.cumsum(lengths), places)
    shares = (totals[side] - places)[:, None] / lengths[side]
    normals = (along / lengths)[side, ::-1] * [1, -1]
    return shares * first[side] + (1 - shares) * last[side], normals
