"""One camera of a bag, replayed through the same pairing as live topics."""

import math
from collections.abc import Iterator
from typing import Any

from statrec_ros.errors import InputError
from statrec_ros.io.bags import IMAGE_TYPES, INFO_TYPE, TF_TYPE, Bag, is_static
from statrec_ros.io.depths import shows_depth
from statrec_ros.io.images import shows_light
from statrec_ros.io.messages import camera_info_topic, is_rectified
from statrec_ros.settings import CameraSettings
from statrec_ros.workflows.depths import share_a_frame
from statrec_ros.workflows.pairing import Pairer
from statrec_ros.workflows.shots import Shot


def find_image_topic(bag: Bag, wanted: str = "") -> str:
    """The topic that `wanted` names, or else that of the bag's only camera."""
    topics = bag.topics(*IMAGE_TYPES)
    if wanted:
        names = [f"/{wanted.lstrip('/')}{ending}" for ending in ("", "/compressed")]
        cameras = [name for name in names if name in topics]
    else:
        cameras = [t for t in topics if shows_light(_first(bag, t))]
    cameras = [t for t in cameras if not any(t == f"{raw}/compressed" for raw in cameras)]
    if not topics:
        raise InputError(f"{bag.path} has no images", "Record the camera's image and camera_info.")
    if len(cameras) != 1:
        raise InputError(
            f"{bag.path} has images on {', '.join(topics)}",
            "Choose a camera's topic among them with --image-topic.",
        )
    return cameras[0]


def find_info_topic(bag: Bag, image_topic: str, wanted: str = "") -> str:
    """The topic that `wanted` names, or else the image topic's sibling."""
    topic = f"/{wanted.lstrip('/')}" if wanted else camera_info_topic(image_topic)
    if topic not in (present := bag.topics(INFO_TYPE)):
        raise InputError(
            f"{bag.path} has no CameraInfo on {topic}",
            f"Choose among {', '.join(present)} with --camera-info-topic."
            if present
            else "Record it with the images.",
        )
    return topic


def find_depth_topic(bag: Bag, image_topic: str, wanted: str = "") -> str:
    """The topic that `wanted` names, or else the depth that fits the images best, if any."""
    others = [topic for topic in bag.topics(IMAGE_TYPES[0]) if topic != image_topic]
    if wanted:
        if (topic := f"/{wanted.lstrip('/')}") not in others:
            raise InputError(
                f"{bag.path} has no depth on {topic}", "Name a topic of uncompressed depth images."
            )
        return topic
    depths = {topic: first for topic in others if shows_depth(first := _first(bag, topic))}

    def fitness(topic: str) -> tuple[bool, bool]:
        registered = "regist" in topic or "aligned" in topic
        return share_a_frame(depths[topic], _first(bag, image_topic)), registered

    return max(depths, key=fitness, default="")


def _first(bag: Bag, topic: str) -> Any:
    return bag.message(next(bag.records([topic])))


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
    ) -> None:
        self._bag, self.topic = bag, find_image_topic(bag, image_topic)
        self._topics = [self.topic]
        if metric or settings.plane_frame:
            self._topics.append(find_info_topic(bag, self.topic, info_topic))
            self._topics += bag.topics(TF_TYPE) if target_frame or settings.plane_frame else []
        self.pairer = Pairer(settings, is_rectified(settings.rectified, self.topic), target_frame)
        self.pairer.metric, self.depth_topic = metric, ""
        if metric and depth_topic is not None:
            self.depth_topic = find_depth_topic(bag, self.topic, depth_topic)
        self.pairer.depths.expected = bool(self.depth_topic)

    def __len__(self) -> int:
        return self._bag.counts[self.topic]

    def __iter__(self) -> Iterator[Shot]:
        for record in self._bag.records([*self._topics, self.depth_topic]):
            message, now = self._bag.message(record), record.time_ns / 1e9
            if record.type == TF_TYPE:
                self.pairer.add_transforms(message, is_static(record.topic))
            elif record.type == INFO_TYPE:
                self.pairer.add_info(message)
            elif record.topic == self.depth_topic:
                self.pairer.depths.add(message)
            else:
                self.pairer.add_image(message, now)
            yield from self.pairer.release(now)
        yield from self.pairer.release(math.inf)
