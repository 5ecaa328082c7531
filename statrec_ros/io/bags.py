"""ROS 2 and ROS 1 bags as streams of ROS 2 messages, and which topics belong to a camera.

Storage files are opened one by one, so a bag needs no metadata.yaml. A camera takes one pair of
TF topics, as a node does: merged, one robot's transforms would replace another's.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import zstandard
from rosbags.typesys import Stores, get_typestore

from statrec_ros.errors import InputError
from statrec_ros.io.bag_storage import Channel, Storage, open_storage, reading
from statrec_ros.io.camera_streams import share_a_frame
from statrec_ros.io.files import naturally_sorted
from statrec_ros.io.images import REPUBLISH, require_picture, shows_depth
from statrec_ros.io.messages import (
    is_compressed,
    may_show_light,
    named_content,
    needs_other_codec,
    shows_light,
)
from statrec_ros.settings import camera_info_topic

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
INFO_TYPE = "sensor_msgs/msg/CameraInfo"
TF_TYPE = "tf2_msgs/msg/TFMessage"

_TYPES = {name: name for name in (*IMAGE_TYPES, INFO_TYPE, TF_TYPE)} | {"tf/msg/tfMessage": TF_TYPE}
_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd", ".bag", ".bag.active")

_TRANSPORT = re.compile(r"/(compressed|zstd|theora|ffmpeg|foxglove|h26[45]|hevc)$")
_VIDEO_TYPE = re.compile("theora|ffmpeg|CompressedVideo|H26[45]", re.I)


@lru_cache(maxsize=1)
def typestore() -> Any:
    """The definitions of the standard messages."""
    return get_typestore(Stores.ROS2_JAZZY)


@dataclass(frozen=True)
class Record:
    """One message and the time at which it was recorded. Camera and TF messages are in CDR."""

    topic: str
    type: str
    time_ns: int
    data: bytes


def storage_files(path: Path) -> list[Path]:
    """The files of the bag at `path`, in order. There are none if it is no bag."""
    files = path.iterdir() if path.is_dir() else [path]
    found = {f for f in files if f.name.endswith(_SUFFIXES) and f.is_file()}
    # A recorder that dies while it packs a file leaves both.
    return naturally_sorted(file for file in found if file.with_suffix("") not in found)


def is_static(topic: str) -> bool:
    """Whether a TF topic holds static transforms."""
    return topic.endswith("tf_static")


class Bag:
    """An open bag. `types` and `counts` describe its camera and TF topics, `other_types` the rest.

    `faults` says which files were cut off. The bag is what is left of them.
    """

    def __init__(self, path: Path, storages: dict[Path, Storage]) -> None:
        self.path, self._storages = path, storages
        self.faults = [
            f"{file} was cut off. Its {storage.counts.total()} whole messages are used."
            for file, storage in storages.items()
            if storage.cut_off
        ]
        self.types: dict[str, str] = {}
        self.other_types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        self._firsts: dict[str, Any] = {}
        for channel, count in (e for each in storages.values() for e in (+each.counts).items()):
            if kind := _known_type(channel):
                self.types[_topic_of(channel)] = kind
                self.counts[_topic_of(channel)] += count
            else:
                self.other_types[_topic_of(channel)] = channel.type

    def topics(self, *types: str) -> list[str]:
        """The topics that have messages of these types."""
        return sorted(topic for topic, kind in self.types.items() if kind in types)

    def records(self, topics: Collection[str] | None = None) -> Iterator[Record]:
        """The messages on these camera and TF topics, or else all, in the order of recording."""
        for file, storage in self._storages.items():
            wanted = {
                channel
                for channel in storage.counts
                if topics is None or (_topic_of(channel) in topics and _known_type(channel))
            }
            missing = sum(storage.counts[channel] for channel in wanted)
            with reading(file):
                for message in storage.messages(wanted) if wanted else ():
                    missing -= 1
                    yield _record(*message)
                if missing > 0:
                    raise ValueError(f"{missing} of the messages in its index are missing")

    def message(self, record: Record) -> Any:
        """The record's content, with the fields of its ROS 2 type."""
        with reading(self.path):
            return typestore().deserialize_cdr(record.data, record.type)

    def first(self, topic: str) -> Any:
        """Return the content of a camera or TF topic's first record."""
        if topic not in self._firsts:
            self._firsts[topic] = self.message(next(self.records([topic])))
        return self._firsts[topic]


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Open a bag's folder, or one storage file. Files may be cut off, but not damaged otherwise."""
    with reading(path):
        files = storage_files(path)
    if not files:
        raise InputError(f"{path} is not a bag", "Name its folder, or a .mcap, .db3 or .bag.")
    with ExitStack() as stack:
        storages = {}
        for file in files:
            with reading(file):
                storages[file] = open_storage(_unpacked(file, stack), stack)
        if all(storage.cut_off and not storage.counts for storage in storages.values()):
            raise InputError(
                f"Cannot read the bag {path}: it was cut off before its first whole message",
                "Copy or record it again.",
            )
        yield Bag(path, storages)


