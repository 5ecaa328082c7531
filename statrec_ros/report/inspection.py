"""What `statrec inspect` says and shows of training data: a views folder, or a bag."""

import math
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import Dropped, Drops, InputError
from statrec_ros.geometry.directions import pairwise_angles, thin_out
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import inverse, transform
from statrec_ros.io.bags import (
    IMAGE_TYPES,
    TF_TYPE,
    Bag,
    camera_topics,
    describe_tf_choice,
    find_info_topic,
    find_tf_topics,
    is_static,
    tf_pairs,
)
from statrec_ros.io.calibration import calibration_of
from statrec_ros.io.collection import Collector
from statrec_ros.io.files import safe_name
from statrec_ros.io.images import ImageDecoder, shows_depth
from statrec_ros.io.messages import is_compressed, is_rectified, label_of
from statrec_ros.io.models import SUFFIX
from statrec_ros.io.sources import BagCamera
from statrec_ros.io.synchronizer import require_size
from statrec_ros.io.views import ViewsFolder, capture_spec_of, read_picture
from statrec_ros.point_mixture.learning import NODE_SPACING
from statrec_ros.report.findings import BlindSpots, bearings, numbers
from statrec_ros.report.overlay import draw_view
from statrec_ros.report.page import SKY, coverage_map, gallery, lines, page, section
from statrec_ros.report.summaries import describe_box
from statrec_ros.settings import CameraSettings, PartSettings, SelectionSettings
from statrec_ros.training.registration import MIN_SIDE_VIEWS
from statrec_ros.training.training_set import CaptureSpec
from statrec_ros.training.view_checks import MIN_VIEWS, showing_the_box
from statrec_ros.training.view_planning import provisional

AMPLE_DIRECTIONS = 30  # with fewer, most parts are missed from some sides
SMALL_DIAMETER = 80  # px of a box's diagonal, below which poses are seldom pickable
SAMPLES = 6  # views that a page shows

Links = dict[str, tuple[str, bool]]
"""By TF frame: its parent, and whether the link is static."""

_NO_ARM = "No transform in it moves. Record /tf and /tf_static while the arm's driver runs."
_NO_CAMERA = "It has no sensor_msgs images of a camera. Record its image and camera_info."


@dataclass(frozen=True, eq=False)
class ViewsSummary:
    """The views of one side, without their pixels but for a few."""

    spec: CaptureSpec
    views: list[View]
    samples: list[View]
    damage: list[str]
    part: Part | None  # the box, or a guess at it if the cameras look at one place

    @classmethod
    def of(cls, folder: ViewsFolder) -> "ViewsSummary":
        """Every image is read."""
        spec, records, views, damage = folder.spec(), folder.records, [], []
        samples: list[View] = []
        for index, record in enumerate(records):
            try:
                view = read_picture(record, View)
            except InputError as error:
                damage.append(str(error))
                continue
            views.append(replace(view, image=np.zeros((0, 0), np.uint8)))
            if index * SAMPLES >= len(samples) * len(records):
                samples.append(view)
        cameras = [inverse(view.camera_from_object) for view in views]
        part = provisional(spec, cameras, views[0].camera) if views else spec.box
        return cls(spec, views, samples, damage, part)

    @property
    def blind_spots(self) -> BlindSpots | None:
        """Those that a model of these views would have."""
        if not (self.part and self.views):
            return None
        poses = (view.camera_from_object for view in self.views)
        directions = np.array([self.part.direction_to_camera(pose) for pose in poses])
        return BlindSpots(directions, self.part)

    @property
    def obstacles(self) -> list[str]:
        """Why training would refuse the views, as far as their poses tell."""
        if too_few := lack_of_views(len(self.views), self.spec):
            return [*self.damage, too_few]
        if len(self.views) < MIN_VIEWS:  # of a later side, which only training can judge
            return self.damage
        if self.part is None:
            return [
                *self.damage,
                "The cameras do not look at one place from different sides. Move the camera "
                "around the part, and keep that in the middle of the image. If you did, check that "
                "TF is in meters, and that the images' frame is optical.",
            ]
        try:
            showing_the_box(self.views, self.part)
        except InputError as error:
            return [*self.damage, str(error)]
        return self.damage

    def pictures(self) -> Iterator[tuple[Image, str]]:
        """The samples and their captions, with the box if that was given."""
        box = self.spec.box
        for view in self.samples:
            yield draw_view(view, box, "") if box else view.image, f"View {view.name}"


