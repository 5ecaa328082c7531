"""A hand camera over a table: frames with exact ground truth, and the bags that record them.

`base_link` to `tool0` moves, and `tool0` to the camera's optical frame is static.

>>> views = teaching_views(ELBOW)
>>> base_from_object = ELBOW.resting(0.52, 0.03, yaw=1.0)
>>> frame = take_frame([(ELBOW, base_from_object)])
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike
from rosbags.rosbag2 import StoragePlugin, Writer
from scipy.spatial.transform import Rotation, Slerp

from statrec_ros.arrays import Floats
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.poses import Pose, apply_step, from_rpy, inverse, rigid, to_quaternion
from statrec_ros.io.bags import typestore
from statrec_ros.simulation.solids import LIGHT, Placement, Solid, render, render_depth

CAMERA = Camera(640, 480, 620.0, 620.0, 319.5, 239.5)
BASE_FRAME = "base_link"
WORKPLACE = (0.5, 0.0)  # m; where on the table parts are taught
DISTANCE = 0.4  # m
TEACHING_ELEVATIONS = (np.radians(30), np.radians(85))
GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))

IMAGE_TOPIC, INFO_TOPIC = "/wrist/image_raw", "/wrist/camera_info"
DEPTH_TOPIC = "/depth"
OPTICAL_FRAME = "camera_optical_frame"
TOOL_FROM_CAMERA = from_rpy((0.05, 0.0, 0.03), 0.0, 0.1, np.pi / 2)
START_NS = 1_700_000_000 * 10**9
TICK_NS, REST_TICKS, MOVE_TICKS = 25_000_000, 9, 3  # TF's period, and periods at and between views
FRAME_NS = 10**9 // 30
STOP_NS = (REST_TICKS + MOVE_TICKS) * TICK_NS
IMAGE_NS = 110_000_000  # into a stop: between two ticks, and over 0.1 s from any move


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


@dataclass(frozen=True)
class Event:
    """A message, and when it arrives."""

    time_ns: int
    topic: str
    message: Any


def tour(frames: Sequence[Frame], start_ns: int = START_NS) -> Iterator[Event]:
    """The messages of an arm that rests for each of `take_frame`'s frames."""
    hands = [_hand_of(frame) for frame in frames]
    yield hand_eye(start_ns)
    for index, frame in enumerate(frames):
        begin_ns, here, there = start_ns + index * STOP_NS, *(hands + hands[-1:])[index : index + 2]
        turn = Slerp([0, 1], Rotation.from_matrix([here[:3, :3], there[:3, :3]]))
        for tick in range(REST_TICKS + MOVE_TICKS):
            time_ns, way = begin_ns + tick * TICK_NS, max(tick - REST_TICKS, 0) / MOVE_TICKS
            hand = rigid(turn(way).as_matrix(), (1 - way) * here[:3, 3] + way * there[:3, 3])
            yield Event(time_ns, "/tf", _tf(time_ns, BASE_FRAME, "tool0", hand))
            if tick == IMAGE_NS // TICK_NS:
                yield from _exposure(begin_ns + IMAGE_NS, frame)


def film(frames: Sequence[Frame], start_ns: int = START_NS) -> Iterator[Event]:
    """The messages of an arm that passes through the frames at 30 Hz without waiting."""
    yield hand_eye(start_ns)
    for index, frame in enumerate(frames):
        time_ns = start_ns + index * FRAME_NS
        yield Event(time_ns, "/tf", _tf(time_ns, BASE_FRAME, "tool0", _hand_of(frame)))
        yield from _exposure(time_ns, frame)


def hand_eye(stamp_ns: int, pose: Pose = TOOL_FROM_CAMERA) -> Event:
    """The static transform from the arm to the camera."""
    return static_link("tool0", OPTICAL_FRAME, pose, stamp_ns)


def static_link(parent: str, child: str, pose: Pose, stamp_ns: int = START_NS) -> Event:
    """Any static transform."""
    return Event(stamp_ns, "/tf_static", _tf(stamp_ns, parent, child, pose))


