"""Quality of service, and images that get lost on their way."""

import os
import subprocess
import sys

import numpy as np
import pytest
from rclpy.qos import ReliabilityPolicy, qos_profile_sensor_data
from sensor_msgs.msg import Image

from statrec_ros.nodes.outputs import header, image_message
from statrec_ros.nodes.transport import PROFILE_VARIABLES
from statrec_ros.simulation.cell import IMAGE_TOPIC

FULL_HD = image_message(header(1, "optical"), np.zeros((1080, 1920, 3), np.uint8))
# A driver in a process of its own, since Fast DDS reads its profile once.
DRIVER = f"""
import time, rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image
rclpy.init()
node = rclpy.create_node("driver")
images = node.create_publisher(Image, "{IMAGE_TOPIC}", qos_profile_sensor_data)
image = Image(height=1080, width=1920, encoding="rgb8", step=3 * 1920, data=bytes(3 * 1920 * 1080))
while True:
    images.publish(image)
    time.sleep(1 / 30)
"""


def subscribed(rig, reliability):
    found = rig.node.get_subscriptions_info_by_topic(IMAGE_TOPIC)
    return [info.qos_profile.reliability for info in found] == [reliability]


@pytest.mark.parametrize("camera_first", [True, False])
def test_any_camera_in_any_order_delivers_whole_large_images(rig, tmp_path, camera_first):
    cameras = [(qos_profile_sensor_data, "BEST_EFFORT"), (5, "RELIABLE")]
    for sent, (qos, reliability) in enumerate(cameras if camera_first else cameras[::-1]):
        if not (camera_first or sent):
            rig.start("view_collector", views_dir=tmp_path)
            rig.next_status("view_collector")
        camera = rig.node.create_publisher(Image, IMAGE_TOPIC, qos)
        if not rig.processes:
            rig.start("view_collector", views_dir=tmp_path)
        rig.wait("a match", lambda wanted=ReliabilityPolicy[reliability]: subscribed(rig, wanted))
        rig.next_status("view_collector")  # by when both sides know of each other
        camera.publish(FULL_HD)
        rig.await_status("view_collector", "images", str(sent + 1))
        rig.node.destroy_publisher(camera)


def test_parameters_override_the_quality_of_service(rig, tmp_path):
    rig.node.create_publisher(Image, IMAGE_TOPIC, 5)
    override = {f"qos_overrides.{IMAGE_TOPIC}.subscription.reliability": "best_effort"}
    rig.start("localizer", models_dir=tmp_path, **override)
    rig.next_status("localizer")
    rig.wait("the override", lambda: subscribed(rig, ReliabilityPolicy.BEST_EFFORT))


def test_without_the_profile_the_loss_is_diagnosed(rig, tmp_path):
    for name in PROFILE_VARIABLES:
        del os.environ[name]
    rig.start("view_collector", views_dir=tmp_path, size=[1, 1, 1], object_frame="part")
    with subprocess.Popen([sys.executable, "-c", DRIVER]) as driver:
        try:
            rig.await_status("view_collector", "message", "fastdds_images.xml")
        finally:
            driver.kill()
