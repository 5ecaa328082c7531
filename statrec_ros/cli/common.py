"""The flags and the console output that several commands share."""

import sys
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from tqdm import tqdm

from statrec_ros.io.bags import storage_files
from statrec_ros.io.drawings import UNITS
from statrec_ros.io.files import Inputs
from statrec_ros.io.models import Library, model_files
from statrec_ros.io.sequences import image_files
from statrec_ros.io.sources import Source
from statrec_ros.io.views import snapshot_background
from statrec_ros.settings import CameraSettings
from statrec_ros.settings_base import S, Settings
from statrec_ros.tasks import Progress

T = TypeVar("T")

_FLAGS = {"distance_range": "distance", "scale_range": "scale"}
_VALUES = {
    "size": ("X", "Y", "Z"),
    "center": ("X", "Y", "Z"),
    "object_pose": ("X", "Y", "Z", "ROLL", "PITCH", "YAW"),
    "distance_range": ("MIN", "MAX"),
    "scale_range": ("MIN", "MAX"),
    "hand_eye_uncertainty": ("METERS", "RADIANS"),
}

_OUTPUT_FLAGS = ("out", "csv", "overlays", "video", "surface", "symmetries")


def say(text: str) -> None:
    """Print a line without breaking a bar."""
    tqdm.write(text, file=sys.stderr)


def counting(images: Iterable[T], total: int) -> Iterator[T]:
    """The images, with a bar that counts them."""
    return iter(tqdm(images, total=total, unit=" images", disable=None, leave=False))


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A `Progress` that shows a bar."""
    layout = "{desc:24.24} {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(total=1.0, bar_format=layout, disable=None, leave=False) as bar:

        def show(fraction: float, step: str) -> None:
            bar.set_description_str(step, refresh=False)
            bar.update(fraction - bar.n)

        yield show


def add_flags(parser: ArgumentParser, title: str, kind: type[Settings], *only: str) -> Any:
    """A flag for each setting, or for those named. One that is not given leaves no option."""
    group, hints = parser.add_argument_group(title), get_type_hints(kind)
    for entry in fields(kind):
        if only and entry.name not in only:
            continue
        hint, text = hints[entry.name], entry.metadata["description"]
        shape: dict[str, Any] = {"type": hint, "choices": entry.metadata["choices"]}
        if hint is bool:
            shape = {"action": BooleanOptionalAction}
        elif get_origin(hint) is tuple:
            names = _VALUES.get(entry.name)
            shape = {"type": get_args(hint)[0], "nargs": len(names or ()) or "+", "metavar": names}
        if entry.default and not isinstance(entry.default, tuple):
            text += f" Default: {entry.default}."
        flag = "--" + _FLAGS.get(entry.name, entry.name).replace("_", "-")
        group.add_argument(
            flag, dest=entry.name, default=SUPPRESS, help=text.replace("%", "%%"), **shape
        )
    return group


def overridden(settings: S, options: Namespace) -> S:
    """`settings` with the values of the flags that were given."""
    return type(settings).parse(asdict(settings) | vars(options))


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


def add_bag_flags(parser: ArgumentParser) -> None:
    """The flags that choose a bag's camera and pair its images."""
    group = add_flags(parser, "bags", CameraSettings)
    group.add_argument(
        "--image-topic", default="", help="The camera, if the bag or BOP scene has several."
    )
    group.add_argument("--camera-info-topic", default="", help="Default: the images' sibling.")
    group.add_argument("--depth-topic", default="", help="Default: the depth that fits the images.")
    group.add_argument(
        "--tf-topic",
        nargs="+",
        default=[],
        help="The robot's TF, if the bag has several. Each topic brings its _static twin.",
    )


def add_source_flags(parser: ArgumentParser, meaning: str) -> None:
    """SOURCE, and the calibration of one that holds none."""
    parser.add_argument("source", type=Path, metavar="SOURCE", help=meaning)
    parser.add_argument(
        "--camera",
        type=Path,
        metavar="CALIBRATION.yaml",
        help="The calibration, if SOURCE is images or a video.",
    )


def add_units_flag(parser: ArgumentParser) -> None:
    """The units of a CAD file."""
    parser.add_argument("--units", choices=UNITS, help="Those of an STL, OBJ or PLY file.")


def source_of(options: Namespace) -> Source:
    """Return SOURCE as the flags describe it, with its messages and its bar on the console."""
    return Source(options.source, vars(options), say, say, counting)
