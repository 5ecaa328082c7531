import gc
import weakref
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace

import cv2
import numpy as np
import pytest

from benchmarks.faults import altered, late, lost, restamped
from statrec_ros.errors import Dropped, InputError
from statrec_ros.geometry.poses import from_rpy
from statrec_ros.io.bags import open_bag, typestore
from statrec_ros.io.sources import BagCamera
from statrec_ros.settings import CameraSettings
from statrec_ros.simulation.cell import (
    FRAME_NS,
    IMAGE_TOPIC,
    INFO_TOPIC,
    START_NS,
    STOP_NS,
    film,
    fixture,
    looking_at,
    take_frame,
    tour,
    write_bag,
)


@pytest.fixture
def events(short_tour):
    return deepcopy(list(tour(short_tour)))


@pytest.fixture
def replay(tmp_path):
    def images(events, image_topic="", **settings):
        write_bag(tmp_path / "bag", sorted(events, key=lambda event: event.time_ns))
        with open_bag(tmp_path / "bag") as bag:
            return list(BagCamera(bag, CameraSettings(**settings), "base_link", image_topic))

    return images


def on(events, topic):
    return [event for event in events if event.topic == topic]


def assert_true_to(images, frames):
    for synced, truth in zip(images, frames, strict=True):
        frame = synced.frame()
        assert frame.target_from_camera == pytest.approx(truth.target_from_camera, abs=1e-9)
        assert (frame.camera, frame.frame_id) == (truth.camera, "base_link")
        assert np.array_equal(frame.image, truth.image)


def test_the_plane_is_looked_up_at_each_stamp(events, replay, short_tour):
    table = from_rpy((0.4, 0.1, -0.02), 0.02, 0.0, 1.0)
    images = replay([fixture("table", table), *events], plane_frame="table")
    for synced, truth in zip(images, short_tour, strict=True):
        seen = truth.target_from_camera @ synced.frame().camera_from_plane
        assert seen == pytest.approx(table, abs=1e-9)


def test_an_unknown_plane_is_named(events, replay):
    assert_all_dropped(replay(events, plane_frame="table"), "no_tf", "'table' is unknown")


def test_a_plane_that_is_upside_down_is_refused(events, replay):
    table = fixture("table", from_rpy((0, 0, 0), np.pi, 0, 0))
    assert_all_dropped(replay([table, *events], plane_frame="table"), "bad_plane", "not above")


def assert_all_dropped(images, reason, cause):
    assert len(images) == 6
    for synced in images:
        with pytest.raises(Dropped, match=cause) as drop:
            synced.frame()
        assert drop.value.reason == reason


@pytest.mark.parametrize("topic", ["/tf", "/tf_static", INFO_TOPIC, IMAGE_TOPIC])
def test_an_image_gets_the_pose_at_its_stamp_whatever_is_late(events, replay, short_tour, topic):
    assert_true_to(replay(late(topic, 0.3)(events)), short_tour)


def test_camera_info_may_be_sent_once_and_unstamped(events, replay, short_tour):
    first = on(events, INFO_TOPIC)[0]
    header = deepcopy(first.message.header)
    header.stamp.sec = header.stamp.nanosec = 0
    once = replace(first, time_ns=START_NS, message=replace(first.message, header=header))
    assert_true_to(replay([*lost(INFO_TOPIC)(events), once]), short_tour)


def test_a_waiting_image_keeps_the_calibration_of_its_time(events, replay):
    for event in on(events, INFO_TOPIC)[3:]:
        event.message.k[0] = 700
    images = replay(late("/tf", 0.5)(events))
    assert [synced.frame().camera.fx for synced in images] == [620] * 3 + [700] * 3


def test_time_offset_corrects_the_stamps(events, replay, short_tour):
    for event in on(events, IMAGE_TOPIC):
        event.message.header.stamp.sec += 1
    assert_true_to(replay(events, time_offset=-1.0), short_tour)


def test_compressed_images(events, replay, short_tour):
    kind, packed = typestore().types["sensor_msgs/msg/CompressedImage"], []
    for event, frame in zip(on(events, IMAGE_TOPIC), short_tour, strict=True):
        message = kind(event.message.header, "png", cv2.imencode(".png", frame.image)[1].ravel())
        packed.append(replace(event, topic=f"{IMAGE_TOPIC}/compressed", message=message))
    assert_true_to(replay(lost(IMAGE_TOPIC)(events) + packed), short_tour)


