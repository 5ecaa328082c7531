"""Which taught views can be learned from, and why a set of them cannot give a model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.directions import pairwise_angles, thin_out
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import transform
from statrec_ros.localization.setup_faults import (
    RECALIBRATE,
    UNMIRROR,
    describe_alternate_calibration,
    describe_wrong_aspect,
    square_pixel_cameras,
)
from statrec_ros.point_mixture.learning import NODE_SPACING
from statrec_ros.point_mixture.states import RELIABLE, States, state_reliability
from statrec_ros.training.bundle_adjustment import ViewConsistency
from statrec_ros.training.segmentation import overhang

MIN_VIEWS = 12  # a feature's depth needs the votes of its neighbors
MAX_VIEWS = 2000
MIN_DIAMETER = 30  # px; a smaller box holds too few features
MIN_STATES = 20  # reliable ones; a small washer has more
MAX_OVERHANG = 0.1  # of the part's structure; outlier states and close neighbors make less
MAX_OUTLIERS = 0.3  # of the views
MIN_AGREEMENT = 0.25
MAX_SHIFT, SHIFT_RATIO = 2.0, 5.0  # px, and times the median: a pose that is off by both is wrong
CHECK_POSES = (
    "Check that the box lies on the part, that the part stayed still, and the hand-eye transform, "
    "which has to end in the camera's optical frame. Stamps that are off (time_offset) or a wrong "
    "calibration do this too."
)

CLEARLY_BETTER = 1.05  # times the repeatability; two trainings on sound views differ by under 2%
_FLIPS = {
    (1,): InputError("The images are mirrored from left to right", UNMIRROR),
    (0,): InputError("The images are mirrored from top to bottom", UNMIRROR),
    (0, 1): InputError(
        "The images are upside down against their frame",
        "Switch off the rotation in the camera's driver, or rotate the frame by half a turn.",
    ),
}


def check_count(views: Sequence[View]) -> None:
    """Refuse too few views, or too many."""
    if not MIN_VIEWS <= len(views) <= MAX_VIEWS:
        raise InputError(
            f"There are {len(views)} views, but training takes {MIN_VIEWS} to {MAX_VIEWS}",
            "Show the part from about fifty sides.",
        )


def showing_the_box(views: Sequence[View], part: Part) -> list[View]:
    """The views that show the box, if they are enough to learn from."""
    check_count(views)
    usable = [view for view in views if shows_box(view, part)]
    if len(usable) < MIN_VIEWS:
        raise InputError(
            f"{len(usable) or 'None'} of the {len(views)} views see the box, whole and at least "
            f"{MIN_DIAMETER} pixels across",
            "Check the box's size and center (in meters), the object frame, and that the camera's "
            "frame is the optical one.",
        )
    if (sides := len(well_apart(usable, part))) < MIN_VIEWS:
        raise InputError(
            f"The camera {'never' if sides == 1 else 'hardly'} moved around the part: the views "
            f"have {sides} of the {MIN_VIEWS} different directions needed",
            "Show the part from about fifty sides, and check that TF follows the arm.",
        )
    return usable


def well_apart(views: Sequence[View], part: Part) -> list[View]:
    """The views that each add a new direction."""
    directions = np.array([part.direction_to_camera(view.camera_from_object) for view in views])
    return [
        views[index] for index in thin_out(pairwise_angles(directions, directions), NODE_SPACING)
    ]


def shows_box(view: View, part: Part) -> bool:
    """Whether the box's center is in the image, and the box neither tiny nor around the camera."""
    center, camera = transform(view.camera_from_object, np.array(part.center)), view.camera
    if not part.diameter / 2 < center[2] < part.diameter * camera.fx / MIN_DIAMETER:
        return False
    x, y = camera.pinhole.project(center[None])[0]
    return bool(0 <= x < camera.width and 0 <= y < camera.height)


def check_box(states: States, part: Part) -> None:
    """Refuse a box that leaves some of the part out."""
    share, beyond = overhang(states, part)
    if share > MAX_OVERHANG:
        needed = np.maximum(2 * np.abs(beyond - part.center).max(axis=0), part.size)
        sides = " ".join(f"{side:.3f}" for side in needed)
        raise InputError(
            f"The box cuts the part: {share:.0%} of its edges lie outside",
            f"Center the box on the part and make it larger (here at least {sides} m), or clear "
            "away what touches the part.",
        )


def has_states(own: States) -> bool:
    """Whether there are enough for a model."""
    return bool(np.sum(state_reliability(own) > RELIABLE) >= MIN_STATES)


def check_states(own: States) -> None:
    """Refuse a model with next to nothing in it."""
    if not has_states(own):
        raise InputError("The views agree on nothing inside the box", CHECK_POSES)


class PartMoved(InputError):
    """The views with these `names` show the part elsewhere than the others do."""

    def __init__(self, views: Sequence[View], run: range) -> None:
        self.names = [views[index].name or str(index) for index in run]
        ends = [views[i].name or str(i) for i in (run.start, run.stop) if 0 < i < len(views)]
        super().__init__(
            f"The part seems to have moved before view {' and before view '.join(ends)}: views "
            f"{self.names[0]} to {self.names[-1]} agree with each other, but not with the rest",
            "Fix the part to the table and teach it again.",
        )


def check_rest(views: Sequence[View], agreement: ViewConsistency) -> None:
    """Raise `PartMoved` if a run of the views shows the part elsewhere."""
    if run := agreement.displaced_run():
        raise PartMoved(views, run)


def consistent(
    views: Sequence[View], agreement: ViewConsistency, shifts: Floats | float = 0.0
) -> list[View]:
    """The views that agree with their neighbors, if they show one part in one place.

    A view whose alignment took one of the far `shifts` (V,), in px, agrees only thanks to that.
    """
    check_rest(views, agreement)
    outliers = agreement.outliers() | (shifts > max(MAX_SHIFT, SHIFT_RATIO * np.median(shifts)))
    if outliers.mean() > MAX_OUTLIERS or np.median(agreement.shares) < MIN_AGREEMENT:
        raise InputError(
            "Neighboring views do not show the part where their poses put it", CHECK_POSES
        )
    return [view for view, is_outlier in zip(views, outliers, strict=True) if not is_outlier]


class OtherCalibration(NamedTuple):
    """What to do to each view, and what it means if they then agree better."""

    change: Callable[[View], View]
    finding: InputError
    mends: bool = False  # whether training may go on with it, since CameraInfo holds it


def other_calibrations(views: Sequence[View], poses_disagree: bool) -> Iterator[OtherCalibration]:
    """Yield those worth a trial. Only views that came through TF have a set-up to be at fault."""
    if not (views and views[-1].mount):
        return
    camera, other = views[-1].camera, views[-1].alternate_calibration
    if other:
        yield OtherCalibration(
            View.with_alternate_calibration, describe_alternate_calibration(other), mends=True
        )
    for name in square_pixel_cameras(camera):
        finding = InputError(describe_wrong_aspect(camera, name), RECALIBRATE)
        yield OtherCalibration(partial(_with_square_pixels, name), finding)
    for axes, finding in _FLIPS.items() if poses_disagree else ():
        yield OtherCalibration(partial(_flipped, axes), finding)


def _with_square_pixels(name: str, view: View) -> View:
    return replace(view, camera=square_pixel_cameras(view.camera).get(name, view.camera))


def _flipped(axes: tuple[int, ...], view: View) -> View:
    return replace(view, image=np.ascontiguousarray(np.flip(view.image, axes)), depth=None)
