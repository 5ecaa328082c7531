"""The storage files of bags, whole or cut off by a crash, as streams of serialized messages.

A whole file is read through its index. One that was cut off is read from its start to the cut.
A file counts as cut off only if it lacks its format's mark of a finished one.
"""

import errno
import os
import shutil
import sqlite3
import struct
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from io import BufferedReader, BytesIO, FileIO
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, NamedTuple

from mcap import records as mcap
from mcap.exceptions import McapError, UnsupportedCompressionError
from mcap.reader import SeekingReader
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.writer import MCAP0_MAGIC
from rosbags.rosbag1 import ReaderError
from rosbags.rosbag1 import reader as ros1
from rosbags.serde import SerdeError
from zstandard import ZstdError

from statrec_ros.errors import InputError

# What the decoders raise on wrong bytes. lz4's is RuntimeError, and rosbags asserts.
_DECODING_ERRORS = (
    *(McapError, ReaderError, SerdeError, ZstdError, sqlite3.DatabaseError, struct.error),
    *(AssertionError, EOFError, KeyError, OverflowError, RuntimeError, ValueError),
)

_SQLITE_HEADER = struct.Struct(">16sH10xI")  # the magic, the size of a page, and their number
_ROS1_MAGIC = b"#ROSBAG V2.0\n"


def is_damage(error: Exception) -> bool:
    """Return whether an error comes from the bytes of a file, and not from the host or a bug."""
    if isinstance(error, OSError):  # bz2 gives no number, and a wild offset is an invalid argument
        return error.errno in (None, errno.EINVAL)
    if isinstance(error, sqlite3.OperationalError):
        return str(error).startswith(("no such", "Could not decode"))
    return isinstance(error, _DECODING_ERRORS) and not isinstance(
        error, UnsupportedCompressionError
    )


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read a bag's file into a message with its cause."""
    try:
        yield
    except (OSError, MemoryError, *_DECODING_ERRORS) as error:
        cause, remedy = _explain(error)
        raise InputError(f"Cannot read the bag {path}: {cause}", remedy) from error


def _explain(error: Exception) -> tuple[str, str]:
    if is_damage(error):
        return (
            f"it is damaged ({str(error) or type(error).__name__})",
            "Copy it again, or repair it with 'mcap recover', sqlite3's '.recover' "
            "or 'rosbag reindex'.",
        )
    if isinstance(error, MemoryError):
        return "out of memory", "Free some memory, or check the file for a damaged size."
    if isinstance(error, UnsupportedCompressionError):
        return str(error), "Install that codec's Python package, or convert the bag to zstd."
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return "the temporary folder is full", "Free some space, or set TMPDIR to another disk."
    return str(error), "Check the disk and the file's permissions, and that its recorder has ended."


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
    """Open a .mcap, a .db3 or a ROS 1 file. Its errors are for `bag_storage.reading` to explain."""
    file.open("rb").close()  # SQLite would not say why it cannot
    opener = {".mcap": _open_mcap, ".db3": _open_sqlite}.get(file.suffix, _open_ros1)
    return opener(file, stack)


class _CutOff(EOFError):
    """Ends the scan of a file that its recorder did not finish, or that has lost its end."""


@contextmanager
def _unless_damaged() -> Iterator[None]:
    """Give up on an index whose bytes are wrong. The scan that follows tells why they are."""
    try:
        yield
    except Exception as error:
        if not is_damage(error):
            raise


def _scanned(scan: Callable[[], Messages]) -> Storage:
    counts, cut_off = Counter[Channel](), True
    with suppress(_CutOff):
        for channel, _, _ in scan():
            counts[channel] += 1
        cut_off = False

    def messages(wanted: Collection[Channel]) -> Messages:
        return (message for message in islice(scan(), counts.total()) if message[0] in wanted)

    return Storage(counts, messages, cut_off)


class _ExactReader(BufferedReader):
    """Raises at the file's end. mcap would hand on short data, and allocate any damaged length."""

    def __init__(self, file: Path) -> None:
        super().__init__(FileIO(file))
        self.size = file.stat().st_size

    def read(self, size: int | None = -1, /) -> bytes:
        if self.tell() + (size or 0) > self.size:
            raise EOFError("a record reaches beyond the file's end")
        return super().read(size)

    def only_zeros_follow(self) -> bool:
        """Return whether the rest is what a power cut leaves of blocks that were not written."""
        self.seek(max(self.tell() - 1, 0))
        return not any(block.strip(b"\0") for block in iter(partial(self.read1, 2**20), b""))


@contextmanager
def _cut_off_if(unfinished: Callable[[], bool], stream: _ExactReader) -> Iterator[None]:
    """Call it a cut if an unfinished file's data runs out. Wrong bytes before that are damage."""
    try:
        yield
    except Exception as error:
        ran_out = isinstance(error, EOFError) or (is_damage(error) and stream.only_zeros_follow())
        if ran_out and unfinished():
            raise _CutOff from error
        raise


def _mcap_channel(channel: mcap.Channel, schemas: dict[int, mcap.Schema]) -> Channel:
    schema = schemas.get(channel.schema_id)
    return Channel(channel.topic, schema.name if schema else "", channel.message_encoding)


def _open_mcap(file: Path, stack: ExitStack) -> Storage:
    stream = stack.enter_context(_ExactReader(file))
    stream.seek(max(stream.size - len(MCAP0_MAGIC), 1))
    if finished := stream.read() == MCAP0_MAGIC:
        stream.seek(0)
        with _unless_damaged():
            reader = SeekingReader(stream, validate_crcs=True)
            if (summary := reader.get_summary()) and summary.statistics and summary.chunk_indexes:
                return _indexed_mcap(reader, summary)
    return _scanned(partial(_scan_mcap, file, finished))


