"""Which of a bag's topics hold a camera's images, CameraInfo and depth."""

import re
from collections import defaultdict
from typing import Any

from statrec_ros.errors import InputError
from statrec_ros.io.bags import IMAGE_TYPES, INFO_TYPE, Bag
from statrec_ros.io.depths import shows_depth
from statrec_ros.io.encodings import (
    is_compressed,
    may_show_light,
    named_content,
    needs_other_codec,
    shows_light,
)
from statrec_ros.io.images import REPUBLISH, require_picture
from statrec_ros.io.topics import camera_info_topic
from statrec_ros.workflows.depths import share_a_frame

_TRANSPORT = re.compile(r"/(compressed|zstd|theora|ffmpeg|foxglove|h26[45]|hevc)$")
_VIDEO_TYPE = re.compile("theora|ffmpeg|CompressedVideo|H26[45]", re.I)


def camera_topics(bag: Bag) -> list[str]:
    """Return the topics with pictures, of each camera only those on its best transport.

    16UC1 and 32FC1 count beside another camera only if their topic is named like a camera's.
    """
    firsts = {topic: bag.first(topic) for topic in bag.topics(*IMAGE_TYPES)}
    possible = [topic for topic, first in firsts.items() if may_show_light(first, topic)]
    likely = [topic for topic in possible if shows_light(firsts[topic]) or named_content(topic)]
    cameras = defaultdict(list)
    for topic in likely or possible:
        cameras[_info_topic_of(topic), firsts[topic].header.frame_id.lstrip("/")].append(topic)

    def rank(topic: str) -> tuple[bool, bool]:
        return needs_other_codec(firsts[topic]), is_compressed(firsts[topic])

    return sorted(t for own in cameras.values() for t in own if rank(t) == min(map(rank, own)))


def find_image_topic(bag: Bag, wanted: str = "") -> str:
    """Return the topic that `wanted` names, on any transport, or else the only camera's."""
    topics, name = bag.topics(*IMAGE_TYPES), f"/{wanted.lstrip('/')}"
    if wanted:
        transports = [topic for topic in topics if _TRANSPORT.sub("", topic) == name]
        cameras = [t for t in (name, f"{name}/compressed", *transports) if t in topics][:1]
    else:
        cameras = camera_topics(bag)
        cameras = [topic for topic in cameras if shows_light(bag.first(topic))] or cameras
    if not cameras:
        _refuse_video(bag, name if wanted else "")
    if not topics:
        raise InputError(f"{bag.path} has no images", "Record the camera's image and camera_info.")
    if not (cameras or wanted):
        require_picture(bag.first(topics[0]), topics[0])
    if len(cameras) != 1:
        raise InputError(
            f"{bag.path} has images on {', '.join(topics)}",
            "Choose a camera's topic among them with --image-topic.",
        )
    return cameras[0]


def find_info_topic(bag: Bag, image_topic: str, wanted: str = "") -> str:
    """Return the topic that `wanted` names, or else the image topic's sibling."""
    topic = f"/{wanted.lstrip('/')}" if wanted else _info_topic_of(image_topic)
    if topic not in (present := bag.topics(INFO_TYPE)):
        raise InputError(
            f"{bag.path} has no CameraInfo on {topic}",
            f"Choose among {', '.join(present)} with --camera-info-topic."
            if present
            else "Record it with the images.",
        )
    return topic


def find_depth_topic(bag: Bag, image_topic: str, wanted: str = "") -> str:
    """Return the topic that `wanted` names, or else the depth that fits the images best, if any."""
    others = [topic for topic in bag.topics(IMAGE_TYPES[0]) if topic != image_topic]
    if wanted:
        if (topic := f"/{wanted.lstrip('/')}") not in others:
            raise InputError(
                f"{bag.path} has no depth on {topic}", "Name a topic of uncompressed depth images."
            )
        return topic
    image = bag.first(image_topic)

    def fitness(topic: str) -> tuple[bool, bool, bool]:
        registered = "regist" in topic or "aligned" in topic
        return share_a_frame(bag.first(topic), image), bool(named_content(topic)), registered

    depths = (topic for topic in others if _is_depth(bag.first(topic), topic, image))
    return max(depths, key=fitness, default="")


def _is_depth(message: Any, topic: str, image: Any) -> bool:
    """Where nothing tells, 16UC1 is depth, unless the camera's own pictures are in it too."""
    if not shows_depth(message) or named_content(topic) not in ("depth", ""):
        return False
    return shows_light(image) or not may_show_light(message, topic)


def _info_topic_of(image_topic: str) -> str:
    return camera_info_topic(_TRANSPORT.sub("", image_topic))


def _refuse_video(bag: Bag, prefix: str) -> None:
    for topic, kind in sorted(bag.other_types.items()):
        if topic.startswith(prefix) and _VIDEO_TYPE.search(kind):
            raise InputError(f"{topic} holds video as {kind}, which is not supported", REPUBLISH)
