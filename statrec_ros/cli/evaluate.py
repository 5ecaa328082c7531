"""The commands on a trained model or its data: evaluate, inspect and set-origin."""

import math
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from statrec_ros.cli.common import (
    add_bag_flags,
    add_flags,
    add_models_flag,
    add_units_flag,
    counting,
    inputs_of,
    load_library,
    overridden,
    progress_bar,
    say,
    source_of,
)
from statrec_ros.errors import Dropped, Drops, InputError
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import XyzRpy, require_radians
from statrec_ros.geometry.symmetry_group import distance_from_axes
from statrec_ros.geometry.transform_link import same_mount
from statrec_ros.io import models
from statrec_ros.io.bags import open_bag
from statrec_ros.io.drawings import read_drawing
from statrec_ros.io.files import require_replaceable, write_atomically
from statrec_ros.io.meshes import MODELS_INFO, SURFACE, mesh_encoder, models_info, reported_surface
from statrec_ros.io.models import failure_of, read_model_file, save_model
from statrec_ros.io.picking_files import grasps_path
from statrec_ros.io.sources import POSED, BagCamera, Kind, kind_of
from statrec_ros.io.view_selection import Selector
from statrec_ros.io.views import ViewsFolder, capture_spec_of, reference_frame
from statrec_ros.localization.localizer import Localizer
from statrec_ros.model import Model
from statrec_ros.report.findings import numbers
from statrec_ros.report.inspection import bag_contents, views_contents
from statrec_ros.report.page import PAGE, describe_model, model_page
from statrec_ros.report.summaries import SCORES, describe_evaluation, evaluation_json
from statrec_ros.settings import LocalizerSettings, PartSettings, SelectionSettings
from statrec_ros.training.cad import with_frame_of_drawing
from statrec_ros.training.evaluation import Case, evaluate, frame_of

_PLACING = ("object_frame", "object_pose", "fixed_frame")
_SEARCHING = ("method", "distance_range", "depth", "min_score")
_PRECISION = ("max_position_sigma", "max_relative_sigma", "max_angle_sigma")

MAX_REACH = 0.5  # m beyond the part; a tool's flange is nearer, and 1 mm typed as 1 is farther
ON_AXIS = 1e-4  # m from the symmetry axis, within which no gripper tells the difference


def add_evaluate_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `evaluate`."""
    flag = parser.add_argument
    flag("source", type=Path, metavar="SOURCE", help="A bag, a views folder or a BOP scene.")
    add_models_flag(parser)
    flag("--name", help="The class that SOURCE shows, if there are several models.")
    flag("--object-id", type=int, metavar="N", help="The part in a BOP scene.")
    flag("--out", type=Path, metavar="FILE.json", help="Also write the figures, with a row a view.")
    add_flags(parser, "where the part is in a bag", PartSettings, *_PLACING)
    add_flags(parser, "choosing a bag's images", SelectionSettings, "max_speed", "max_blur")
    add_flags(parser, "searching", LocalizerSettings, *_SEARCHING, *_PRECISION)
    add_bag_flags(parser)


def run_evaluate(options: Namespace) -> None:
    """Score a model on posed views or a bag."""
    if options.out:
        require_replaceable(options.out, SCORES, inputs_of(options))
    kind, library = _kind(options), load_library(options)
    models = [model for model in library.models if model.is_posed]
    model = _chosen(models, options.name, options.source, kind)
    localizer = Localizer(models, overridden(LocalizerSettings(tracking=False), options))
    with _cases(options, kind, model) as (cases, placed):
        spread = not placed or bool(model.found_placement and model.found_placement.found_frame)
        evaluation = evaluate(cases, localizer, models, model.part.name, spread)
    print(*describe_evaluation(evaluation, model.part), sep="\n")
    if options.out:
        write_atomically(options.out, evaluation_json(evaluation, model.part))
        say(f"The figures are in {options.out}.")


def _kind(options: Namespace) -> Kind:
    path, kind = options.source, kind_of(options.source)
    if kind not in POSED:
        raise InputError(
            f"{path} does not say where the camera or the part was",
            "Name a bag with TF, a views folder or a BOP scene.",
        )
    if kind is not Kind.BAG and {*_PLACING, "plane_frame"} & vars(options).keys():
        raise InputError(f"The poses in {path} are fixed", "Leave out the frames and the pose.")
    return kind


def _chosen(models: list[Model], name: str | None, source: Path, kind: Kind) -> Model:
    by_name = {model.part.name: model for model in models}
    if not models:
        raise InputError("Only models taught from posed views can be scored", "Name one of those.")
    if name is None and len(models) == 1:
        return models[0]
    if name is None and kind is Kind.VIEWS:
        name = ViewsFolder(source).spec().part.name
    if name not in by_name:
        raise InputError(
            f"The models are of {', '.join(by_name)}", f"Say with --name which one {source} shows."
        )
    return by_name[name]


@contextmanager
def _cases(options: Namespace, kind: Kind, model: Model) -> Iterator[tuple[Iterable[Case], bool]]:
    """The source's cases, and whether it says where the part is."""
    if kind is Kind.SCENE:
        scene = source_of(options).bop_scene()
        yield counting(scene.cases(options.object_id), len(scene)), True
    elif kind is Kind.VIEWS:
        folder = ViewsFolder(options.source)
        with folder.reading():
            views, placed = folder.views(), bool(folder.spec().pose)
        yield counting(_of_views(views, model), len(views)), placed
    else:
        place = overridden(PartSettings(), options)
        with source_of(options).bag_camera(reference_frame(place)) as camera:
            views_at_rest = _at_rest(camera, model.part, options)
            yield _of_views(views_at_rest, model), bool(place.object_frame or place.object_pose)


