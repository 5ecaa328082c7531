"""Parts and scenes that are drawn at random, so that nothing has been tuned to them."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from benchmarks.data import trained
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.poses import Pose, inverse
from statrec_ros.io.models import load_model, save_model
from statrec_ros.simulation.cell import CAMERA, WORKPLACE, looking_at, teaching_poses
from statrec_ros.simulation.solids import (
    TABLE_GRAY,
    Placement,
    Solid,
    prism,
    rectangle,
    render,
    solid_of,
)

SIZES = {480: 640, 720: 1280, 1080: 1920, 1518: 2024, 1944: 2592}  # widths by height
FRAMES = 30
PITCH, TRAY_DISTANCES = 0.105, (1.45, 2.25)  # m
SHOWN = 5  # classes, of which a scene holds the first and one other


@cache
def solid(number: int) -> Solid:
    """A plate with five to seven corners, and a block with a sloping top on it."""
    rng = np.random.default_rng(number)
    turns = 2 * np.pi * (np.arange(count := 5 + number % 3) + rng.uniform(-0.3, 0.3, count)) / count
    outline = np.column_stack([np.cos(turns), np.sin(turns)]) * rng.uniform(28, 48, (count, 1))
    plate, (x, y) = rng.uniform(8, 22), rng.uniform(-18, -6, 2)
    block = rectangle(x, y, x + rng.uniform(14, 30), y + rng.uniform(12, 24))
    tops = plate + rng.uniform(8, 30, 2)[[0, 1, 1, 0]]
    return solid_of(f"part{number}", prism(outline, 0, plate) + prism(block, plate, tops), 0.85)


@dataclass(frozen=True)
class Cell:
    """The cell with images of this height. All heights show the same view. Files go into `out`."""

    out: Path
    height: int = 480

    @property
    def camera(self) -> Camera:
        """It has the usual camera's vertical field of view."""
        width, focal = SIZES[self.height], CAMERA.fy * self.height / CAMERA.height
        return Camera(width, self.height, focal, focal, (width - 1) / 2, (self.height - 1) / 2)

    def teaching(self, number: int, count: int = 48) -> list[Frame]:
        """Frames of a part at the workplace."""
        placed = [(solid(number), solid(number).resting(*WORKPLACE))]
        return [self._frame(placed, pose, seed) for seed, pose in enumerate(teaching_poses(count))]

    def views(self, number: int, count: int = 48) -> list[View]:
        """`teaching` with the part's pose."""
        resting = solid(number).resting(*WORKPLACE)
        return [
            View(frame.image, frame.camera, inverse(frame.target_from_camera) @ resting)
            for frame in self.teaching(number, count)
        ]

    def model_files(self, classes: int) -> list[Path]:
        """Of the first parts. Those that `out` lacks are trained."""
        files = [self.out / "models" / f"{self.height}-{n}.statrec" for n in range(classes)]
        for number, file in enumerate(files):
            if not file.exists():
                save_model(trained(self.views(number), solid(number).part), file)
        return files

    def models(self, classes: int) -> list:
        """Those of `model_files`."""
        return [load_model(file) for file in self.model_files(classes)]

    def scenes(self, printed: bool = False) -> list[Frame]:
        """Unrelated frames, on a bare table or on one that is printed with lines."""
        frames = []
        for seed in range(FRAMES):
            rng = np.random.default_rng(seed)
            view = rng.uniform((0, 0.7, 0.38, 0), (6.3, 1.3, 0.5, 6.3))
            frames.append(self._frame(_pair(seed), looking_at((*WORKPLACE, 0.02), *view), seed))
        return [_on_print(frame, seed) for seed, frame in enumerate(frames)] if printed else frames

    def sweep(self) -> list[Frame]:
        """The frames of an arm that passes over one scene, 33 ms apart."""
        poses = (looking_at(azimuth=2 + 0.01 * step, distance=0.45) for step in range(FRAMES))
        frames = [self._frame(_pair(0), pose, seed) for seed, pose in enumerate(poses)]
        return [replace(frame, stamp_ns=(1 + n) * 33 * 10**6) for n, frame in enumerate(frames)]

    def _frame(self, placed: list[Placement], pose: Pose, seed: int) -> Frame:
        image = render(self.camera, pose, placed, seed)
        return Frame(image, self.camera, frame_id="base_link", target_from_camera=pose)


def tray(count: int) -> Frame:
    """A frame of up to 208 parts in rows, as a camera of 5 MP sees them from far above."""
    camera = Camera(2592, 1944, 4 * CAMERA.fx, 4 * CAMERA.fy, 1295.5, 971.5)
    offsets = sorted((PITCH * complex(x - 7.5, y - 6) for x, y in np.ndindex(16, 13)), key=abs)
    places, yaws = complex(*WORKPLACE) + np.array(offsets), np.random.default_rng(0).random(count)
    placed = [
        (solid(0), solid(0).resting(place.real, place.imag, 2 * np.pi * yaw))
        for place, yaw in zip(places, yaws, strict=False)
    ]
    pose = looking_at((*WORKPLACE, 0.02), np.pi / 2, 1.35, np.mean(TRAY_DISTANCES), 0)
    return Frame(render(camera, pose, placed, 0), camera)


def _pair(seed: int) -> list[Placement]:
    rng = np.random.default_rng(1000 + seed)
    apart = 0.06 * np.exp(2j * np.pi * rng.random())
    places = complex(*WORKPLACE) + np.array([apart, -apart])
    parts = solid(0), solid(1 + seed % (SHOWN - 1))
    return [
        (s, s.resting(p.real, p.imag, rng.uniform(0, 6.3)))
        for s, p in zip(parts, places, strict=True)
    ]


def _on_print(frame: Frame, seed: int) -> Frame:
    rng, (height, width) = np.random.default_rng(seed), frame.image.shape
    ink = np.full(frame.image.shape, 128, np.uint8)
    for x, y, u, v, gray in rng.integers(
        (0, 0, 0, 0, 93), (width, height, width, height, 163), (60, 5)
    ).tolist():
        cv2.line(ink, (x, y), (u, v), gray, height // 70, cv2.LINE_AA)
    table = cv2.GaussianBlur(np.float32(frame.image < 1.3 * TABLE_GRAY), (0, 0), 0.6)
    return replace(frame, image=np.uint8((frame.image + table * (ink - 128.0)).clip(0, 255)))
