"""Whether the views fit another calibration better than the one that they came with.

A wrong lens passes for an error of the hand-eye transform, but the views then agree less well than
they do with the right one. So other calibrations are tried before a correction is believed.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import View
from statrec_ros.recognition.model import ObjectModel
from statrec_ros.recognition.setup.faults import (
    RECALIBRATE,
    UNMIRROR,
    describe_other_half,
    describe_wrong_aspect,
    square_pixel_cameras,
)
from statrec_ros.recognition.teaching.admission import CHECK_POSES
from statrec_ros.recognition.teaching.survey import Survey, reframed, survey
from statrec_ros.recognition.training import train
from statrec_ros.tasks import Progress, shares_of
from statrec_ros.workflows.course import Course

CLEARLY_BETTER = 1.05  # times the repeatability; two trainings on sound views differ by under 2%
_FLIPS = {
    (1,): InputError("The images are mirrored from left to right", UNMIRROR),
    (0,): InputError("The images are mirrored from top to bottom", UNMIRROR),
    (0, 1): InputError(
        "The images are upside down against their frame",
        "Switch off the rotation in the camera's driver, or rotate the frame by half a turn.",
    ),
}


class FirstSide(NamedTuple):
    """The model of a course's first side, and that side's views in the model's frame."""

    course: Course
    survey: Survey
    views: list[View]
    model: ObjectModel


class _Trial(NamedTuple):
    change: Callable[[View], View]
    finding: InputError
    mends: bool = False  # whether training may go on with it, since CameraInfo holds it


def train_first_side(
    course: Course, progress: Progress, notify: Callable[[str], object]
) -> FirstSide:
    """Train with the half of CameraInfo that fits the views, or raise if it is at fault itself."""
    try:
        best: FirstSide | None = _train(course, progress)
        failure = None
    except InputError as error:
        best, failure = None, error
    if best and best.model.hand_eye and not best.model.hand_eye.significant:
        return best
    winner = None
    for trial in _trials(course.views, bool(failure and failure.remedy == CHECK_POSES)):
        with suppress(InputError):
            side = _train(
                course.mapped(trial.change), lambda *_: progress(1.0, "Checking the lens")
            )
            if not best or side.model.repeatability > CLEARLY_BETTER * best.model.repeatability:
                best, winner = side, trial
    if winner and not winner.mends:
        raise winner.finding.bare()
    if winner:
        notify(f"{winner.finding.cause}, and were learned so. {winner.finding.remedy}")
    if best is None:
        assert failure
        raise failure
    return best


def _train(course: Course, progress: Progress) -> FirstSide:
    lesson = course.lesson
    surveying, fitting = shares_of(progress, [0 if lesson.box else 1, 1])
    found = survey(course.views, lesson.part, bool(lesson.pose), surveying)
    views = course.views if lesson.pose else reframed(course.views, found.given_from_object)
    return FirstSide(course, found, views, train(views, found.part, fitting))


def _trials(views: list[View], poses_disagree: bool) -> Iterator[_Trial]:
    """Only views that came through TF have a set-up that could be at fault."""
    if not (views and views[-1].mount):
        return
    camera, other = views[-1].camera, views[-1].other_half
    if other:
        yield _Trial(View.with_other_half, describe_other_half(other), mends=True)
    for name in square_pixel_cameras(camera):
        finding = InputError(describe_wrong_aspect(camera, name), RECALIBRATE)
        yield _Trial(partial(_with_square_pixels, name), finding)
    for axes, finding in _FLIPS.items() if poses_disagree else ():
        yield _Trial(partial(_flipped, axes), finding)


def _with_square_pixels(name: str, view: View) -> View:
    return replace(view, camera=square_pixel_cameras(view.camera).get(name, view.camera))


def _flipped(axes: tuple[int, ...], view: View) -> View:
    return replace(view, image=np.ascontiguousarray(np.flip(view.image, axes)), depth=None)
