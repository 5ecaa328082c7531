"""What kind of source a path holds."""

from enum import Enum, auto
from pathlib import Path

from statrec_ros.errors import InputError
from statrec_ros.io.bags import storage_files
from statrec_ros.io.bop import is_scene
from statrec_ros.io.sequences import image_files, is_video
from statrec_ros.io.snapshots import is_snapshot
from statrec_ros.io.views import ViewsFolder


class Kind(Enum):
    """The sources that commands read."""

    BAG = auto()
    VIEWS = auto()
    SCENE = auto()
    SNAPSHOT = auto()
    IMAGES = auto()
    VIDEO = auto()


POSED = (Kind.BAG, Kind.VIEWS, Kind.SCENE)
"""Those that say where the camera was."""


def kind_of(path: Path) -> Kind:
    """The kind of the source at `path`."""
    if not path.exists():
        raise InputError(f"{path} does not exist", "Check the path.")
    if ViewsFolder(path).exists:
        return Kind.VIEWS
    if is_scene(path):
        return Kind.SCENE
    if is_snapshot(path):
        return Kind.SNAPSHOT
    if storage_files(path):
        return Kind.BAG
    if image_files(path):
        return Kind.IMAGES
    if is_video(path):
        return Kind.VIDEO
    raise InputError(
        f"{path} is not a source",
        "Name a bag, a views folder, a BOP scene, a snapshot, a video, or images.",
    )
