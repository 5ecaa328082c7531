"""A node's camera: its image, depth, CameraInfo and TF topics, and monitors of their health."""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from tf2_msgs.msg import TFMessage

from statrec_ros.errors import Dropped, InputError
from statrec_ros.geometry.transform_buffer import TransformBuffer
from statrec_ros.geometry.transform_link import TransformError
from statrec_ros.io.camera_streams import DepthStream
from statrec_ros.io.messages import add_transform, is_rectified
from statrec_ros.io.synchronizer import SyncedImage, Synchronizer
from statrec_ros.nodes.base import CellNode
from statrec_ros.nodes.subscriptions import (
    STATIC_TF,
    TF_DEPTH,
    UPKEEP,
    MatchedSubscription,
    take_message,
)
from statrec_ros.nodes.transport import PROFILE, PROFILE_VARIABLES
from statrec_ros.settings import CameraSettings

SILENCE = 3.0  # s without an image, after which the camera counts as missing
MAX_LOST = 0.2  # of the recent images; more deserve a warning
TRANSPORT = (
    f"Set {PROFILE_VARIABLES[0]} to {PROFILE} for the camera's driver and this node, "
    "or make the camera reliable."
)
OVERFLOW = (
    "They come faster than this node takes them. Lower their rate, or raise the depth of its "
    "subscription with qos_overrides."
)

WINDOW = 3.0  # s in which a frame counts as recent
MAX_DROPPED = 0.2  # of the recent frames; more deserve a warning even after a good one
MIN_DROPS = 3  # fewer recent ones are over with the next good frame
MAX_FRAMES = 1000  # more than any camera sends in `WINDOW`

MIN_WAIT, MAX_WAIT = 1.0, 10.0  # s for the latched messages; the second if a publisher has none

if TYPE_CHECKING:  # the bag readers would slow the localizer's start
    from statrec_ros.nodes.replay import Replay


class CameraInput:
    """Calls `on_image` for each image, once it is paired or dropped. `queue` images may queue.

    While `wants_depth` is false, the depth topic is not subscribed to. With `replay`, the messages
    come from that.
    """

    def __init__(
        self,
        node: CellNode,
        settings: CameraSettings,
        target_frame: str,
        on_image: Callable[[SyncedImage], None],
        queue: int,
        wants_depth: Callable[[], bool] = lambda: True,
        replay: "Replay | None" = None,
    ) -> None:
        self.topic, self._on_image = node.resolve_topic_name("image"), on_image
        compressed = _transport_topic(node, "image", "compressed")
        names = [replay.topic] if replay else [self.topic, compressed]
        rectified = any(is_rectified(settings.rectified, name) for name in names)
        self.synchronizer = Synchronizer(settings, rectified, target_frame, names[0])
        self._replay, self._released_at, self._catching_up = replay, 0.0, False

        def subscribe(
            kind: type, topic: str, add: Callable[[Any], None], depth: int, latched: bool = False
        ) -> MatchedSubscription:
            callback = partial(self._receive, add)
            return MatchedSubscription(node, kind, topic, callback, depth, latched)

        add_tf = partial(self.synchronizer.add_transforms, static=False)
        self._compressed = subscribe(CompressedImage, compressed, self._add_image, queue)
        self._raw = subscribe(Image, "image", self._add_raw_image, queue)
        packed = _transport_topic(node, "depth", "compressedDepth")
        self._depths = [  # only the first that is offered stays open
            subscribe(Image, "depth", self._add_depth, queue),
            subscribe(CompressedImage, packed, self._add_depth, queue),
        ]
        self._info = subscribe(
            CameraInfo, "camera_info", self.synchronizer.add_info, queue, latched=True
        )
        self._tf = subscribe(TFMessage, "/tf", add_tf, TF_DEPTH)
        self.monitor = TopicMonitor(self._raw, self._compressed)
        self._wants_depth, self._depth_offered = wants_depth, False
        self._subscriptions = [self._compressed, self._raw, self._info, self._tf]
        on_static_tf = partial(self._receive, partial(add_tf, static=True))
        self._static_tf = node.create_subscription(TFMessage, "/tf_static", on_static_tf, STATIC_TF)
        node.every(UPKEEP, self._maintain)
        if not replay:
            node.every(UPKEEP, StaticTfMonitor(node, self.synchronizer.transforms).refresh)
        node.get_logger().info(
            f"Taking the images on {' or '.join(names)} as {self.synchronizer.kind}."
        )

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
        self.monitor.count()
        self.synchronizer.add_image(message, self._now)

    def _add_depth(self, message: Any) -> None:
        self.synchronizer.depths.add(message)

    def _maintain(self) -> None:
        for subscription in self._subscriptions:
            subscription.refresh()
        self._maintain_depth()
        self.monitor.sample_counts()
        self._release()

    def _maintain_depth(self) -> None:
        wanted = self._wants_depth()
        chosen = next((each for each in self._depths if wanted and each.offers), None)
        for subscription in self._depths:
            if subscription is chosen:
                subscription.refresh()
            elif chosen or not wanted:
                subscription.close()
        offered = chosen is not None
        if offered != self._depth_offered:
            self.synchronizer.depths.expected = self._depth_offered = offered
            if not offered:
                self.synchronizer.depths = DepthStream()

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
            if not (self.synchronizer.is_waiting and self._take_queued()):
                break
        self._catching_up = False

    def _take_queued(self) -> bool:
        """Take a message from each topic that images wait for, and say whether there was any."""
        if static := take_message(self._static_tf):
            self._static_tf.callback(static[0])
        taken = [subscription.take() for subscription in (self._tf, self._info, *self._depths)]
        return bool(static) or any(taken)

    def _release_at(self, now: float) -> None:
        self._released_at = now
        for synced in self.synchronizer.release(now):
            self._on_image(synced)


