"""Any source of images as a sequence of frames."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from enum import Enum, auto
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from statrec_ros.errors import Dropped, Drops, InputError, dropping
from statrec_ros.geometry.camera import Calibration, Camera
from statrec_ros.geometry.frames import UNCALIBRATED, Frame, View
from statrec_ros.geometry.poses import inverse
from statrec_ros.geometry.region import Region
from statrec_ros.io.bags import (
    INFO_TYPE,
    TF_TYPE,
    Bag,
    describe_tf_choice,
    find_depth_topic,
    find_image_topic,
    find_info_topic,
    find_tf_topics,
    is_static,
    open_bag,
    storage_files,
)
from statrec_ros.io.board import BOARD_FRAME, Board, read_board
from statrec_ros.io.bop import CAMERA_FRAME, Scene, is_scene, sensors_of
from statrec_ros.io.calibration import read_calibration
from statrec_ros.io.messages import frame_of, is_rectified
from statrec_ros.io.picking_files import read_region
from statrec_ros.io.sequences import Still, Video, image_files, is_video, stills_of
from statrec_ros.io.synchronizer import SyncedImage, Synchronizer, require_size
from statrec_ros.io.views import (
    ViewsFolder,
    is_snapshot,
    numbered_records,
    read_picture,
    with_stored_depth,
)
from statrec_ros.settings import CameraSettings, LocalizerSettings
from statrec_ros.settings_base import Settings
from statrec_ros.tasks import Notify

_LOG = logging.getLogger(__name__)
_SOURCE_OPTIONS = ("image_topic", "camera_info_topic", "depth_topic", "tf_topic", "depth")


class Kind(Enum):
    """The sources that commands read."""

    BAG = auto()
    VIEWS = auto()
    SCENE = auto()
    SNAPSHOT = auto()
    IMAGES = auto()
    VIDEO = auto()


POSED = (Kind.BAG, Kind.VIEWS, Kind.SCENE)
"""Those that say where the camera was."""
BARE = (Kind.IMAGES, Kind.VIDEO)
"""Those that hold nothing but images."""


def kind_of(path: Path) -> Kind:
    """The kind of the source at `path`."""
    if not path.exists():
        raise InputError(f"{path} does not exist", "Check the path.")
    if ViewsFolder(path).exists:
        return Kind.VIEWS
    if is_scene(path):
        return Kind.SCENE
    if is_snapshot(path):
        return Kind.SNAPSHOT
    if storage_files(path):
        return Kind.BAG
    if image_files(path):
        return Kind.IMAGES
    if is_video(path):
        return Kind.VIDEO
    raise InputError(
        f"{path} is not a source",
        "Name a bag, a views folder, a BOP scene, a snapshot, a video, or images.",
    )


class BagCamera:
    """Yields each image of the camera, synchronized. It reads only the topics that those need.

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
        region: Region | None = None,
    ) -> None:
        self._bag, self.topic = bag, find_image_topic(bag, image_topic)
        self._topics = [self.topic]
        self.tf_topics: list[str] = []
        if metric or settings.knows_plane or region:
            self._topics.append(find_info_topic(bag, self.topic, info_topic))
            own = frame_of(bag.first(self.topic))
            regions = region.frame if region and region.frame != own else ""
            target = "" if settings.board and target_frame == BOARD_FRAME else target_frame
            if frame := target or settings.plane_frame or regions:
                self.tf_topics = find_tf_topics(bag, self.topic, frame, tf_topics)
            else:  # what is attached to the camera still tells what its frame is
                with suppress(InputError):
                    pair = find_tf_topics(bag, self.topic, own, tf_topics)
                    self._topics += filter(is_static, pair)
        rectified = is_rectified(settings.rectified, self.topic)
        self.synchronizer = Synchronizer(settings, rectified, target_frame, self.topic)
        self.synchronizer.metric, self.synchronizer.region, self.depth_topic = metric, region, ""
        if metric and depth_topic is not None:
            self.depth_topic = find_depth_topic(bag, self.topic, depth_topic)
        self.synchronizer.depths.expected = bool(self.depth_topic)

    def __len__(self) -> int:
        return self._bag.counts[self.topic]

    def __iter__(self) -> Iterator[SyncedImage]:
        for record in self._bag.records([*self._topics, *self.tf_topics, self.depth_topic]):
            message, now = self._bag.message(record), record.time_ns / 1e9
            if record.type == TF_TYPE:
                self.synchronizer.add_transforms(message, is_static(record.topic))
            elif record.type == INFO_TYPE:
                self.synchronizer.add_info(message)
            elif record.topic == self.depth_topic:
                self.synchronizer.depths.add(message)
            else:
                self.synchronizer.add_image(message, now)
            yield from self.synchronizer.release(now)
        yield from self.synchronizer.release(math.inf)


class Item(NamedTuple):
    """A source's image. `frame` reads it, and raises `Dropped` if the source can go on."""

    name: str
    stamp_ns: int
    frame_id: str
    frame: Callable[[], Frame]


