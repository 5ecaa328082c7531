"""The part of `train` that needs no poses: --flat, --boxes and --turntable."""

from argparse import ArgumentParser, Namespace
from dataclasses import fields
from pathlib import Path

from statrec_ros.appearance.teaching import ImageBox
from statrec_ros.cli.flags import overridden
from statrec_ros.cli.sources import open_source
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame
from statrec_ros.io.boxes import image_key, read_boxes
from statrec_ros.settings import CameraSettings, PartSettings
from statrec_ros.training.training_set import ImageSet
from statrec_ros.training.view_checks import MAX_VIEWS
from statrec_ros.workflows.drops import Dropped, Drops


def add_image_flags(parser: ArgumentParser) -> None:
    """Declare their flags."""
    group = parser.add_argument_group("images without poses")
    group.add_argument("--flat", action="store_true", help="The images show a flat part.")
    group.add_argument(
        "--boxes", type=Path, metavar="FILE.csv", help="Where they do: image,x,y,width,height."
    )
    group.add_argument(
        "--height", type=float, metavar="M", help="A flat part's thickness, with --plane-frame."
    )
    group.add_argument("--turntable", action="store_true", help="They make one turn, evenly.")


def is_image_lesson(options: Namespace) -> bool:
    """Whether any of them was given."""
    return bool(options.flat or options.boxes or options.turntable or options.height is not None)


def image_set(options: Namespace) -> ImageSet:
    """Read the images as the flags ask."""
    if not options.name.strip():
        raise InputError("The class has no name", "Give one with --name.")
    if options.turntable and (options.flat or options.boxes):
        raise InputError("--turntable goes with neither --flat nor --boxes", "Choose one kind.")
    if metric := [entry.name for entry in fields(PartSettings) if entry.name in options]:
        raise InputError(
            "A flat or turntable model takes its box from the images",
            f"Leave out --{metric[0].replace('_', '-')}.",
        )
    if options.height is not None or overridden(CameraSettings(), options).plane_frame:
        return ImageSet(options.name, "flat", _on_the_table(options), height=options.height)
    if options.boxes:
        return _from_boxes(options)
    with open_source(options) as (items, total):
        _require_few(total)
        frames = [item.frame() for item in items]
    return ImageSet(options.name, "flat" if options.flat else "turntable", frames)


def _on_the_table(options: Namespace) -> list[Frame]:
    """Return the frames that have the plane's transform."""
    plane_frame = overridden(CameraSettings(), options).plane_frame
    if not (options.flat and plane_frame and options.height is not None) or options.boxes:
        raise InputError(
            "A flat part's size follows from the table's plane and the part's thickness",
            "Give --flat, --plane-frame and --height together, and no --boxes.",
        )
    frames, drops = [], Drops()
    with open_source(options, metric=True) as (items, total):
        _require_few(total)
        for item in items:
            try:
                frames.append(item.frame())
            except Dropped as drop:
                drops.add(drop)
    if drops.counts and not frames:
        raise drops.commonest()
    placed = [f for f in frames if f.camera_from_plane is not None]
    if not placed:
        raise InputError(
            f"No image of {options.source} has a transform from '{plane_frame}'",
            "Record /tf and /tf_static too, and check the frame's name.",
        )
    return placed


def _from_boxes(options: Namespace) -> ImageSet:
    """Images that have no box are left out."""
    rows = read_boxes(options.boxes)
    if not (wanted := {row.image for row in rows}):
        raise InputError(f"{options.boxes} has no boxes", "Add a row for each individual.")
    _require_few(len(wanted))
    with open_source(options) as (items, _):
        images = {key: i.frame() for i in items if (key := image_key(i.name)) in wanted}
    indices = {key: index for index, key in enumerate(images)}
    if stray := next((row for row in rows if row.image not in indices), None):
        raise InputError(
            f"Line {stray.line} of {options.boxes} names the image '{stray.image}', "
            f"which is not in {options.source}",
            "Name an image by its file, or by its index from 0 in a video or a bag.",
        )
    boxes = [ImageBox(indices[row.image], *row.box) for row in rows]
    return ImageSet(options.name, "boxes", list(images.values()), boxes)


def _require_few(count: int) -> None:
    if count > MAX_VIEWS:
        raise InputError(f"There are {count} teaching images", f"Give up to {MAX_VIEWS}.")
