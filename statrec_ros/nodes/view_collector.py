"""The `view_collector` node: keeps the good views of a part, and suggests the next ones."""

import time
from contextlib import suppress
from pathlib import Path

from geometry_msgs.msg import PoseArray
from std_msgs.msg import Header

from statrec_ros.arrays import Image
from statrec_ros.errors import Dropped, Drops, InputError
from statrec_ros.geometry.frames import Frame
from statrec_ros.io.collection import Collector
from statrec_ros.io.files import safe_name
from statrec_ros.io.synchronizer import SyncedImage
from statrec_ros.io.views import capture_spec_of, on_any_board, reference_frame
from statrec_ros.nodes.base import WARNING_REPEAT, CellNode, Reply, Status, all_of, first_of, run
from statrec_ros.nodes.camera_input import CameraInput, DropMonitor
from statrec_ros.nodes.outputs import DebugPublisher, header, pose_message, teaching_markers
from statrec_ros.nodes.replay import Replay, replay_options
from statrec_ros.report.overlay import canvas_of, draw_advice, draw_plan, draw_view
from statrec_ros.settings import (
    CameraSettings,
    CollectorNodeSettings,
    GuidanceSettings,
    PartSettings,
    SelectionSettings,
)
from statrec_ros.training.view_planning import AIM_FIRST, Plan, plan_views

CAPTURE_TIMEOUT = 2.0  # s for which ~/capture waits for a good view
FRESH = 1.0  # s; an image that came longer before ~/capture may show another view
IMAGE_QUEUE = 30  # images that wait while one is being stored: a second of a usual camera's
REPLAN = 1.0  # s after which the next views are ordered anew, and sent to late subscribers
REPLAY_CHECK = 0.1  # s between looks at whether a replay has ended
ORDINARY = ("moving", "not_new")  # reasons that are part of any teaching


class GuidancePublisher:
    """Holds the newest `plan`. While the parameters allow none, `problem` says why."""

    def __init__(self, node: CellNode) -> None:
        self._node, self._pictures = node, DebugPublisher(node)
        self._next_views = node.create_publisher(PoseArray, "~/next_views", 1)
        self._image: SyncedImage | None = None  # the newest that has a calibration and a pose
        self._planned_for: object = None
        self.plan: Plan | None = None
        self.problem: InputError | None = None

    @property
    def advice(self) -> str:
        """What the user should do next."""
        return str(self.plan or self.problem or AIM_FIRST)

    @property
    def values(self) -> dict[str, object]:
        """What diagnostics say of the coverage."""
        if not (plan := self.plan):
            return {}
        return {
            "coverage": f"{plan.covered / len(plan.wanted):.2f}",
            "directions/covered": plan.covered,
            "directions/missing": len(plan.tour),
            "view_distance": f"{plan.distance:.3f}",
        }

    def follow(self, collector: Collector, synced: SyncedImage, caption: str) -> None:
        """Show an image. The plan is made anew if the image has changed what it depends on."""
        self._image = self._image if synced.drop else synced
        if self._planned_for != self._basis(collector):
            self.replan(collector)
        self._pictures.show_image(
            synced.message.header, lambda: self._picture(collector, synced.frame(), caption)
        )

    def replan(self, collector: Collector) -> None:
        """Plan from where the camera was last, and publish. No plan is not an empty one."""
        self._planned_for, self.plan, self.problem = self._basis(collector), None, None
        try:
            self.plan = self._plan(collector)
        except InputError as error:
            self.problem = error.without_traceback()
        stamp = self._header(collector)
        self._pictures.show_markers(lambda: teaching_markers(stamp, self.plan))
        if self.plan and self._next_views.get_subscription_count():
            poses = [pose_message(pose) for pose in self.plan.poses]
            self._next_views.publish(PoseArray(header=stamp, poses=poses))

    def _basis(self, collector: Collector) -> object:
        settings = self._node.settings[GuidanceSettings]
        return collector, len(collector.directions), settings, self._image is None

    def _last_synced(self, collector: Collector) -> SyncedImage | None:
        """Unless it was paired with the frame of another capture."""
        synced = self._image
        return synced if synced and synced.frame_id == collector.spec.frame.lstrip("/") else None

    def _plan(self, collector: Collector) -> Plan | None:
        settings, synced = self._node.settings, self._last_synced(collector)
        return plan_views(
            collector.spec,
            settings[GuidanceSettings],
            collector.cameras,
            synced.target_from_camera if synced else None,
            synced.calibration.camera if synced and synced.calibration else None,
            settings[SelectionSettings].min_view_angle,
        )

    def _header(self, collector: Collector) -> Header:
        synced, now = self._last_synced(collector), self._node.get_clock().now().nanoseconds
        return header(synced.stamp_ns if synced else now, collector.spec.frame.lstrip("/"))

    def _picture(self, collector: Collector, frame: Frame, caption: str) -> Image:
        if part := self.plan.part if self.plan else collector.selector.part:
            picture = draw_view(collector.selector.view_of(frame), part, caption)
        else:
            picture = canvas_of(frame.image)
            draw_advice(picture, f"{AIM_FIRST} {caption}")
        if self.plan and frame.target_from_camera is not None:
            draw_plan(picture, self.plan, frame.target_from_camera)
        return picture


