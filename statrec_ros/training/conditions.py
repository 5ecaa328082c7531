"""Taught views as a cell might show them: in other light, and on other tables."""

from dataclasses import replace

import cv2
import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.features.wavelets import pixel_grid
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.mesh import Mesh
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import transform

WINDOW = 0.9  # box diagonals from its center; the search wants some background
RIM = 1.0  # px beyond the surface, whose outline is inexact
FADE = 14.0  # px over which the taught table then fades out; a quicker fade would be an edge
TABLE_GRAYS = (50.0, 200.0)
TABLE_TINT = 0.2  # standard deviation of a channel's log gain
GRAIN = 0.03  # of the table's brightness
CLUTTER = 40  # shapes
CLUTTER_SIDES = (0.02, 0.5)  # box diagonals
LENS_BLUR = 0.7  # px

# The most that the light changes, as logs of factors:
GAMMA, EXPOSURE, TINT = 0.3, 0.4, 0.08
SHADING = 0.5  # across the box's diagonal
NOISE = 2.0  # gray levels


def in_other_conditions(
    view: View, part: Part, surface: Mesh, cluttered: bool, rng: np.random.Generator
) -> View:
    """Return a window around the part, in random light and on a plain or cluttered table."""
    center = transform(view.camera_from_object, np.array(part.center))
    window = view.camera.window_around([(center.tolist(), WINDOW * part.diameter)])
    camera, diameter = (
        view.camera.pinhole.cropped(window),
        view.camera.fx * part.diameter / center[2],
    )
    image = np.atleast_3d(view.camera.undistort(view.image)[window]).astype(np.float32)
    alpha = _coverage(surface, replace(view, camera=camera))[..., None]
    image = alpha * image + (1 - alpha) * _table(image.shape, diameter, cluttered, rng)
    image = _relit(image, diameter, rng).round().clip(0, 255).astype(np.uint8)
    return View(
        image if view.image.ndim == 3 else image[..., 0], camera, view.camera_from_object, view.name
    )


def _coverage(surface: Mesh, view: View) -> Floats:
    """1 within the surface's convex outline, which spans its false dents, and 0 well outside."""
    pixels = view.camera.project(transform(view.camera_from_object, surface.vertices))
    outside = np.ones((view.camera.height, view.camera.width), np.uint8)
    cv2.fillConvexPoly(outside, cv2.convexHull(pixels.round().astype(np.int32)), (0,))
    beyond = (cv2.distanceTransform(outside, cv2.DIST_L2, 3) - RIM) / FADE
    return np.asarray(0.5 + 0.5 * np.cos(np.pi * beyond.clip(0, 1)))


def _table(
    shape: tuple[int, ...], diameter: float, cluttered: bool, rng: np.random.Generator
) -> Floats:
    def color() -> list[float]:
        return list(rng.uniform(*TABLE_GRAYS) * np.exp(rng.normal(0, TABLE_TINT, shape[2])))

    table = np.full(shape, color(), np.uint8)
    for index in range(CLUTTER * cluttered):
        middle, sides = rng.uniform(0, shape[1::-1]), diameter * rng.uniform(*CLUTTER_SIDES, 2)
        box = middle.tolist(), sides.tolist(), rng.uniform(0, 180)
        if index % 2:
            cv2.ellipse(table, box, color(), cv2.FILLED, cv2.LINE_AA)
        else:
            cv2.fillConvexPoly(table, cv2.boxPoints(box).astype(np.int32), color(), cv2.LINE_AA)
    grain = 1 + GRAIN * rng.standard_normal((*shape[:2], 1))
    return np.asarray(cv2.GaussianBlur(table * grain, (0, 0), LENS_BLUR), float).reshape(shape)


def _relit(image: Floats, diameter: float, rng: np.random.Generator) -> Floats:
    gamma, exposure = np.exp(rng.uniform(-1, 1, 2) * (GAMMA, EXPOSURE))
    tint, azimuth = rng.uniform(-TINT, TINT, image.shape[2]), rng.uniform(0, 2 * np.pi)
    ramp = pixel_grid(image.shape[:2]) @ [np.cos(azimuth), np.sin(azimuth)] / diameter
    gain = exposure * np.exp(tint + SHADING * (ramp - ramp.mean())[..., None])
    return np.asarray(255 * gain * (image / 255) ** gamma + rng.normal(0, NOISE, image.shape))
