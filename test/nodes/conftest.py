import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import cv2
import pytest
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage

from statrec_ros.demo.rig import open_rig
from statrec_ros.io.bags import typestore
from statrec_ros.nodes.base import LATCHED
from statrec_ros.nodes.outputs import header
from statrec_ros.simulation.cell import (
    CAMERA,
    IMAGE_TOPIC,
    INFO_TOPIC,
    camera_info,
    compressed_depth_image,
)


@pytest.fixture
def rig(tmp_path, monkeypatch):
    """Every test also shows that its nodes end cleanly on SIGINT."""
    monkeypatch.setenv("ROS_PYTHON_CHECK_FIELDS", "1")  # Humble always checks messages' fields
    with open_rig(tmp_path / "logs") as rig:
        yield rig
    for name, process in rig.processes.items():
        log = rig.log_of(name).read_text()
        print(log)
        assert process.returncode == 0 and "Traceback" not in log


@pytest.fixture
def live_camera(rig):
    """A best-effort camera that sends one image compressed, and its CameraInfo once, latched."""

    @contextmanager
    def streaming(image, age=0.0, calibrated=True, depth=None):
        topic, done = f"{IMAGE_TOPIC}/compressed", threading.Event()
        images = rig.node.create_publisher(CompressedImage, topic, qos_profile_sensor_data)
        infos, info = (
            rig.node.create_publisher(CameraInfo, INFO_TOPIC, LATCHED),
            camera_info(CAMERA),
        )
        if calibrated:
            infos.publish(bytes(typestore().serialize_cdr(info, info.__msgtype__)))
        data = cv2.imencode(".jpg", image)[1].tobytes()
        publishers = [images, infos]
        if depth is not None:
            publishers.append(
                rig.node.create_publisher(CompressedImage, "/depth/compressedDepth", 5)
            )
            packed = compressed_depth_image(depth)

        def stream():
            while not done.wait(0.05):
                stamp = header(time.time_ns() - int(age * 1e9), "optical")
                if depth is not None:
                    fields = {"format": packed.format, "data": packed.data.tobytes()}
                    publishers[2].publish(CompressedImage(header=stamp, **fields))
                images.publish(CompressedImage(header=stamp, format="jpeg", data=data))

        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(stream)
            try:
                yield
            finally:
                done.set()
            sending.result()
        for publisher in publishers:
            rig.node.destroy_publisher(publisher)

    return streaming
