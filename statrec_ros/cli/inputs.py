"""The files that a command reads, which none of its outputs may replace."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from statrec_ros.io.bags import storage_files
from statrec_ros.io.outputs import Inputs
from statrec_ros.io.sequences import image_files
from statrec_ros.io.snapshots import snapshot_background
from statrec_ros.workflows.library import model_files

_OUTPUT_FLAGS = ("out", "csv", "overlays", "video")


def inputs_of(options: Namespace) -> Inputs:
    """Return all that the command line names, other than its outputs."""
    return Inputs(file for path in _named(options) for file in _with_contents(path))


def _named(options: Namespace) -> Iterator[Path]:
    for flag, value in vars(options).items():
        if flag == "models":
            yield from model_files(value)
        elif flag not in _OUTPUT_FLAGS:
            values = value if isinstance(value, list) else [value]
            yield from (each for each in values if isinstance(each, Path))


def _with_contents(path: Path) -> list[Path]:
    background = snapshot_background(path)
    return [path, *storage_files(path), *image_files(path), *([background] if background else [])]
