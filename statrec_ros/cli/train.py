"""Learn a part's model: from posed views, or from plain images with --flat or --turntable."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from statrec_ros.cli.collect import add_teaching_flags, collect_views
from statrec_ros.cli.console import progress_bar, say
from statrec_ros.cli.flags import overridden
from statrec_ros.cli.image_lessons import add_image_flags, image_training, is_image_lesson
from statrec_ros.cli.sources import add_source_flags, wants_depth
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.io import bop
from statrec_ros.io.sources import Kind, kind_of
from statrec_ros.io.views import ViewsFolder
from statrec_ros.recognition.training import train
from statrec_ros.report.summaries import learned
from statrec_ros.settings import PartSettings
from statrec_ros.workflows.selection import part_of
from statrec_ros.workflows.teaching import M, train_and_save


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's arguments."""
    add_source_flags(parser)
    parser.add_argument("--name", required=True, help="The part's class name.")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.statrec")
    parser.add_argument("--object-id", type=int, metavar="N", help="The part in a BOP scene.")
    add_image_flags(parser)
    add_teaching_flags(parser)


def run(options: Namespace) -> None:
    """Run the command."""
    if is_image_lesson(options):
        _train(image_training(options), options.out)
    else:
        views, part = _lesson(options)
        if not wants_depth(options):
            views = [replace(view, depth=None) for view in views]
        elif vars(options).get("depth") == "only" and all(view.depth is None for view in views):
            raise InputError(f"{options.source} has no depth", "Leave out --depth only.")
        _train(partial(train, views, part), options.out)


def _train(training: Callable[..., M], out: Path) -> None:
    with progress_bar() as progress:
        model = train_and_save(training, out, progress)
    say(f"{learned(model)} The model is in {out}.")


def _lesson(options: Namespace) -> tuple[list[View], Part]:
    kind = kind_of(options.source)
    if kind is Kind.BAG:
        with TemporaryDirectory() as scratch:
            return _stored(collect_views(options, options.name, Path(scratch)), options)
    if kind not in (Kind.VIEWS, Kind.SCENE):
        raise InputError(
            f"{options.source} does not say where the part is in its images",
            "Train from a bag or collected views, or give --flat or --turntable.",
        )
    if {"object_frame", "object_pose", "plane_frame"} & vars(options).keys():
        raise InputError(
            f"The poses in {options.source} are fixed",
            "Leave out --object-frame, --object-pose and --plane-frame.",
        )
    if kind is Kind.VIEWS:
        return _stored(ViewsFolder(options.source), options)
    part = part_of(options.name, overridden(PartSettings(), options))
    return bop.Scene(options.source).views(options.object_id), part


def _stored(folder: ViewsFolder, options: Namespace) -> tuple[list[View], Part]:
    """The folder's views and its part, whose box and symmetry flags may correct."""
    part = folder.lesson().part
    remembered = PartSettings(part.size, part.center, str(part.symmetry))
    return folder.views(), part_of(options.name, overridden(remembered, options))
