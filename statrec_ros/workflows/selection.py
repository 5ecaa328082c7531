"""Which images become views: the arm has settled, the direction is new, the box sharp in sight."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.part import CONTINUOUS, Part
from statrec_ros.geometry.poses import Pose, from_rpy, inverse, transform
from statrec_ros.io.views import Lesson
from statrec_ros.settings import PartSettings, SelectionSettings
from statrec_ros.workflows.drops import Dropped
from statrec_ros.workflows.mistakes import FIXED_CAMERA, require_in_sight
from statrec_ros.workflows.pairing import Pairer, Shot
from statrec_ros.workflows.view_quality import blur_within, box_outline


def part_of(name: str, settings: PartSettings) -> Part:
    """The part that the settings describe."""
    if not any(settings.size):
        raise InputError("The part has no size", "Give the size of a box around it, in metres.")
    if not (settings.symmetry == "continuous" or settings.symmetry.isdecimal()):
        raise InputError(
            f"The symmetry is '{settings.symmetry}'", "Give a whole number or 'continuous'."
        )
    order = CONTINUOUS if settings.symmetry == "continuous" else int(settings.symmetry)
    return Part(name, settings.size, settings.center, order)


def reference_frame(settings: PartSettings) -> str:
    """The TF frame in which the part stands still."""
    return settings.object_frame or settings.fixed_frame


def lesson_of(name: str, settings: PartSettings, rectified: bool) -> Lesson:
    """The part and its place."""
    part = part_of(name, settings)
    if bool(settings.object_frame) == bool(settings.object_pose) or not reference_frame(settings):
        raise InputError(
            "It is not clear where the part stands",
            "Give either its object frame, or its object pose in a fixed frame.",
        )
    if len(settings.object_pose) not in (0, 6) or not np.isfinite(settings.object_pose).all():
        raise InputError(
            f"The object pose is {list(settings.object_pose)}", "Give x, y, z, roll, pitch and yaw."
        )
    x, y, z, roll, pitch, yaw = settings.object_pose or (0.0,) * 6
    return Lesson(part, reference_frame(settings), (x, y, z, roll, pitch, yaw), rectified)


class Selector:
    """Judges the shots of a pairer whose target is the lesson's frame."""

    def __init__(self, lesson: Lesson, settings: SelectionSettings, pairer: Pairer) -> None:
        self.part, self._settings, self._pairer = lesson.part, settings, pairer
        self.frame_from_object = from_rpy(lesson.pose[:3], *lesson.pose[3:])

    def view_of(self, frame: Frame) -> View:
        """The frame as a view, good or not."""
        assert frame.target_from_camera is not None
        pose = inverse(frame.target_from_camera) @ self.frame_from_object
        return View(
            frame.image, frame.camera, pose, frame.name, frame.camera_from_plane, frame.depth
        )

    def direction_of(self, view: View) -> Floats:
        """From where the view sees the part."""
        return self.part.direction_to_camera(view.camera_from_object)

    def select(self, shot: Shot, taken: Sequence[Floats]) -> View:
        """The shot as a view, given the directions so far. Raises `Dropped` if it is no good."""
        view = self.view_of(shot.frame())
        self._require_stillness(shot)
        fixed = self._pairer.is_fixed(shot.message)
        require_in_sight(view, self.part, shot.message.header.frame_id, fixed)
        direction = self.direction_of(view)
        if any(direction @ other > np.cos(self._settings.min_view_angle) for other in taken):
            if fixed:
                raise Dropped(*FIXED_CAMERA)
            raise Dropped("not_new", "This direction has a view already", "Move the camera on.")
        blur = blur_within(box_outline(view, self.part), view.camera.undistort(view.image))
        if blur > self._settings.max_blur:
            raise Dropped(
                "blurred",
                f"The part is blurred by {blur:.1f} px",
                "Focus the camera, shorten the exposure, or raise max_blur.",
            )
        return replace(view, mount=self._pairer.mount_of(shot))

    def _require_stillness(self, shot: Shot) -> None:
        window = self._settings.settle_time
        if not window:
            return
        now, *before = (
            self._corners_from(self._pairer.target_from_optical(shot.message, share * window))
            for share in (0.0, 0.25, 0.5, 0.75, 1.0)
        )
        speed = np.linalg.norm(np.array(before) - now, axis=2).max() / window
        if speed > self._settings.max_speed:
            raise Dropped(
                "moving",
                f"The arm has not settled: the box moves through the view at {speed:.3f} m/s",
                "Let the arm rest at each view, or raise max_speed.",
            )

    def _corners_from(self, frame_from_optical: Pose) -> Floats:
        return transform(inverse(frame_from_optical) @ self.frame_from_object, self.part.corners)
