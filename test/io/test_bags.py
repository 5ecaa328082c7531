import errno
import shutil
import sqlite3
import tracemalloc
from contextlib import closing
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import zstandard
from mcap import writer as mcap
from mcap.stream_reader import breakup_chunk
from rosbags import rosbag2
from rosbags.convert import convert

from statrec_ros.errors import InputError
from statrec_ros.io.bags import IMAGE_TYPES, TF_TYPE, open_bag, storage_files, typestore
from statrec_ros.io.images import decode_image
from statrec_ros.simulation.cell import IMAGE_TOPIC, tour, write_bag


def content(path):
    with open_bag(path) as bag:
        return list(bag.records(bag.types))


def as_ros1(source, path):
    convert([source], path, "", 0, None, "", typestore(), None, [], [], [], [])
    return path


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_images_come_back_in_order(short_tour, tmp_path, storage):
    write_bag(tmp_path / "a bag", tour(short_tour), storage)
    with open_bag(tmp_path / "a bag") as bag:
        assert bag.topics(*IMAGE_TYPES) == [IMAGE_TOPIC] and bag.counts[IMAGE_TOPIC] == 6
        images = [decode_image(bag.message(record)) for record in bag.records([IMAGE_TOPIC])]
    assert np.array_equal(images, [frame.image for frame in short_tour])


def test_a_ros1_bag_reads_as_its_ros2_twin(short_bag, tmp_path):
    as_ros1(short_bag, tmp_path / "old.bag")
    ros1, ros2 = (sorted(content(p), key=repr) for p in (tmp_path / "old.bag", short_bag))
    assert ros1 == ros2


def test_split_and_packed_files_need_no_metadata(short_tour, short_bag, tmp_path):
    events = list(tour(short_tour))
    (tmp_path / "split").mkdir()
    for number, share in ((2, events[:40]), (10, events[40:])):
        write_bag(tmp_path / f"part_{number}", share)
        (file,) = (tmp_path / f"part_{number}").glob("*.mcap")
        (tmp_path / "split" / f"{file.name}.zstd").write_bytes(
            zstandard.compress(file.read_bytes())
        )
    assert content(tmp_path / "split") == content(short_bag)


def test_packed_messages_and_foreign_topics(short_bag, tmp_path):
    record = content(short_bag)[0]
    writer = rosbag2.Writer(tmp_path / "bag", version=9)
    writer.set_compression(rosbag2.CompressionMode.MESSAGE, rosbag2.CompressionFormat.ZSTD)
    with writer:
        foreign = writer.add_connection("/x", "a/msg/B", msgdef="int8 x", rihs01="RIHS01_0")
        writer.write(foreign, 1, b"\0\1\0\0\7")
        ours = writer.add_connection(record.topic, record.type, typestore=typestore())
        writer.write(ours, 2, record.data)
    assert content(tmp_path / "bag") == [replace(record, time_ns=2)]


@pytest.mark.parametrize("name", ["x.mcap", "x.db3", "x.bag", "x.mcap.zstd"])
def test_an_unreadable_bag_gives_one_message(tmp_path, name):
    (tmp_path / name).write_bytes(b"these are not the bytes of a bag" * 40)
    with pytest.raises(InputError, match="Cannot read the bag"):
        content(tmp_path / name)


@pytest.mark.parametrize("suffix", [".mcap", ".db3", ".bag", ".mcap.zstd"])
@pytest.mark.parametrize("share", [0.7, 0.999])
def test_a_file_that_was_cut_off_gives_its_whole_messages(short_tour, tmp_path, suffix, share):
    whole = tmp_path / "whole"
    write_bag(whole, tour(short_tour * 2), "sqlite3" if suffix == ".db3" else "mcap")
    (file,) = storage_files(whole)
    if suffix == ".bag":
        file = as_ros1(whole, tmp_path / "whole.bag")
    data = zstandard.compress(file.read_bytes()) if "zstd" in suffix else file.read_bytes()
    (tmp_path / f"cut{suffix}").write_bytes(data[: int(share * len(data))])
    with open_bag(tmp_path / f"cut{suffix}") as bag:
        records = list(bag.records())
        assert bag.counts[IMAGE_TOPIC] >= 3 and len(records) == bag.counts.total()
        assert "was cut off" in bag.faults[0]
    recorded = content(file)
    assert all(record in recorded for record in records)


def test_a_crash_leaves_the_last_messages_in_sqlites_log(short_tour, short_bag, tmp_path):
    write_bag(tmp_path / "bag", list(tour(short_tour))[:1], "sqlite3")
    with closing(
        sqlite3.connect(*storage_files(tmp_path / "bag"), isolation_level=None)
    ) as recorder:
        recorder.execute("PRAGMA journal_mode = WAL")
        recorder.execute("INSERT INTO messages SELECT 2, topic_id, timestamp, data FROM messages")
        shutil.copytree(tmp_path / "bag", tmp_path / "crashed")
    assert content(tmp_path / "crashed") == content(short_bag)[:1] * 2


def test_an_empty_last_file_costs_only_itself(short_bag, tmp_path):
    (shutil.copytree(short_bag, tmp_path / "bag") / "zzz.mcap").touch()
    with open_bag(tmp_path / "bag") as bag:
        assert "zzz.mcap" in bag.faults[0] and list(bag.records()) == content(short_bag)


def test_reading_writes_nothing_whatever_the_folder_is_called(short_tour, tmp_path):
    write_bag(tmp_path / "bag", tour(short_tour), "sqlite3")
    folder = (tmp_path / "bag").rename(tmp_path / "50% a?b#c")
    folder.chmod(0o555)
    before = folder.stat().st_mtime_ns
    assert len(content(folder)) == 85 and folder.stat().st_mtime_ns == before


