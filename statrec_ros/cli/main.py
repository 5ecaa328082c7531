"""Learn parts from posed camera views, and find their 6-DoF poses."""

import atexit
import gc
import os
import re
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from statrec_ros import __version__
from statrec_ros.cli import (
    background,
    collect,
    demo,
    evaluate,
    inspect,
    localize,
    plan_views,
    play,
    set_origin,
    train,
)
from statrec_ros.errors import InputError
from statrec_ros.io.files import CHECK_DISK
from statrec_ros.workflows.threads import limit_library_threads

COMMANDS = {
    "demo": demo,
    "plan-views": plan_views,
    "collect": collect,
    "train": train,
    "set-origin": set_origin,
    "background": background,
    "localize": localize,
    "evaluate": evaluate,
    "inspect": inspect,
    "play": play,
}


class _Parser(ArgumentParser):
    """Takes -1e-3 for a number, as Python does only from 3.14 on."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self._negative_number_matcher = re.compile(r"-\.?\d")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    parser = _Parser(prog="statrec", description=__doc__)
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        summary = command.__doc__
        command.add_arguments(commands.add_parser(name, help=summary, description=summary))
    words = sys.argv[1:] if arguments is None else arguments
    options = parser.parse_args(list(takewhile(lambda word: word != "--ros-args", words)))
    limit_library_threads()
    atexit.register(gc.freeze)  # the last collection would take a sixth of a second
    try:
        return COMMANDS[options.command].run(options) or 0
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