def lack_of_views(count: int, spec: CaptureSpec) -> str:
    """That so many are too few to train on. Empty if they may do."""
    least = MIN_VIEWS if spec.side == 1 else MIN_SIDE_VIEWS
    needed = f"Training needs at least {least} views, and there are {count}."
    return f"{needed} Collect about fifty." if count < least else ""


def describe_capture(spec: CaptureSpec) -> list[str]:
    """What was said about the part."""
    if spec.side > 1:
        return ["Training will find how the part lies, from where these views overlap the others"]
    box, place = spec.part.part, spec.pose
    return [
        describe_box(box) if box else "No size was given, so training will find the box",
        f"Its pose in '{spec.frame}': {numbers(place)}"
        if place
        else f"No place was given, so training will find the part in '{spec.frame}'",
    ]


def describe_coverage(summary: ViewsSummary) -> Iterator[str]:
    """From where the views see the part, and what would make a better model."""
    part, spots = summary.part, summary.blind_spots
    if not (part and spots):
        return
    centers = [transform(view.camera_from_object, np.array(part.center)) for view in summary.views]
    distances, elevations = np.linalg.norm(centers, axis=1), bearings(spots.taught)[:, 1]
    sides = _different(spots.taught)
    yield f"Distances from {distances.min():.3f} to {distances.max():.3f} m"
    yield (
        f"{sides} different directions, at elevations from {elevations.min():.0f} to "
        f"{elevations.max():.0f} degrees"
    )
    yield f"Blind directions: {spots.describe()}"
    if elevations.max() < 0:
        yield (
            "Advice: every camera is below the part. Unless the frame's z points down, the images' "
            "frame is not an optical one, with x right, y down and z forward."
        )
    if MIN_VIEWS <= sides < AMPLE_DIRECTIONS:
        yield "Advice: these are few directions. About fifty give a better model."
    diameter = summary.views[0].camera.fx * part.diameter / np.median(distances)
    if summary.spec.box and diameter < SMALL_DIAMETER:
        yield f"Advice: the box is only {diameter:.0f} pixels across. Move the camera closer."


def describe_readiness(obstacles: list[str], command: str) -> list[str]:
    """What is missing, or else the next command."""
    missing = [f"Missing for training: {obstacle}" for obstacle in obstacles]
    return missing or [f"Ready for training. Next: {command}"]


def _different(directions: Floats) -> int:
    return len(thin_out(pairwise_angles(directions, directions), NODE_SPACING))


@dataclass(frozen=True, eq=False)
class Contents:
    """The lines to print, and the views of each side or camera by a title."""

    title: str
    lines: list[str]
    summaries: dict[str, ViewsSummary]

    def page(self) -> bytes:
        """The lines, with a map and some pictures of each set of views."""
        sections = [section("What is there", "", lines(self.lines), wide=True)]
        for title, each in self.summaries.items():
            if spots := each.blind_spots:
                sky = coverage_map(spots)
                sections.append(section(f"Directions: {title}", SKY, sky, wide=True))
            if each.samples:
                hint = "The part should be sharp, and inside any box that is drawn."
                pictures = gallery(each.pictures())
                sections.append(section(f"Some views: {title}", hint, pictures, wide=True))
        return page(self.title, sections)


def train_command(source: Path, name: str, *flags: str) -> str:
    """A line to paste into a shell."""
    out = f"{safe_name(name)}{SUFFIX}"
    return shlex.join(["statrec", "train", str(source), "--name", name, "--out", out, *flags])


