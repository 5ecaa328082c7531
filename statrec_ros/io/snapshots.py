"""A localizer's last frames and its settings, saved so that they can be searched again."""

from collections.abc import Iterable
from pathlib import Path

from statrec_ros.appearance.observation import StaticBackground
from statrec_ros.geometry.frames import Frame
from statrec_ros.io import folders
from statrec_ros.io.backgrounds import save_background
from statrec_ros.io.depths import write_with_depth
from statrec_ros.settings import LocalizerSettings

_SETTINGS, _BACKGROUND = "snapshot.json", "background"


def write_snapshot(
    folder: Path,
    frames: Iterable[Frame],
    settings: LocalizerSettings,
    background: StaticBackground | None,
) -> None:
    """Fill a new folder."""
    for index, frame in enumerate(frames):
        write_with_depth(folder / f"{index:06d}.json", frame)
    if background:
        save_background(background, folder / _BACKGROUND)
    folders.write_record(folder / _SETTINGS, settings)


def is_snapshot(folder: Path) -> bool:
    """Whether `write_snapshot` has filled this folder."""
    return (folder / _SETTINGS).is_file()


def snapshot_settings(folder: Path) -> LocalizerSettings:
    """The settings with which the frames were searched."""
    return folders.read_record(folder / _SETTINGS, LocalizerSettings)


def snapshot_background(folder: Path) -> Path | None:
    """The file of the background that they were searched with, if any."""
    return folder / _BACKGROUND if (folder / _BACKGROUND).is_file() else None
