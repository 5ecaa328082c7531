"""Where a part's colors lie on its surface. They tell apart the poses that share an outline.

Only chroma counts, less the tint that is common to the whole part, so the light may change.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from statrec_ros.appearance.posed import render_hull
from statrec_ros.arrays import Floats, Image
from statrec_ros.features.pyramid import LOG_LEVELS
from statrec_ros.geometry.camera import Camera, Intrinsics
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part, direction_to_camera
from statrec_ros.geometry.poses import Pose, transform
from statrec_ros.geometry.vectors import dot, project_pinhole, transform_point, unit_vectors
from statrec_ros.jit.decorators import inline_kernel, kernel
from statrec_ros.jit.fast_math import clamped_index

POINTS = 800  # of the hull that are tried
VISIBLE = 0.04  # box diagonals behind the hull's front, up to which a point shows
MIN_VIEWS = 3
FACING = 0.6  # cosine to the directions that a point was seen from, from which it is compared
NOISE = 0.1  # in the logarithms of red and of blue over green; the least spread of a point
DISTINCT = 0.3  # likewise, by which two colors differ in any light
MIN_SATURATION = 0.45  # of a paint's, that is left of it in shade or in a sheen
MIN_PATTERN = 0.04  # of the points have to differ from the usual color, or the part has just one
MAX_CHANGED = 0.15  # of the points may change their color under a symmetry
PATCHES = 25.0  # independent ones in a view of the part


@dataclass(frozen=True, eq=False)
class SurfaceColors:
    """Points on the hull, each with its chroma."""

    points: Floats  # (N, 3)
    normals: Floats  # (N, 3) the mean direction from which each was seen
    chromas: Floats  # (N, 2) the logarithms of red and of blue over green
    sigmas: Floats  # (N,) of those, over the views

    def __post_init__(self) -> None:
        count = len(self.sigmas)
        shapes = [each.shape for each in (self.points, self.normals, self.chromas, self.sigmas)]
        if shapes != [(count, 3), (count, 3), (count, 2), (count,)] or not self.sigmas.min() > 0:
            raise ValueError(f"the surface's colors have the shapes {shapes}")

    def log_ratio(self, image: Image, camera: Camera, camera_from_object: Pose) -> float:
        """Return how much likelier the image's colors are in this layout than in a shuffled one."""
        if image.ndim == 2:
            return 0.0
        layout = self.points, self.normals, self.chromas, self.sigmas
        return _log_ratio(*layout, image, camera.intrinsics, camera_from_object)

    def asymmetry(self, moves: Floats) -> float:
        """Return how many points change color under poses (N, 4, 4); from 1 on, too many."""
        tree, worst = scipy.spatial.cKDTree(self.points), 0.0
        reach = 2 * np.median(tree.query(self.points, 2)[0][:, 1])
        for move in moves:
            distances, nearest = tree.query(transform(move, self.points))
            gaps = _paint_gaps(self.chromas, self.chromas[nearest])
            changed = gaps > np.maximum(DISTINCT, 2 * np.hypot(self.sigmas, self.sigmas[nearest]))
            worst = max(
                worst, changed[distances < reach].sum() / max(np.sum(distances < reach), 50)
            )
        return worst / MAX_CHANGED


@kernel
def _log_ratio(
    points: Floats, normals: Floats, chromas: Floats, sigmas: Floats,
    image: Image, camera: Intrinsics, pose: Pose,
) -> float:  # fmt: skip
    shown, seen = np.empty(len(points), np.int32), np.empty(len(points), np.complex128)
    sight, count, tint = direction_to_camera(pose, points[0]), 0, 0j
    for k in range(len(points)):
        if dot(normals[k], sight) > FACING:
            x, y = project_pinhole(camera, transform_point(pose, points[k]))
            shown[count], seen[count] = k, _chroma_at(image, x, y)
            tint += seen[count] - complex(chromas[k, 0], chromas[k, 1])
            count += 1
    total = 0.0
    for i in range(count):
        k = shown[i]
        expected = complex(chromas[k, 0], chromas[k, 1]) + tint / count
        own, other = seen[i] - expected, seen[count - 1 - i] - expected  # the order is random
        spread = sigmas[k] ** 2
        total += math.log(
            (spread + other.real**2 + other.imag**2) / (spread + own.real**2 + own.imag**2)
        )
    return PATCHES * total / count if count >= PATCHES else 0.0


def learn_surface_colors(
    views: Sequence[View], surface: Floats, part: Part
) -> SurfaceColors | None:
    """Return the colors of the hull's `surface` in centered views, unless it has but one."""
    points = np.random.default_rng(0).permutation(surface)[:POINTS].astype(float)
    chromas, directions = np.full((len(views), len(points), 2), np.nan), np.zeros(points.shape)
    for index, view in enumerate(views):
        pose, depth = (
            view.camera_from_object,
            render_hull(surface, view.camera, view.camera_from_object)[1],
        )
        placed = transform(pose, points)
        pixels = view.camera.project(placed)
        x, y = pixels.round().astype(int).clip(0, len(depth) - 1).T
        shown = placed[:, 2] < depth[y, x] + VISIBLE * part.diameter
        chromas[index, shown] = _chromas_at(view.image, pixels[shown])
        directions[shown] += part.direction_to_camera(pose)
    known = np.isfinite(chromas[..., 0]).sum(axis=0) >= MIN_VIEWS
    usual = np.nanmedian(chromas[:, known], axis=0)
    spreads = np.nanmedian(np.linalg.norm(chromas[:, known] - usual, axis=2), axis=0)
    odd = _paint_gaps(usual, np.median(usual, axis=0)[None]) > np.maximum(DISTINCT, 2 * spreads)
    if odd.sum() <= MIN_PATTERN * len(odd):
        return None
    return SurfaceColors(points[known], unit_vectors(directions[known]), usual, NOISE + spreads)


def _paint_gaps(first: Floats, second: Floats) -> Floats:
    """The distances (N,) between chromas (N, 2), once the stronger has faded towards the other."""
    squares = [np.square(each).sum(axis=1, keepdims=True) + 1e-9 for each in (first, second)]
    strong, weak = (
        np.where(squares[0] > squares[1], *pair) for pair in ((first, second), (second, first))
    )
    fading = np.sum(strong * weak, axis=1, keepdims=True) / np.maximum(*squares)
    return np.asarray(np.linalg.norm(fading.clip(MIN_SATURATION) * strong - weak, axis=1))


@kernel
def _chromas_at(image: Image, pixels: Floats) -> Floats:
    chromas = np.empty((len(pixels), 2))
    for k in range(len(pixels)):
        chroma = _chroma_at(image, pixels[k, 0], pixels[k, 1])
        chromas[k, 0], chromas[k, 1] = chroma.real, chroma.imag
    return chromas


@inline_kernel
def _chroma_at(image: Image, x: float, y: float) -> complex:
    """The logarithms of red and of blue over green, at the nearest pixel."""
    pixel = image[clamped_index(y + 0.5, image.shape[0]), clamped_index(x + 0.5, image.shape[1])]
    green = LOG_LEVELS[pixel[1]]
    return complex(LOG_LEVELS[pixel[2]] - green, LOG_LEVELS[pixel[0]] - green)
