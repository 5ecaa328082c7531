"""A bag in words: its topics, its cameras, its TF, and what teaching would miss."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from statrec_ros.errors import InputError
from statrec_ros.io.bags import IMAGE_TYPES, TF_TYPE, Bag, is_static
from statrec_ros.io.depths import shows_depth
from statrec_ros.io.images import decode_image, shows_light
from statrec_ros.io.messages import calibration_of, is_rectified
from statrec_ros.report.contents import Contents, train_command
from statrec_ros.report.views_summary import Holdings, describe_coverage, describe_readiness
from statrec_ros.settings import CameraSettings, PartSettings, SelectionSettings
from statrec_ros.workflows.bag_camera import BagCamera, find_info_topic
from statrec_ros.workflows.collecting import Collector
from statrec_ros.workflows.drops import Dropped, Drops
from statrec_ros.workflows.lessons import lesson_of
from statrec_ros.workflows.shots import require_size

Links = dict[str, tuple[str, bool]]
"""By TF frame: its parent, and whether the link is static."""
_NO_ARM = "No transform in it moves. Record /tf and /tf_static while the arm's driver runs."
_NO_CAMERA = "It has no sensor_msgs images of a camera. Record its image and camera_info."


def bag_contents(bag: Bag) -> Contents:
    """What is there, and for each camera what teaching makes of it."""
    lines, firsts, links = _inventory(bag)
    holdings, cameras = {}, [t for t in bag.topics(*IMAGE_TYPES) if shows_light(firsts[t])]
    for topic in cameras:
        fixed = _fixed_frame(firsts[topic].header.frame_id.lstrip("/"), links)
        flags = ["--image-topic", topic] if cameras[1:] else []
        flags += ["--fixed-frame", fixed] if fixed != PartSettings.fixed_frame else []
        lines.append(f"Teaching from {topic}, with the part at rest in '{fixed}'")
        try:
            holdings[topic], drops = _collected(bag, topic, fixed)
            told, obstacles = _teaching(holdings[topic], drops)
        except InputError as error:
            told, obstacles = [], [str(error)]
        if all(static for _, static in links.values()):
            obstacles = [_NO_ARM, *obstacles[:1]]
        told += describe_readiness(obstacles, train_command(bag.path, "PART", *flags))
        lines += [f"  {line}" for line in told]
    if not cameras:
        lines += describe_readiness([_NO_CAMERA], "")
    return Contents(f"Bag {bag.path.resolve().name}", lines, holdings)


def _fixed_frame(camera: str, links: Links) -> str:
    """The usual one if TF has it, or else the frame that the arm's first joint hangs from."""
    fixed, frame = PartSettings.fixed_frame, camera
    if fixed in {*links, *(parent for parent, _ in links.values())}:
        return fixed
    for _ in links:  # and no more steps than that, since TF may have a loop
        frame, static = links.get(frame, (frame, True))
        fixed = fixed if static else frame
    return fixed


def _collected(bag: Bag, topic: str, fixed: str) -> tuple[Holdings, Drops]:
    """What `statrec collect` would keep, if it were told nothing about the part."""
    camera, drops = BagCamera(bag, CameraSettings(), fixed, topic, depth_topic=None), Drops()
    lesson = lesson_of("part", PartSettings(fixed_frame=fixed), camera.pairer.rectified)
    with TemporaryDirectory() as scratch:
        collector = Collector(Path(scratch), lesson, SelectionSettings(), camera.pairer, print)
        collector.folder.begin(lesson)
        for shot in camera:
            try:
                collector.capture(shot)
            except Dropped as drop:
                drops.add(drop)
        return Holdings.of(collector.folder), drops


def _teaching(holdings: Holdings, drops: Drops) -> tuple[list[str], list[str]]:
    """Lines about the views, and what is missing: if images were dropped, first of all why."""
    kept, obstacles = len(holdings.views), holdings.obstacles
    count = f"{kept} of {kept + drops.counts.total()} images make views"
    if obstacles and drops.counts:
        obstacles = [f"Images were left out. {drops.commonest()}", *obstacles[: bool(kept)]]
    left_out = f"; left out {drops}" if drops.counts else ""
    return [f"{count}{left_out}", *describe_coverage(holdings)], obstacles


def _inventory(bag: Bag) -> tuple[list[str], dict[str, Any], Links]:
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
