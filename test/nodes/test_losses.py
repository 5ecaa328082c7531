"""A slow node gets every image that its queue can hold, and counts the others."""

import signal
import time

import numpy as np
import pytest
from sensor_msgs.msg import Image

from statrec_ros.nodes.outputs import header, image_message
from statrec_ros.nodes.subscriptions import HAS_MESSAGE_INFO, LossCounter
from statrec_ros.nodes.view_collector import IMAGE_QUEUE
from statrec_ros.simulation.cell import IMAGE_TOPIC

SLOW_START = ["sh", "-c", 'sleep 4; exec "$@"', "sh"]


def test_a_bag_waits_for_the_node_that_starts_last(rig, tmp_path, short_bag):
    rig.start("localizer", models_dir=tmp_path)
    rig.next_status("localizer")
    rig.start("view_collector", SLOW_START, views_dir=tmp_path)
    rig.play(short_bag, 10)
    rig.await_status("view_collector", "views", "6")
    assert rig.next_status("view_collector")["images_before_first"] == "0"


@pytest.mark.skipif(not HAS_MESSAGE_INFO, reason="this ROS has no sequence numbers")
def test_every_image_is_received_or_counted(rig, tmp_path):
    early, burst = 5, 3 * IMAGE_QUEUE
    camera = rig.node.create_publisher(Image, IMAGE_TOPIC, 2 * burst)
    image = image_message(header(1, "optical"), np.zeros((8, 8, 3), np.uint8))
    for _ in range(early):
        camera.publish(image)
    rig.start("view_collector", views_dir=tmp_path)
    rig.wait("the collector", camera.get_subscription_count)
    camera.publish(image)
    rig.await_status("view_collector", "images", "1")

    collector = rig.processes["view_collector"]
    collector.send_signal(signal.SIGSTOP)
    for _ in range(burst):
        camera.publish(image)
    time.sleep(0.1)
    collector.send_signal(signal.SIGCONT)

    def accounted_for():
        status = rig.next_status("view_collector")
        return int(status["images"]) + int(status["images_lost"]) == 1 + burst and status

    status = rig.wait("every image", accounted_for)
    assert int(status["images"]) > IMAGE_QUEUE and int(status["images_before_first"]) == early


def counted(*phases):
    """The counter after each phase's publishers have delivered its sequence numbers."""
    present = set()
    counter = LossCounter(lambda: set(present))
    for publishers, numbers in phases:
        present.clear()
        present.update(name.encode() for name in publishers)
        for number in numbers:
            counter.receive(number)
        counter.refresh()
    return counter


@pytest.mark.parametrize(
    ("phases", "lost", "before_first"),
    [
        ([("a", [1, 2, 5, 6])], 2, 0),
        ([("a", [9, 10])], 0, 8),
        ([("a", [1, 2]), ("", [7])], 4, 0),
        ([("a", [1, 2, 3]), ("b", [1, 2, 4])], 1, 0),
        ([("a", [1, 2, 3]), ("ab", [1, 4, 2, 5])], 0, 0),
    ],
    ids=["a gap", "a late start", "after the end", "a restart", "two publishers"],
)
def test_gaps_count_within_one_publishers_sequence(phases, lost, before_first):
    counter = counted(*phases)
    assert (counter.lost, counter.before_first) == (lost, before_first)


def test_a_loss_that_the_middleware_reports_too_counts_once():
    counter = counted(("a", [1, 4]))
    counter.report(2)
    assert counter.lost == 2
