"""What teaching would make of a bag, found by collecting its views on trial."""

from pathlib import Path
from tempfile import TemporaryDirectory

from statrec_ros.errors import InputError
from statrec_ros.io.bags import Bag
from statrec_ros.report.bag_inventory import Links, inventory
from statrec_ros.report.contents import Contents, train_command
from statrec_ros.report.views_summary import Holdings, describe_coverage, describe_readiness
from statrec_ros.settings import CameraSettings, PartSettings, SelectionSettings
from statrec_ros.workflows.bag_camera import BagCamera
from statrec_ros.workflows.bag_topics import camera_topics
from statrec_ros.workflows.collecting import Collector
from statrec_ros.workflows.drops import Dropped, Drops
from statrec_ros.workflows.lessons import lesson_of

_NO_ARM = "No transform in it moves. Record /tf and /tf_static while the arm's driver runs."
_NO_CAMERA = "It has no sensor_msgs images of a camera. Record its image and camera_info."


def bag_contents(bag: Bag) -> Contents:
    """What is there, and for each camera what teaching makes of it."""
    lines, firsts, links = inventory(bag)
    holdings, cameras = {}, camera_topics(bag)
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
    if fault := drops.setup_fault():
        obstacles = [str(fault), *obstacles[: bool(kept)]]
    elif obstacles and drops.counts:
        obstacles = [f"Images were left out. {drops.commonest()}", *obstacles[: bool(kept)]]
    left_out = f"; left out {drops}" if drops.counts else ""
    return [f"{count}{left_out}", *describe_coverage(holdings)], obstacles