def views_contents(folder: ViewsFolder) -> Contents:
    """Of each side on which the part has lain."""
    text, obstacles, summaries, name = [], [], {}, folder.spec().part.name
    for side in (folder, *folder.later_sides()):
        each = summaries[side.path.resolve().name] = ViewsSummary.of(side)
        kind = "rectified" if each.spec.rectified else "unrectified"
        text.append(f"Views {side.path}: {len(each.views)} {kind} images of '{name}'")
        text += [*describe_capture(each.spec), *describe_coverage(each)]
        where = "" if side is folder else f"{side.path}: "
        obstacles += [f"{where}{obstacle}" for obstacle in each.obstacles]
    text += describe_readiness(obstacles, train_command(folder.path, name))
    return Contents(f"Views of {name}", text, summaries)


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
    if not shows_depth(first):
        return f"Passed over {topic}: images {told}"
    size = "images" if is_compressed(first) else f"{first.width}x{first.height} pixels"
    return f"Depth {topic}: {size} {told}"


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


def bag_contents(bag: Bag) -> Contents:
    """What is there, and for each camera what teaching makes of it."""
    lines, firsts, links = inventory(bag)
    summaries, cameras = {}, camera_topics(bag)
    for topic in cameras:
        fixed = _fixed_frame(firsts[topic].header.frame_id.lstrip("/"), links)
        flags = ["--image-topic", topic] if cameras[1:] else []
        flags += ["--fixed-frame", fixed] if fixed != PartSettings.fixed_frame else []
        lines.append(f"Teaching from {topic}, with the part at rest in '{fixed}'")
        try:
            summaries[topic], drops = _collected(bag, topic, fixed)
            told, obstacles = _teaching(summaries[topic], drops)
        except InputError as error:
            told, obstacles = [], [str(error)]
        if all(static for _, static in links.values()):
            obstacles = [_NO_ARM, *obstacles[:1]]
        told += describe_readiness(obstacles, train_command(bag.path, "PART", *flags))
        lines += [f"  {line}" for line in told]
    if not cameras:
        lines += describe_readiness([_NO_CAMERA], "")
    return Contents(f"Bag {bag.path.resolve().name}", lines, summaries)


def _fixed_frame(camera: str, links: Links) -> str:
    """The usual one if TF has it, or else the frame that the arm's first joint hangs from."""
    fixed, frame = PartSettings.fixed_frame, camera
    if fixed in {*links, *(parent for parent, _ in links.values())}:
        return fixed
    for _ in links:  # and no more steps than that, since TF may have a loop
        frame, static = links.get(frame, (frame, True))
        fixed = fixed if static else frame
    return fixed


def _collected(bag: Bag, topic: str, fixed: str) -> tuple[ViewsSummary, Drops]:
    """What `statrec collect` would keep, if it were told nothing about the part."""
    camera, drops = BagCamera(bag, CameraSettings(), fixed, topic, depth_topic=None), Drops()
    spec = capture_spec_of("part", PartSettings(fixed_frame=fixed), camera.synchronizer.rectified)
    with TemporaryDirectory() as scratch:
        collector = Collector(Path(scratch), spec, SelectionSettings(), camera.synchronizer, print)
        collector.folder.begin(spec)
        for synced in camera:
            try:
                collector.capture(synced)
            except Dropped as drop:
                drops.add(drop)
        return ViewsSummary.of(collector.folder), drops


def _teaching(summary: ViewsSummary, drops: Drops) -> tuple[list[str], list[str]]:
    """Lines about the views, and what is missing: if images were dropped, first of all why."""
    kept, obstacles = len(summary.views), summary.obstacles
    count = f"{kept} of {kept + drops.counts.total()} images make views"
    if fault := drops.setup_fault():
        obstacles = [str(fault), *obstacles[: bool(kept)]]
    elif obstacles and drops.counts:
        obstacles = [f"Images were left out. {drops.commonest()}", *obstacles[: bool(kept)]]
    left_out = f"; left out {drops}" if drops.counts else ""
    return [f"{count}{left_out}", *describe_coverage(summary)], obstacles
