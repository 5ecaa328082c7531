"""A bag in words: its topics, its cameras and its TF."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from statrec_ros.errors import InputError
from statrec_ros.io.bags import IMAGE_TYPES, TF_TYPE, Bag, is_static
from statrec_ros.io.depths import shows_depth
from statrec_ros.io.images import decode_image
from statrec_ros.io.messages import calibration_of, is_rectified
from statrec_ros.workflows.bag_camera import find_info_topic
from statrec_ros.workflows.shots import require_size

Links = dict[str, tuple[str, bool]]
"""By TF frame: its parent, and whether the link is static."""


def inventory(bag: Bag) -> tuple[list[str], dict[str, Any], Links]:
    """Lines about the topics, each topic's first message, and TF. Every message is read."""
    counts, first_ns, last_ns = Counter[tuple[str, str]](), math.inf, -math.inf
    firsts: dict[str, Any] = {}
    links: Links = {}
    for record in bag.records():
        counts[record.topic, record.type] += 1
        first_ns, last_ns = min(first_ns, record.time_ns), max(last_ns, record.time_ns)
        if record.type == TF_TYPE:
            for link in bag.message(record).transforms:
                parent, child = link.header.frame_id.lstrip("/"), link.child_frame_id.lstrip("/")
                links[child] = parent, is_static(record.topic)
        elif record.topic in bag.types and record.topic not in firsts:
            firsts[record.topic] = bag.message(record)
    seconds = max(last_ns - first_ns, 0) / 1e9
    lines = [f"Bag {bag.path}: {counts.total()} messages in {seconds:.1f} s", *bag.faults]
    lines += [f"{count:9}  {topic}  {kind}" for (topic, kind), count in sorted(counts.items())]
    for topic in bag.topics(*IMAGE_TYPES):
        if bag.types[topic] == IMAGE_TYPES[0] and shows_depth(depth := firsts[topic]):
            layout = f"{depth.width}x{depth.height} pixels as '{depth.encoding}'"
            lines.append(f"Depth {topic}: {layout}, in the frame '{depth.header.frame_id}'")
            continue
        lines += [f"Camera {topic}", *(f"  {line}" for line in _camera(bag, topic, firsts, links))]
    lines.append("TF" if links else "It has no TF. Metric teaching needs /tf and /tf_static.")
    return [*lines, *(f"  {_chain(frame, links, 1)}" for frame in sorted(links))], firsts, links


def _camera(bag: Bag, topic: str, firsts: dict[str, Any], links: Links) -> Iterator[str]:
    """What the first image shows, up to the first thing that would have it dropped."""
    message, rectified = firsts[topic], is_rectified("auto", topic)
    frame = message.header.frame_id.lstrip("/")
    try:
        image = decode_image(message)
        encoding = message.format if hasattr(message, "format") else message.encoding
        yield f"{image.shape[1]}x{image.shape[0]} pixels as '{encoding}', in the frame '{frame}'"
        info = firsts[find_info_topic(bag, topic)]
        camera = calibration_of(info, rectified).camera
        require_size(image, camera)
        lens = "rectified" if rectified else f"unrectified, lens '{info.distortion_model}'"
        yield f"Focal length {camera.fx:.1f} px, {lens}"
    except InputError as error:
        yield str(error)
    if links:
        known = frame in links
        yield _chain(frame, links, len(links)) if known else f"TF has no parent for '{frame}'."


def _chain(frame: str, links: Links, length: int) -> str:
    """The frame under that many of its ancestors."""
    if not length or frame not in links:
        return frame
    parent, static = links[frame]
    return f"{_chain(parent, links, length - 1)} {'-static->' if static else '-moves->'} {frame}"
