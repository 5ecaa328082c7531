"""The commands that make a model: plan-views, collect and train."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from statrec_ros.appearance.teaching import ImageBox
from statrec_ros.cli.common import (
    add_bag_flags,
    add_flags,
    add_source_flags,
    add_units_flag,
    inputs_of,
    overridden,
    progress_bar,
    say,
    source_of,
)
from statrec_ros.errors import Dropped, Drops, InputError
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.part import MAX_SIDE
from statrec_ros.geometry.poses import ZERO_XYZ_RPY, Pose, from_xyz_rpy, inverse
from statrec_ros.io.calibration import CALIBRATION, calibration_text, read_calibration
from statrec_ros.io.collection import collect_views, read_sides, read_training_set
from statrec_ros.io.drawings import is_drawing, read_drawing
from statrec_ros.io.files import Inputs, require_replaceable, write_atomically
from statrec_ros.io.models import require_model_path, train_and_save
from statrec_ros.io.results import PLAN, plan_text
from statrec_ros.io.sequences import image_key, read_boxes
from statrec_ros.io.sources import Source
from statrec_ros.io.views import ViewsFolder, capture_spec_of
from statrec_ros.report.inspection import lack_of_views
from statrec_ros.report.page import report_training
from statrec_ros.settings import (
    CameraSettings,
    GuidanceSettings,
    LocalizerSettings,
    PartSettings,
    SelectionSettings,
)
from statrec_ros.training.drawing import Drawing
from statrec_ros.training.training_set import CaptureSpec, ImageSet, TrainingSet
from statrec_ros.training.view_checks import MAX_VIEWS
from statrec_ros.training.view_planning import AIM_FIRST, plan_views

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
    spec, views = _planned_spec(options)
    plan = plan_views(
        spec,
        overridden(GuidanceSettings(), options),
        [spec.frame_from_object @ inverse(view.camera_from_object) for view in views],
        _start(options),
        _camera(options, views),
        overridden(SelectionSettings(), options).min_view_angle,
    )
    if plan is None:
        raise InputError("It is not known yet where the part lies", AIM_FIRST)
    if options.out:
        text = plan_text(spec.frame, plan.poses, options.out.suffix)
        require_replaceable(options.out, PLAN, inputs_of(options))
        write_atomically(options.out, text.encode())
    else:
        sys.stdout.write(plan_text(spec.frame, plan.poses))
    if views:
        say(str(plan))
    if plan.poses:
        where = f"in the frame '{spec.frame}', about {plan.distance:.2f} m from the part"
        say(f"Planned {len(plan.poses)} poses of the camera's optical frame {where}.")


def _planned_spec(options: Namespace) -> tuple[CaptureSpec, list[View]]:
    part = overridden(PartSettings(), options)
    if not options.views:
        if not (part.object_frame or part.object_pose):
            part = replace(part, object_frame=OWN_FRAME)
        spec = capture_spec_of("part", part, False)
        _check_plan_units("--object-pose", spec.pose or ZERO_XYZ_RPY)
        _check_plan_units("--center", part.center)
        return spec, []
    if replace(part, side=1) != PartSettings():
        raise InputError(f"{options.views} remembers its part", "Leave out its size and place.")
    folder = ViewsFolder(options.views).side(part.side)
    with folder.reading():
        return folder.spec(), folder.views()


def _start(options: Namespace) -> Pose | None:
    if not options.start:
        return None
    _check_plan_units("--start", options.start)
    return from_xyz_rpy(options.start)


def _check_plan_units(flag: str, place: Sequence[float]) -> None:
    if not np.abs(place).max() <= MAX_SIDE:
        raise InputError(f"{flag} is {list(place)}", "Give meters and radians.")


def _camera(options: Namespace, views: list[View]) -> Camera | None:
    if options.camera:
        return read_calibration(options.camera, rectified=False).camera
    return views[-1].camera if views else None


def add_collect_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `collect`."""
    parser.add_argument("source", type=Path, metavar="BAG", help="A ROS 2 or ROS 1 bag.")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="VIEWS", help="The folder for the views."
    )
    parser.add_argument("--name", help="The part's class name. Default: the folder's.")
    add_teaching_flags(parser)


def add_teaching_flags(parser: ArgumentParser) -> None:
    """The flags that `collect_views` reads."""
    add_flags(parser, "the part", PartSettings)
    add_flags(parser, "choosing a bag's views", SelectionSettings)
    add_flags(parser, "depth", LocalizerSettings, "depth")
    add_bag_flags(parser)


def run_collect(options: Namespace) -> None:
    """Keep the good views of a part from a bag."""
    if Inputs([options.out]).folder_around(options.source):  # earlier views would take it along
        raise InputError(f"{options.out} holds the bag", "Choose a new or empty folder.")
    name = options.name or options.out.resolve().name
    collector = collect_views(source_of(options), name, options.out)
    say(f"The views are in {collector.folder.path}.")
    if too_few := lack_of_views(len(collector.directions), collector.spec):
        say(too_few)


