"""A localizer's last frames and its settings, saved so that they can be searched again."""

from collections.abc import Iterable
from pathlib import Path

from statrec_ros.geometry.frames import Frame
from statrec_ros.io import folders
from statrec_ros.settings import LocalizerSettings

_SETTINGS = "snapshot.json"


def write_snapshot(folder: Path, frames: Iterable[Frame], settings: LocalizerSettings) -> None:
    """Fill a new folder."""
    for index, frame in enumerate(frames):
        folders.write_picture(folder / f"{index:06d}.json", frame)
    folders.write_record(folder / _SETTINGS, settings)


def is_snapshot(folder: Path) -> bool:
    """Whether `write_snapshot` has filled this folder."""
    return (folder / _SETTINGS).is_file()


def snapshot_settings(folder: Path) -> LocalizerSettings:
    """The settings with which the frames were searched."""
    return folders.read_record(folder / _SETTINGS, LocalizerSettings)
