"""Poses of a model in an image, and their likelihood ratios."""

from dataclasses import dataclass, replace

import numpy as np

from statrec_ros.appearance.density import MixtureParameters
from statrec_ros.appearance.model import AppearanceModel, NodeGrid
from statrec_ros.appearance.observation import MAPS_PER_OCTAVE, Observation
from statrec_ros.appearance.rows import grid_log_ratios
from statrec_ros.arrays import Floats
from statrec_ros.geometry.camera import Camera

PIXEL, ANGLE, LOG_SCALE, DIRECTION = slice(0, 2), 2, 3, slice(4, 7)
"""The columns of a placement, which is a pose in the image: the pivot's pixel, the angle in the
image plane (clockwise as displayed), the logarithm of the scale, and the viewing direction."""


def rotations(angles: Floats) -> Floats:
    """Return the in-plane rotations R(phi_z), (B, 2, 2)."""
    cos, sin = np.cos(angles), np.sin(angles)
    return np.array([[cos, -sin], [sin, cos]]).transpose(2, 0, 1)


def shifted(placement: Floats, reach: float, steps: int) -> Floats:
    """Return copies of a placement on a lattice, `steps` each way to `reach` taught pixels."""
    shifts = np.linspace(-reach, reach, 2 * steps + 1) * np.exp(placement[LOG_SCALE])
    copies = np.tile(placement, (len(shifts) ** 2, 1))
    copies[:, PIXEL] += np.dstack(np.meshgrid(shifts, shifts)).reshape(-1, 2)
    return copies


def perspective_stretch(camera: Camera, pixels: Floats) -> Floats:
    """Return how perspective stretches (B, 2, 2) an object at these pixels, against facing it."""
    rays = (pixels - (camera.cx, camera.cy)) / (camera.fx, camera.fy)
    length = np.sqrt(1 + np.sum(rays**2, axis=1))[:, None, None]
    radial = rays[:, :, None] * rays[:, None, :] / (1 + length)
    return np.asarray(length * (np.eye(2) + radial) * [[1], [camera.fy / camera.fx]])


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A model's density on an image. Without a `camera`, the projection is orthographic."""

    model: AppearanceModel
    observation: Observation
    camera: Camera | None = None

    def linear_parts(self, placements: Floats) -> Floats:
        """Return the maps (B, 2, 2) from offsets in taught pixels to offsets in the image."""
        linear = np.exp(placements[:, LOG_SCALE, None, None]) * rotations(placements[:, ANGLE])
        if self.camera is None:
            return np.asarray(linear)
        return np.asarray(perspective_stretch(self.camera, placements[:, PIXEL]) @ linear)

    def __call__(self, grid: NodeGrid, placements: Floats, one_map: bool = False) -> Floats:
        """Return the objective (B,) at placements (B, 7).

        With `one_map`, all read the first one's feature map, which makes the objective smooth.
        """
        model, linear = self.model, grid.spacing * self.linear_parts(placements)
        corners = placements[:, PIXEL] + linear @ np.array(grid.corner) / grid.spacing
        _, distinct, views = np.unique(
            placements[:, DIRECTION] @ (1, np.e, np.pi), return_index=True, return_inverse=True
        )
        nodes = grid.nodes(model.basis(placements[distinct, DIRECTION]))
        mixture = MixtureParameters.of(model.background, model.options)
        levels = np.round(MAPS_PER_OCTAVE * np.log2(np.linalg.det(linear)) / 2)
        if one_map:
            levels[:] = levels[0]
        result = np.empty(len(placements))
        for level in set(levels):
            features = self.observation.at(2 ** (level / MAPS_PER_OCTAVE), model.options.multiscale)
            on = levels == level
            affines = np.dstack([linear[on], corners[on] - features.origin]) / features.pitch
            result[on] = grid_log_ratios(
                features.values, nodes, views[on], affines, model.line_weights, mixture
            )
        return result

    def log_ratios(self, placements: Floats) -> Floats:
        """Return log p(c | object) - log p(c | background) on the finest grid, for any options."""
        if not self.model.options.expectation:
            return self(self.model.grids[-1], placements)
        exact = replace(self.model, options=replace(self.model.options, expectation=False))
        return replace(self, model=exact).log_ratios(placements)
