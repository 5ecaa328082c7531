"""The models that a command is given."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from statrec_ros.cli.console import say
from statrec_ros.workflows.library import Library


def add_models_flag(parser: ArgumentParser) -> None:
    """The flag that `load_library` reads."""
    parser.add_argument(
        "--models",
        type=Path,
        nargs="+",
        required=True,
        metavar="FILE_OR_DIR",
        help="Model files, or folders of them. All are searched for together.",
    )


def load_library(options: Namespace) -> Library:
    """The models. Those that have failed their verdict are named."""
    library = Library.named(options.models)
    for warning in library.warnings:
        say(str(warning))
    return library
