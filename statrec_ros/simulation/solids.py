"""The cell's parts, polyhedra of 8 to 10 cm, and a depth-buffer renderer for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike

from statrec_ros.arrays import Flags, Floats, Image
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, from_rpy, inverse, transform

BOX_MARGIN = 0.004  # m on each side, as a user would leave

LIGHT = (0.45, 0.25, 0.86)  # towards the lamp, in the base frame
AMBIENT = 0.5  # share of the light that comes from all sides
SAMPLES = 4  # along each side of a pixel
TABLE_GRAY, TABLE_GRAIN, TEXEL = 62.0, 2.5, 0.002  # gray levels, gray levels, m
SHADOW_DEPTH, SHADOW_BLUR = 0.25, 3.0  # share of the light, px
LENS_BLUR, NOISE = 0.6, 1.2  # px, gray levels
DEPTH_NOISE, DEPTH_STEP = 0.002, 0.01  # m
HOLES, FLYING = 0.1, 0.5  # of all pixels, and of those at a step


@dataclass(frozen=True, eq=False)
class Solid:
    """Flat faces, each (N, 3) and counter-clockwise when seen from outside."""

    name: str
    faces: tuple[Floats, ...]
    albedo: float
    symmetry: int = 1

    @property
    def vertices(self) -> Floats:
        """The corners (N, 3) of the faces, each once."""
        return np.unique(np.concatenate(self.faces), axis=0)

    @property
    def part(self) -> Part:
        """What a user would say about this solid."""
        x, y, z = (np.ptp(self.vertices, axis=0) + 2 * BOX_MARGIN).round(6).tolist()
        return Part(self.name, (x, y, z), symmetry=self.symmetry)

    def resting(self, x: float, y: float, yaw: float = 0.0, roll: float = 0.0) -> Pose:
        """`base_from_object` when the solid lies on the table, which is the plane z = 0."""
        lowest = transform(from_rpy((0, 0, 0), roll, 0.0, yaw), self.vertices)[:, 2].min()
        return from_rpy((x, y, -float(lowest)), roll, 0.0, yaw)


def prism(outline_mm: ArrayLike, bottom_mm: float, top_mm: ArrayLike) -> list[Floats]:
    """The faces over a counter-clockwise outline. A height for each corner makes the top slope."""
    outline = np.asarray(outline_mm, float)
    low, high = (
        np.column_stack([outline, np.broadcast_to(z, len(outline))]) / 1000
        for z in (bottom_mm, top_mm)
    )
    sides = [np.array([low[i - 1], low[i], high[i], high[i - 1]]) for i in range(len(outline))]
    return [low[::-1], high, *sides]


def solid_of(name: str, faces: list[Floats], albedo: float, symmetry: int = 1) -> Solid:
    """The solid of these faces, moved to the middle of their box."""
    vertices = np.concatenate(faces)
    middle = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
    return Solid(name, tuple(face - middle for face in faces), albedo, symmetry)


def rectangle(left: float, near: float, right: float, far: float) -> list[tuple[float, float]]:
    """An outline."""
    return [(left, near), (right, near), (right, far), (left, far)]


ELBOW = solid_of(
    "elbow", prism([(0, 0), (90, 0), (90, 26), (32, 26), (32, 62), (0, 62)], 0, 30), albedo=0.9
)
RAMP = solid_of(
    "ramp",
    prism(rectangle(0, 0, 58, 50), 0, [10, 32, 32, 10]) + prism(rectangle(58, 0, 86, 32), 0, 46),
    albedo=0.8,
)
ANVIL = solid_of(
    "anvil",
    prism([(0, 0), (62, 0), (92, 24), (62, 48), (0, 48)], 0, 16)
    + prism(rectangle(10, 6, 36, 30), 16, 42),
    albedo=0.85,
)
CROSS = solid_of(
    "cross",
    prism(rectangle(-45, -13, 45, 13), 0, 32) + prism(rectangle(-14, -32, 14, 32), 0, 18),
    albedo=0.85,
    symmetry=2,
)

Placement = tuple[Solid, Pose]
"""A solid and its `base_from_object`."""


def render(
    camera: Camera,
    base_from_camera: Pose,
    placements: Sequence[Placement],
    seed: int = 0,
    light: tuple[float, float, float] = LIGHT,
    table: Floats | None = None,
) -> Image:
    """What a pinhole camera above the table sees. The solids must lie in front of it.

    `table` is its picture of the table without them, if that is not the plain one.
    """
    camera_from_base, lamp = inverse(base_from_camera), np.array(light) / np.linalg.norm(light)
    faces = [
        (transform(pose, face), solid.albedo) for solid, pose in placements for face in solid.faces
    ]
    image = _table(camera, camera_from_base) if table is None else table.astype(np.float32)
    image *= 1 - SHADOW_DEPTH * _shadow(camera, camera_from_base, [f for f, _ in faces], lamp)
    if faces:
        lit = [(transform(camera_from_base, f), albedo * _shade(f, lamp)) for f, albedo in faces]
        _draw(image, camera, lit)
    noise = np.random.default_rng(seed).standard_normal(image.shape, np.float32)
    exposed = cv2.GaussianBlur(image, (0, 0), LENS_BLUR) + NOISE * noise
    return np.asarray(exposed.round().clip(0, 255), np.uint8)


def render_depth(camera: Camera, base_from_camera: Pose, placements: Sequence[Placement]) -> Floats:
    """The exact depth at the centers of that camera's pixels, and NaN above the horizon."""
    x = (np.arange(camera.width) - camera.cx) / camera.fx
    y = (np.arange(camera.height) - camera.cy) / camera.fy
    table = -base_from_camera[2, :3] / base_from_camera[2, 3]
    nearness = table[0] * x + table[1] * y[:, None] + table[2]
    faces = [
        (transform(inverse(base_from_camera) @ pose, face), 0.0)
        for solid, pose in placements
        for face in solid.faces
    ]
    _rasterize(faces, x, y, np.empty_like(nearness), nearness)
    return (1 / np.where(nearness > 0, nearness, np.nan)).astype(np.float32)


