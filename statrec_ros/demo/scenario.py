"""The three nodes at work in the rendered cell, driven as a robot's program would drive them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from geometry_msgs.msg import PoseStamped
from sensor_msgs import msg as sensor
from std_msgs.msg import String

from statrec_ros.arrays import Image
from statrec_ros.demo.rig import Rig
from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.poses import Pose, from_quaternion
from statrec_ros.io.files import safe_name
from statrec_ros.io.images import decode_image
from statrec_ros.io.messages import stamp_of
from statrec_ros.io.models import read_model_file
from statrec_ros.nodes.base import LATCHED, Reply
from statrec_ros.nodes.view_collector import IMAGE_QUEUE
from statrec_ros.simulation.cell import (
    BASE_FRAME,
    IMAGE_NS,
    START_NS,
    STOP_NS,
    WORKPLACE,
    teaching_frames,
    tour,
    write_bag,
)
from statrec_ros.simulation.solids import Solid

TEACHING_RATE = 3.0  # times as fast as the arm would move
COMPILING = 600.0  # s that a slow machine may need for the kernels


class DemoScenario:
    """Keeps views and models in `out`, and the bags that stand in for the robot in `bags`."""

    def __init__(self, rig: Rig, out: Path, bags: Path) -> None:
        self._rig, self._bags, self._time_ns = rig, bags, START_NS
        views, models = out / "views", out / "models"
        rig.start("view_collector", views_dir=views, auto_capture=False)
        rig.start("trainer", views_dir=views, models_dir=models)
        rig.start("localizer", models_dir=models, target_frame=BASE_FRAME)
        self._ready = rig.listen(String, "/trainer/model_ready", LATCHED)
        self._poses: dict[str, list[Any]] = {}
        self._pictures: list[Any] = []

    def show(self, solid: Solid) -> None:
        """Take the camera round the solid, and wait until every view is stored.

        The arm is never further ahead of the collector than that can queue.
        """
        rig, frames = self._rig, teaching_frames(solid)
        place = [*solid.resting(*WORKPLACE)[:3, 3].tolist(), 0.0, 0.0, 0.0]
        spec = {"name": solid.name, "size": list(solid.part.size), "object_pose": place}
        _require(rig.set("view_collector", **spec, symmetry=solid.symmetry, auto_capture=True))
        _require(rig.set("trainer", name=solid.name))
        for start in range(0, len(frames), IMAGE_QUEUE):
            shown = frames[start : start + IMAGE_QUEUE]
            self._play(shown, TEACHING_RATE)
            rig.await_status("view_collector", "views", str(start + len(shown)))
        _require(rig.set("view_collector", auto_capture=False))

    def train(self) -> None:
        """Train the solid that was shown last."""
        rig, before = self._rig, len(self._ready)
        _require(rig.call("/trainer/train"))

        def done() -> bool:
            if len(self._ready) == before:
                status = rig.next_status("trainer")
                _require((status["ok"], status["message"]))
            return len(self._ready) > before

        rig.wait("the model", done, COMPILING)

    def await_models(self) -> None:
        """Wait until the localizer has, by itself, picked up all that were trained."""
        rig = self._rig
        for file in (read_model_file(Path(message.data)) for message in self._ready):
            name = file.model.name
            rig.await_status("localizer", f"model/{name}", file.digest, COMPILING)
            topic = f"/localizer/objects/{safe_name(name)}/pose"
            self._poses[name] = rig.listen(PoseStamped, topic)
        self._pictures = rig.listen(sensor.Image, "/localizer/debug_image")
        rig.next_status("localizer")  # by when it has learned of these subscribers

    def look(self, frame: Frame) -> tuple[dict[str, Pose], Image]:
        """The pickable pose of each class in the frame, and the localizer's picture of it."""
        stamp_ns = self._time_ns + IMAGE_NS
        self._play([frame], 1.0)
        picture = self._rig.wait("the localizer's picture", lambda: _at(self._pictures, stamp_ns))
        self._rig.next_status("localizer")  # poses that were sent have arrived by then
        found = {name: _at(inbox, stamp_ns) for name, inbox in self._poses.items()}
        return {name: pose_of(m.pose) for name, m in found.items() if m}, decode_image(picture)

    def _play(self, frames: Sequence[Frame], rate: float) -> None:
        path = self._bags / f"tour_{self._time_ns}"
        write_bag(path, tour(frames, self._time_ns))
        self._time_ns += len(frames) * STOP_NS
        self._rig.play(path, rate)


def pose_of(message: Any) -> Pose:
    """The pose in a geometry_msgs/Pose."""
    p, q = message.position, message.orientation
    return from_quaternion((p.x, p.y, p.z), (q.x, q.y, q.z, q.w))


def _at(inbox: list[Any], stamp_ns: int) -> Any:
    return next((message for message in inbox if stamp_of(message) == stamp_ns), None)


def _require(reply: Reply) -> None:
    if not reply[0]:
        raise InputError(f"A node has refused: {reply[1]}", "See its log.")