@dataclass(frozen=True)
class Source:
    """A path that holds images, and how to read it.

    `options` are by their flags' names, such as `image_topic`; a setting that was not given is
    absent. `notify` takes what was chosen, and `warn` what is wrong. `counting` may wrap the
    images in a progress bar. `calibrated` takes the camera that pictures of a board have given.
    """

    path: Path
    options: Mapping[str, Any] = field(default_factory=dict)
    notify: Notify = _LOG.info
    warn: Notify = _LOG.warning
    counting: Callable[[Iterable[Any], int], Iterable[Any]] = lambda images, _: images
    calibrated: Callable[[Camera], None] = lambda _: None

    @property
    def wants_depth(self) -> bool:
        """Whether depth is to be read where there is any."""
        return LocalizerSettings.parse(self.options).depth != "off"

    @cached_property
    def region(self) -> Region | None:
        """The region of interest, if a file of one is named."""
        return read_region(path) if (path := self.options.get("region")) else None

    @cached_property
    def calibration(self) -> Calibration | None:
        """That of images or a video, if a file of one is named."""
        given, file = CameraSettings.parse(self.options), self.options.get("camera")
        return (
            read_calibration(Path(file), given.rectified == "true", given.off_center)
            if file
            else None
        )

    @cached_property
    def board(self) -> Board | None:
        """The marker board, if a file of one is named."""
        return read_board(file) if (file := self.options.get("board")) else None

    @contextmanager
    def bag_camera(self, target_frame: str, metric: bool | None = True) -> Iterator[BagCamera]:
        """Open the bag's camera. If `metric` is None, it is so if the bag has any CameraInfo."""
        option = self.options.get
        with reading_bag(self.path, self.warn) as bag:
            camera = BagCamera(
                bag,
                CameraSettings.parse(self.options),
                target_frame,
                option("image_topic", ""),
                option("camera_info_topic", ""),
                INFO_TYPE in bag.types.values() if metric is None else metric,
                option("depth_topic", "") if self.wants_depth else None,
                option("tf_topic", ()),
                self.region,
            )
            if choice := describe_tf_choice(bag, camera.tf_topics):
                self.notify(choice)
            yield camera

    def bop_scene(self) -> Scene:
        """Return the scene as the sensor that `image_topic` names sees it."""
        scene = Scene(self.path, self.wants_depth, self.options.get("image_topic", ""))
        if others := " or ".join(each for each in sensors_of(self.path) if each != scene.sensor):
            self.notify(f"Taking the sensor '{scene.sensor}'. --image-topic chooses {others}.")
        return scene

    def refuse_camera(self) -> None:
        """Refuse a calibration file for a source that holds its own."""
        if self.options.get("camera"):
            raise InputError(f"{self.path} brings its own calibration", "Leave out --camera.")

    @contextmanager
    def open(
        self, metric: bool | None = False, target_frame: str = ""
    ) -> Iterator[tuple[Iterable[Item], int]]:
        """Give the items and their number.

        They need calibration and TF only if they are to be `metric`, or with a `plane_frame`.
        If `metric` is None, they have whatever calibration there is.
        """
        kind, plane_frame = kind_of(self.path), CameraSettings.parse(self.options).plane_frame
        bare = kind in BARE
        if (target_frame or plane_frame) and kind is not Kind.BAG:
            flag = "--frame" if target_frame else "--plane-frame"
            raise InputError(f"{self.path} has no TF", f"Leave out {flag}, or use a bag.")
        if not bare:
            self.refuse_camera()
        if self.options.get("board") and not bare and kind is not Kind.BAG:
            raise InputError(f"{self.path} has poses of its own", "Leave out --board.")
        if (metric or self.options.get("board")) and bare and not self.options.get("camera"):
            raise InputError(
                f"A metric pose needs the calibration of the camera that took {self.path}",
                "Give its file with --camera.",
            )
        if kind is Kind.BAG:
            with self.bag_camera(target_frame, metric) as bag:
                if bag.synchronizer.metric or plane_frame:
                    self.notify(f"Taking the images on {bag.topic} as {bag.synchronizer.kind}.")
                images = (Item(s.name, s.stamp_ns, s.frame_id, s.frame) for s in bag)
                yield self.counting(images, len(bag)), len(bag)
        else:
            items, total = self._stills(kind) if bare else self._stored(kind)
            if region := self.region:
                items = (i._replace(frame=partial(_with_region, i.frame, region)) for i in items)
            yield self.counting(items, total), total

    def _stills(self, kind: Kind) -> tuple[Iterator[Item], int]:
        _ = self.calibration, self.board  # a fault in their files is not one of a frame
        stills = Video(self.path) if kind is Kind.VIDEO else stills_of(image_files(self.path))

        def items() -> Iterator[Item]:
            for still in stills:
                frame = partial(_still_frame, still, self.calibration, self.board)
                yield Item(still.name, still.stamp_ns, CAMERA_FRAME, frame)
            if isinstance(stills, Video) and (count := stills.frames_read) < len(stills):
                self.warn(f"{self.path} ends after {count} of its {len(stills)} frames.")

        return items(), len(stills)

    def _stored(self, kind: Kind) -> tuple[Iterator[Item], int]:
        if kind is Kind.SCENE:
            scene = self.bop_scene()
            return (_stored_item(str(n), partial(scene.frame, n)) for n in scene.numbers), len(
                scene
            )
        records, read = numbered_records(self.path), partial(_stored_frame, kind, self.wants_depth)
        return (_stored_item(each.stem, partial(read, each)) for each in records), len(records)


