"""Folders of JSON records, in which a view or a frame has a PNG file beside its record."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.io.files import naturally_sorted, write_atomically
from statrec_ros.io.images import read_image, write_image
from statrec_ros.io.records import INVALID, from_plain, to_plain

T = TypeVar("T")
Picture = TypeVar("Picture", View, Frame)


def numbered_records(folder: Path) -> list[Path]:
    """The records of the folder's pictures, in order."""
    return naturally_sorted(file for file in folder.glob("*.json") if file.stem.isdecimal())


def write_record(path: Path, value: Any) -> None:
    """Write a dataclass as JSON, atomically."""
    write_atomically(path, json.dumps(to_plain(value), indent=1).encode())


def read_record(path: Path, kind: type[T], remedy: str = "Restore or remove the file.") -> T:
    """Read what `write_record` wrote."""
    try:
        return from_plain(kind, json.loads(path.read_bytes()))
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error.cause}", error.remedy) from error
    except (OSError, *INVALID) as error:
        raise InputError(f"Cannot read {path}: {error}", remedy) from error


def write_picture(path: Path, picture: View | Frame) -> None:
    """The record is written last, so a picture that has one is whole."""
    write_image(path.with_suffix(".png"), picture.image)
    write_record(path, replace(picture, image=picture.image[:0]))


def read_picture(path: Path, kind: type[Picture]) -> Picture:
    """Read what `write_picture` wrote."""
    return replace(read_record(path, kind), image=read_image(path.with_suffix(".png")))