@pytest.mark.parametrize("chunked", [True, False])
def test_an_mcap_file_of_another_profile(short_bag, tmp_path, chunked):
    record = content(short_bag)[0]
    with (tmp_path / "other.mcap").open("wb") as file:
        writer = mcap.Writer(file, use_chunking=chunked)
        writer.start(profile="other")
        for topic, name, encoding, data in [
            (
                record.topic,
                "tf2_msgs/TFMessage",
                "ros1",
                typestore().cdr_to_ros1(record.data, TF_TYPE),
            ),
            ("/text", TF_TYPE, "json", b"{}"),
        ]:
            channel = writer.register_channel(
                topic, encoding, writer.register_schema(name, "", b"")
            )
            writer.add_message(channel, record.time_ns, bytes(data), record.time_ns)
        writer.finish()
    with open_bag(tmp_path / "other.mcap") as bag:
        ours, foreign = bag.records()
        assert (ours, foreign.data, bag.faults) == (record, b"{}", [])
        assert list(bag.types) == [record.topic]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_a_bag_streams(short_tour, tmp_path, storage):
    write_bag(tmp_path / "bag", tour(short_tour * 20), storage)
    tracemalloc.start()
    with open_bag(tmp_path / "bag") as bag:
        size = sum(len(record.data) for record in bag.records())
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < size / 4


@pytest.fixture
def storage_file(short_tour, tmp_path):
    def write(suffix):
        write_bag(tmp_path / "bag", tour(short_tour * 2), "sqlite3" if suffix == ".db3" else "mcap")
        if suffix == ".bag":
            return as_ros1(tmp_path / "bag", tmp_path / "old.bag")
        return storage_files(tmp_path / "bag")[0]

    return write


def overwrite(file, start, new):
    data = file.read_bytes()
    file.write_bytes(data[:start] + new + data[start + len(new) :])


@pytest.mark.parametrize("suffix", [".mcap", ".db3", ".bag"])
@pytest.mark.parametrize("byte", [b"\0", b"\x55", b"\xff"])
def test_damage_in_the_middle_is_not_called_a_cut(storage_file, suffix, byte):
    file = storage_file(suffix)
    size = file.stat().st_size
    overwrite(file, size // 3, byte * (size // 3))
    with pytest.raises(InputError, match="is damaged"):
        content(file)


def test_a_chunks_checksum_is_checked_also_in_a_file_that_was_cut_off(tmp_path):
    with (file := tmp_path / "x.mcap").open("wb") as stream:
        writer = mcap.Writer(stream, compression=mcap.CompressionType.NONE, chunk_size=1000)
        writer.start()
        channel = writer.register_channel("/x", "json", 0)
        for time_ns in range(9):
            writer.add_message(channel, time_ns, b"1" * 2000, time_ns)
        writer.finish()
    overwrite(file, 5500, b"2")
    for end in (None, 15000):
        file.write_bytes(file.read_bytes()[:end])
        with pytest.raises(InputError, match=r"is damaged .*crc"), open_bag(file) as bag:
            list(bag.records())


@pytest.mark.parametrize("suffix", [".mcap", ".bag"])
def test_a_damaged_index_loses_nothing_and_is_no_cut(storage_file, suffix):
    recorded = content(file := storage_file(suffix))
    data = file.read_bytes()
    overwrite(file, len(data) - 28 if suffix == ".mcap" else data.index(b"ver=") + 4, b"\x55" * 4)
    with open_bag(file) as bag:
        assert not bag.faults and sorted(bag.records(), key=repr) == sorted(recorded, key=repr)


def test_zeros_that_a_power_cut_has_left_at_the_end_are_a_cut(storage_file):
    file = storage_file(".mcap")
    data = file.read_bytes()
    file.write_bytes(data[: data.rindex(IMAGE_TOPIC.encode())] + bytes(8192))
    with open_bag(file) as bag:
        assert "was cut off" in bag.faults[0] and bag.counts[IMAGE_TOPIC] == 12


def test_a_damaged_file_among_others_is_not_passed_over(short_bag, tmp_path):
    (shutil.copytree(short_bag, tmp_path / "bag") / "a.mcap").write_bytes(b"something else" * 9)
    with pytest.raises(InputError, match=r"a\.mcap: it is damaged"):
        content(tmp_path / "bag")


def test_an_unknown_compression_is_named(tmp_path):
    with (file := tmp_path / "x.mcap").open("wb") as stream:
        writer = mcap.Writer(stream)
        writer.start()
        writer.add_message(writer.register_channel("/x", "json", 0), 0, b"1", 0)
        writer.finish()
    file.write_bytes(file.read_bytes().replace(b"zstd", b"lzma"))
    with pytest.raises(InputError, match="unsupported compression type lzma"):
        content(file)


@pytest.mark.parametrize(
    ("failure", "raised", "cause"),
    [
        (
            OSError(errno.EIO, "Input/output error"),
            InputError,
            "Input/output error. Check the disk",
        ),
        (MemoryError(), InputError, "out of memory"),
        (AttributeError("a bug"), AttributeError, "a bug"),
    ],
)
def test_a_failure_of_the_host_is_no_cut(storage_file, monkeypatch, failure, raised, cause):
    def fail_after_one(chunk, **options):
        monkeypatch.setattr("statrec_ros.io.bag_storage.breakup_chunk", Mock(side_effect=failure))
        return breakup_chunk(chunk, **options)

    file = storage_file(".mcap")
    file.write_bytes(file.read_bytes()[:-1])
    monkeypatch.setattr("statrec_ros.io.bag_storage.breakup_chunk", fail_after_one)
    with pytest.raises(raised, match=cause):
        content(file)
