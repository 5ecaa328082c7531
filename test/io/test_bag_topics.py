"""A bag's camera gets its own images, depth and TF, whatever else was recorded."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from rosbags import rosbag2

from benchmarks.faults import calibrated_as, lost
from statrec_ros.cli.main import main
from statrec_ros.errors import InputError
from statrec_ros.geometry.poses import from_rpy
from statrec_ros.io.bags import open_bag, typestore
from statrec_ros.io.sources import BagCamera
from statrec_ros.io.views import ViewsFolder
from statrec_ros.report.inspection import inventory
from statrec_ros.settings import CameraSettings
from statrec_ros.simulation.cell import IMAGE_TOPIC, INFO_TOPIC, TOOL_FROM_CAMERA, tour, write_bag

IR, DEPTH = "/wrist/ir", "/wrist/depth"
TF = ("/tf", "/tf_static")


@pytest.fixture
def events(short_tour):
    return list(tour(short_tour))


@pytest.fixture
def camera(tmp_path):
    def replay(events, **topics):
        write_bag(tmp_path / "bag", sorted(events, key=lambda event: event.time_ns))
        with open_bag(tmp_path / "bag") as bag:
            camera = BagCamera(bag, CameraSettings(), "base_link", **topics)
            return camera, list(camera)

    return replay


def copied(events, topic, convert):
    images = (event for event in events if event.topic == IMAGE_TOPIC)
    return [replace(event, topic=topic, message=convert(event.message)) for event in images]


def as_16uc1(image):
    data = (image.data.astype("<u2") * 16).view("u1")
    return replace(image, encoding="16UC1", step=2 * image.step, data=data)


def compressed_as(label):
    def convert(image):
        png = cv2.imencode(".png", image.data.reshape(image.height, -1))[1].ravel()
        kind = typestore().types["sensor_msgs/msg/CompressedImage"]
        return kind(image.header, label, png if "png" in label else np.zeros(99, "u1"))

    return convert


def under(namespace, events, topics=TF):
    return [replace(e, topic=namespace + e.topic) for e in events if e.topic in topics]


def other_robot(namespace, events):
    return under(
        namespace, calibrated_as(TOOL_FROM_CAMERA @ from_rpy((0, 0.04, 0), 0, 0, 0))(events)
    )


def assert_true_to(images, frames):
    for synced, frame in zip(images, frames, strict=True):
        assert np.array_equal(synced.frame().image, frame.image)
        assert synced.target_from_camera == pytest.approx(frame.target_from_camera, abs=1e-6)


def test_16uc1_may_be_the_only_camera(events, camera, short_tour):
    found, images = camera(lost(IMAGE_TOPIC)(events) + copied(events, IMAGE_TOPIC, as_16uc1))
    assert not found.depth_topic
    assert_true_to(images, short_tour)


@pytest.mark.parametrize(
    ("mono", "in_16uc1", "wanted", "image", "depth"),
    [
        (True, ["/wrist/stereo"], "", IMAGE_TOPIC, "/wrist/stereo"),
        (True, [IR], "", IMAGE_TOPIC, ""),
        (True, ["/wrist/confidence"], "", IMAGE_TOPIC, ""),
        (True, [IR, DEPTH], IR, IR, DEPTH),
        (False, [IMAGE_TOPIC, DEPTH], "", IMAGE_TOPIC, DEPTH),
        (False, [IMAGE_TOPIC, "/wrist/image_rect"], IMAGE_TOPIC, IMAGE_TOPIC, ""),
    ],
)
def test_infrared_and_depth_are_told_apart(events, camera, mono, in_16uc1, wanted, image, depth):
    more = [event for topic in in_16uc1 for event in copied(events, topic, as_16uc1)]
    found, _ = camera((events if mono else lost(IMAGE_TOPIC)(events)) + more, image_topic=wanted)
    assert (found.topic, found.depth_topic) == (image, depth)


def test_depth_alone_is_no_camera(events, camera):
    with pytest.raises(InputError, match=f"{DEPTH} holds depth"):
        camera(lost(IMAGE_TOPIC)(events) + copied(events, DEPTH, as_16uc1))


@pytest.mark.parametrize("raw", [True, False])
def test_one_camera_on_several_transports_is_one_camera(events, camera, short_tour, raw):
    transports = {
        f"{IMAGE_TOPIC}/compressed": "mono8; png compressed mono8",
        f"{IMAGE_TOPIC}/compressedDepth": "mono8; compressedDepth",
        f"{IMAGE_TOPIC}/zstd": "zstd",
        "/wrist/image_compressed": "h264",
    }
    more = [e for t, label in transports.items() for e in copied(events, t, compressed_as(label))]
    found, images = camera((events if raw else lost(IMAGE_TOPIC)(events)) + more)
    assert found.topic == IMAGE_TOPIC + ("" if raw else "/compressed")
    assert_true_to(images, short_tour)


def test_a_transport_that_cannot_be_decoded_is_named(events, camera):
    packed = copied(events, f"{IMAGE_TOPIC}/zstd", compressed_as("zstd"))
    _, images = camera(lost(IMAGE_TOPIC)(events) + packed, image_topic=IMAGE_TOPIC)
    with pytest.raises(InputError, match="'zstd', which is not supported"):
        images[0].frame()


def test_video_packets_are_named(tmp_path):
    with rosbag2.Writer(tmp_path / "bag", version=9) as writer:
        kind = "theora_image_transport/msg/Packet"
        writer.write(writer.add_connection("/i", kind, msgdef="int8 x", rihs01="RIHS01_0"), 1, b"0")
    with open_bag(tmp_path / "bag") as bag, pytest.raises(InputError, match=r"theora.*republish"):
        BagCamera(bag, CameraSettings())


@pytest.mark.parametrize(
    ("own", "other", "wanted"),
    [
        ("", "/other", ()),
        ("", "/wri", ()),
        ("/wrist", "", ()),
        ("/wrist", "/other", ()),
        ("/ur", None, ()),
        ("/a", "", ["a/tf"]),
    ],
)
def test_a_camera_uses_one_robots_tf(events, camera, short_tour, own, other, wanted):
    rest = under("", events, (IMAGE_TOPIC, INFO_TOPIC)) + under(own, events)
    rest += [] if other is None else other_robot(other, events)
    assert_true_to(camera(rest, tf_topics=wanted)[1], short_tour)


def test_a_drivers_own_tf_does_not_displace_the_robots(events, camera, short_tour):
    assert_true_to(camera(events + lost("/wrist/tf")(other_robot("/wrist", events)))[1], short_tour)


def test_a_missing_link_is_not_borrowed_from_another_robot(events, camera):
    _, images = camera(lost("/tf_static")(events) + other_robot("/other", events))
    assert {synced.drop.reason for synced in images} == {"no_tf"}


@pytest.mark.parametrize(("wanted", "cause"), [((), "unclear"), (["/c/tf"], "no TF on /c/tf")])
def test_robots_that_cannot_be_told_apart_need_choosing(events, camera, wanted, cause):
    rest = under("", events, (IMAGE_TOPIC, INFO_TOPIC)) + under("/a", events)
    with pytest.raises(InputError, match=f"{cause}.*--tf-topic"):
        camera(rest + other_robot("/b", events), tf_topics=wanted)


def test_the_flag_joins_the_topics_that_it_names(events, tmp_path):
    split = lost("/tf")(events) + under("/arm", events, ["/tf"])
    write_bag(tmp_path / "bag", sorted(split, key=lambda event: event.time_ns))
    flags = ["--out", str(tmp_path / "views"), "--tf-topic", "/arm/tf", "/tf_static"]
    assert main(["collect", str(tmp_path / "bag"), *flags]) == 0
    assert len(ViewsFolder(tmp_path / "views").views()) == 6


def test_the_inventory_keeps_robots_apart(events, camera, tmp_path):
    camera(events + other_robot("/other", events))
    with open_bag(tmp_path / "bag") as bag:
        text = "\n".join(inventory(bag)[0])
    assert "Taking TF from /tf and /tf_static, not /other/tf" in text
    assert "TF on /other/tf and /other/tf_static" in text
