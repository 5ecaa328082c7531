"""Files that hold a fixed camera's static background."""

from pathlib import Path

from statrec_ros.appearance.observation import StaticBackground
from statrec_ros.io import archives
from statrec_ros.io.outputs import OutputKind

BACKGROUND = OutputKind("a background that statrec can read", lambda p: bool(load_background(p)))


def save_background(background: StaticBackground, path: Path) -> None:
    """Write it atomically, and keep the one before."""
    archives.save(background, path)


def load_background(path: Path) -> StaticBackground:
    """Read a file that `save_background` wrote."""
    return archives.unpack(archives.read(path), path, StaticBackground)
