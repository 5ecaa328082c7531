"""Move the frame whose poses a model reports, such as to the grasp point."""

import math
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from statrec_ros.cli.console import say
from statrec_ros.errors import InputError
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import XyzRpy, require_radians
from statrec_ros.io.models import read_model_file, save_model
from statrec_ros.report.findings import numbers
from statrec_ros.workflows.library import failure_of

MOST_REACH = 0.5  # m beyond the part; a tool's flange is nearer, and 1 mm typed as 1 is farther
ON_AXIS = 1e-4  # m from the symmetry axis, within which no gripper tells the difference


def add_set_origin_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `set-origin`."""
    parser.add_argument("model", type=Path, metavar="MODEL", help="The .statrec file to change.")
    parser.add_argument(
        "--position",
        type=float,
        nargs=3,
        metavar=("X", "Y", "Z"),
        help="In the taught object frame, in metres. Default: as it is.",
    )
    parser.add_argument(
        "--rpy",
        type=float,
        nargs=3,
        metavar=("R", "P", "Y"),
        help="Turns about its fixed x, y and z axes, in radians. Default: as they are.",
    )


def run_set_origin(options: Namespace) -> None:
    """Move the frame whose poses a model reports, such as to the grasp point."""
    file = read_model_file(options.model)
    if not file.model.is_metric:
        raise InputError(
            f"{options.model} reports pixels, so it has no frame to move",
            "Teach the part from posed views, or as a flat part with --plane-frame.",
        )
    part = file.model.part
    x, y, z = options.position or part.origin[:3]
    roll, pitch, yaw = options.rpy or part.origin[3:]
    _check_units(origin := (x, y, z, roll, pitch, yaw), part)
    moved = replace(part, origin=origin)
    if moved != part:
        save_model(replace(file.model, part=moved), options.model)
    print(_description(moved))
    if file.model.faults:
        say(str(failure_of(file, "No node will serve it, so none will report this frame")))


def _check_units(origin: XyzRpy, part: Part) -> None:
    position, angles = origin[:3], origin[3:]
    reach = math.hypot(*part.center) + part.diameter / 2 + MOST_REACH
    if not math.dist(position, part.center) <= reach:
        raise InputError(
            f"The position {numbers(position)} is not within {reach:.2f} m of the part",
            "Give it in metres and in the object frame, not in millimetres or the robot's frame.",
        )
    require_radians(angles)


def _description(part: Part) -> str:
    position, angles = part.origin[:3], part.origin[3:]
    if not any(part.origin):
        return f"'{part.name}' reports its taught object frame."
    text = (
        f"'{part.name}' reports the frame at {numbers(position)} m in its taught object frame, "
        f"with roll, pitch and yaw {numbers(angles)} rad "
        f"({numbers(np.degrees(angles), 1)} degrees)."
    )
    if part.symmetry != 1 and math.dist(position[:2], part.center[:2]) > ON_AXIS:
        text += " That is off the symmetry axis, so any one of its equal places may be reported."
    return text
