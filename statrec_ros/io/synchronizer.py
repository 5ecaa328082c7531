"""Joins each image with its calibration, depth and camera pose, live or from a bag."""

import math
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import Dropped, InputError, dropping
from statrec_ros.geometry.camera import AlternateCalibration, Calibration, Camera
from statrec_ros.geometry.frames import UNCALIBRATED, Frame, Kinematics, depth_misfit
from statrec_ros.geometry.poses import Pose, inverse, to_quaternion, to_rotvec
from statrec_ros.geometry.region import Region
from statrec_ros.geometry.transform_buffer import TransformBuffer
from statrec_ros.geometry.transform_link import TransformConflict, TransformError, TransformPending
from statrec_ros.io.board import BOARD_FRAME, Board, read_board
from statrec_ros.io.calibration import calibration_of
from statrec_ros.io.camera_streams import (
    PATIENCE,
    REACH,
    CameraFrame,
    CameraInfos,
    DepthStream,
    FrozenImageCheck,
    HandPose,
)
from statrec_ros.io.images import ImageDecoder, decode_depth
from statrec_ros.io.messages import add_transform, frame_of, stamp_of
from statrec_ros.settings import CameraSettings

MAX_WAITING = 64  # images
# Seconds before its stamp at which an image may really have been taken. An arm that had just
# stopped, or was about to start, must not count as still.
STAMP_ERRORS = (0.1, 0.05, 0.01, -0.025, -0.05, -0.075, -0.1)


@dataclass(frozen=True, eq=False)
class SyncedImage:
    """An image message, not yet decoded, and what pairing found: its camera, or why it has none."""

    name: str
    message: Any
    frame_id: str
    decoder: ImageDecoder
    calibration: Calibration | None = None
    alternate_calibration: AlternateCalibration | None = None
    target_from_camera: Pose | None = None
    camera_twist: Floats | None = None
    kinematics: Kinematics | None = None
    camera_from_plane: Pose | None = None
    region: Region | None = None  # as it was given
    camera_from_region_frame: Pose | None = None
    depth: Any = None  # its message
    depth_fault: str = ""
    check: Callable[[Image], None] | None = None  # may drop the decoded image
    drop: Dropped | None = None

    @property
    def stamp_ns(self) -> int:
        """The image's stamp."""
        return stamp_of(self.message)

    @cached_property
    def image(self) -> Image:
        """The decoded image. Raises `Dropped` if it is unfit."""
        with dropping("bad_image"):
            image = self.decoder.decode(self.message)
        if self.check:
            self.check(image)
        return image

    def frame(self) -> Frame:
        """The decoded frame, with its calibration if it has one. Raises `Dropped` if unfit."""
        if self.drop:
            raise self.drop.without_traceback()
        origin = self.name, self.stamp_ns, self.frame_id
        if not self.calibration:
            return Frame(self.image, UNCALIBRATED, *origin)
        require_size(self.image, camera := self.calibration.camera)
        placing = self.target_from_camera, self.camera_twist, self.camera_from_plane
        context = self.depth_fault, self.alternate_calibration, self.kinematics
        frame = Frame(self.image, camera, *origin, *placing, None, *context)
        if self.region and self.camera_from_region_frame is not None:
            frame = replace(frame, region=self.region.transformed(self.camera_from_region_frame))
        return self._with_depth(frame)

    def _with_depth(self, frame: Frame) -> Frame:
        if self.depth is None:
            return frame
        try:
            deep = replace(frame, depth=decode_depth(self.depth))
        except InputError as error:
            return replace(frame, depth_fault=str(error))
        return replace(frame, depth_fault=misfit) if (misfit := depth_misfit(deep)) else deep


def require_size(image: Image, camera: Camera) -> None:
    """Raise `Dropped` unless the camera is calibrated for images of this size."""
    if image.shape[:2] != (camera.height, camera.width):
        raise Dropped(
            "bad_calibration",
            f"The image has {image.shape[1]}x{image.shape[0]} pixels, "
            f"but its calibration describes {camera.width}x{camera.height}",
            "Calibrate the camera at the resolution that it runs at.",
        )


