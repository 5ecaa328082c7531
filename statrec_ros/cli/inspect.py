"""Say what a model, a views folder or a bag holds, and what it lacks."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path

from statrec_ros.cli.console import say
from statrec_ros.cli.inputs import inputs_of
from statrec_ros.errors import InputError
from statrec_ros.io import models
from statrec_ros.io.bags import open_bag
from statrec_ros.io.files import write_atomically
from statrec_ros.io.outputs import require_replaceable
from statrec_ros.io.sources import Kind, kind_of
from statrec_ros.io.views import ViewsFolder
from statrec_ros.report.inspection import bag_contents, views_contents
from statrec_ros.report.page import PAGE, describe_model, model_page


def add_inspect_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `inspect`."""
    parser.add_argument(
        "path",
        type=Path,
        metavar="MODEL|VIEWS|BAG",
        help="A .statrec file, a views folder or a bag.",
    )
    parser.add_argument("--out", type=Path, metavar="FILE.html", help="Also write it as a page.")


def run_inspect(options: Namespace) -> None:
    """Say what a model, a views folder or a bag holds, and what it lacks."""
    if options.out:
        require_replaceable(options.out, PAGE, inputs_of(options))
    text, make_page = _inspect(options.path)
    print(*text, sep="\n")
    if options.out:
        write_atomically(options.out, make_page())
        say(f"The page is in {options.out}. Open it in a browser.")


def _inspect(path: Path) -> tuple[list[str], Callable[[], bytes]]:
    if models.SUFFIX in path.suffixes and not path.is_dir():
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
