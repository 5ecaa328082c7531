"""The `localizer` node: the poses of the taught parts in the newest frame."""

import gc
import threading
import time
import traceback
from concurrent.futures import Future
from datetime import datetime
from pathlib import Path

from rclpy.executors import MultiThreadedExecutor
from rclpy.parameter import Parameter

from statrec_ros.errors import Dropped, Drops, InputError, dropping
from statrec_ros.io.archives import learn_and_save_background
from statrec_ros.io.files import safe_name
from statrec_ros.io.models import WatchedModels
from statrec_ros.io.results import FALLBACK, DepthStatistics, Statistics, result_line
from statrec_ros.io.synchronizer import SyncedImage
from statrec_ros.io.view_selection import blur_around, exposure_of
from statrec_ros.io.views import write_snapshot
from statrec_ros.localization.detection import Result
from statrec_ros.nodes.base import WARNING_REPEAT, CellNode, Reply, Status, all_of, first_of, run
from statrec_ros.nodes.camera_input import CameraInput, DropMonitor
from statrec_ros.nodes.outputs import LocalizerOutputs
from statrec_ros.report.overlay import describe_result
from statrec_ros.settings import (
    BACKGROUNDS_DIR,
    CameraSettings,
    LocalizerNodeSettings,
    LocalizerSettings,
    ServingSettings,
)
from statrec_ros.tasks import RunAll, ThreadPool, run_serially, thread_count

RIGHT_OF_WAY = 0.025  # s of a frame's search, in which callbacks wait

IMAGES = 15  # enough for each pixel's median and spread
GATHERING, LEARNING = 10.0, 120.0  # s; after the first, a slow camera's images have to do

WATCH_PERIOD = 0.5  # s between looks at the models' folder
LOCALIZE_TIMEOUT, RELOAD_TIMEOUT = 5.0, 300.0  # s; the first load compiles the kernels
IMAGE_QUEUE = 5  # only the newest is searched, but an older one may be the newest that has its TF
LOADING = InputError("Loading the models", "The first start also compiles the kernels.")


class Mailbox:
    """Holds the newest image only. `skipped` counts those that a newer one has replaced."""

    def __init__(self) -> None:
        self.skipped = 0
        self._newest: SyncedImage | None = None
        self._filled = threading.Condition()
        self._idle, self._busy_until = threading.Event(), 0.0

    def put(self, synced: SyncedImage) -> None:
        """From a callback."""
        with self._filled:
            self.skipped += self._newest is not None
            self._newest = synced
            if self._idle.is_set():
                self._idle.clear()
                self._busy_until = time.monotonic() + RIGHT_OF_WAY
            self._filled.notify()

    def take(self, seconds: float) -> SyncedImage | None:
        """From the frame thread, which waits that long for one."""
        with self._filled:
            if not self._newest:
                self._idle.set()
            self._filled.wait_for(lambda: self._newest, seconds)
            synced, self._newest = self._newest, None
        return synced

    def give_way(self) -> None:
        """Wait for a search that has just begun."""
        if (left := self._busy_until - time.monotonic()) > 0:
            self._idle.wait(left)


class LocalizerDiagnostics:
    """The frame thread writes it, and callbacks read it."""

    def __init__(self) -> None:
        self.totals, self.depths, self._drops = Statistics(), DepthStatistics(), Drops()
        self.recent_drops = DropMonitor()
        self._latency = 0.0

    def add(self, result: Result, latency: float) -> None:
        """Count a frame, whose result was published this many seconds after its stamp."""
        self._latency = latency
        self.depths.add(result)
        self.totals.add(result)

    def drop(self, drop: Dropped) -> None:
        """Count a frame that was not searched."""
        self._drops.add(drop)
        self.recent_drops.add(drop)

    @property
    def last(self) -> Result | None:
        """The result of the last frame that was searched."""
        return self.totals.recent[-1] if self.totals.recent else None

    @property
    def fallback(self) -> InputError | None:
        """That the last frame did not match the static background, if so."""
        return FALLBACK if self.last and self.last.background == "fallback" else None

    @property
    def ignored_depth(self) -> InputError | None:
        """Why the last frame's depth was ignored, if it was."""
        fault = self.depths.problem
        return InputError(fault, "Until then, poses come from the image alone.") if fault else None

    @property
    def values(self) -> dict[str, object]:
        """The counts, and the last frame's figures."""
        values: dict[str, object] = {
            "frames": self.totals.frames,
            **self._drops.by_name(),
            **self.depths.counts.copy(),
        }
        if self.depths.scale != 1:
            values["depth/scale"] = f"{self.depths.scale:.4f}"
        if self.depths.problem:
            values["depth/fault"] = self.depths.problem
        if shift := self.totals.shift:
            values["shift_metres"] = f"{shift.distance:.4f}"
            values["shift_radians"] = f"{shift.angle:.4f}"
        if last := self.last:
            values |= _figures(last) | {
                "latency_seconds": f"{self._latency:.3f}",
                "axes_share": f"{self.totals.axes_share:.3f}",
            }
        return values


