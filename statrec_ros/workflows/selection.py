"""Which images become views: the arm has settled, the direction is new, the box sharp in sight."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.directions import field_of_view_at
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.part import Part, PartSpec
from statrec_ros.geometry.poses import Pose, inverse, transform
from statrec_ros.settings import SelectionSettings
from statrec_ros.training.training_set import CaptureSpec
from statrec_ros.workflows.drops import Dropped, dropping
from statrec_ros.workflows.guessing import usual_box
from statrec_ros.workflows.mistakes import FIXED_CAMERA, require_in_sight
from statrec_ros.workflows.pairing import Pairer
from statrec_ros.workflows.shots import Shot
from statrec_ros.workflows.view_quality import blur_within, box_outline

USUAL_DISTANCE = 0.4  # m to a part whose place is not known yet


class Selector:
    """Judges the shots of a pairer whose target is the lesson's frame.

    `part` is the lesson's box, or else a guess at it, or None. No view is refused for missing a
    guess, since early views of something else would then keep out all later ones.
    """

    def __init__(self, lesson: CaptureSpec, settings: SelectionSettings, pairer: Pairer) -> None:
        self._lesson, self._settings, self._pairer = lesson, settings, pairer
        self.part, self.frame_from_object = lesson.box, lesson.frame_from_object

    def view_of(self, frame: Frame) -> View:
        """The frame as a view, good or not."""
        assert frame.target_from_camera is not None
        pose = inverse(frame.target_from_camera) @ self.frame_from_object
        extras = frame.name, frame.camera_from_plane, frame.depth, None, frame.alternate_calibration
        return View(frame.image, frame.camera, pose, *extras)

    def direction_of(self, view: View) -> Floats:
        """From where the view sees the part."""
        return self.box_in(view).direction_to_camera(view.camera_from_object)

    def box_in(self, view: View) -> Part:
        """The lesson's box, or else one in the middle of the view, as far away as the guess."""
        if self._lesson.box:
            return self._lesson.box
        pose, distance = inverse(view.camera_from_object), USUAL_DISTANCE
        if self.part:
            distance = max(math.dist(pose[:3, 3], self.part.center), self.part.diameter)
        ahead = transform(pose, np.array([0, 0, distance]))
        return usual_box(
            PartSpec(self._lesson.part.name), ahead, field_of_view_at(ahead, [pose], view.camera)
        )

    def select(self, shot: Shot, taken: Sequence[Floats]) -> View:
        """The shot as a view, given the directions so far. Raises `Dropped` if it is no good."""
        view = self.view_of(shot.frame())
        box = self.box_in(view)
        self._require_stillness(shot, box)
        assert shot.kinematics
        fixed = shot.kinematics.is_fixed
        require_in_sight(view, box, shot.message.header.frame_id, fixed)
        direction = self.direction_of(view)
        if any(direction @ other > np.cos(self._settings.min_view_angle) for other in taken):
            if fixed:
                raise Dropped(*FIXED_CAMERA)
            raise Dropped("not_new", "This direction has a view already", "Move the camera on.")
        blur = blur_within(box_outline(view, box), view.camera.undistort(view.image))
        if blur > self._settings.max_blur:
            raise Dropped(
                "blurred",
                f"The part is blurred by {blur:.1f} px",
                "Focus the camera, shorten the exposure, or raise max_blur.",
            )
        with dropping("no_mount"):
            return replace(view, mount=shot.kinematics.mount)

    def _require_stillness(self, shot: Shot, box: Part) -> None:
        window = self._settings.settle_time
        if not window:
            return
        now, *before = (
            self._corners(box, self._pairer.target_from_optical(shot.message, share * window))
            for share in (0.0, 0.25, 0.5, 0.75, 1.0)
        )
        speed = np.linalg.norm(np.array(before) - now, axis=2).max() / window
        if speed > self._settings.max_speed:
            raise Dropped(
                "moving",
                f"The arm has not settled: the box moves through the view at {speed:.3f} m/s",
                "Let the arm rest at each view, or raise max_speed.",
            )

    def _corners(self, box: Part, frame_from_optical: Pose) -> Floats:
        return transform(inverse(frame_from_optical) @ self.frame_from_object, box.corners)
