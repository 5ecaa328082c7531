"""Say what a model, a views folder or a bag holds, and what it lacks."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from statrec_ros.errors import InputError
from statrec_ros.io import models
from statrec_ros.io.bags import open_bag
from statrec_ros.io.sources import Kind, kind_of
from statrec_ros.io.views import ViewsFolder
from statrec_ros.report.bag_summary import describe_bag
from statrec_ros.report.summaries import describe_model, describe_views


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("path", type=Path, metavar="MODEL|VIEWS|BAG")


def run(options: Namespace) -> None:
    """Run the command."""
    print(*_describe(options.path), sep="\n")


def _describe(path: Path) -> list[str]:
    if models.SUFFIX in path.suffixes and not path.is_dir():
        return describe_model(models.load_model(path))
    if (kind := kind_of(path)) is Kind.VIEWS:
        return describe_views(ViewsFolder(path))
    if kind is not Kind.BAG:
        raise InputError(f"{path} cannot be inspected", "Name a model, a views folder or a bag.")
    with open_bag(path) as bag:
        return describe_bag(bag)