def test_tf_that_stops_costs_only_the_later_images(events, replay):
    images = replay(lost("/tf")(events) + on(events, "/tf")[:24])
    assert [synced.drop and synced.drop.reason for synced in images] == [None] * 2 + ["no_tf"] * 4


def test_a_missing_link_is_named(events, replay):
    assert_all_dropped(replay(lost("/tf_static")(events)), "no_tf", "'camera_optical_frame'")


def test_a_faulty_transform_is_named(events, replay):
    on(events, "/tf_static")[0].message.transforms[0].transform.rotation.w = np.nan
    assert_all_dropped(replay(events), "no_tf", "quaternion of length 1")


def test_an_uncalibrated_camera(events, replay):
    for event in on(events, INFO_TOPIC):
        event.message.k[:] = 0
    assert_all_dropped(replay(events), "bad_calibration", "not calibrated")


def test_an_image_waits_for_its_own_calibration_after_an_unusable_one(events, replay):
    on(events, INFO_TOPIC)[0].message.k[:] = 0
    first, *later = replay(late(INFO_TOPIC, 0.02)(events))
    assert first.drop.reason == "bad_calibration" and not any(image.drop for image in later)


def test_a_calibration_for_another_resolution(events, replay):
    for event in on(events, INFO_TOPIC):
        event.message.width = 1280
    assert_all_dropped(replay(events), "bad_calibration", "640x480 pixels.*1280x480")


@pytest.mark.parametrize(
    ("wanted", "cause"), [("", "/b/image, /wrist/image_raw"), ("b/image", "no CameraInfo on /b/")]
)
def test_a_second_camera_needs_choosing(events, replay, wanted, cause):
    second = [replace(event, topic="/b/image") for event in on(events, IMAGE_TOPIC)]
    with pytest.raises(InputError, match=cause):
        replay(events + second, wanted)


@pytest.mark.parametrize(
    ("stamp_for", "cause"), [(lambda ns: 0, "is zero"), (lambda ns: ns - START_NS, "use_sim_time")]
)
def test_stamps_that_tf_cannot_have(events, replay, stamp_for, cause):
    assert_all_dropped(replay(restamped(IMAGE_TOPIC, stamp_for)(events)), "no_tf", cause)


def test_a_leading_slash(events, replay, short_tour):
    slashed = altered(
        IMAGE_TOPIC, lambda m: vars(m.header).update(frame_id="/" + m.header.frame_id)
    )
    assert_true_to(replay(slashed(events)), short_tour)


def test_time_that_starts_again_with_other_poses(events, replay, short_tour):
    again = [replace(e, time_ns=e.time_ns + 6 * STOP_NS) for e in tour(short_tour[::-1])]
    assert_true_to(replay(events + again), short_tour + short_tour[::-1])


@pytest.mark.parametrize("delay", [0.05, 0.3])
def test_a_moving_arm_gives_its_pose_and_its_twist_however_late(replay, delay):
    times = np.arange(12) * FRAME_NS / 1e9
    poses = [looking_at() @ from_rpy((0, 0, 0.2 * time), 0, 0, -0.5 * time) for time in times]
    frames = [take_frame([], pose, seed) for seed, pose in enumerate(poses)]
    images = replay(late("/tf", delay)(film(frames)))
    assert_true_to(images, frames)
    for synced in images[1:]:
        assert synced.frame().camera_twist == pytest.approx([0, 0, 0.2, 0, 0, -0.5], abs=1e-3)


def test_an_arm_that_has_only_just_stopped_is_not_still(replay, short_tour):
    images = replay(film([short_tour[0]] * 4 + [short_tour[1]] * 6))
    moving = [np.abs(synced.camera_twist).max() > 1e-6 for synced in images[4:]]
    assert moving == [True] * 3 + [False] * 3


@pytest.mark.parametrize(
    "fault", [list, lost("/tf"), altered(IMAGE_TOPIC, lambda m: vars(m).update(data=m.data[:99]))]
)
def test_images_are_freed_without_the_cycle_collector(replay, events, fault):
    gc.disable()
    try:
        released = replay(fault(events))
        images = [weakref.ref(synced.message) for synced in released]
        while released:
            with suppress(Dropped):
                released.pop().frame()
        assert [image() for image in images] == [None] * 6
    finally:
        gc.enable()