def _unpacked(file: Path, stack: ExitStack) -> Path:
    if file.suffix != ".zstd":
        return file
    unpacked = Path(stack.enter_context(TemporaryDirectory()), file.stem)
    with file.open("rb") as source, unpacked.open("wb") as target:
        zstandard.ZstdDecompressor().copy_stream(source, target)
    return unpacked


def _topic_of(channel: Channel) -> str:
    return f"/{channel.topic.lstrip('/')}"


def _known_type(channel: Channel) -> str | None:
    """The ROS 2 name of a camera or TF channel's type."""
    name = channel.type if "/msg/" in channel.type else channel.type.replace("/", "/msg/")
    return _TYPES.get(name) if channel.encoding in ("cdr", "ros1") else None


def _record(channel: Channel, time_ns: int, data: bytes) -> Record:
    kind = _known_type(channel)
    if kind and channel.encoding == "ros1":
        data = typestore().ros1_to_cdr(data, kind)
    elif kind and data[:4] == zstandard.FRAME_HEADER:
        data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
    kind = kind or f"{channel.type} ({channel.encoding})"
    return Record(_topic_of(channel), kind, time_ns, bytes(data))


def tf_pairs(bag: Bag) -> dict[str, list[str]]:
    """Return the bag's TF topics, each with its static twin, by the name of the moving one."""
    pairs: dict[str, list[str]] = {}
    for topic in bag.topics(TF_TYPE):
        pairs.setdefault(_pair_of(topic), []).append(topic)
    return pairs


def find_tf_topics(
    bag: Bag, image_topic: str, target_frame: str, wanted: Sequence[str] = ()
) -> list[str]:
    """Return the topics that `wanted` names, with their static twins, or else the camera's pair.

    That is the one nearest to the camera's namespace, up to /tf, that knows the target frame.
    Another namespace's is taken only if nothing else can be meant.
    """
    pairs = tf_pairs(bag)
    if any(wanted):
        return sorted({topic for name in wanted for topic in _named(bag, pairs, name)})
    if len(pairs) < 2:
        return bag.topics(TF_TYPE)
    frames, optical = _frames(bag), bag.first(image_topic).header.frame_id.lstrip("/")
    with_camera = [name for name in pairs if optical in frames[name]]
    with_target = [name for name in pairs if target_frame.lstrip("/") in frames[name]]
    own = [name for name in pairs if _is_above(name, image_topic)]
    if known := [name for name in own if name in (with_target or with_camera or own)]:
        return pairs[max(known, key=len)]
    if len(with_camera) == 1 and with_target in ([], with_camera):
        return pairs[with_camera[0]]
    raise InputError(
        f"{bag.path} has TF on {', '.join(bag.topics(TF_TYPE))}, "
        f"and it is unclear which is that of the camera on {image_topic}",
        "Name one robot's topics with --tf-topic.",
    )


def describe_tf_choice(bag: Bag, topics: Sequence[str]) -> str:
    """Return a sentence on the TF topics that these leave out, or "" if there are none."""
    others = [topic for topic in bag.topics(TF_TYPE) if topic not in topics]
    if not (topics and others):
        return ""
    return f"Taking TF from {' and '.join(topics)}, not {' or '.join(others)}. --tf-topic chooses."


def _pair_of(topic: str) -> str:
    return topic.removesuffix("_static")


def _is_above(pair: str, image_topic: str) -> bool:
    return pair.endswith("/tf") and image_topic.startswith(pair.removesuffix("tf"))


def _named(bag: Bag, pairs: dict[str, list[str]], name: str) -> list[str]:
    topic, present = f"/{name.lstrip('/')}", bag.topics(TF_TYPE)
    if topic not in pairs and topic not in present:
        raise InputError(
            f"{bag.path} has no TF on {topic}",
            f"Choose among {', '.join(present)} with --tf-topic."
            if present
            else "Record /tf and /tf_static.",
        )
    return pairs.get(topic, [topic])


def _frames(bag: Bag) -> dict[str, set[str]]:
    frames: dict[str, set[str]] = {name: set() for name in tf_pairs(bag)}
    for record in bag.records(bag.topics(TF_TYPE)):
        for link in bag.message(record).transforms:
            ends = link.header.frame_id, link.child_frame_id
            frames[_pair_of(record.topic)].update(end.lstrip("/") for end in ends)
    return frames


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
    compressed = [t for t in bag.topics(IMAGE_TYPES[1]) if shows_depth(bag.first(t))]
    others = [t for t in bag.topics(IMAGE_TYPES[0]) + compressed if t != image_topic]
    if wanted:
        if (topic := f"/{wanted.lstrip('/')}") not in others:
            raise InputError(
                f"{bag.path} has no depth on {topic}",
                "Name a topic of depth images, raw or compressedDepth.",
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
