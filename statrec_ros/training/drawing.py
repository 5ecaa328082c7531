"""A part as its CAD file has it, and pictures of it in which nothing is assumed of its finish."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image, Integers
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.depth_buffer import interpolate_corners, render_triangles
from statrec_ros.geometry.directions import fibonacci_sphere, look_at_rotations
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.mesh import Mesh
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, rigid
from statrec_ros.geometry.vectors import unit_vectors

DISTANCE = 4.0  # box diagonals from the camera, as in a usual cell
DIAMETER, SIDE = 250.0, 320  # px of the box's diagonal, which makes two octaves, and of the picture
SAMPLES = 2  # along each side of a pixel
CREASE = np.radians(25.0)  # between two triangles; a smaller angle stands for a curved face
LIGHTS = 2
AMBIENT, DIRECT = 0.3, 0.4  # of white, from all around and from each light
BACKDROP = 25.0  # gray level, below that of any lit face
LENS_BLUR, NOISE = 0.6, 1.0  # px, and gray levels
DEPTH_STEP = 0.005  # of the depth, within one pixel
SURFACE_POINTS = 30_000  # about one for each pixel of the appearance density
FACING_VIEWS = 40  # that tell a triangle's outer side


@dataclass(frozen=True, eq=False)
class Paint:
    """The colors of a mesh's T triangles, from 0 to 1 in BGR, which scale any texture."""

    colors: Floats  # (T, 3, 3) at each corner
    uvs: Floats  # (T, 3, 2) likewise, with v upwards
    layers: Integers  # (T,) indices into `textures`, or -1
    textures: Sequence[Image] = ()

    def subset(self, chosen: Integers) -> "Paint":
        """Return that of some of the triangles."""
        return Paint(self.colors[chosen], self.uvs[chosen], self.layers[chosen], self.textures)


@dataclass(frozen=True, eq=False)
class Drawing:
    """A class's mesh in meters, and any real views of each side, by a name for that side.

    The mesh need not be closed, and its triangles may face either way. The poses of a side's views
    refer to any frame in which the part rested meanwhile.
    """

    name: str
    mesh: Mesh
    paint: Paint | None = None
    later_sides: dict[str, Sequence[View]] = field(default_factory=dict)

    def renamed(self, name: str) -> "Drawing":
        """Return the same drawing for a class of this name."""
        return replace(self, name=name)


@dataclass(frozen=True, eq=False)
class Studio:
    """Renders a mesh in the box of its part, before a dark backdrop."""

    mesh: Mesh
    part: Part
    paint: Paint | None = None

    def view(self, direction: Floats, name: str, rng: np.random.Generator) -> View:
        """Return the picture and the depth from a direction (3,), in random light."""
        pose = self._pose(direction)
        owners, depth = self._render(pose)
        shown = owners >= 0
        normals = unit_vectors(self._on_pixels(self._normals, pose, owners)) @ pose[:3, :3].T
        normals *= -np.sign(normals[:, 2:])
        lights = unit_vectors(rng.normal((0, 0, -0.7), 1, (LIGHTS, 3)))
        shades = AMBIENT + DIRECT * (normals @ lights.T).clip(0).sum(axis=1, keepdims=True)
        colors = 255 * shades * (self._albedos(self.paint, pose, owners) if self.paint else 0.8)
        fine = np.full((*shown.shape, colors.shape[1]), BACKDROP, np.float32)
        fine[shown] = colors
        image = cv2.resize(fine, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        image = cv2.GaussianBlur(image, (0, 0), LENS_BLUR) + rng.normal(0, NOISE, image.shape)
        depth = np.minimum(_at_pixels(depth), (DISTANCE + 0.6) * self.part.diameter)
        pixels = image.round().clip(0, 255).astype(np.uint8)
        return View(pixels, _camera(1), pose, name, depth=depth.astype(np.float32))

    def outward(self) -> Mesh:
        """Return the mesh with each triangle facing the side from which it mostly shows."""
        votes, (vertices, triangles) = np.zeros(len(self.mesh.triangles)), self.mesh
        normals = self.mesh.normals
        for direction in fibonacci_sphere(FACING_VIEWS):
            owners = self._render(self._pose(direction))[0]
            pixels = np.bincount(owners[owners >= 0], minlength=len(votes))
            votes += pixels * (normals @ direction)
        return Mesh(vertices, np.where(votes[:, None] < 0, triangles[:, ::-1], triangles))

    @cached_property
    def points(self) -> Floats:
        """Points (N, 3) all over the mesh."""
        return self.mesh.sampled(SURFACE_POINTS).points

    @cached_property
    def _normals(self) -> Floats:
        return self.mesh.corner_normals(CREASE)

    def _pose(self, direction: Floats) -> Pose:
        rotation = look_at_rotations(direction[None])[0]
        return rigid(rotation, (0, 0, DISTANCE * self.part.diameter) - rotation @ self.part.center)

    def _render(self, pose: Pose) -> tuple[Integers, Floats]:
        return render_triangles(*self.mesh, pose, _camera(SAMPLES).intrinsics, SAMPLES * SIDE)

    def _on_pixels(self, values: Floats, pose: Pose, owners: Integers) -> Floats:
        return interpolate_corners(*self.mesh, pose, _camera(SAMPLES).intrinsics, owners, values)

    def _albedos(self, paint: Paint, pose: Pose, owners: Integers) -> Floats:
        colors, layers = (
            self._on_pixels(paint.colors, pose, owners),
            paint.layers[owners[owners >= 0]],
        )
        uvs = self._on_pixels(paint.uvs, pose, owners) * (1, -1) % 1
        for layer, texture in enumerate(paint.textures):
            x, y = (uvs[layers == layer] * (np.array(texture.shape[1::-1]) - 0.5)).astype(int).T
            colors[layers == layer] *= texture[y, x] / 255
        return 0.3 + 0.7 * colors  # black paint still shows its shape


def _at_pixels(depth: Floats) -> Floats:
    """The mean of each pixel's samples, which would be no surface's depth across a step."""
    samples = np.sort(
        np.array([depth[i::SAMPLES, j::SAMPLES] for i, j in np.ndindex(SAMPLES, SAMPLES)]), axis=0
    )
    is_step = samples[-1] > (1 + DEPTH_STEP) * samples[0]
    return np.where(is_step, samples[len(samples) // 2], samples.mean(axis=0))


def _camera(samples: int) -> Camera:
    side, focal = samples * SIDE, samples * DISTANCE * DIAMETER
    return Camera(side, side, focal, focal, (side - 1) / 2, (side - 1) / 2)
