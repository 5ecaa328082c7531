"""The `trainer` node: turns a part's views into a model file."""

import threading
import traceback
from dataclasses import replace
from pathlib import Path

from std_msgs.msg import Float32, String

from statrec_ros.errors import Cancelled, InputError
from statrec_ros.io.files import safe_name
from statrec_ros.io.models import failure_of, model_path, read_model_file, train_and_save
from statrec_ros.io.views import ViewsFolder
from statrec_ros.model import Model
from statrec_ros.nodes.base import LATCHED, CellNode, Reply, Status, run
from statrec_ros.report.page import report_training
from statrec_ros.settings import TrainerNodeSettings

EARLY_FAILURE = 0.5  # s for which ~/train waits, so that its reply tells of unfit views


class TrainerNode(CellNode):
    """Trains one model at a time, on a thread of its own."""

    def __init__(self) -> None:
        super().__init__("trainer")
        self._progress = self.create_publisher(Float32, "~/progress", 10)
        self._ready = self.create_publisher(String, "~/model_ready", LATCHED)
        self._status, self._busy, self._cancelled = Status("Idle."), False, threading.Event()
        self.offer("~/train", self._train)
        self.offer("~/cancel", self._cancel)
        if self.settings[TrainerNodeSettings].once:
            self._start()

    def status(self) -> Status:
        return replace(self._status, values={"training": self._busy, **self._status.values})

    async def _train(self) -> Reply:
        if self._busy:
            raise InputError("A model is being trained", "Wait for it, or call ~/cancel.")
        self._start()
        await self.until(lambda: not self._busy, EARLY_FAILURE)
        if self._status.problem:
            raise self._status.problem
        return True, self._status.message

    def _cancel(self) -> Reply:
        self._cancelled.set()
        return self._busy, "Cancelling." if self._busy else "Nothing is being trained."

    def _start(self) -> None:
        settings = self.settings[TrainerNodeSettings]
        self._cancelled.clear()
        self._busy, self._status = True, Status(f"Training '{settings.name}'.")
        self.start_worker(lambda: self._work(settings))

    def _work(self, settings: TrainerNodeSettings) -> None:
        status, exit_code = self._outcome(settings)
        self._status = status
        if status.problem:
            self.warn_of(status.problem)
        self._busy = False
        self.announce()
        if settings.once:
            self.exit_code = exit_code
            self.stopping.set()

    def _outcome(self, settings: TrainerNodeSettings) -> tuple[Status, int]:
        """Train, and return how that ended, with the exit status that `statrec train` gives."""
        try:
            path = model_path(Path(settings.models_dir).expanduser(), settings.name)
            model = self._make_model(settings, path)
            return self._present(model, path), 1 if model.faults else 0
        except Cancelled:
            message = f"The training of '{settings.name}' was cancelled."
            self.get_logger().info(message)
            return Status(message), 0
        except InputError as error:
            return Status("", error.without_traceback()), 2
        except Exception as error:
            self.get_logger().error(traceback.format_exc())
            return Status("", InputError(f"Training failed: {error!r}", "Please report it.")), 2

    def _present(self, model: Model, path: Path) -> Status:
        """Report a saved model. Only one that has passed its verdict is announced as ready."""
        report = "\n".join(report_training(model, path))  # some lines are there to be pasted
        self.get_logger().info(report)
        if model.faults:
            return Status(
                "", failure_of(read_model_file(path), "It is not served"), {"report": report}
            )
        self._ready.publish(String(data=str(path)))
        return Status(report)

    def _make_model(self, settings: TrainerNodeSettings, path: Path) -> Model:
        def report(fraction: float, step: str) -> None:
            if self._cancelled.is_set() or self.stopping.is_set():
                raise Cancelled
            self._progress.publish(Float32(data=float(fraction)))
            values: dict[str, object] = {"progress": f"{fraction:.2f}"}
            self._status = Status(f"Training '{settings.name}': {step}.", values=values)

        folder = ViewsFolder(Path(settings.views_dir).expanduser() / safe_name(settings.name))
        data = folder.training_set().renamed(settings.name)
        return train_and_save(data, path, report, self.get_logger().warning)


def main() -> None:
    """Run the node."""
    run(TrainerNode)


if __name__ == "__main__":
    main()
