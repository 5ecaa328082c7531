"""A hand camera over a table: teaching views and frames with exact truth.

>>> views = teaching_views(ELBOW)
>>> base_from_object = ELBOW.resting(0.52, 0.03, yaw=1.0)
>>> frame = take_frame([(ELBOW, base_from_object)])
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.poses import Pose, from_rpy, inverse, rigid
from statrec_ros.simulation.render import LIGHT, Placement, render, render_depth
from statrec_ros.simulation.solids import Solid

CAMERA = Camera(640, 480, 620.0, 620.0, 319.5, 239.5)
BASE_FRAME = "base_link"
WORKPLACE = (0.5, 0.0)  # m; where on the table parts are taught
DISTANCE = 0.4  # m
TEACHING_ELEVATIONS = (np.radians(30), np.radians(85))
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))


def looking_at(
    target: ArrayLike = (*WORKPLACE, 0.02),
    azimuth: float = 2.6,
    elevation: float = 0.95,
    distance: float = DISTANCE,
    roll: float = 0.0,
) -> Pose:
    """`base_from_camera` of a camera that sees `target` in the middle of its image."""
    turn = from_rpy((0, 0, 0), -np.pi / 2 - elevation, 0.0, azimuth + np.pi / 2)
    return rigid(np.eye(3), target) @ turn @ from_rpy((0, 0, -distance), 0.0, 0.0, roll)


def teaching_poses(count: int = 48, seed: int = 0) -> list[Pose]:
    """`base_from_camera` for views spread evenly over the sky above the workplace."""
    rng = np.random.default_rng(seed)
    lowest, highest = np.sin(TEACHING_ELEVATIONS)
    elevations = np.arcsin(np.linspace(lowest, highest, count))
    return [
        looking_at(
            (*(WORKPLACE + rng.uniform(-0.015, 0.015, 2)), 0.02),
            index * GOLDEN_ANGLE,
            elevation,
            DISTANCE * rng.uniform(0.92, 1.08),
            rng.uniform(-0.2, 0.2),
        )
        for index, elevation in enumerate(elevations)
    ]


def teaching_frames(
    solid: Solid, count: int = 48, seed: int = 0, with_depth: bool = False
) -> list[Frame]:
    """Frames of `solid` resting at the workplace."""
    placements = [(solid, solid.resting(*WORKPLACE))]
    poses = teaching_poses(count, seed)
    return [
        take_frame(placements, pose, seed + index, LIGHT, with_depth)
        for index, pose in enumerate(poses)
    ]


def teaching_views(
    solid: Solid, count: int = 48, seed: int = 0, with_depth: bool = False
) -> list[View]:
    """`teaching_frames` with the solid's pose in each."""
    frames, placed = teaching_frames(solid, count, seed, with_depth), solid.resting(*WORKPLACE)
    pairs = zip(frames, teaching_poses(count, seed), strict=True)
    return [
        View(frame.image, CAMERA, inverse(pose) @ placed, f"{index:06d}", depth=frame.depth)
        for index, (frame, pose) in enumerate(pairs)
    ]


def take_frame(
    placements: Sequence[Placement],
    base_from_camera: Pose | None = None,
    seed: int = 0,
    light: tuple[float, float, float] = LIGHT,
    with_depth: bool = False,
) -> Frame:
    """A frame whose target is the base, so that the placements are the true answers."""
    if base_from_camera is None:
        base_from_camera = looking_at()
    image = render(CAMERA, base_from_camera, placements, seed, light)
    depth = render_depth(CAMERA, base_from_camera, placements) if with_depth else None
    return Frame(image, CAMERA, "", 0, BASE_FRAME, base_from_camera, depth=depth)
