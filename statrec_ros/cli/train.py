"""Learn a part's model from a bag, a views folder or a BOP scene."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from statrec_ros.cli.collect import add_teaching_flags, collect_views
from statrec_ros.cli.console import progress_bar, say
from statrec_ros.cli.flags import overridden
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.io import bop
from statrec_ros.io.sources import Kind, kind_of
from statrec_ros.io.views import ViewsFolder
from statrec_ros.settings import PartSettings
from statrec_ros.workflows.selection import part_of
from statrec_ros.workflows.teaching import train_and_save


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("source", type=Path, metavar="SOURCE")
    parser.add_argument("--name", required=True, help="The part's class name.")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.statrec")
    parser.add_argument("--object-id", type=int, metavar="N", help="The part in a BOP scene.")
    add_teaching_flags(parser)


def run(options: Namespace) -> None:
    """Run the command."""
    views, part = _lesson(options)
    with progress_bar() as progress:
        train_and_save(views, part, options.out, progress)
    say(f"Learned '{part.name}' from {len(views)} views. The model is in {options.out}.")


def _lesson(options: Namespace) -> tuple[list[View], Part]:
    kind = kind_of(options.source)
    if kind is Kind.BAG:
        with TemporaryDirectory() as scratch:
            return _stored(collect_views(options, options.name, Path(scratch)), options)
    if kind is Kind.SNAPSHOT:
        raise InputError(f"{options.source} is a snapshot", "Train from a bag or collected views.")
    if {"object_frame", "object_pose"} & vars(options).keys():
        raise InputError(
            f"The poses in {options.source} are fixed",
            "Leave out --object-frame and --object-pose.",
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
