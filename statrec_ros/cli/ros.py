"""The check that comes before a command imports `nodes`."""

import subprocess
import sys
from importlib import import_module, invalidate_caches
from importlib.util import find_spec

from statrec_ros.errors import InputError


def require_ros() -> None:
    """Fail with a remedy unless ROS can be imported. Its wheels get the messages that they lack."""
    if not find_spec("rclpy"):
        raise InputError(
            "This command needs ROS 2",
            "Source your ROS 2 install, or run \"pip install '.[ros]'\" in statrec_ros's folder.",
        )
    try:
        import_module("rclpy.node")
    except ImportError as error:
        raise InputError(
            f"{sys.executable} cannot load ROS 2: {str(error).splitlines()[0]}",
            "Use the Python that ROS was built for, in a venv with --system-site-packages.",
        ) from error
    if not all(find_spec(name) for name in ("tf2_msgs", "vision_msgs")):
        _generate_messages()


def _generate_messages() -> None:
    command = [sys.executable, "-m", "statrec_ros.interfaces"]
    result = subprocess.run(command, stderr=subprocess.PIPE, text=True)
    if result.returncode:
        raise InputError("Message packages are missing", result.stderr.strip())
    invalidate_caches()