def _at_rest(camera: BagCamera, part: Part, options: Namespace) -> Iterator[View]:
    """The images that teaching could use: while the arm moves, TF is no truth."""
    place = replace(overridden(PartSettings(), options), size=part.size, center=part.center)
    spec, drops = capture_spec_of(part.name, place, camera.synchronizer.rectified), Drops()
    selector = Selector(spec, overridden(SelectionSettings(), options), camera.synchronizer)
    for synced in counting(camera, len(camera)):
        try:
            yield selector.select(synced, [])
        except Dropped as drop:
            drops.add(drop)
    if drops.counts:
        example = drops.commonest()
        left_out = InputError(f"Left out {drops}. {example.cause}", example.remedy)
        if drops.counts.total() == len(camera):
            raise left_out
        say(f"Of {len(camera)} images on {camera.topic}: {left_out.cause}.")


def _of_views(views: Iterable[View], model: Model) -> Iterator[Case]:
    warned = False
    for view in views:
        if not warned and (warned := _has_wrong_mount(view, model)):
            say("The errors include that of the hand-eye transform, which training found.")
        yield Case(frame_of(view), (view.camera_from_object,))


def _has_wrong_mount(view: View, model: Model) -> bool:
    found = model.hand_eye
    return bool(found and found.significant and view.mount and same_mount(found.mount, view.mount))


