"""The storage files of bags, whole or cut off by a crash, as streams of serialized messages.

A whole file is read through its index. One that was cut off is read from its start to the damage.
"""

import os
import shutil
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from functools import partial
from io import BufferedReader, BytesIO, FileIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, NamedTuple

from mcap import records as mcap
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader
from rosbags.rosbag1 import reader as ros1

_SQLITE_PAGE = 4096  # bytes, as rosbag2 leaves it
_SHORT = "the file ends too early"


class Channel(NamedTuple):
    """A topic, its type as it was recorded, and the encoding: "cdr", "ros1" or a foreign one."""

    topic: str
    type: str
    encoding: str


Messages = Iterator[tuple[Channel, int, bytes]]
"""With the time of each in nanoseconds."""


@dataclass(frozen=True)
class Storage:
    """An open file. `messages` gives those of some channels, in the order of their recording."""

    counts: Counter[Channel]
    messages: Callable[[Collection[Channel]], Messages]
    cut_off: bool = False


def open_storage(file: Path, stack: ExitStack) -> Storage:
    """Open a .mcap, a .db3 or a ROS 1 file. Damaged bytes surface as the errors of any decoder."""
    file.open("rb").close()  # a file that may not be read is not a damaged one
    indexed, scan = {
        ".mcap": (_indexed_mcap, _scan_mcap),
        ".db3": (_indexed_sqlite, _scan_sqlite),
    }.get(file.suffix, (_indexed_ros1, _scan_ros1))
    try:
        storage = indexed(file, stack)
    except Exception:
        storage = _salvage(partial(scan, file))
    if storage.cut_off and not storage.counts:
        raise ValueError("it is no bag, or was cut off before its first whole message")
    return storage


def _salvage(scan: Callable[[], Messages]) -> Storage:
    counts, cut_off = Counter[Channel](), True
    with suppress(Exception):
        for channel, _, _ in scan():
            counts[channel] += 1
        cut_off = False

    def messages(wanted: Collection[Channel]) -> Messages:
        whole = zip(range(counts.total()), scan(), strict=False)
        return (message for _, message in whole if message[0] in wanted)

    return Storage(counts, messages, cut_off)


class _ExactReader(BufferedReader):
    """mcap would hand on the short data of a message that the file's end cuts."""

    def read(self, size: int | None = -1, /) -> bytes:
        if len(data := super().read(size)) < (size or 0):
            raise EOFError(_SHORT)
        return data


def _mcap_channel(channel: mcap.Channel, schemas: dict[int, mcap.Schema]) -> Channel:
    schema = schemas.get(channel.schema_id)
    return Channel(channel.topic, schema.name if schema else "", channel.message_encoding)


def _indexed_mcap(file: Path, stack: ExitStack) -> Storage:
    reader = SeekingReader(stack.enter_context(_ExactReader(FileIO(file))))
    summary = reader.get_summary()
    if not (summary and summary.statistics and summary.chunk_indexes):
        return _salvage(partial(_scan_mcap, file))
    channels = {key: _mcap_channel(c, summary.schemas) for key, c in summary.channels.items()}
    counts = Counter[Channel]()
    for key, count in summary.statistics.channel_message_counts.items():
        counts[channels[key]] += count

    def messages(wanted: Collection[Channel]) -> Messages:
        for _, channel, message in reader.iter_messages({channel.topic for channel in wanted}):
            if channels[channel.id] in wanted:
                yield channels[channel.id], message.log_time, message.data

    return Storage(counts, messages)


def _scan_mcap(file: Path) -> Messages:
    schemas, channels = {}, {}
    with _ExactReader(FileIO(file)) as stream:
        for record in StreamReader(stream).records:
            if isinstance(record, mcap.Schema):
                schemas[record.id] = record
            elif isinstance(record, mcap.Channel):
                channels[record.id] = _mcap_channel(record, schemas)
            elif isinstance(record, mcap.Message):
                yield channels[record.channel_id], record.log_time, record.data


def _connect(file: Path) -> sqlite3.Connection:
    """Nothing is written beside the file, unless a crash has left its last messages in a log."""
    logged = file.with_name(f"{file.name}-wal").exists()
    uri = f"{file.resolve().as_uri()}?{'mode=ro' if logged else 'immutable=1'}"
    return sqlite3.connect(uri, uri=True)


def _sqlite_channels(database: sqlite3.Connection) -> dict[int, Channel]:
    rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
    return {key: Channel(*channel) for key, *channel in rows}


def _indexed_sqlite(file: Path, stack: ExitStack) -> Storage:
    if ragged := file.stat().st_size % _SQLITE_PAGE:
        # SQLite would fill up the cut page with zeros, which pass for data.
        whole = Path(shutil.copyfile(file, Path(stack.enter_context(TemporaryDirectory()), "cut")))
        os.truncate(whole, file.stat().st_size - ragged)
        return _salvage(partial(_scan_sqlite, whole))
    database = stack.enter_context(closing(_connect(file)))
    channels, counts = _sqlite_channels(database), Counter[Channel]()
    counts.update(channels[key] for (key,) in database.execute("SELECT topic_id FROM messages"))

    def messages(wanted: Collection[Channel]) -> Messages:
        keys = ", ".join(str(key) for key, channel in channels.items() if channel in wanted)
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({keys})"
        for key, time_ns, data in database.execute(f"{query} ORDER BY timestamp"):
            yield channels[key], time_ns, data

    return Storage(counts, messages)


def _scan_sqlite(file: Path) -> Messages:
    with closing(_connect(file)) as database:
        database.execute("PRAGMA writable_schema = ON")  # tolerates a file that is too short
        channels = _sqlite_channels(database)
        rows = database.execute("SELECT topic_id, timestamp, data FROM messages")
        for key, time_ns, data in rows:
            yield channels[key], time_ns, data
    raise EOFError(_SHORT)


def _indexed_ros1(file: Path, stack: ExitStack) -> Storage:
    reader, counts = stack.enter_context(ros1.Reader(file)), Counter[Channel]()

    def channel_of(connection: Any) -> Channel:
        return Channel(connection.topic, connection.msgtype, "ros1")

    def messages(wanted: Collection[Channel]) -> Messages:
        connections = [c for c in reader.connections if channel_of(c) in wanted]
        return ((channel_of(c), time_ns, data) for c, time_ns, data in reader.messages(connections))

    for connection in reader.connections:
        counts[channel_of(connection)] += connection.msgcount
    return Storage(counts, messages)


def _scan_ros1(file: Path) -> Messages:
    """A ROS 1 bag has no mark for its end, so this always ends with an error."""
    channels: dict[int, Channel] = {}

    def read_record(stream: BinaryIO) -> Messages:
        header = ros1.Header.read(stream)
        kind = header.get_uint8("op")
        if kind == ros1.RecordType.CONNECTION:
            name = ros1.Header.read(stream).get_string("type")
            channels[header.get_uint32("conn")] = Channel(header.get_string("topic"), name, "ros1")
            return
        size = ros1.read_uint32(stream)
        if kind == ros1.RecordType.CHUNK and header.get_string("compression") == "none":
            return  # its records follow as they are, even if its size was never filled in
        data = ros1.read_bytes(stream, size)
        if kind == ros1.RecordType.MSGDATA:
            yield channels[header.get_uint32("conn")], header.get_time("time"), data
        elif kind == ros1.RecordType.CHUNK:
            chunk = BytesIO(content := ros1.decompressors[header.get_string("compression")](data))
            while chunk.tell() < len(content):
                yield from read_record(chunk)

    with file.open("rb") as stream:
        stream.readline()
        while True:
            yield from read_record(stream)
