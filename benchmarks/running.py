"""What the benchmarks' command lines share."""

import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from statrec_ros.errors import InputError


def parser_of(name: str, description: str, out: str | None = "build/benchmark") -> ArgumentParser:
    """With `--data`, and with `--out` if that has a default."""
    parser = ArgumentParser(prog=f"python -m benchmarks.{name}", description=description)
    parser.add_argument("--data", type=Path, required=True, help="the benchmark's data folder")
    if out:
        parser.add_argument("--out", type=Path, default=Path(out), help="for the files it makes")
    return parser


@contextmanager
def refusing_bad_data() -> Iterator[None]:
    """Missing or damaged data ends the benchmark with one message and the status 2."""
    try:
        yield
    except (InputError, OSError) as error:
        print(error, file=sys.stderr)
        sys.exit(2)