class Synchronizer:
    """Holds images back until their TF and CameraInfo have come, or `tf_timeout` has passed.

    They also wait a moment for their depth, but not once that has failed to come.
    Times are seconds on any clock of the caller's. An empty `target_frame` means the camera's.
    While `metric` is off and there is no plane or `region`, images need neither, and stay in their
    own frame.
    """

    def __init__(
        self, settings: CameraSettings, rectified: bool, target_frame: str = "", topic: str = ""
    ) -> None:
        self.settings, self.rectified, self.target_frame = settings, rectified, target_frame
        self.metric = True
        self.board = read_board(settings.board) if settings.board else None
        self.region: Region | None = None
        self.depths = DepthStream()
        self.transforms = TransformBuffer()
        self._images, self._first_arrival = 0, math.inf
        self._refused_transforms: dict[str, InputError] = {}  # by child frame
        self._infos, self._decoder = CameraInfos(), ImageDecoder(topic)
        self._frozen_check = FrozenImageCheck()
        self._camera_frames: dict[tuple[str, int], CameraFrame] = {}  # the last, by TF's revision
        self._waiting: deque[tuple[float, SyncedImage]] = deque()

    @property
    def kind(self) -> str:
        """What the images are taken to be, in a word."""
        return "rectified" if self.rectified else "unrectified"

    @property
    def is_waiting(self) -> bool:
        """Whether any image is being held back."""
        return bool(self._waiting)

    def add_image(self, message: Any, now: float) -> None:
        """Take an Image or a CompressedImage."""
        synced = SyncedImage(str(self._images), message, frame_of(message), self._decoder)
        self._waiting.append((now, synced))
        self._images, self._first_arrival = self._images + 1, min(self._first_arrival, now)

    def add_info(self, message: Any) -> None:
        """Take a CameraInfo."""
        self._infos.add(message)

    def add_transforms(self, message: Any, static: bool) -> None:
        """Take a TFMessage. A faulty transform is left out, and named when a lookup fails."""
        for stamped in message.transforms:
            try:
                add_transform(self.transforms, stamped, static)
                self._refused_transforms.pop(stamped.child_frame_id, None)
            except TransformError as error:
                self._refused_transforms[stamped.child_frame_id] = error.without_traceback()

    def release(self, now: float) -> list[SyncedImage]:
        """The images that need wait no longer, paired or dropped, in the order of their arrival."""
        released = []
        while self._waiting:
            arrival, synced = self._waiting[0]
            room = len(self._waiting) <= MAX_WAITING
            if self.metric and self.depths.may_bring(synced.message):
                if room and now < arrival + PATIENCE:
                    break
                self.depths.expected = False
            calibrated = self.metric or self.settings.knows_plane or self.region
            starting = room and now < self._first_arrival + self.settings.tf_timeout
            if calibrated and starting and not self._infos.has_frame(synced.message):
                break  # what has come so far may be another camera's
            try:
                synced = self._pair(synced) if calibrated else synced
            except Dropped as drop:
                pending = isinstance(drop.__cause__, TransformPending)
                may_come = pending or drop.reason in ("no_camera_info", "unknown_baseline")
                if drop.reason == "bad_calibration":  # the image's own may be a corrected one
                    may_come = self._infos.lags(synced.message)
                if may_come and room and now < arrival + self.settings.tf_timeout:
                    break
                synced = replace(
                    synced, frame_id=self._frame_of(synced), drop=drop.without_traceback()
                )
            self._waiting.popleft()
            released.append(synced)
        return released

    def target_from_optical(self, message: Any, seconds_before: float = 0.0) -> Pose:
        """The pose of an image's frame when it was taken, or some time before."""
        return self._from_optical(self.target_frame, message, seconds_before)

    def _taken_ns(self, message: Any, seconds_before: float = 0.0) -> int:
        stamp_ns = stamp_of(message)  # zero means "not stamped", whatever the offset
        return stamp_ns and stamp_ns + round((self.settings.time_offset - seconds_before) * 1e9)

    def _from_optical(self, frame: str, message: Any, seconds_before: float = 0.0) -> Pose:
        stamp_ns = self._taken_ns(message, seconds_before)
        try:
            return self.transforms.lookup(frame, message.header.frame_id, stamp_ns)
        except TransformConflict as error:
            raise Dropped("tf_conflict", error.cause, error.remedy) from error
        except TransformError as error:
            refused = "".join(f" {fault}" for fault in self._refused_transforms.values())
            cause = f"No TF for the image's stamp. {error.cause}"
            raise Dropped("no_tf", cause, error.remedy + refused) from error

    def _frame_of(self, synced: SyncedImage) -> str:
        return self.target_frame.lstrip("/") or synced.frame_id

    def _pair(self, synced: SyncedImage) -> SyncedImage:
        message, settings = synced.message, self.settings
        camera_frame = self._camera_frame(frame_of(message))
        camera_frame.require_optical()
        calibration, alternate_calibration = self._calibrations(
            self._infos.of(message), camera_frame
        )
        synced = replace(
            synced,
            frame_id=self._frame_of(synced),
            calibration=calibration,
            alternate_calibration=alternate_calibration,
            target_from_camera=calibration.optical_from_camera,
        )
        if self.board:
            synced = self._with_board(synced, self.board, calibration)
        if settings.plane_frame:
            synced = replace(synced, camera_from_plane=self._plane(message, calibration.offset))
        if self.target_frame:
            synced = self._with_pose(synced, calibration.offset)
            camera_frame.require_plausible_mount(synced.frame_id, settings.max_mount_length)
        if region := self.region:
            name, pose = region.frame or synced.frame_id, calibration.offset
            if name != frame_of(message):
                pose = self._from_optical(name, message) @ pose
            synced = replace(synced, region=region, camera_from_region_frame=inverse(pose))
        try:
            return replace(synced, depth=self.depths.of(message))
        except InputError as error:
            return replace(synced, depth_fault=str(error))

    def _with_board(
        self, synced: SyncedImage, board: Board, calibration: Calibration
    ) -> SyncedImage:
        """The board's frame joins TF, below the camera's."""
        require_size(synced.image, calibration.camera)
        if (pose := board.pose_in(synced.image, calibration.camera)) is not None:
            seen, link = calibration.offset @ pose, (frame_of(synced.message), BOARD_FRAME)
            stamp_ns = self._taken_ns(synced.message)
            self.transforms.add(*link, stamp_ns, seen[:3, 3], to_quaternion(seen))
        elif self.target_frame == BOARD_FRAME:
            raise Dropped(
                "no_board",
                "Too little of the board shows",
                "Keep it flat and in sight, and check that its file is that of the print.",
            )
        return replace(synced, camera_from_plane=pose)

    def _with_pose(self, synced: SyncedImage, optical_from_camera: Pose) -> SyncedImage:
        pose = self.target_from_optical(synced.message) @ optical_from_camera
        kinematics = Kinematics(
            self.transforms,
            synced.frame_id,
            frame_of(synced.message),
            optical_from_camera,
            self._taken_ns(synced.message),
            self.settings.time_offset,
            self.settings.hand_eye_frame,
        )
        twist, check = _twist(pose, kinematics), None
        if (hand := kinematics.hand_pose()) is not None:
            slack = 0.0 if twist is None else max(STAMP_ERRORS) * _speed(twist)
            check = partial(self._frozen_check.require_fresh, hand=HandPose(hand, slack))
        return replace(
            synced, target_from_camera=pose, camera_twist=twist, kinematics=kinematics, check=check
        )

    def _camera_frame(self, name: str) -> CameraFrame:
        key = name, self.transforms.revision
        if key not in self._camera_frames:
            self._camera_frames = {key: CameraFrame(self.transforms, name)}
        return self._camera_frames[key]

    def _calibrations(
        self, info: Any, frame: CameraFrame
    ) -> tuple[Calibration, AlternateCalibration | None]:
        """The half of the CameraInfo that applies, and the other if that might."""
        settings, rectified = self.settings, self.rectified
        frame.require_own(info)
        choice = settings.stereo_frame
        baseline = frame.baseline_applies(info) if choice == "auto" else choice == "first"
        with dropping("bad_calibration"):
            used = calibration_of(info, rectified, baseline, settings.off_center)
        if settings.rectified == "auto":
            with suppress(InputError):  # an unfit half is no alternative
                other = calibration_of(info, not rectified, baseline, settings.off_center)
                return used, used.alternate_calibration(other, not rectified)
        return used, None

    def _plane(self, message: Any, optical_from_camera: Pose) -> Pose:
        name = self.settings.plane_frame
        plane_from_camera = self._from_optical(name, message) @ optical_from_camera
        if plane_from_camera[2, 3] <= 0:
            raise Dropped(
                "bad_plane",
                f"The camera is not above the plane of '{name}'",
                "Use a frame on the table's surface, whose z points up.",
            )
        return inverse(plane_from_camera)


def _twist(pose: Pose, kinematics: Kinematics) -> Floats | None:
    """The fastest mean velocity from the stamp to any time around it that TF has reached."""
    twists = []
    for seconds in STAMP_ERRORS:
        if (then := kinematics.camera_at(-seconds)) is not None:
            step = inverse(pose) @ then
            twists.append(np.concatenate([step[:3, 3], to_rotvec(step[:3, :3])]) / -seconds)
    return max(twists, key=_speed, default=None)


def _speed(twist: Floats) -> float:
    return math.hypot(*twist[:3]) + REACH * math.hypot(*twist[3:])
