"""Any source of images as a sequence of frames."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from statrec_ros.errors import InputError
from statrec_ros.io.bags import (
    INFO_TYPE,
    TF_TYPE,
    Bag,
    find_depth_topic,
    find_image_topic,
    find_info_topic,
    find_tf_topics,
    is_static,
    storage_files,
)
from statrec_ros.io.bop import is_scene
from statrec_ros.io.messages import frame_of, is_rectified
from statrec_ros.io.sequences import image_files, is_video
from statrec_ros.io.synchronizer import SyncedImage, Synchronizer
from statrec_ros.io.views import ViewsFolder, is_snapshot
from statrec_ros.settings import CameraSettings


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


class BagCamera:
    """Yields a shot for each image of the camera. It reads only the topics that those need.

    A `depth_topic` of None means no depth. Topics that are left empty are looked for.
    """

    def __init__(
        self,
        bag: Bag,
        settings: CameraSettings,
        target_frame: str = "",
        image_topic: str = "",
        info_topic: str = "",
        metric: bool = True,
        depth_topic: str | None = "",
        tf_topics: Sequence[str] = (),
    ) -> None:
        self._bag, self.topic = bag, find_image_topic(bag, image_topic)
        self._topics = [self.topic]
        self.tf_topics: list[str] = []
        if metric or settings.plane_frame:
            self._topics.append(find_info_topic(bag, self.topic, info_topic))
            if frame := target_frame or settings.plane_frame:
                self.tf_topics = find_tf_topics(bag, self.topic, frame, tf_topics)
            else:  # what is attached to the camera still tells what its frame is
                with suppress(InputError):
                    pair = find_tf_topics(
                        bag, self.topic, frame_of(bag.first(self.topic)), tf_topics
                    )
                    self._topics += filter(is_static, pair)
        rectified = is_rectified(settings.rectified, self.topic)
        self.synchronizer = Synchronizer(settings, rectified, target_frame, self.topic)
        self.synchronizer.metric, self.depth_topic = metric, ""
        if metric and depth_topic is not None:
            self.depth_topic = find_depth_topic(bag, self.topic, depth_topic)
        self.synchronizer.depths.expected = bool(self.depth_topic)

    def __len__(self) -> int:
        return self._bag.counts[self.topic]

    def __iter__(self) -> Iterator[SyncedImage]:
        for record in self._bag.records([*self._topics, *self.tf_topics, self.depth_topic]):
            message, now = self._bag.message(record), record.time_ns / 1e9
            if record.type == TF_TYPE:
                self.synchronizer.add_transforms(message, is_static(record.topic))
            elif record.type == INFO_TYPE:
                self.synchronizer.add_info(message)
            elif record.topic == self.depth_topic:
                self.synchronizer.depths.add(message)
            else:
                self.synchronizer.add_image(message, now)
            yield from self.synchronizer.release(now)
        yield from self.synchronizer.release(math.inf)
