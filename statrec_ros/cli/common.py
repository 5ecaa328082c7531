"""The flags and the console output that several commands share."""

import sys
from argparse import SUPPRESS, ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_args, get_origin, get_type_hints

from tqdm import tqdm

from statrec_ros.errors import InputError, dropping
from statrec_ros.geometry.camera import Calibration
from statrec_ros.geometry.frames import UNCALIBRATED, Frame, View
from statrec_ros.io import bop, views
from statrec_ros.io.bags import Bag, describe_tf_choice, open_bag, storage_files
from statrec_ros.io.calibration import read_calibration
from statrec_ros.io.files import Inputs
from statrec_ros.io.models import Library, model_files
from statrec_ros.io.sequences import Still, Video, image_files, stills_of
from statrec_ros.io.sources import BagCamera, Kind, kind_of
from statrec_ros.io.synchronizer import require_size
from statrec_ros.io.views import snapshot_background, with_stored_depth
from statrec_ros.settings import CameraSettings, S, Settings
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

_OUTPUT_FLAGS = ("out", "csv", "overlays", "video")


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


class Item(NamedTuple):
    """A source's image. `frame` reads it, and raises `Dropped` if it cannot be used."""

    name: str
    stamp_ns: int
    frame_id: str
    frame: Callable[[], Frame]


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


@contextmanager
def reading_bag(path: Path) -> Iterator[Bag]:
    """The open bag. What is wrong with its files is said at once."""
    with open_bag(path) as bag:
        for fault in bag.faults:
            say(fault)
        yield bag


def bag_camera(bag: Bag, options: Namespace, target_frame: str, metric: bool = True) -> BagCamera:
    """The camera that the bag flags describe."""
    topics = options.image_topic, options.camera_info_topic
    settings = overridden(CameraSettings(), options)
    depth_topic = options.depth_topic if wants_depth(options) else None
    camera = BagCamera(bag, settings, target_frame, *topics, metric, depth_topic, options.tf_topic)
    if choice := describe_tf_choice(bag, camera.tf_topics):
        say(choice)
    return camera


def bop_scene(options: Namespace) -> bop.Scene:
    """Return SOURCE as the sensor of --image-topic sees it. A choice among several is said."""
    scene = bop.Scene(options.source, wants_depth(options), options.image_topic)
    if others := [sensor for sensor in bop.sensors_of(options.source) if sensor != scene.sensor]:
        say(f"Taking the sensor '{scene.sensor}'. --image-topic chooses {' or '.join(others)}.")
    return scene


def refuse_camera_flag(options: Namespace) -> None:
    """For a source that holds a calibration, which --camera would only seem to replace."""
    if options.camera:
        raise InputError(f"{options.source} brings its own calibration", "Leave out --camera.")


def wants_depth(options: Namespace) -> bool:
    """Whether depth is to be read where there is any."""
    return vars(options).get("depth") != "off"


@contextmanager
def open_source(
    options: Namespace, metric: bool = False, target_frame: str = ""
) -> Iterator[tuple[Iterable[Item], int]]:
    """The source's items and their number.

    They need calibration and TF only if they are to be `metric`, or with --plane-frame.
    """
    path, kind = options.source, kind_of(options.source)
    plane_frame = overridden(CameraSettings(), options).plane_frame
    bare = kind in (Kind.IMAGES, Kind.VIDEO)
    if (target_frame or plane_frame) and kind is not Kind.BAG:
        flag = "--frame" if target_frame else "--plane-frame"
        raise InputError(f"{path} has no TF", f"Leave out {flag}, or use a bag.")
    if not bare:
        refuse_camera_flag(options)
    if metric and bare and not options.camera:
        raise InputError(
            f"A metric pose needs the calibration of the camera that took {path}",
            "Give its file with --camera.",
        )
    if kind is Kind.BAG:
        with reading_bag(path) as bag:
            camera = bag_camera(bag, options, target_frame, metric)
            if metric or plane_frame:
                say(f"Taking the images on {camera.topic} as {camera.synchronizer.kind}.")
            shots = (Item(s.name, s.stamp_ns, s.frame_id, s.frame) for s in camera)
            yield counting(shots, len(camera)), len(camera)
    else:
        items, total = _stills(kind, options) if bare else _stored(kind, options)
        yield counting(items, total), total


def _stills(kind: Kind, options: Namespace) -> tuple[Iterator[Item], int]:
    settings, calibration = overridden(CameraSettings(), options), None
    if options.camera:
        calibration = read_calibration(
            options.camera, settings.rectified == "true", settings.off_center
        )
    stills = Video(options.source) if kind is Kind.VIDEO else stills_of(image_files(options.source))

    def items() -> Iterator[Item]:
        for still in stills:
            frame = partial(_frame_of, still, calibration)
            yield Item(still.name, still.stamp_ns, bop.CAMERA_FRAME, frame)
        if isinstance(stills, Video) and stills.frames_read < len(stills):
            say(f"{options.source} ends after {stills.frames_read} of its {len(stills)} frames.")

    return items(), len(stills)


def _frame_of(still: Still, calibration: Calibration | None) -> Frame:
    with dropping("bad_image"):
        image, origin = still.read(), (still.name, still.stamp_ns, bop.CAMERA_FRAME)
    if calibration is None:
        return Frame(image, UNCALIBRATED, *origin)
    require_size(image, calibration.camera)
    return Frame(image, calibration.camera, *origin, calibration.optical_from_camera)


def _stored(kind: Kind, options: Namespace) -> tuple[Iterator[Item], int]:
    if kind is Kind.SCENE:
        scene = bop_scene(options)
        return map(_item_of, scene), len(scene)
    records, with_depth = views.numbered_records(options.source), wants_depth(options)
    frames = ((record, _stored_frame(kind, record)) for record in records)
    items = (_item_of(with_stored_depth(r, frame) if with_depth else frame) for r, frame in frames)
    return items, len(records)


def _item_of(frame: Frame) -> Item:
    return Item(frame.name, frame.stamp_ns, frame.frame_id, lambda: frame)


def _stored_frame(kind: Kind, record: Path) -> Frame:
    if kind is Kind.SNAPSHOT:
        return replace(views.read_picture(record, Frame), name=record.stem)
    view = views.read_picture(record, View)
    return Frame(
        view.image,
        view.camera,
        record.stem,
        0,
        bop.CAMERA_FRAME,
        camera_from_plane=view.camera_from_plane,
    )
