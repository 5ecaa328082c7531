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
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from statrec_ros.errors import InputError
from statrec_ros.io.files import naturally_sorted

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
INFO_TYPE = "sensor_msgs/msg/CameraInfo"
TF_TYPE = "tf2_msgs/msg/TFMessage"

_TYPES = {name: name for name in (*IMAGE_TYPES, INFO_TYPE, TF_TYPE)} | {"tf/msg/tfMessage": TF_TYPE}
_SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd", ".bag")


@lru_cache(maxsize=1)
def typestore() -> Any:
    """The definitions of the standard messages."""
    return get_typestore(Stores.ROS2_JAZZY)


@dataclass(frozen=True)
class Record:
    """One message in CDR, with the time at which it was recorded."""

    topic: str
    type: str
    time_ns: int
    data: bytes


def storage_files(path: Path) -> list[Path]:
    """The files of the bag at `path`, in order. There are none if it is no bag."""
    files = path.iterdir() if path.is_dir() else [path]
    return naturally_sorted(f for f in files if f.name.endswith(_SUFFIXES) and f.is_file())


def is_static(topic: str) -> bool:
    """Whether a TF topic holds static transforms."""
    return topic.endswith("tf_static")


class Bag:
    """An open bag. `types` and `counts` describe its camera and TF topics."""

    def __init__(self, path: Path, readers: list[Any]) -> None:
        self.path, self._readers = path, readers
        self.types: dict[str, str] = {}
        self.counts: Counter[str] = Counter()
        for connection in (c for reader in readers for c in reader.connections):
            if connection.msgtype in _TYPES and connection.msgcount:
                self.types[_topic_of(connection)] = _TYPES[connection.msgtype]
                self.counts[_topic_of(connection)] += connection.msgcount

    def topics(self, *types: str) -> list[str]:
        """The topics that have messages of these types."""
        return sorted(topic for topic, kind in self.types.items() if kind in types)

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        """The messages on these topics, in the order of their recording."""
        for reader in self._readers:
            wanted = [c for c in reader.connections if _topic_of(c) in topics]
            with _reading(self.path):
                for connection, time_ns, data in reader.messages(wanted) if wanted else ():
                    topic, kind = _topic_of(connection), _TYPES[connection.msgtype]
                    if isinstance(reader, rosbag1.Reader):
                        data = typestore().ros1_to_cdr(data, kind)
                    elif data[:4] == zstandard.FRAME_HEADER:
                        data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
                    yield Record(topic, kind, time_ns, bytes(data))

    def message(self, record: Record) -> Any:
        """The record's content, with the fields of its ROS 2 type."""
        with _reading(self.path):
            return typestore().deserialize_cdr(record.data, record.type)


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Open a bag's folder, or one storage file."""
    with ExitStack() as stack:
        with _reading(path):
            readers = [stack.enter_context(_reader(file, stack)) for file in storage_files(path)]
        if not readers:
            raise InputError(f"{path} is not a bag", "Name its folder, or a .mcap, .db3 or .bag.")
        yield Bag(path, readers)


def _reader(file: Path, stack: ExitStack) -> Any:
    if file.suffix == ".zstd":
        packed, file = file, Path(stack.enter_context(TemporaryDirectory()), file.stem)
        with packed.open("rb") as source, file.open("wb") as target:
            zstandard.ZstdDecompressor().copy_stream(source, target)
    return rosbag1.Reader(file) if file.suffix == ".bag" else rosbag2.Reader(file)


def _topic_of(connection: Any) -> str:
    return f"/{connection.topic.lstrip('/')}"


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # damaged bytes surface as the errors of many decoders
        raise InputError(
            f"Cannot read the bag {path}: {error}",
            "Copy it again. If its recording was cut off, repair it with 'mcap recover' or "
            "'rosbag reindex'.",
        ) from error
