"""The command that writes a marker board to print."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from statrec_ros.cli.common import say
from statrec_ros.errors import InputError
from statrec_ros.io.board_sheet import DESCRIPTION, PAPERS, RULER, SHEET, description, sheet
from statrec_ros.io.files import require_replaceable, write_atomically


def add_board_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `board`."""
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("board.pdf"),
        metavar="FILE.pdf",
        help="The page. FILE.yaml describes it. Default: board.pdf.",
    )
    parser.add_argument(
        "--paper", type=str.lower, choices=PAPERS, default="a4", help="Default: a4."
    )


def run_board(options: Namespace) -> None:
    """Write a marker board to print, for teaching without a robot."""
    if options.out.suffix.lower() != ".pdf":
        raise InputError(f"{options.out} is not named like a PDF file", "End it in .pdf.")
    described = options.out.with_suffix(".yaml")
    require_replaceable(options.out, SHEET)
    require_replaceable(described, DESCRIPTION)
    write_atomically(options.out, sheet(options.paper))
    write_atomically(described, description())
    say(f"Print {options.out} at 100%, and check that its ruler is {RULER} mm long.")
    say(f"Then put the part in the middle, take pictures, and train with --board {described}.")