def read_frames(
    source: Path | str,
    *,
    frame: str = "",
    camera: Path | str | None = None,
    region: Path | str | None = None,
    **options: Any,
) -> Iterator[Frame]:
    """Read a source's frames one at a time, as `statrec localize` does.

    Frames that cannot be used are skipped. The logger `statrec_ros` warns of the first one for each
    reason, and of their numbers at the end. A source without a calibration gives frames in which
    only flat and turntable models can be found. A scene's ground truth is never read.

    Args:
        source: A bag, a views folder, a BOP scene, a snapshot, images or a video.
        frame: The TF frame of a bag in which poses are to be reported. By default, the camera's.
        camera: The calibration file of images or a video.
        region: The file of a region of interest, which each frame then carries.
        options: The command's other flags for sources, with underscores: `image_topic`,
            `camera_info_topic`, `depth_topic`, `tf_topic` (a list), `depth`, and the fields of
            `statrec_ros.settings.CameraSettings`.

    Raises:
        InputError: If the source cannot be read, or none of its frames can be used.
    """
    require_known(options, CameraSettings)
    kind_of(path := Path(source))  # a wrong path fails here, and not at the first frame
    return _usable_frames(Source(path, options | {"camera": camera, "region": region}), frame)


def require_known(options: Mapping[str, Any], *groups: type[Settings]) -> None:
    """Refuse a keyword that is neither a source's option nor a setting of those groups."""
    known = [*_SOURCE_OPTIONS, *(entry.name for group in groups for entry in fields(group))]
    if unknown := sorted(options.keys() - set(known)):
        raise TypeError(f"There is no option '{unknown[0]}'. Choose among {', '.join(known)}.")


@contextmanager
def reading_bag(path: Path, warn: Notify) -> Iterator[Bag]:
    """Open a bag, and warn of what is wrong with its files."""
    with open_bag(path) as bag:
        for fault in bag.faults:
            warn(fault)
        yield bag


def _usable_frames(source: Source, target_frame: str) -> Iterator[Frame]:
    drops, used = Drops(), 0
    with source.open(True if target_frame else None, target_frame) as (items, _):
        for item in items:
            try:
                frame = item.frame()
            except InputError as error:
                damaged = Dropped("bad_image", error.cause, error.remedy)
                drops.add(drop := error if isinstance(error, Dropped) else damaged)
                if drops.counts[drop.reason] == 1:
                    source.warn(f"Skipping frame {item.name} of {source.path}. {drop}")
            else:
                used += 1
                yield frame
    drops.report(used, source.warn)


def _still_frame(still: Still, calibration: Calibration | None, board: Board | None) -> Frame:
    with dropping("bad_image"):
        image, origin = still.read(), (still.name, still.stamp_ns, CAMERA_FRAME)
    if calibration is None:
        return Frame(image, UNCALIBRATED, *origin)
    require_size(image, calibration.camera)
    frame = Frame(image, calibration.camera, *origin, calibration.optical_from_camera)
    return replace(frame, camera_from_plane=board.pose_in(image, frame.camera)) if board else frame


def _with_region(read: Callable[[], Frame], region: Region) -> Frame:
    if region.frame not in ("", (frame := read()).frame_id):
        raise Dropped(
            "no_tf",
            f"The region is in the frame '{region.frame}', and this source has no TF",
            f"Give the region in '{frame.frame_id}', or use a bag.",
        )
    return replace(frame, region=region.transformed(inverse(frame.camera_pose)))


def _stored_item(name: str, read: Callable[[], Frame]) -> Item:
    try:
        frame = read()
    except InputError:  # which `read` raises again for whoever asks for this frame
        return Item(name, 0, CAMERA_FRAME, read)
    return Item(frame.name, frame.stamp_ns, frame.frame_id, lambda: frame)


def _stored_frame(kind: Kind, with_depth: bool, record: Path) -> Frame:
    if kind is Kind.SNAPSHOT:
        frame = replace(read_picture(record, Frame), name=record.stem)
    else:
        view = read_picture(record, View)
        frame = Frame(view.image, view.camera, record.stem, 0, CAMERA_FRAME)
        frame = replace(frame, camera_from_plane=view.camera_from_plane)
    return with_stored_depth(record, frame) if with_depth else frame
