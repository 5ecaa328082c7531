"""Any SOURCE as a sequence of frames, and the flags that it needs."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from statrec_ros.cli.console import counting, say
from statrec_ros.cli.flags import add_flags, overridden
from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Calibration
from statrec_ros.geometry.frames import UNCALIBRATED, Frame, View
from statrec_ros.io import bop, folders
from statrec_ros.io.bags import Bag, open_bag
from statrec_ros.io.calibrations import read_calibration
from statrec_ros.io.depths import with_stored_depth
from statrec_ros.io.sequences import Still, Video, image_files, stills_of
from statrec_ros.io.sources import Kind, kind_of
from statrec_ros.settings import CameraSettings
from statrec_ros.workflows.bag_camera import BagCamera
from statrec_ros.workflows.bag_tf import describe_tf_choice
from statrec_ros.workflows.drops import dropping
from statrec_ros.workflows.shots import require_size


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
                say(f"Taking the images on {camera.topic} as {camera.pairer.kind}.")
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
    records, with_depth = folders.numbered_records(options.source), wants_depth(options)
    frames = ((record, _stored_frame(kind, record)) for record in records)
    items = (_item_of(with_stored_depth(r, frame) if with_depth else frame) for r, frame in frames)
    return items, len(records)


def _item_of(frame: Frame) -> Item:
    return Item(frame.name, frame.stamp_ns, frame.frame_id, lambda: frame)


def _stored_frame(kind: Kind, record: Path) -> Frame:
    if kind is Kind.SNAPSHOT:
        return replace(folders.read_picture(record, Frame), name=record.stem)
    view = folders.read_picture(record, View)
    return Frame(
        view.image,
        view.camera,
        record.stem,
        0,
        bop.CAMERA_FRAME,
        camera_from_plane=view.camera_from_plane,
    )