def _require_codec(compression: str, known: Collection[str] = ("", "lz4", "zstd")) -> None:
    if compression not in known and compression.isalnum():
        raise UnsupportedCompressionError(compression)


def _indexed_mcap(reader: SeekingReader, summary: Any) -> Storage:
    for chunk in summary.chunk_indexes:
        _require_codec(chunk.compression)
    channels = {key: _mcap_channel(c, summary.schemas) for key, c in summary.channels.items()}
    counts = Counter[Channel]()
    for key, count in summary.statistics.channel_message_counts.items():
        counts[channels[key]] += count

    def messages(wanted: Collection[Channel]) -> Messages:
        for _, channel, message in reader.iter_messages({channel.topic for channel in wanted}):
            if channels[channel.id] in wanted:
                yield channels[channel.id], message.log_time, message.data

    return Storage(counts, messages)


def _scan_mcap(file: Path, finished: bool) -> Messages:
    schemas, channels = {}, {}
    with _ExactReader(file) as stream, _cut_off_if(lambda: not finished, stream):
        for record in _mcap_records(stream):
            if isinstance(record, mcap.Schema):
                schemas[record.id] = record
            elif isinstance(record, mcap.Channel):
                channels[record.id] = _mcap_channel(record, schemas)
            elif isinstance(record, mcap.Message):
                yield channels[record.channel_id], record.log_time, record.data
            elif isinstance(record, mcap.DataEnd) and finished:
                return  # only the index follows


def _mcap_records(stream: _ExactReader) -> Iterator[mcap.McapRecord]:
    for record in StreamReader(stream, emit_chunks=True).records:
        if isinstance(record, mcap.Chunk):
            _require_codec(record.compression)
            yield from breakup_chunk(record, validate_crc=True)
        else:
            yield record


def _connect(file: Path) -> sqlite3.Connection:
    """Nothing is written beside the file, unless a crash has left its last messages in a log."""
    logged = file.with_name(f"{file.name}-wal").exists()
    uri = f"{file.resolve().as_uri()}?{'mode=ro' if logged else 'immutable=1'}"
    return sqlite3.connect(uri, uri=True)


def _sqlite_channels(database: sqlite3.Connection) -> dict[int, Channel]:
    rows = database.execute("SELECT id, name, type, serialization_format FROM topics")
    return {key: Channel(*channel) for key, *channel in rows}


def _open_sqlite(file: Path, stack: ExitStack) -> Storage:
    size = file.stat().st_size
    with file.open("rb") as stream:
        header = stream.read(_SQLITE_HEADER.size)
    if len(header) < _SQLITE_HEADER.size:
        return Storage(Counter(), lambda _: iter(()), cut_off=True)
    magic, page_size, pages = _SQLITE_HEADER.unpack(header)
    if magic != b"SQLite format 3\0" or not page_size:
        raise ValueError("it is no SQLite file")
    page_size = 2**16 if page_size == 1 else page_size
    if size == pages * page_size:
        return _indexed_sqlite(file, stack)
    if ragged := size % page_size:
        # SQLite would fill up the cut page with zeros, which pass for data.
        file = Path(shutil.copyfile(file, Path(stack.enter_context(TemporaryDirectory()), "cut")))
        os.truncate(file, size - ragged)
    else:
        with _unless_damaged():  # the header may only lag behind the write-ahead log
            return _indexed_sqlite(file, stack)
    return _scanned(partial(_scan_sqlite, file))


def _indexed_sqlite(file: Path, stack: ExitStack) -> Storage:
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
    """Read a file whose size is not the one in its header, up to the first missing page."""
    with closing(_connect(file)) as database, _unless_damaged():
        database.execute("PRAGMA writable_schema = ON")  # tolerates a file that is too short
        channels = _sqlite_channels(database)
        rows = database.execute("SELECT topic_id, timestamp, data FROM messages")
        for key, time_ns, data in rows:
            yield channels[key], time_ns, data
    raise _CutOff


def _open_ros1(file: Path, stack: ExitStack) -> Storage:
    with _unless_damaged():
        return _indexed_ros1(file, stack)
    return _scanned(partial(_scan_ros1, file))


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
    """Read a bag up to its index. Its header says where that is, once the recorder has finished."""
    index_at = 0
    with (
        _ExactReader(file) as stream,
        _cut_off_if(lambda: not stream.tell() < index_at <= stream.size, stream),
    ):
        if stream.read(len(_ROS1_MAGIC)) != _ROS1_MAGIC:
            raise ValueError("it is no bag of ROS 1")
        header = ros1.Header.read(stream, ros1.RecordType.BAGHEADER)
        if header.get("encryptor"):
            raise InputError(f"The bag {file} is encrypted", "Use 'rosbag decrypt' first.")
        index_at, channels = header.get_uint64("index_pos"), dict[int, Channel]()
        stream.read(ros1.read_uint32(stream))
        while stream.tell() != index_at:
            yield from _ros1_record(stream, channels)
        for _ in range(header.get_uint32("conn_count") + header.get_uint32("chunk_count")):
            yield from _ros1_record(stream, channels)


def _ros1_record(stream: BinaryIO, channels: dict[int, Channel]) -> Messages:
    header = ros1.Header.read(stream)
    kind = ros1.RecordType(header.get_uint8("op"))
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
        if not size:
            raise EOFError("a compressed chunk was never finished")
        _require_codec(compression := header.get_string("compression"), ros1.decompressors)
        chunk = BytesIO(content := ros1.decompressors[compression](data))
        while chunk.tell() < len(content):
            yield from _ros1_record(chunk, channels)