def shaken(frames: Sequence[Frame], sigmas: tuple[float, float], seed: int = 0) -> list[Frame]:
    """The frames as an arm reports them that is off by so many meters and radians on each axis."""
    errors = np.random.default_rng(seed).normal(size=(len(frames), 6)) * np.repeat(sigmas, 3)
    hands = (_hand_of(f) @ apply_step(np.eye(4), e) for f, e in zip(frames, errors, strict=True))
    return [
        replace(frame, target_from_camera=hand @ TOOL_FROM_CAMERA)
        for frame, hand in zip(frames, hands, strict=True)
    ]


def fixture(name: str, base_from_frame: Pose, stamp_ns: int = START_NS) -> Event:
    """The static transform of something in the cell, such as the table."""
    return static_link(BASE_FRAME, name, base_from_frame, stamp_ns)


def write_bag(path: Path, events: Iterable[Event], storage: str = "mcap") -> None:
    """Record the events in a new ROS 2 bag."""
    store, connections = typestore(), {}
    with Writer(path, version=9, storage_plugin=StoragePlugin[storage.upper()]) as bag:
        for event in events:
            kind = event.message.__msgtype__
            if event.topic not in connections:
                connections[event.topic] = bag.add_connection(event.topic, kind, typestore=store)
            data = store.serialize_cdr(event.message, kind)
            bag.write(connections[event.topic], event.time_ns, data)


def camera_info(camera: Camera, stamp_ns: int = 0) -> Any:
    """The CameraInfo of a camera with the standard lens model."""
    header, roi = _header(stamp_ns, OPTICAL_FRAME), _new("sensor_msgs/RegionOfInterest", *[0] * 5)
    k, p = camera.matrix.ravel(), np.c_[camera.matrix, np.zeros(3)].ravel()
    lens = ("plumb_bob", np.array(camera.distortion, float), k, np.eye(3).ravel(), p)
    return _new("sensor_msgs/CameraInfo", header, camera.height, camera.width, *lens, 0, 0, roi)


def depth_image(depth: Floats, stamp_ns: int = 0) -> Any:
    """A depth map as a 32FC1 Image."""
    (height, width), data = depth.shape, depth.astype("<f4").ravel().view(np.uint8)
    header = _header(stamp_ns, OPTICAL_FRAME)
    return _new("sensor_msgs/Image", header, height, width, "32FC1", 0, 4 * width, data)


def compressed_depth_image(depth: Floats, stamp_ns: int = 0) -> Any:
    """A depth map in millimeters, as image_transport's compressedDepth sends it."""
    png = cv2.imencode(".png", np.nan_to_num(1000 * depth).round().astype(np.uint16))[1]
    header, data = _header(stamp_ns, OPTICAL_FRAME), np.pad(png.ravel(), (12, 0))
    return _new("sensor_msgs/CompressedImage", header, "16UC1; compressedDepth png", data)


def _hand_of(frame: Frame) -> Pose:
    assert frame.target_from_camera is not None
    return frame.target_from_camera @ inverse(TOOL_FROM_CAMERA)


def _exposure(stamp_ns: int, frame: Frame) -> Iterator[Event]:
    info, (height, width) = camera_info(frame.camera, stamp_ns), frame.image.shape
    layout = (height, width, "mono8", 0, width, frame.image.ravel())
    yield Event(stamp_ns, INFO_TOPIC, info)
    yield Event(stamp_ns, IMAGE_TOPIC, _new("sensor_msgs/Image", info.header, *layout))
    if frame.depth is not None:
        yield Event(stamp_ns, DEPTH_TOPIC, depth_image(frame.depth, stamp_ns))


def _tf(stamp_ns: int, parent: str, child: str, pose: Pose) -> Any:
    position = _new("geometry_msgs/Vector3", *pose[:3, 3])
    orientation = _new("geometry_msgs/Quaternion", *to_quaternion(pose))
    transform = _new("geometry_msgs/Transform", position, orientation)
    stamped = _new("geometry_msgs/TransformStamped", _header(stamp_ns, parent), child, transform)
    return _new("tf2_msgs/TFMessage", [stamped])


def _header(stamp_ns: int, frame: str) -> Any:
    return _new("std_msgs/Header", _new("builtin_interfaces/Time", *divmod(stamp_ns, 10**9)), frame)


def _new(name: str, *values: Any) -> Any:
    return typestore().types[name.replace("/", "/msg/")](*values)