def _transport_topic(node: Node, base: str, transport: str) -> str:
    """The topic of an image transport. Unless it is remapped itself, it follows its base."""
    topic = node.resolve_topic_name(name := f"{base}/{transport}")
    remapped = topic != node.resolve_topic_name(name, only_expand=True)
    return str(topic) if remapped else f"{node.resolve_topic_name(base)}/{transport}"


class TopicMonitor:
    """Counts the `images` of a camera, given the subscriptions to its two topics."""

    def __init__(self, raw: MatchedSubscription, compressed: MatchedSubscription) -> None:
        self._raw, self._topics = raw, (raw, compressed)
        self._last_image, self.images = time.monotonic(), 0
        self._totals: deque[tuple[int, int]] = deque([(0, 0)], round(SILENCE / UPKEEP))

    def count(self) -> None:
        """An image has come."""
        self._last_image, self.images = time.monotonic(), self.images + 1

    def sample_counts(self) -> None:
        """To be called every `UPKEEP` seconds."""
        self._totals.append((self.images, self.lost))

    @property
    def lost(self) -> int:
        """How many images were lost on the way, or from a full queue."""
        return sum(topic.losses.lost for topic in self._topics)

    @property
    def values(self) -> dict[str, object]:
        """The counts that diagnostics show."""
        before = max(topic.losses.before_first for topic in self._topics)
        return {"images": self.images, "images_lost": self.lost, "images_before_first": before}

    @property
    def problem(self) -> InputError | None:
        """That no images come, if so."""
        if time.monotonic() - self._last_image < SILENCE:
            return None
        cause = f"No images arrive on {self._raw.topic}"
        if self._raw.best_effort and self._raw.offers:
            cause += ", though it has a best-effort publisher"
            return InputError(cause, f"If it is sending, they get lost. {TRANSPORT}")
        return InputError(
            cause, "Start the camera, or name its topic with image_topic or by remapping 'image'."
        )

    @property
    def warning(self) -> InputError | None:
        """That many of the recent images were lost, if so."""
        (came_before, lost_before), (came, lost) = self._totals[0], self._totals[-1]
        came, lost = came - came_before, lost - lost_before
        if lost <= MAX_LOST * (came + lost):
            return None
        remedy = TRANSPORT if any(topic.best_effort for topic in self._topics) else OVERFLOW
        return InputError(f"{lost} of the last {came + lost} images were lost on the way", remedy)


class DropMonitor:
    """Keeps the recent frames' outcomes. One thread may add while another reads."""

    def __init__(self) -> None:
        self._outcomes: deque[tuple[float, Dropped | None]] = deque(maxlen=MAX_FRAMES)

    def add(self, drop: Dropped | None) -> None:
        """Record why a frame was dropped, or None for one that was used."""
        self._outcomes.append((time.monotonic(), drop.without_traceback() if drop else None))

    @property
    def problem(self) -> Dropped | None:
        """The last frame's drop, if every recent frame was dropped."""
        recent = self._recent()
        return recent[-1] if recent and all(recent) else None

    @property
    def warning(self) -> InputError | None:
        """The newest drop, if it is the last frame's or one of many."""
        recent = self._recent()
        if not (drops := list(filter(None, recent))):
            return None
        if len(drops) < max(MIN_DROPS, MAX_DROPPED * len(recent)):
            return recent[-1]
        cause = f"{len(drops)} of the last {len(recent)} frames were dropped. {drops[-1].cause}"
        return InputError(cause, drops[-1].remedy)

    def _recent(self) -> list[Dropped | None]:
        """Return the outcomes within `WINDOW`, or else the last one."""
        outcomes, since = list(self._outcomes.copy()), time.monotonic() - WINDOW
        return [drop for _, drop in [each for each in outcomes if each[0] > since] or outcomes[-1:]]


class StaticTfMonitor:
    """Subscribes anew while there are rivals, since only living publishers send theirs again."""

    def __init__(self, node: Node, transforms: TransformBuffer) -> None:
        self._node, self._transforms = node, transforms
        self._subscription: Any = None
        self._latched, self._messages, self._started = TransformBuffer(), 0, 0.0

    def refresh(self) -> None:
        """Begin or end a check, if it is time to."""
        node, waited = self._node, time.monotonic() - self._started
        if self._subscription:
            complete = self._messages >= node.count_publishers(self._subscription.topic_name)
            if waited > (MIN_WAIT if complete else MAX_WAIT):
                self._transforms.keep_static_of(self._latched)
                node.destroy_subscription(self._subscription)
                self._subscription = None
        elif self._transforms.has_static_conflicts:
            self._latched, self._messages, self._started = TransformBuffer(), 0, time.monotonic()
            self._subscription = node.create_subscription(
                TFMessage, "/tf_static", self._add, STATIC_TF
            )

    def _add(self, message: Any) -> None:
        self._messages += 1
        for stamped in message.transforms:
            with suppress(TransformError):  # the camera's own subscription reports it
                add_transform(self._latched, stamped, static=True)
