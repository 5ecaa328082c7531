import numpy as np
import pytest

from benchmarks.faults import altered, late, restamped
from statrec_ros.errors import InputError
from statrec_ros.io.bags import open_bag
from statrec_ros.io.sources import BagCamera
from statrec_ros.io.synchronizer import Synchronizer
from statrec_ros.settings import CameraSettings
from statrec_ros.simulation.cell import (
    DEPTH_TOPIC,
    IMAGE_TOPIC,
    INFO_TOPIC,
    film,
    teaching_frames,
    tour,
    write_bag,
)
from statrec_ros.simulation.solids import ELBOW

FRAMES = teaching_frames(ELBOW, 3, with_depth=True)


@pytest.fixture
def replay(tmp_path):
    def frames(events, depth_topic=""):
        write_bag(tmp_path / "bag", sorted(events, key=lambda event: event.time_ns))
        with open_bag(tmp_path / "bag") as bag:
            camera = BagCamera(bag, CameraSettings(), "base_link", depth_topic=depth_topic)
            return [synced.frame() for synced in camera]

    return frames


@pytest.mark.parametrize("motion", [tour, film])
@pytest.mark.parametrize("delay", [-0.05, 0, 0.08])
def test_each_image_gets_its_own_depth_whichever_comes_first(replay, motion, delay):
    events = late(DEPTH_TOPIC, delay)(motion(FRAMES))
    frames = replay(restamped(DEPTH_TOPIC, lambda ns: ns + 4_000_000)(events))
    for frame, truth in zip(frames, FRAMES, strict=True):
        assert np.array_equal(frame.depth, truth.depth, equal_nan=True)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (restamped(DEPTH_TOPIC, lambda ns: ns - 33_000_000), "stamped 0.033 s from"),
        (restamped(DEPTH_TOPIC, lambda ns: 0), "no stamp"),
        (altered(DEPTH_TOPIC, lambda m: setattr(m.header, "frame_id", "ir")), "frame 'ir'"),
        (altered(DEPTH_TOPIC, lambda m: setattr(m, "height", 240)), "640x240 pixels"),
        (altered(DEPTH_TOPIC, lambda m: setattr(m, "step", 9)), "in rows of 9"),
    ],
)
def test_unfit_depth_is_left_out_with_its_reason(replay, fault, reason):
    frames = replay(fault(tour(FRAMES)))
    assert [(f.depth, reason in f.depth_fault) for f in frames] == [(None, True)] * 3


def test_depth_can_be_declined(replay):
    assert {(f.depth, f.depth_fault) for f in replay(tour(FRAMES), None)} == {(None, "")}


def test_a_depth_topic_that_is_not_there_is_refused(replay):
    with pytest.raises(InputError, match="no depth on /range"):
        replay(tour(FRAMES), "range")


def test_images_wait_for_depth_only_while_it_comes():
    events, synchronizer = list(film(FRAMES)), Synchronizer(CameraSettings(), rectified=False)
    images, depths, infos = (
        [event.message for event in events if event.topic == topic]
        for topic in (IMAGE_TOPIC, DEPTH_TOPIC, INFO_TOPIC)
    )
    synchronizer.add_info(infos[0])
    synchronizer.add_image(images[0], 0.0)
    assert len(synchronizer.release(0.0)) == 1
    synchronizer.depths.add(depths[0])
    synchronizer.add_image(images[1], 1.0)
    assert not synchronizer.release(1.05) and len(synchronizer.release(1.11)) == 1
    synchronizer.add_image(images[2], 2.0)
    assert len(synchronizer.release(2.0)) == 1
