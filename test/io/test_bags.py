import shutil
from dataclasses import replace

import numpy as np
import pytest
import zstandard
from rosbags import rosbag2
from rosbags.convert import convert

from statrec_ros.errors import InputError
from statrec_ros.io.bags import IMAGE_TYPES, open_bag, typestore
from statrec_ros.io.images import decode_image
from statrec_ros.simulation.recording import IMAGE_TOPIC, tour, write_bag


def content(path):
    with open_bag(path) as bag:
        return list(bag.records(bag.types))


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_images_come_back_in_order(short_tour, tmp_path, storage):
    write_bag(tmp_path / "a bag", tour(short_tour), storage)
    with open_bag(tmp_path / "a bag") as bag:
        assert bag.topics(*IMAGE_TYPES) == [IMAGE_TOPIC] and bag.counts[IMAGE_TOPIC] == 6
        images = [decode_image(bag.message(record)) for record in bag.records([IMAGE_TOPIC])]
    assert np.array_equal(images, [frame.image for frame in short_tour])


def test_a_ros1_bag_reads_as_its_ros2_twin(short_bag, tmp_path):
    convert([short_bag], tmp_path / "old.bag", "", 0, None, "", typestore(), None, [], [], [], [])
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


def test_a_bag_that_was_cut_off_gives_the_remedy(short_bag, tmp_path):
    (file,) = shutil.copytree(short_bag, tmp_path / "cut").glob("*.mcap")
    file.write_bytes(file.read_bytes()[:500_000])
    with pytest.raises(InputError, match="mcap recover"):
        content(tmp_path / "cut")