def _figures(result: Result) -> dict[str, object]:
    """What diagnostics say of a frame. Blur is measured at the best detection, or in the middle."""
    image, middle = result.frame.image, tuple(side / 2 for side in result.frame.image.shape[1::-1])
    brightness, clipped = exposure_of(image)
    blur = blur_around(result.detections[0].pixel if result.detections else middle, image)
    return {
        "frame_seconds": f"{result.seconds:.6f}",
        "search_seconds": f"{result.search_seconds:.6f}",
        "exposure_mean": f"{brightness:.3f}",
        "exposure_clipped": f"{clipped:.3f}",
        "blur_pixels": f"{blur:.1f}",
        "background": result.background or "none",
    }


class BackgroundService:
    """Learns from the next images, saves the file, and sets the node's `background` to it."""

    def __init__(self, node: CellNode) -> None:
        self._node = node
        self._images: list[SyncedImage] | None = None
        node.offer("~/learn_background", self._learn)

    def see(self, synced: SyncedImage) -> None:
        """Take an image, whether or not it has a calibration and TF."""
        if self._images is not None and len(self._images) < IMAGES:
            self._images.append(synced)

    async def _learn(self) -> Reply:
        if self._images is not None:
            raise InputError("A background is being learned", "Wait for it.")
        node, outcome = self._node, Future[None]()
        own = f"{BACKGROUNDS_DIR}/{safe_name(node.get_fully_qualified_name()[1:])}"
        path = Path(node.settings[ServingSettings].background or own).expanduser()
        images = self._images = []
        try:
            await node.until(lambda: len(images) == IMAGES, GATHERING)
            node.start_worker(lambda: _work(images.copy(), path, outcome))
            if not await node.until(outcome.done, LEARNING):
                return False, "The background is still being learned."
        finally:
            self._images = None
        outcome.result()
        node.set_parameters([Parameter("background", value=str(path))])
        return True, str(path)


def _work(images: list[SyncedImage], path: Path, outcome: Future[None]) -> None:
    try:
        learn_and_save_background([each.decoder.decode(each.message) for each in images], path)
        outcome.set_result(None)
    except InputError as error:
        outcome.set_exception(error)