def add_train_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `train`."""
    add_source_flags(parser, "A bag, a views folder, a BOP scene, a CAD file, images or a video.")
    add_units_flag(parser)
    parser.add_argument("--name", required=True, help="The part's class name.")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="FILE.statrec",
        help="The model. One that is there is kept as FILE.statrec.previous.",
    )
    parser.add_argument("--object-id", type=int, metavar="N", help="The part in a BOP scene.")
    parser.add_argument(
        "--add",
        type=Path,
        nargs="+",
        default=[],
        metavar="SOURCE",
        help="More views, each source after the part was moved or turned over.",
    )
    add_image_flags(parser)
    add_teaching_flags(parser)


def run_train(options: Namespace) -> int:
    """Learn a part's model: from posed views or a CAD file, or with --flat or --turntable."""
    require_model_path(options.out, options.name, inputs_of(options))
    if has_image_flags(options) and options.add:
        raise InputError("--add takes posed views", "Put all images into one folder.")
    if is_drawing(options.source):
        data: Drawing | ImageSet | TrainingSet = _drawing(options)
    elif options.units:
        raise InputError(f"{options.source} is no CAD file", "Leave out --units.")
    elif has_image_flags(options):
        data = image_set(options)
    else:
        data = read_training_set(_teaching_source(options), options.name, options.add)
    with progress_bar() as progress:
        model = train_and_save(data, options.out, progress, say)
    for line in report_training(model, options.out):
        say(line)
    return 1 if model.faults else 0


def _teaching_source(options: Namespace) -> Source:
    """A calibration that the board gives is saved beside the model."""

    def save(camera: Camera) -> None:
        path = options.out.with_suffix(".camera.yaml")
        require_replaceable(path, CALIBRATION, inputs_of(options))
        write_atomically(path, calibration_text(camera))
        say(f"The focal length is {camera.fx:.0f} px. The calibration is in {path}.")

    return replace(source_of(options), calibrated=save)


def _drawing(options: Namespace) -> Drawing:
    if (
        has_image_flags(options)
        or {"size", "center", "symmetry", "object_pose"} & vars(options).keys()
    ):
        raise InputError(
            "A CAD file gives the part's box, frame and symmetry",
            "Give only --units and --add.",
        )
    drawing = read_drawing(options.source, options.units, options.name, say)
    return replace(
        drawing, later_sides=read_sides(_teaching_source(options), options.name, options.add)
    )


def add_image_flags(parser: ArgumentParser) -> None:
    """Declare their flags."""
    group = parser.add_argument_group("images without poses")
    group.add_argument("--flat", action="store_true", help="The images show a flat part.")
    group.add_argument(
        "--boxes", type=Path, metavar="FILE.csv", help="Where they do: image,x,y,width,height."
    )
    group.add_argument(
        "--height", type=float, metavar="M", help="A flat part's thickness, with --plane-frame."
    )
    group.add_argument("--turntable", action="store_true", help="They make one turn, evenly.")


def has_image_flags(options: Namespace) -> bool:
    """Whether any of them was given."""
    return bool(options.flat or options.boxes or options.turntable or options.height is not None)


def image_set(options: Namespace) -> ImageSet:
    """Read the images as the flags ask."""
    if not options.name.strip():
        raise InputError("The class has no name", "Give one with --name.")
    if options.turntable and (options.flat or options.boxes):
        raise InputError("--turntable goes with neither --flat nor --boxes", "Choose one kind.")
    if metric := [entry.name for entry in fields(PartSettings) if entry.name in options]:
        raise InputError(
            "A flat or turntable model takes its box from the images",
            f"Leave out --{metric[0].replace('_', '-')}.",
        )
    if options.height is not None or overridden(CameraSettings(), options).knows_plane:
        return ImageSet(options.name, "flat", _on_the_table(options), height=options.height)
    if options.boxes:
        return _from_boxes(options)
    with source_of(options).open() as (items, total):
        _require_few(total)
        frames = [item.frame() for item in items]
    return ImageSet(options.name, "flat" if options.flat else "turntable", frames)


def _on_the_table(options: Namespace) -> list[Frame]:
    """Return the frames that have the plane's transform."""
    camera = overridden(CameraSettings(), options)
    if not (options.flat and camera.knows_plane and options.height is not None) or options.boxes:
        raise InputError(
            "A flat part's size follows from the table's plane and the part's thickness",
            "Give --flat, --plane-frame and --height together, and no --boxes. --board can stand "
            "for --plane-frame.",
        )
    frames, drops = [], Drops()
    with source_of(options).open(metric=True) as (items, total):
        _require_few(total)
        for item in items:
            try:
                frames.append(item.frame())
            except Dropped as drop:
                drops.add(drop)
    if drops.counts and not frames:
        raise drops.commonest()
    placed = [f for f in frames if f.camera_from_plane is not None]
    if not placed and camera.board:
        raise InputError(f"No image of {options.source} shows the board", "Keep it in sight.")
    if not placed:
        raise InputError(
            f"No image of {options.source} has a transform from '{camera.plane_frame}'",
            "Record /tf and /tf_static too, and check the frame's name.",
        )
    return placed


def _from_boxes(options: Namespace) -> ImageSet:
    """Images that have no box are left out."""
    rows = read_boxes(options.boxes)
    if not (wanted := {row.image for row in rows}):
        raise InputError(f"{options.boxes} has no boxes", "Add a row for each individual.")
    _require_few(len(wanted))
    with source_of(options).open() as (items, _):
        images = {key: i.frame() for i in items if (key := image_key(i.name)) in wanted}
    indices = {key: index for index, key in enumerate(images)}
    if stray := next((row for row in rows if row.image not in indices), None):
        raise InputError(
            f"Line {stray.line} of {options.boxes} names the image '{stray.image}', "
            f"which is not in {options.source}",
            "Name an image by its file, or by its index from 0 in a video or a bag.",
        )
    boxes = [ImageBox(indices[row.image], *row.box) for row in rows]
    return ImageSet(options.name, "boxes", list(images.values()), boxes)


def _require_few(count: int) -> None:
    if count > MAX_VIEWS:
        raise InputError(f"There are {count} teaching images", f"Give up to {MAX_VIEWS}.")