def degraded(depth: Floats, seed: int, bias: float = 0.02) -> Floats:
    """Depth as a cheap sensor gives it: biased, noisy, with holes, and pixels that fly at steps."""
    rng, square = np.random.default_rng(seed), np.ones((3, 3), np.uint8)
    near, far = (extreme(np.nan_to_num(depth), square) for extreme in (cv2.erode, cv2.dilate))
    flying = (far - near > DEPTH_STEP) & (rng.random(depth.shape) < FLYING)
    mixed = np.where(flying, near + (far - near) * rng.random(depth.shape), depth)
    noisy = (1 + bias) * mixed + rng.normal(0, DEPTH_NOISE, depth.shape)
    return np.where(rng.random(depth.shape) < HOLES, np.nan, noisy).astype(np.float32)


@lru_cache(maxsize=1)
def _grain() -> Floats:
    noise = np.random.default_rng(0).standard_normal((512, 512), np.float32)
    grain = cv2.GaussianBlur(noise, (0, 0), sigmaX=9, sigmaY=3)
    return np.asarray(TABLE_GRAY + TABLE_GRAIN * grain / grain.std(), np.float32)


def _table(camera: Camera, camera_from_base: Pose) -> Floats:
    homography = camera.matrix @ camera_from_base[:3, [0, 1, 3]] @ np.diag([TEXEL, TEXEL, 1])
    size = (camera.width, camera.height)
    table = cv2.warpPerspective(_grain(), homography, size, borderMode=cv2.BORDER_REFLECT)
    return np.asarray(table, np.float32)


def _shadow(camera: Camera, camera_from_base: Pose, faces: list[Floats], lamp: Floats) -> Floats:
    """How much of each table pixel is in shadow, from 0 to 1."""
    shadow = np.zeros((camera.height, camera.width), np.float32)
    for face in faces:
        on_table = face - face[:, 2:] * lamp / lamp[2]
        pixels = camera.project(transform(camera_from_base, on_table))
        cv2.fillPoly(shadow, [pixels.round().astype(np.int32)], (1.0,))
    return np.asarray(cv2.GaussianBlur(shadow, (0, 0), SHADOW_BLUR), np.float32)


def _normal(face: Floats) -> Floats:
    area = np.cross(face, np.roll(face, -1, axis=0)).sum(axis=0)
    return area / np.linalg.norm(area)


def _shade(face: Floats, lamp: Floats) -> float:
    """Lambert's law, with light that wraps round so that faces turned from the lamp differ too."""
    return float(255 * (AMBIENT + (1 - AMBIENT) * (1 + _normal(face) @ lamp) ** 2 / 4))


def _draw(image: Floats, camera: Camera, faces: list[tuple[Floats, float]]) -> None:
    """Paint faces, given in the camera's frame with their gray levels, over `image`."""
    pixels, size = camera.project(np.concatenate([f for f, _ in faces])), image.shape[::-1]
    left, top = np.floor(pixels.min(axis=0)).clip(0, size).astype(int)
    right, bottom = np.ceil(pixels.max(axis=0) + 1).clip(0, size).astype(int)
    window = image[top:bottom, left:right]
    if not window.size:
        return
    fine = window.repeat(SAMPLES, axis=0).repeat(SAMPLES, axis=1)
    # The rays through the samples are (x, y, 1).
    x = (left + (np.arange(fine.shape[1]) + 0.5) / SAMPLES - 0.5 - camera.cx) / camera.fx
    y = (top + (np.arange(fine.shape[0]) + 0.5) / SAMPLES - 0.5 - camera.cy) / camera.fy
    _rasterize(faces, x, y, fine, np.zeros_like(fine))
    window[:] = cv2.resize(fine, window.shape[::-1], interpolation=cv2.INTER_AREA)


def _rasterize(
    faces: list[tuple[Floats, float]], x: Floats, y: Floats, grays: Floats, inverse_depth: Floats
) -> None:
    """Keep the nearest face along each of the rays (x, y, 1)."""
    for face, plane, gray in _facing_the_camera(faces):
        outline = face[:, :2] / face[:, 2:]
        columns, rows = (
            slice(*np.searchsorted(samples, [side.min(), side.max()]))
            for samples, side in zip((x, y), outline.T, strict=True)
        )
        nearness = plane[0] * x[columns] + plane[1] * y[rows, None] + plane[2]
        seen = _inside(outline, x[columns], y[rows]) & (nearness > inverse_depth[rows, columns])
        np.copyto(inverse_depth[rows, columns], nearness, where=seen)
        grays[rows, columns][seen] = gray


def _facing_the_camera(faces: list[tuple[Floats, float]]) -> Iterator[tuple[Floats, Floats, float]]:
    """The faces that show their outside, each with the p for which p . point = 1 on its plane."""
    for face, gray in faces:
        normal = _normal(face)
        if (offset := normal @ face[0]) < 0:
            yield face, normal / offset, gray


def _inside(outline: Floats, x: Floats, y: Floats) -> Flags:
    """The even-odd rule on a grid. OpenCV's polygons are half a sample too large."""
    inside = np.zeros((len(y), len(x)), bool)
    for (x0, y0), (x1, y1) in zip(outline, np.roll(outline, 1, axis=0), strict=True):
        rows = (y >= y0) != (y >= y1)
        inside[rows] ^= x < x0 + (y[rows, None] - y0) / (y1 - y0) * (x1 - x0)
    return inside