class LocalizerNode(CellNode):
    """Callbacks pair images and leave the newest for the frame thread, which does the rest."""

    def __init__(self) -> None:
        super().__init__("localizer")
        self._own = settings = self.settings[LocalizerNodeSettings]
        self._threads = thread_count(settings.threads)
        self._search_executor: MultiThreadedExecutor | None = None
        self._models = WatchedModels(Path(settings.models_dir).expanduser(), self._start_run_all())
        self._outputs = LocalizerOutputs(self, settings.publish_tf)
        self._mailbox, self._statistics = Mailbox(), LocalizerDiagnostics()
        self._reloads_asked, self._reloads_done = 1, 0
        self._camera = CameraInput(
            self,
            self.settings[CameraSettings],
            settings.target_frame,
            self._on_image,
            IMAGE_QUEUE,
            lambda: self.settings[LocalizerSettings].depth != "off",
        )
        self._background = BackgroundService(self)
        self.offer("~/localize", self._localize)
        self.offer("~/reload", self._reload)
        self.offer("~/snapshot", self._snapshot)
        self.start_worker(self._work)

    def status(self) -> Status:
        statistics = self._statistics
        values: dict[str, object] = {
            "threads": self._threads,
            "skipped": self._mailbox.skipped,
            **self._camera.monitor.values,
            **statistics.values,
            **{f"model/{name}": file.digest for name, file in self._models.library.files.items()},
        }
        message = describe_result(statistics.last) if statistics.last else "Waiting for a frame."
        return Status(message, self._problem, values, self._warning)

    def give_way(self) -> None:
        """A fast /tf would take the GIL from the search again and again. Its messages can queue."""
        self._mailbox.give_way()

    @property
    def _problem(self) -> InputError | None:
        """What keeps the node from giving poses."""
        camera = self._camera.monitor.problem or self._statistics.recent_drops.problem
        last = self._statistics.last
        return all_of(self._models.failure, camera, last.fault if last else None)

    @property
    def _warning(self) -> InputError | None:
        """What makes its poses fewer or worse."""
        statistics, models = self._statistics, self._models
        return first_of(
            None if self._reloads_done else LOADING,
            self._camera.monitor.warning,
            statistics.recent_drops.warning,
            *models.problems,
            *(statistics.last.warnings if statistics.last else ()),
            statistics.fallback,
            statistics.totals.shift_problem,
            models.advice,
            statistics.ignored_depth,
        )

    def _start_run_all(self) -> RunAll:
        if self._threads == 1:
            return run_serially
        self._search_executor = MultiThreadedExecutor(self._threads, context=self.context)
        self.start_worker(self._search_executor.spin)
        return ThreadPool(self._search_executor.create_task, self._threads)

    def _on_image(self, synced: SyncedImage) -> None:
        self._background.see(synced)
        if synced.drop:
            self._statistics.drop(synced.drop)
        else:
            self._mailbox.put(synced)

    async def _localize(self) -> Reply:
        asked_ns, recent = self.get_clock().now().nanoseconds, self._statistics.totals.recent
        if not await self.until(
            lambda: recent and recent[-1].frame.stamp_ns > asked_ns, LOCALIZE_TIMEOUT
        ):
            late = InputError(
                f"No frame stamped after the request was searched within {LOCALIZE_TIMEOUT:g} s",
                "Check that the camera and this node share a clock (use_sim_time).",
            )
            raise self._problem or (late if self._reloads_done else LOADING)
        result = recent[-1]
        return any(found.pickable for found in result.detections), result_line(result)

    async def _reload(self) -> Reply:
        self._reloads_asked = ticket = self._reloads_asked + 1
        if not await self.until(lambda: self._reloads_done >= ticket, RELOAD_TIMEOUT):
            return False, "The models are still loading."
        problems = self._models.problems
        return not problems, " ".join([self._serving(), *map(str, problems)])

    def _snapshot(self) -> Reply:
        if not (frames := [result.frame for result in self._statistics.totals.recent.copy()]):
            raise self._problem or InputError("No frame has been searched yet", "Try again later.")
        folder = Path(self._own.snapshots_dir, f"{datetime.now():%Y%m%d-%H%M%S-%f}").expanduser()
        write_snapshot(folder, frames, self._models.settings, self._models.background)
        return True, str(folder)

    def _serving(self) -> str:
        return f"Serving {', '.join(self._models.library.files) or 'nothing'}."

    def _work(self) -> None:
        """The frame thread."""
        self.get_logger().info(str(LOADING))
        watched = 0.0
        while not self.stopping.is_set():
            try:
                if time.monotonic() > watched + WATCH_PERIOD:
                    watched = time.monotonic()
                    self._watch_models()
                if synced := self._mailbox.take(WATCH_PERIOD):
                    self._search(synced)
            except Dropped as drop:
                self._statistics.drop(drop)
            except Exception as error:
                self._log_traceback()
                cause = f"The search failed: {error!r}"
                self._statistics.drop(Dropped("failed", cause, "Please report it."))
            self.announce()
        if self._search_executor:
            self._search_executor.shutdown(timeout_sec=0)

    def _watch_models(self) -> None:
        asked, models = self._reloads_asked, self._models
        try:
            settings = self.settings[LocalizerSettings], self.settings[ServingSettings]
            if models.refresh(*settings, force=asked > self._reloads_done):
                self._camera.synchronizer.metric = models.library.metric
                self._outputs.announce(models.library, models.settings.min_score)
                self.get_logger().info(self._serving())
                gc.freeze()  # collecting among all that is loaded would stall a frame for 0.1 s
                for problem in filter(None, (*models.problems, models.advice)):
                    self.warn_of(problem)
        except Exception as error:
            self._log_traceback()
            cause = f"Loading the models failed: {error!r}"
            models.fail(InputError(cause, "Call ~/reload. If it fails again, please report it."))
        self._reloads_done = asked

    def _log_traceback(self) -> None:
        self.get_logger().error(traceback.format_exc(), throttle_duration_sec=WARNING_REPEAT)

    def _search(self, synced: SyncedImage) -> None:
        if 0 < self.settings[ServingSettings].max_age < (age := self._age_of(synced)):
            raise Dropped(
                "too_old",
                f"The frame is {age:.2f} s old",
                "Check that the camera and this node share a clock, or raise max_age.",
            )
        frame, models = synced.frame(), self._models
        if localizer := models.localizer:
            with dropping("refused"):
                result = localizer.process(frame)
            self._outputs.publish(result, synced.message.header.frame_id)
            self._statistics.add(result, self._age_of(synced))
            if fault := self._statistics.depths.problem:
                self.get_logger().warning(fault, throttle_duration_sec=WARNING_REPEAT)
            if not any(found.pickable for found in result.detections):
                why = describe_result(result)
                self.get_logger().info(why, throttle_duration_sec=WARNING_REPEAT)
        self._statistics.recent_drops.add(None)

    def _age_of(self, synced: SyncedImage) -> float:
        return (self.get_clock().now().nanoseconds - synced.stamp_ns) / 1e9


def main() -> None:
    """Run the node."""
    run(LocalizerNode)


if __name__ == "__main__":
    main()
