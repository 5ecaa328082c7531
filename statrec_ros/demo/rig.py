"""The real nodes as processes on this host alone, and a client to them."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from statrec_ros.errors import InputError
from statrec_ros.io.bags import open_bag
from statrec_ros.nodes.base import Reply
from statrec_ros.nodes.replay import Player
from statrec_ros.nodes.subscriptions import stay_on_loopback
from statrec_ros.nodes.transport import PROFILE_VARIABLES, prefer_image_profile
from statrec_ros.settings import NODE_SETTINGS, CameraSettings
from statrec_ros.simulation.cell import IMAGE_TOPIC, INFO_TOPIC
from statrec_ros.tasks import Progress, ignore_progress

T = TypeVar("T")

PATIENCE = 60.0  # s for a node to start or to reply, on a busy host
SPIN = 0.1  # s for which the rig waits for messages before it looks up
EXIT_GRACE = 5.0  # s between SIGINT and SIGKILL
LEVELS = ("OK", "WARN", "ERROR", "STALE")  # of a DiagnosticStatus
COUNTS = ("views", "images", "dropped/")  # how the diagnostics that account for images begin
# A robot's choice of transports and peers, which could lead beyond loopback.
NETWORK_VARIABLES = (
    "CYCLONEDDS_URI",
    "FASTDDS_BUILTIN_TRANSPORTS",
    "ROS_DISCOVERY_SERVER",
    "ROS_STATIC_PEERS",
    *PROFILE_VARIABLES,
)


class Rig:
    """Starts nodes on the rendered cell's topics, with their logs in a folder, and drives them."""

    def __init__(self, logs: Path) -> None:
        self.node = rclpy.create_node("rig")
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self._logs, self._player = logs, Player(self.node)
        self._statuses: dict[str, Any] = {}
        self._clients: dict[str, Any] = {}
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def start(self, name: str, wrapper: Sequence[str] = (), /, **parameters: Any) -> None:
        """Start one of the three nodes, named with its namespace, through a wrapper command."""
        namespace, _, module = name.rpartition("/")
        command = [*wrapper, sys.executable, "-m", f"statrec_ros.nodes.{module}", "--ros-args"]
        command += ["-r", f"__ns:=/{namespace}"]
        command += ["-r", f"image:={IMAGE_TOPIC}", "-r", f"camera_info:={INFO_TOPIC}"]
        for key, value in parameters.items():
            command += ["-p", f"{key}:={json.dumps(value, default=str, ensure_ascii=False)}"]
        with self.log_of(name).open("wb") as log:
            self.processes[name] = subprocess.Popen(command, stdout=log, stderr=log)

    def log_of(self, name: str) -> Path:
        """The file with a node's output."""
        return self._logs / f"{name.replace('/', '_')}.log"

    def stop(self) -> None:
        """End the nodes."""
        for process in self.processes.values():
            process.send_signal(signal.SIGINT)
        for process in self.processes.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(EXIT_GRACE)
            process.kill()
            process.wait()

    def play(self, path: Path, rate: float = 1.0, progress: Progress = ignore_progress) -> None:
        """Play a bag once every running node that takes images has subscribed."""
        nodes = [
            f"/{name}"
            for name, process in self.processes.items()
            if process.poll() is None and CameraSettings in NODE_SETTINGS[name.rpartition("/")[2]]
        ]
        with open_bag(path) as bag:
            self._player.advertise(bag, wait=True, nodes=nodes)
            self._player.play(bag, rate, progress)

    def stop_static_tf(self) -> None:
        """Stop the static transforms' publisher, as one does before starting a corrected one."""
        self._player.withdraw("/tf_static")

    def listen(self, kind: type, topic: str, qos: Any = 100) -> list[Any]:
        """A list that grows by the topic's messages. It returns once the topic is published."""
        inbox: list[Any] = []
        self.node.create_subscription(kind, topic, inbox.append, qos)
        self.wait(f"the topic {topic}", lambda: self.node.count_publishers(topic))
        return inbox

    def call(self, service: str) -> Reply:
        """Call a Trigger."""
        response = self._request(Trigger, service, Trigger.Request())
        return response.success, response.message

    def set(self, name: str, /, **values: Any) -> Reply:
        """Change a node's parameters, all or none."""
        parameters = [Parameter(key, value=v).to_parameter_msg() for key, v in values.items()]
        request = SetParametersAtomically.Request(parameters=parameters)
        service = f"/{name}/set_parameters_atomically"
        result = self._request(SetParametersAtomically, service, request).result
        return result.successful, result.reason

    def next_status(self, name: str) -> dict[str, Any]:
        """A node's next diagnostics: its values, `message` and `level`, and whether it is `ok`."""
        key, old = f"/{name}", self._statuses.get(f"/{name}")
        self.wait(f"the {name}'s diagnostics", lambda: self._statuses.get(key) is not old)
        status = self._statuses[key]
        values = {entry.key: entry.value for entry in status.values}
        level = LEVELS[ord(status.level)]
        return values | {"message": status.message, "level": level, "ok": level == "OK"}

    def await_status(self, name: str, key: str, text: str, seconds: float = PATIENCE) -> None:
        """Wait until that entry of a node's diagnostics holds the text."""
        what = f"'{text}' in the {name}'s {key}"

        def holds() -> bool:
            status = self.next_status(name)
            return key in status and text in status[key]

        self.wait(what, holds, seconds)

    def wait(self, what: str, probe: Callable[[], T | None], seconds: float = PATIENCE) -> T:
        """The first true value of `probe`."""
        deadline = time.monotonic() + seconds
        while not (value := probe()):
            failed = [name for name, process in self.processes.items() if process.poll()]
            if failed or time.monotonic() > deadline:
                states = [f"{name} has exited" for name in failed]
                states += map(_describe, self._statuses.copy().values())
                cause = f"Waited in vain for {what}. {' '.join(states)}".strip()
                raise InputError(cause, f"See the logs in {self._logs}.")
            time.sleep(0.02)
        return value

    def _request(self, kind: type, service: str, request: Any) -> Any:
        if service not in self._clients:
            self._clients[service] = self.node.create_client(kind, service)
        self.wait(f"the service {service}", self._clients[service].service_is_ready)
        return self.wait(
            f"a reply from {service}", self._clients[service].call_async(request).result
        )

    def _on_diagnostics(self, message: Any) -> None:
        self._statuses.update({status.name: status for status in message.status})