def add_inspect_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `inspect`."""
    parser.add_argument(
        "path",
        type=Path,
        metavar="MODEL|VIEWS|BAG",
        help="A .statrec file, a views folder or a bag.",
    )
    parser.add_argument("--out", type=Path, metavar="FILE.html", help="Also write it as a page.")
    parser.add_argument(
        "--surface",
        type=Path,
        metavar="FILE.stl",
        help="Write a model's closed surface in the reported frame, in meters: .stl, .ply or .obj.",
    )
    parser.add_argument(
        "--symmetries",
        type=Path,
        metavar="FILE.json",
        help="Write a model's size and symmetries as BOP's models_info.json does, in millimeters.",
    )


def run_inspect(options: Namespace) -> None:
    """Say what a model, a views folder or a bag holds, and what it lacks."""
    if options.out:
        require_replaceable(options.out, PAGE, inputs_of(options))
    exports = _exports(options)
    text, make_page = _inspect(options.path)
    print(*text, sep="\n")
    for path, content in exports.items():
        write_atomically(path, content)
        say(f"Wrote {path}.")
    if options.out:
        write_atomically(options.out, make_page())
        say(f"The page is in {options.out}. Open it in a browser.")


def _exports(options: Namespace) -> dict[Path, bytes]:
    """The files that are asked of a model, once it is sure that all may be written."""
    surface, symmetries, exports = options.surface, options.symmetries, {}
    if not (surface or symmetries):
        return {}
    if not _is_model(options.path):
        raise InputError(
            f"{options.path} is not a model", "Only a .statrec file has a surface and symmetries."
        )
    paths = [os.path.realpath(path) for path in (options.out, surface, symmetries) if path]
    if len(set(paths)) < len(paths):
        raise InputError("Two outputs have the same path", "Give each a path of its own.")
    model = read_model_file(options.path).model
    if surface:
        require_replaceable(surface, SURFACE, inputs_of(options))
        exports[surface] = mesh_encoder(surface)(reported_surface(model))
    if symmetries:
        require_replaceable(symmetries, MODELS_INFO, inputs_of(options))
        exports[symmetries] = models_info(model)
    return exports


def _is_model(path: Path) -> bool:
    return models.SUFFIX in path.suffixes and not path.is_dir()


def _inspect(path: Path) -> tuple[list[str], Callable[[], bytes]]:
    if _is_model(path):
        file = models.read_model_file(path)
        return describe_model(file), lambda: model_page(file)
    if (kind := kind_of(path)) is Kind.VIEWS:
        with (folder := ViewsFolder(path)).reading():
            contents = views_contents(folder)
    elif kind is Kind.BAG:
        with open_bag(path) as bag:
            contents = bag_contents(bag)
    else:
        raise InputError(f"{path} cannot be inspected", "Name a model, a views folder or a bag.")
    return contents.lines, contents.page


def add_set_origin_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `set-origin`."""
    parser.add_argument("model", type=Path, metavar="MODEL", help="The .statrec file to change.")
    parser.add_argument(
        "--position",
        type=float,
        nargs=3,
        metavar=("X", "Y", "Z"),
        help="In the taught object frame, in meters. Default: as it is.",
    )
    parser.add_argument(
        "--rpy",
        type=float,
        nargs=3,
        metavar=("R", "P", "Y"),
        help="Turns about its fixed x, y and z axes, in radians. Default: as they are.",
    )
    parser.add_argument("--mesh", type=Path, metavar="FILE", help="Take this CAD file's frame.")
    add_units_flag(parser)


def run_set_origin(options: Namespace) -> None:
    """Move the frame whose poses a model reports, such as to the grasp point."""
    file = read_model_file(options.model)
    if not file.model.is_metric:
        raise InputError(
            f"{options.model} reports pixels, so it has no frame to move",
            "Teach the part from posed views, or as a flat part with --plane-frame.",
        )
    part = file.model.part
    moved = _at_drawing(file.model, options) if options.mesh else _at_flags(part, options)
    if moved != part:
        save_model(replace(file.model, part=moved), options.model)
        if (grasps := grasps_path(options.model)).exists():
            say(f"The grasps in {grasps} are in the reported frame, and move with it. Check them.")
    print(_description(moved))
    if file.model.faults:
        say(str(failure_of(file, "No node will serve it, so none will report this frame")))


def _at_flags(part: Part, options: Namespace) -> Part:
    x, y, z = options.position or part.origin[:3]
    roll, pitch, yaw = options.rpy or part.origin[3:]
    origin = x, y, z, roll, pitch, yaw
    if origin != part.origin:
        _check_origin_units(origin, part)
    return replace(part, origin=origin)


def _at_drawing(model: Model, options: Namespace) -> Part:
    if options.position or options.rpy or not model.is_posed:
        raise InputError(
            "--mesh sets the whole frame, of a model from posed views",
            "Give either --mesh, or --position and --rpy.",
        )
    drawing = read_drawing(options.mesh, options.units, model.name, say)
    with progress_bar() as progress:
        return with_frame_of_drawing(model, drawing, progress).part


def _check_origin_units(origin: XyzRpy, part: Part) -> None:
    position, angles = origin[:3], origin[3:]
    reach = math.hypot(*part.center) + part.diameter / 2 + MAX_REACH
    if not math.dist(position, part.center) <= reach:
        raise InputError(
            f"The position {numbers(position)} is not within {reach:.2f} m of the part",
            "Give it in meters and in the object frame, not in millimeters or the robot's frame.",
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
    if distance_from_axes(part, np.array(position)) > ON_AXIS:
        axis = "the crossing of the symmetry axes" if part.flip else "the symmetry axis"
        text += f" That is off {axis}, so any one of its equal places may be reported."
    return text
