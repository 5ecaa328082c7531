"""One camera of a bag, replayed through the same pairing as live topics."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

from statrec_ros.errors import InputError
from statrec_ros.io.bags import INFO_TYPE, TF_TYPE, Bag, is_static
from statrec_ros.io.messages import frame_of, is_rectified
from statrec_ros.settings import CameraSettings
from statrec_ros.workflows.bag_tf import find_tf_topics
from statrec_ros.workflows.bag_topics import find_depth_topic, find_image_topic, find_info_topic
from statrec_ros.workflows.pairing import Pairer
from statrec_ros.workflows.shots import Shot


class BagCamera:
    """Yields a shot for each image of the camera. It reads only the topics that those need.

    A `depth_topic` of None means no depth. Topics that are left empty are looked for.
    """

    def __init__(
        self,
        bag: Bag,
        settings: CameraSettings,
        target_frame: str = "",
        image_topic: str = "",
        info_topic: str = "",
        metric: bool = True,
        depth_topic: str | None = "",
        tf_topics: Sequence[str] = (),
    ) -> None:
        self._bag, self.topic = bag, find_image_topic(bag, image_topic)
        self._topics = [self.topic]
        self.tf_topics: list[str] = []
        if metric or settings.plane_frame:
            self._topics.append(find_info_topic(bag, self.topic, info_topic))
            if frame := target_frame or settings.plane_frame:
                self.tf_topics = find_tf_topics(bag, self.topic, frame, tf_topics)
            else:  # what is attached to the camera still tells what its frame is
                with suppress(InputError):
                    pair = find_tf_topics(
                        bag, self.topic, frame_of(bag.first(self.topic)), tf_topics
                    )
                    self._topics += filter(is_static, pair)
        rectified = is_rectified(settings.rectified, self.topic)
        self.pairer = Pairer(settings, rectified, target_frame, self.topic)
        self.pairer.metric, self.depth_topic = metric, ""
        if metric and depth_topic is not None:
            self.depth_topic = find_depth_topic(bag, self.topic, depth_topic)
        self.pairer.depths.expected = bool(self.depth_topic)

    def __len__(self) -> int:
        return self._bag.counts[self.topic]

    def __iter__(self) -> Iterator[Shot]:
        for record in self._bag.records([*self._topics, *self.tf_topics, self.depth_topic]):
            message, now = self._bag.message(record), record.time_ns / 1e9
            if record.type == TF_TYPE:
                self.pairer.add_transforms(message, is_static(record.topic))
            elif record.type == INFO_TYPE:
                self.pairer.add_info(message)
            elif record.topic == self.depth_topic:
                self.pairer.depths.add(message)
            else:
                self.pairer.add_image(message, now)
            yield from self.pairer.release(now)
        yield from self.pairer.release(math.inf)
