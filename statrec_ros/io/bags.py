"""The camera and TF messages of ROS 2 and ROS 1 bags, streamed as ROS 2 messages.

Storage files are opened one by one, so a bag needs no metadata.yaml.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import zstandard
from rosbags.typesys import Stores, get_typestore

from statrec_ros.errors import InputError
from statrec_ros.io.bag_errors import reading
from statrec_ros.io.files import naturally_sorted
from statrec_ros.io.storage import Channel, Storage, open_storage

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
INFO_TYPE = "sensor_msgs/msg/CameraInfo"
TF_TYPE = "tf2_msgs/msg/TFMessage"

_TYPES = {name: name for name in (*IMAGE_TYPES, INFO_TYPE, TF_TYPE)} | {"tf/msg/tfMessage": TF_TYPE}
_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd", ".bag", ".bag.active")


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