@contextmanager
def open_rig(logs: Path) -> Iterator[Rig]:
    """A rig in a ROS domain of its own, whose traffic stays on loopback."""
    _isolate()
    logs.mkdir(parents=True, exist_ok=True)
    os.environ["ROS_LOG_DIR"] = str(logs)
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    rig, done = Rig(logs), threading.Event()
    spinner = threading.Thread(target=_spin, args=(rig.node, done), daemon=True)
    spinner.start()
    try:
        yield rig
    finally:
        rig.stop()
        done.set()
        spinner.join(PATIENCE)
        rig.node.destroy_node()
        rclpy.shutdown()


def _describe(status: Any) -> str:
    """Return a node's message, and what has become of its images."""
    counts = [f"{v.key}: {v.value}" for v in status.values if v.key.startswith(COUNTS)]
    return f"{status.name} says: {status.message}" + (f" ({', '.join(counts)})" if counts else "")


def _spin(node: Node, done: threading.Event) -> None:
    """In short waits: `spin` would depend on another thread's wake-up, at the end and for news."""
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    while not done.is_set():
        executor.spin_once(SPIN)
    executor.shutdown()


def _isolate() -> None:
    domains = [str(n) for n in range(30, 100) if str(n) != os.environ.get("ROS_DOMAIN_ID")]
    os.environ["ROS_DOMAIN_ID"] = domains[os.getpid() % len(domains)]
    stay_on_loopback()
    for name in NETWORK_VARIABLES:
        os.environ.pop(name, None)
    prefer_image_profile()
