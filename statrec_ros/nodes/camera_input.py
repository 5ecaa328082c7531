"""A node's camera: its image, depth, CameraInfo and TF topics, fed into a pairer."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tf2_msgs.msg import TFMessage

from statrec_ros.errors import InputError
from statrec_ros.io.messages import is_rectified
from statrec_ros.nodes.base import CellNode
from statrec_ros.nodes.subscriptions import MatchedSubscription
from statrec_ros.nodes.transport import PROFILE, PROFILE_VARIABLES
from statrec_ros.settings import CameraSettings
from statrec_ros.workflows.depths import DepthStream
from statrec_ros.workflows.pairing import Pairer
from statrec_ros.workflows.shots import Shot

SILENCE = 3.0  # s without an image, after which the camera counts as missing
UPKEEP = 0.2  # s between looks at the publishers
MOST_LOST = 0.2  # of the recent images; more are a fault of the transport
TRANSPORT = (
    f"Set {PROFILE_VARIABLES[0]} to {PROFILE} for the camera's driver and this node, "
    "or make the camera reliable."
)
STATIC_TF = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
TF_DEPTH = 1000  # a few seconds of a fast arm's


class CameraInput:
    """Calls `on_shot` for each image, once it is paired or dropped. `depth` images may queue.

    While `wants_depth` is false, the depth topic is not subscribed to.
    """

    def __init__(
        self,
        node: CellNode,
        settings: CameraSettings,
        target_frame: str,
        on_shot: Callable[[Shot], None],
        depth: int,
        wants_depth: Callable[[], bool] = lambda: True,
    ) -> None:
        self.topic, self._on_shot = node.resolve_topic_name("image"), on_shot
        compressed = node.resolve_topic_name("image/compressed")
        if compressed == node.resolve_topic_name("image/compressed", only_expand=True):
            compressed = f"{self.topic}/compressed"  # it follows a remapped `image`
        rectified = any(is_rectified(settings.rectified, name) for name in (self.topic, compressed))
        self.pairer = Pairer(settings, rectified, target_frame)
        self._last_image, self._images = time.monotonic(), 0
        self._totals: deque[tuple[int, int]] = deque([(0, 0)], round(SILENCE / UPKEEP))

        subscribe = partial(MatchedSubscription, node)
        self._compressed = subscribe(CompressedImage, compressed, self._on_image, depth)
        self._raw = subscribe(Image, "image", self._on_raw_image, depth)
        self._depth = subscribe(Image, "depth", self._on_depth, depth)
        self._wants_depth, self._depth_offered = wants_depth, False
        self._subscriptions = [
            self._compressed,
            self._raw,
            subscribe(CameraInfo, "camera_info", self._on_info, depth, latched=True),
            subscribe(TFMessage, "/tf", self._on_tf, TF_DEPTH),
        ]
        node.create_subscription(TFMessage, "/tf_static", self._on_static_tf, STATIC_TF)
        node.every(UPKEEP, self._maintain)
        kind = self.pairer.kind
        node.get_logger().info(f"Taking the images on {self.topic} or {compressed} as {kind}.")

    @property
    def problem(self) -> InputError | None:
        """That no images come, or that many get lost, if so."""
        if time.monotonic() - self._last_image < SILENCE:
            return self._loss
        if self._raw.best_effort and self._raw.offers:
            cause = f"No images arrive on {self.topic}, though it has a best-effort publisher"
            return InputError(cause, f"If it is sending, they get lost. {TRANSPORT}")
        return InputError(
            f"No images arrive on {self.topic}",
            "Start the camera, or name its topic with image_topic or by remapping 'image'.",
        )

    @property
    def _loss(self) -> InputError | None:
        (came_before, lost_before), (came, lost) = self._totals[0], self._totals[-1]
        came, lost = came - came_before, lost - lost_before
        if not (self._raw.best_effort and lost > MOST_LOST * (came + lost)):
            return None
        return InputError(
            f"{lost} of the last {came + lost} images were lost on the way", TRANSPORT
        )

    @property
    def values(self) -> dict[str, object]:
        """The counts that diagnostics show."""
        return {"images": self._images, "images_lost": self._raw.lost}

    def _on_raw_image(self, message: Any) -> None:
        if self._compressed in self._subscriptions:  # image_transport would send each image twice
            self._subscriptions.remove(self._compressed)
            self._compressed.close()
        self._on_image(message)

    def _on_image(self, message: Any) -> None:
        self._last_image, self._images = time.monotonic(), self._images + 1
        self.pairer.add_image(message, self._last_image)
        self._release()

    def _on_depth(self, message: Any) -> None:
        self.pairer.depths.add(message)
        self._release()

    def _on_info(self, message: Any) -> None:
        self.pairer.add_info(message)
        self._release()

    def _on_tf(self, message: Any) -> None:
        self.pairer.add_transforms(message, static=False)
        self._release()

    def _on_static_tf(self, message: Any) -> None:
        self.pairer.add_transforms(message, static=True)
        self._release()

    def _maintain(self) -> None:
        for subscription in self._subscriptions:
            subscription.refresh()
        self._maintain_depth()
        self._totals.append((self._images, self._raw.lost))
        self._release()

    def _maintain_depth(self) -> None:
        offered = self._wants_depth() and bool(self._depth.offers)
        if offered:
            self._depth.refresh()
        elif not self._wants_depth():
            self._depth.close()
        if offered != self._depth_offered:
            self.pairer.depths.expected = self._depth_offered = offered
            if not offered:
                self.pairer.depths = DepthStream()

    def _release(self) -> None:
        for shot in self.pairer.release(time.monotonic()):
            self._on_shot(shot)
