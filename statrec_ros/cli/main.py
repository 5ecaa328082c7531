"""Learn parts from posed camera views, and find their 6-DoF poses."""

import atexit
import gc
import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable
from importlib import import_module
from itertools import takewhile
from typing import Any, NamedTuple

from statrec_ros import __version__
from statrec_ros.errors import InputError
from statrec_ros.io.files import CHECK_DISK
from statrec_ros.tasks import limit_library_threads

COMMANDS = {
    "demo": "demo",
    "board": "board",
    "plan-views": "train",
    "collect": "train",
    "train": "train",
    "set-origin": "evaluate",
    "background": "localize",
    "localize": "localize",
    "evaluate": "evaluate",
    "inspect": "evaluate",
    "play": "demo",
}
"""Each command's module, which defines `add_COMMAND_arguments` and `run_COMMAND`."""


class Command(NamedTuple):
    """A command's functions. The docstring of `run` is its summary, and the result its status."""

    add_arguments: Callable[[ArgumentParser], None]
    run: Callable[[Namespace], int | None]


def command_named(name: str) -> Command:
    """Import a command."""
    module, word = import_module(f"statrec_ros.cli.{COMMANDS[name]}"), name.replace("-", "_")
    return Command(getattr(module, f"add_{word}_arguments"), getattr(module, f"run_{word}"))


class _Parser(ArgumentParser):
    """Takes -1e-3 for a number, as Python does only from 3.14 on."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._negative_number_matcher = re.compile(r"-\.?\d")


def main(arguments: Iterable[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    parser = _Parser(prog="statrec", description=__doc__)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    words = list(sys.argv[1:] if arguments is None else arguments)
    # Importing the other commands too would slow the start.
    for name in words[:1] if words and words[0] in COMMANDS else COMMANDS:
        summary = (command := command_named(name)).run.__doc__
        command.add_arguments(commands.add_parser(name, help=summary, description=summary))
    options = parser.parse_args(list(takewhile(lambda word: word != "--ros-args", words)))
    limit_library_threads()
    atexit.register(gc.freeze)  # the last collection would take a sixth of a second
    try:
        return command_named(options.command).run(options) or 0
    except InputError as error:
        print(f"statrec: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # a reader such as `head` has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:  # such as a full disk under the kernels' cache
        print(f"statrec: {error}. {CHECK_DISK}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
