"""A node's camera: its image, depth, CameraInfo and TF topics, fed into a pairer."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tf2_msgs.msg import TFMessage

from statrec_ros.io.messages import is_rectified
from statrec_ros.nodes.base import CellNode
from statrec_ros.nodes.reception import Reception
from statrec_ros.nodes.static_tf import StaticTfAudit
from statrec_ros.nodes.subscriptions import (
    STATIC_TF,
    TF_DEPTH,
    UPKEEP,
    MatchedSubscription,
    take_message,
)
from statrec_ros.settings import CameraSettings
from statrec_ros.workflows.depths import DepthStream
from statrec_ros.workflows.pairing import Pairer
from statrec_ros.workflows.shots import Shot

if TYPE_CHECKING:  # the bag readers would slow the localizer's start
    from statrec_ros.nodes.replay import Replay


class CameraInput:
    """Calls `on_shot` for each image, once it is paired or dropped. `queue` images may queue.

    While `wants_depth` is false, the depth topic is not subscribed to. With `replay`, the messages
    come from that.
    """

    def __init__(
        self,
        node: CellNode,
        settings: CameraSettings,
        target_frame: str,
        on_shot: Callable[[Shot], None],
        queue: int,
        wants_depth: Callable[[], bool] = lambda: True,
        replay: "Replay | None" = None,
    ) -> None:
        self.topic, self._on_shot = node.resolve_topic_name("image"), on_shot
        compressed = node.resolve_topic_name("image/compressed")
        if compressed == node.resolve_topic_name("image/compressed", only_expand=True):
            compressed = f"{self.topic}/compressed"  # it follows a remapped `image`
        names = [replay.topic] if replay else [self.topic, compressed]
        rectified = any(is_rectified(settings.rectified, name) for name in names)
        self.pairer = Pairer(settings, rectified, target_frame, names[0])
        self._replay, self._released_at, self._catching_up = replay, 0.0, False

        def subscribe(
            kind: type, topic: str, add: Callable[[Any], None], depth: int, latched: bool = False
        ) -> MatchedSubscription:
            callback = partial(self._receive, add)
            return MatchedSubscription(node, kind, topic, callback, depth, latched)

        add_tf = partial(self.pairer.add_transforms, static=False)
        self._compressed = subscribe(CompressedImage, compressed, self._add_image, queue)
        self._raw = subscribe(Image, "image", self._add_raw_image, queue)
        self._depth = subscribe(Image, "depth", self._add_depth, queue)
        self._info = subscribe(CameraInfo, "camera_info", self.pairer.add_info, queue, latched=True)
        self._tf = subscribe(TFMessage, "/tf", add_tf, TF_DEPTH)
        self.reception = Reception(self._raw, self._compressed)
        self._wants_depth, self._depth_offered = wants_depth, False
        self._subscriptions = [self._compressed, self._raw, self._info, self._tf]
        on_static_tf = partial(self._receive, partial(add_tf, static=True))
        self._static_tf = node.create_subscription(TFMessage, "/tf_static", on_static_tf, STATIC_TF)
        node.every(UPKEEP, self._maintain)
        if not replay:
            node.every(UPKEEP, StaticTfAudit(node, self.pairer.transforms).refresh)
        node.get_logger().info(f"Taking the images on {' or '.join(names)} as {self.pairer.kind}.")

    def flush(self) -> None:
        """Pair or drop the images that still wait, since nothing more will come."""
        self._release_at(math.inf)

    @property
    def _now(self) -> float:
        return self._replay.now if self._replay else time.monotonic()

    def _receive(self, add: Callable[[Any], None], message: Any) -> None:
        if self._replay:
            self._replay.heard()
        add(message)
        if not self._catching_up:
            self._release()

    def _add_raw_image(self, message: Any) -> None:
        if self._compressed in self._subscriptions:  # image_transport would send each image twice
            self._subscriptions.remove(self._compressed)
            self._compressed.close()
        self._add_image(message)

    def _add_image(self, message: Any) -> None:
        self.reception.count()
        self.pairer.add_image(message, self._now)

    def _add_depth(self, message: Any) -> None:
        self.pairer.depths.add(message)

    def _maintain(self) -> None:
        for subscription in self._subscriptions:
            subscription.refresh()
        self._maintain_depth()
        self.reception.take_stock()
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
        now = self._now
        if not self._replay:
            self._catch_up()
        self._release_at(now)

    def _catch_up(self) -> None:
        """Read what is queued for the waiting images, while their time stands still.

        The executor takes one message a topic in turn. In a node that has fallen behind, images
        would therefore overtake their TF, and time out although it has long come.
        """
        self._catching_up = True
        for _ in range(TF_DEPTH):
            self._release_at(self._released_at)
            if not (self.pairer.is_waiting and self._take_queued()):
                break
        self._catching_up = False

    def _take_queued(self) -> bool:
        """Take a message from each topic that images wait for, and say whether there was any."""
        if static := take_message(self._static_tf):
            self._static_tf.callback(static[0])
        taken = [subscription.take() for subscription in (self._tf, self._info, self._depth)]
        return bool(static) or any(taken)

    def _release_at(self, now: float) -> None:
        self._released_at = now
        for shot in self.pairer.release(now):
            self._on_shot(shot)
