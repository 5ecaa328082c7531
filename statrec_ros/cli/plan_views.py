"""Write the camera poses from which to teach a part."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from statrec_ros.cli.console import say
from statrec_ros.cli.flags import add_flags, overridden
from statrec_ros.cli.inputs import inputs_of
from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import MAX_SIDE
from statrec_ros.geometry.poses import ZERO_XYZ_RPY, Pose, from_xyz_rpy, inverse
from statrec_ros.io.calibrations import read_calibration
from statrec_ros.io.files import write_atomically
from statrec_ros.io.outputs import require_replaceable
from statrec_ros.io.plans import PLAN, plan_text
from statrec_ros.io.views import ViewsFolder
from statrec_ros.settings import GuidanceSettings, PartSettings, SelectionSettings
from statrec_ros.training.training_set import CaptureSpec
from statrec_ros.workflows.guidance import AIM_FIRST, plan_views
from statrec_ros.workflows.lessons import lesson_of

OWN_FRAME = "object"  # names the part's frame if its place is not given


def add_plan_views_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `plan-views`."""
    parser.add_argument(
        "views", type=Path, nargs="?", metavar="VIEWS", help="Plan only what this folder lacks."
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help="A .json, .jsonl, .yaml or .csv. Default: JSON on standard output.",
    )
    parser.add_argument(
        "--camera", type=Path, metavar="CALIBRATION.yaml", help="Keep the box in its sight."
    )
    parser.add_argument(
        "--start",
        type=float,
        nargs=6,
        metavar=("X", "Y", "Z", "ROLL", "PITCH", "YAW"),
        help="The pose of the camera's optical frame now. Default: the last view's, or above.",
    )
    add_flags(parser, "the part", PartSettings)
    add_flags(parser, "the views", GuidanceSettings)
    add_flags(parser, "the collector", SelectionSettings, "min_view_angle")


def run_plan_views(options: Namespace) -> None:
    """Write the camera poses from which to teach a part."""
    lesson, views = _lesson(options)
    plan = plan_views(
        lesson,
        overridden(GuidanceSettings(), options),
        [lesson.frame_from_object @ inverse(view.camera_from_object) for view in views],
        _start(options),
        _camera(options, views),
        overridden(SelectionSettings(), options).min_view_angle,
    )
    if plan is None:
        raise InputError("It is not known yet where the part lies", AIM_FIRST)
    if options.out:
        text = plan_text(lesson.frame, plan.poses, options.out.suffix)
        require_replaceable(options.out, PLAN, inputs_of(options))
        write_atomically(options.out, text.encode())
    else:
        sys.stdout.write(plan_text(lesson.frame, plan.poses))
    if views:
        say(str(plan))
    if plan.poses:
        where = f"in the frame '{lesson.frame}', about {plan.distance:.2f} m from the part"
        say(f"Planned {len(plan.poses)} poses of the camera's optical frame {where}.")


def _lesson(options: Namespace) -> tuple[CaptureSpec, list[View]]:
    part = overridden(PartSettings(), options)
    if not options.views:
        if not (part.object_frame or part.object_pose):
            part = replace(part, object_frame=OWN_FRAME)
        lesson = lesson_of("part", part, False)
        _check_units("--object-pose", lesson.pose or ZERO_XYZ_RPY)
        _check_units("--center", part.center)
        return lesson, []
    if replace(part, side=1) != PartSettings():
        raise InputError(f"{options.views} remembers its part", "Leave out its size and place.")
    folder = ViewsFolder(options.views).side(part.side)
    with folder.reading():
        return folder.lesson(), folder.views()


def _start(options: Namespace) -> Pose | None:
    if not options.start:
        return None
    _check_units("--start", options.start)
    return from_xyz_rpy(options.start)


def _check_units(flag: str, place: Sequence[float]) -> None:
    if not np.abs(place).max() <= MAX_SIDE:
        raise InputError(f"{flag} is {list(place)}", "Give metres and radians.")


def _camera(options: Namespace, views: list[View]) -> Camera | None:
    if options.camera:
        return read_calibration(options.camera, rectified=False).camera
    return views[-1].camera if views else None
