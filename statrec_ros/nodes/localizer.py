"""The `localizer` node: the poses of the taught parts in the newest frame."""

import gc
import threading
import time
import traceback
from datetime import datetime
from pathlib import Path

from rclpy.executors import MultiThreadedExecutor
from std_msgs.msg import String

from statrec_ros.errors import Dropped, InputError, dropping
from statrec_ros.io.models import WatchedModels
from statrec_ros.io.results import result_line
from statrec_ros.io.synchronizer import SyncedImage
from statrec_ros.io.views import write_snapshot
from statrec_ros.nodes.background_service import BackgroundService
from statrec_ros.nodes.base import WARNING_REPEAT, CellNode, Reply, Status, all_of, first_of, run
from statrec_ros.nodes.camera_input import CameraInput
from statrec_ros.nodes.localizer_diagnostics import LocalizerDiagnostics
from statrec_ros.nodes.localizer_outputs import DEPTH, LocalizerOutputs
from statrec_ros.report.overlay import describe_result
from statrec_ros.settings import (
    CameraSettings,
    LocalizerNodeSettings,
    LocalizerSettings,
    ServingSettings,
)
from statrec_ros.tasks import RunAll, ThreadPool, run_serially, thread_count

RIGHT_OF_WAY = 0.025  # s of a frame's search, in which callbacks wait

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
        self.create_subscription(String, "~/pick_failed", self._on_failed_pick, DEPTH)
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

    def _on_failed_pick(self, message: String) -> None:
        try:
            self._models.failed_picks.add(int(message.data))
        except ValueError:
            cause = f"The failed pick is '{message.data:.40}'"
            self.warn_of(InputError(cause, "Send the 'instance' of a detection, such as '12'."))
        except InputError as error:
            self.warn_of(error)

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
                self._camera.synchronizer.region = models.region
                self._outputs.announce(models.library, models.settings.min_score)
                self.get_logger().info(self._serving())
                gc.freeze()  # collecting among all that is loaded would stall a frame for 0.1 s
                for problem in models.problems:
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
        if synced.region is not models.region:  # it was paired before that was loaded
            self._mailbox.skipped += 1
        elif localizer := models.localizer:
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
