"""A bag in words: its topics, its cameras and its TF."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from statrec_ros.errors import InputError
from statrec_ros.io.bags import IMAGE_TYPES, TF_TYPE, Bag, is_static
from statrec_ros.io.camera_info import calibration_of
from statrec_ros.io.depths import shows_depth
from statrec_ros.io.encodings import is_compressed, label_of
from statrec_ros.io.images import ImageDecoder
from statrec_ros.io.messages import is_rectified
from statrec_ros.settings import PartSettings
from statrec_ros.workflows.bag_tf import describe_tf_choice, find_tf_topics, tf_pairs
from statrec_ros.workflows.bag_topics import camera_topics, find_info_topic
from statrec_ros.workflows.shots import require_size

Links = dict[str, tuple[str, bool]]
"""By TF frame: its parent, and whether the link is static."""


def inventory(bag: Bag) -> tuple[list[str], dict[str, Any], Links]:
    """Return lines about the topics, each topic's first message, and the cameras' TF.

    Every message is read.
    """
    counts, first_ns, last_ns = Counter[tuple[str, str]](), math.inf, -math.inf
    trees: dict[str, Links] = {topic: {} for topic in bag.topics(TF_TYPE)}
    for record in bag.records():
        counts[record.topic, record.type] += 1
        first_ns, last_ns = min(first_ns, record.time_ns), max(last_ns, record.time_ns)
        if record.type == TF_TYPE:
            for link in bag.message(record).transforms:
                parent, child = link.header.frame_id.lstrip("/"), link.child_frame_id.lstrip("/")
                trees[record.topic][child] = parent, is_static(record.topic)
    seconds = max(last_ns - first_ns, 0) / 1e9
    lines = [f"Bag {bag.path}: {counts.total()} messages in {seconds:.1f} s", *bag.faults]
    lines += [f"{count:9}  {topic}  {kind}" for (topic, kind), count in sorted(counts.items())]
    firsts, cameras = {t: bag.first(t) for t in bag.topics(*IMAGE_TYPES)}, camera_topics(bag)
    used: Links = {}
    for topic, first in firsts.items():
        if topic in cameras:
            chain, links = _mounting(bag, topic, trees)
            lines += [f"Camera {topic}", *(f"  {line}" for line in (*_camera(bag, topic), *chain))]
            used |= links
        else:
            lines.append(_other_images(topic, first))
    return [*lines, *_tf(bag, trees)], firsts, used or _merged(trees, trees)


def _camera(bag: Bag, topic: str) -> Iterator[str]:
    """What the first image shows, up to the first thing that would have it dropped."""
    message, rectified = bag.first(topic), is_rectified("auto", topic)
    frame = message.header.frame_id.lstrip("/")
    try:
        image = ImageDecoder(topic).decode(message)
        size = f"{image.shape[1]}x{image.shape[0]} pixels"
        yield f"{size} as '{label_of(message)}', in the frame '{frame}'"
        info = bag.first(find_info_topic(bag, topic))
        camera = calibration_of(info, rectified).camera
        require_size(image, camera)
        lens = "rectified" if rectified else f"unrectified, lens '{info.distortion_model}'"
        yield f"Focal length {camera.fx:.1f} px, {lens}"
    except InputError as error:
        yield str(error)


def _other_images(topic: str, first: Any) -> str:
    told = f"as '{label_of(first)}', in the frame '{first.header.frame_id}'"
    if is_compressed(first) or not shows_depth(first):
        return f"Passed over {topic}: images {told}"
    return f"Depth {topic}: {first.width}x{first.height} pixels {told}"


def _mounting(bag: Bag, topic: str, trees: dict[str, Links]) -> tuple[list[str], Links]:
    """Return lines on how the camera hangs in its robot's TF, and that TF."""
    try:
        tf_topics = find_tf_topics(bag, topic, PartSettings.fixed_frame)
    except InputError as error:
        return [str(error)], {}
    frame, links = bag.first(topic).header.frame_id.lstrip("/"), _merged(trees, tf_topics)
    chain = (
        _chain(frame, links, len(links)) if frame in links else f"TF has no parent for '{frame}'."
    )
    return [line for line in (describe_tf_choice(bag, tf_topics), chain) if line and links], links


def _tf(bag: Bag, trees: dict[str, Links]) -> Iterator[str]:
    pairs = tf_pairs(bag).values()
    if not any(trees.values()):
        yield "It has no TF. Metric teaching needs /tf and /tf_static."
    for topics in pairs:
        if links := _merged(trees, topics):
            yield f"TF on {' and '.join(topics)}" if len(pairs) > 1 else "TF"
            yield from (f"  {_chain(frame, links, 1)}" for frame in sorted(links))


def _merged(trees: dict[str, Links], topics: Iterable[str]) -> Links:
    return {frame: link for topic in topics for frame, link in trees[topic].items()}


def _chain(frame: str, links: Links, length: int) -> str:
    """The frame under that many of its ancestors."""
    if not length or frame not in links:
        return frame
    parent, static = links[frame]
    return f"{_chain(parent, links, length - 1)} {'-static->' if static else '-moves->'} {frame}"