class ViewCollectorNode(CellNode):
    """Begins a new capture whenever the part's name, folder, box or place changes.

    Given a bag, it replays that to itself, and exits at its end.
    """

    def __init__(self) -> None:
        super().__init__("view_collector")
        self._guide, self._drops, self._recent_drops = (
            GuidancePublisher(self),
            Drops(),
            DropMonitor(),
        )
        self._last_drop: Dropped | None = None
        self._last_synced: tuple[float, SyncedImage] | None = None
        self._requests = 0
        self._current: tuple[object, Collector] | None = None
        options, settings = replay_options(), self.settings[CameraSettings]
        replay = Replay(self, options) if options.bag else None
        self._camera = CameraInput(self, settings, "", self._on_image, IMAGE_QUEUE, replay=replay)
        self.offer("~/capture", self._capture)
        self.offer("~/undo", self._undo)
        self.settings.on_change = self._aim
        self._aim()
        self.every(REPLAN, self._replan)
        if replay:
            self._collector()  # unfit parameters are refused before the bag plays
            self.start_worker(replay.play)
            self.every(REPLAY_CHECK, lambda: self._end_with(replay))

    def status(self) -> Status:
        monitor, recent = self._camera.monitor, self._recent_drops
        try:
            collector = self._collector()
        except InputError as error:
            return Status("", all_of(error, monitor.problem), monitor.values)
        drop, folder = self._last_drop, collector.folder.path
        values: dict[str, object] = {"views": len(collector.directions), "folder": folder}
        values |= self._guide.values | monitor.values | self._drops.by_name()
        if collector.depth_fault:
            values["depth/fault"] = collector.depth_fault
        warning = first_of(monitor.warning, recent.warning, self._guide.problem)
        message = " ".join(
            map(str, filter(None, (self._progress_line(collector), self._guide.advice, drop)))
        )
        return Status(message, monitor.problem or recent.problem, values, warning)

    def _progress_line(self, collector: Collector) -> str:
        """Return the number of views, and that of the images that never got here."""
        lost = self._camera.monitor.lost
        return _count(collector) + (f" Images lost on the way: {lost}." if lost else "")

    @property
    def _part(self) -> PartSettings:
        return on_any_board(self.settings[PartSettings], self.settings[CameraSettings])

    def _aim(self) -> None:
        """Have images paired with the frame in which the part stands."""
        self._camera.synchronizer.target_frame = reference_frame(self._part)
        self._last_synced = None

    def _collector(self) -> Collector:
        """The collector for the present parameters. Raises `InputError` while they are unfit."""
        settings, synchronizer = self.settings[CollectorNodeSettings], self._camera.synchronizer
        path = Path(settings.views_dir).expanduser() / safe_name(settings.name)
        spec = capture_spec_of(settings.name, self._part, synchronizer.rectified)
        if not self._current or self._current[0] != (path, spec):
            if self._current:
                self._current[1].close()
                self._current = None  # in case the new one is refused
            selection = self.settings[SelectionSettings]
            collector = Collector(path, spec, selection, synchronizer, self._notify)
            self._current = ((path, spec), collector)
        return self._current[1]

    def _notify(self, text: str) -> None:
        self.get_logger().warning(text)

    def _on_image(self, synced: SyncedImage) -> None:
        self._last_synced, self._last_drop = (time.monotonic(), synced), synced.drop
        with suppress(InputError):  # the status reports it
            collector = self._collector()
            if self._requests or self.settings[CollectorNodeSettings].auto_capture:
                self._try(collector, synced)
            self._guide.follow(collector, synced, _count(collector))
        unusual = drop if (drop := self._last_drop) and drop.reason not in ORDINARY else None
        self._recent_drops.add(unusual)
        if unusual:  # the next good image would clear it before any diagnostics
            self.get_logger().warning(str(unusual), throttle_duration_sec=WARNING_REPEAT)

    def _try(self, collector: Collector, synced: SyncedImage) -> None:
        try:
            collector.capture(synced, on_request=self._requests > 0)
        except Dropped as drop:
            self._drops.add(drop)
            self._last_drop = drop
        else:
            self._last_drop = None
            self.get_logger().info(self._progress_line(collector))
            self.announce()

    def _replan(self) -> None:
        with suppress(InputError):  # the status reports it
            self._guide.replan(self._collector())

    def _end_with(self, replay: Replay) -> None:
        if not replay.ended:
            return
        self._camera.flush()
        try:
            if replay.failure:
                raise replay.failure
            for line in self._collector().account(
                replay.topic, self._camera.monitor.images, self._drops
            ):
                self.get_logger().info(line)
        except InputError as error:
            self.get_logger().error(str(error))
            self.exit_code = 2
        self.stopping.set()

    async def _capture(self) -> Reply:
        collector = self._collector()
        before = len(collector.directions)
        self._requests += 1
        if self._last_synced and time.monotonic() < self._last_synced[0] + FRESH:
            self._try(collector, self._last_synced[1])
        if len(collector.directions) == before:
            await self.until(lambda: len(collector.directions) > before, CAPTURE_TIMEOUT)
        self._requests -= 1
        if len(collector.directions) > before:
            self._replan()
            return True, _count(collector)
        silence = InputError(f"No image came on {self._camera.topic}", "Check the camera.")
        raise self._camera.monitor.problem or self._last_drop or silence

    def _undo(self) -> Reply:
        collector = self._collector()
        collector.undo()
        self._replan()
        return True, _count(collector)


def _count(collector: Collector) -> str:
    return f"Views of '{collector.spec.part.name}': {len(collector.directions)}."


def main() -> None:
    """Run the node."""
    run(ViewCollectorNode)


if __name__ == "__main__":
    main()
