"""What hides a part from the camera, and what lies on top of it, by one z-buffer for each."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.depth_buffer import NEAR_PLANE, Bounds, DepthPatch, render_depths
from statrec_ros.geometry.frames import UNCALIBRATED
from statrec_ros.geometry.mesh import Mesh
from statrec_ros.geometry.poses import Pose, rigid, transform
from statrec_ros.geometry.vectors import rotation_to_z
from statrec_ros.model import Model

CELLS = 48  # across the smallest part's diagonal
MAX_CELLS = 1500  # across a buffer
FAR_ABOVE = 100.0  # m, from where the view is as good as orthographic


class Body(NamedTuple):
    """A part at its pose, `camera_from_object`."""

    model: Model
    pose: Pose

    @property
    def center(self) -> Floats:
        """The center (3,) of its box."""
        return transform(self.pose, np.array(self.model.part.center))


class Visibility(NamedTuple):
    """For each of N parts, fractions (N,) of its silhouette."""

    in_image: Floats
    visible: Floats  # in the image, and behind nothing


def visibility(bodies: Sequence[Body], camera: Camera, walls: Mesh | None = None) -> Visibility:
    """Return how much of each part the undistorted image shows, beside the others and any walls."""
    diagonal = min(b.model.part.diameter / max(b.center[2], NEAR_PLANE) for b in bodies) * camera.fx
    cell = max(diagonal / CELLS, max(camera.width, camera.height) / MAX_CELLS)
    columns, rows = math.ceil(camera.width / cell), math.ceil(camera.height / cell)
    return _visibility(bodies, camera.pinhole.resized(columns, rows), 0.0, walls)


def covered_fractions(bodies: Sequence[Body], up: Floats) -> Floats:
    """Return how much of each part (N,) lies under others, as seen from the direction `up`.

    Only another's middle above its top counts. So neighbors that lie side by side never cover each
    other, even if their surfaces or their poses overlap a little.
    """
    if len(bodies) < 2:
        return np.zeros(len(bodies))
    above_from_camera = rigid(rotation_to_z(-up))
    centers = transform(above_from_camera, np.array([body.center for body in bodies]))
    diameters = [body.model.part.diameter for body in bodies]
    above_from_camera[:3, 3] = (0, 0, FAR_ABOVE) - (centers.min(axis=0) + centers.max(axis=0)) / 2
    extent = np.ptp(centers[:, :2], axis=0) + 1.1 * max(diameters)
    cell = max(min(diameters) / CELLS, extent.max() / MAX_CELLS)
    (columns, rows), focal = np.ceil(extent / cell).astype(int).tolist(), FAR_ABOVE / cell
    camera = Camera(columns, rows, focal, focal, columns / 2, rows / 2)
    seen = _visibility([Body(b.model, above_from_camera @ b.pose) for b in bodies], camera, 0.5)
    return seen.in_image - seen.visible


def _visibility(
    bodies: Sequence[Body], camera: Camera, inset: float, walls: Mesh | None = None
) -> Visibility:
    """A part hides what lies behind this share of its thickness. One on its own is not drawn."""
    size, fractions = (camera.width, camera.height), np.ones((2, len(bodies)))
    low, high = _bounds(bodies, camera)
    overlaps = ((low[:, None] < high) & (low < high[:, None])).all(axis=2).sum(axis=1) > 1
    drawn = np.flatnonzero(overlaps | ((low < 0) | (high > size)).any(axis=1) | bool(walls))
    if not drawn.size:
        return Visibility(*fractions)
    if walls:
        buffer = _render(walls, np.eye(4), camera, (0, 0, *size)).near
    else:
        buffer = np.full(size[::-1], np.inf)
    patches = {}
    for index in drawn.tolist():
        (model, pose), bounds = bodies[index], (*low[index].tolist(), *high[index].tolist())
        patches[index] = patch = _render(model.surface, pose, camera, bounds)
        shared, near, far = _overlap(buffer, patch)
        np.minimum(shared, (1 - inset) * near + inset * far if inset else near, out=shared)
    for index, patch in patches.items():
        shared, near, _ = _overlap(buffer, patch)
        own, whole = near < np.inf, np.count_nonzero(patch.near < np.inf) or 1
        fractions[:, index] = np.count_nonzero(own), np.count_nonzero(own & (near <= shared))
        fractions[:, index] /= whole
    return Visibility(*fractions)


def load_kernels() -> None:
    """Load or compile what the first crowded frame would have to wait for."""
    rotation_to_z(np.ones(3))
    nothing = Mesh(np.empty((0, 3)), np.empty((0, 3), int))
    _render(nothing, np.eye(4), UNCALIBRATED, (0, 0, 1, 1))


def _render(mesh: Mesh, pose: Pose, camera: Camera, bounds: Bounds) -> DepthPatch:
    """The kernel would be compiled anew for arrays in another order."""
    vertices, triangles = np.ascontiguousarray(mesh.vertices), np.ascontiguousarray(mesh.triangles)
    return render_depths(vertices, triangles, pose, camera.intrinsics, bounds)


def _bounds(bodies: Sequence[Body], camera: Camera) -> tuple[Floats, Floats]:
    """The first pixel (N, 2) of each box, and the one after its last; up to an image outside."""
    rays = np.array([transform(pose, model.part.corners) for model, pose in bodies])
    pixels = rays[..., :2] / np.maximum(rays[..., 2:], NEAR_PLANE) * (camera.fx, camera.fy)
    size = np.array([camera.width, camera.height])
    pixels = np.ceil(np.clip(pixels + np.array([camera.cx, camera.cy]), -size, 2 * size))
    return pixels.min(axis=1).astype(int), pixels.max(axis=1).astype(int)


def _overlap(buffer: Floats, patch: DepthPatch) -> tuple[Floats, Floats, Floats]:
    """Views of the buffer and of the patch's two depths, on the pixels that they share."""
    left, top, near, far = patch
    row, column = max(-top, 0), max(-left, 0)
    rows, columns = near[row:, column:].shape
    shared = buffer[top + row :, left + column :][:rows, :columns]
    window = slice(row, row + shared.shape[0]), slice(column, column + shared.shape[1])
    return shared, near[window], far[window]
