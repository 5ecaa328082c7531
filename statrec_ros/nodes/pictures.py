"""A node's `~/markers` and `~/debug_image`, computed only while someone subscribes."""

from collections.abc import Callable

from rclpy.node import Node
from sensor_msgs import msg as sensor
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from statrec_ros.arrays import Image
from statrec_ros.nodes.conversions import image_message


class Pictures:
    """The two publishers."""

    def __init__(self, node: Node) -> None:
        self._markers = node.create_publisher(MarkerArray, "~/markers", 1)
        self._image = node.create_publisher(sensor.Image, "~/debug_image", 1)

    def show_markers(self, build: Callable[[], MarkerArray]) -> None:
        """Publish what `build` returns, if it is wanted."""
        if self._markers.get_subscription_count():
            self._markers.publish(build())

    def show_image(self, stamp: Header, draw: Callable[[], Image]) -> None:
        """Publish what `draw` returns, if it is wanted."""
        if self._image.get_subscription_count():
            self._image.publish(image_message(stamp, draw()))
