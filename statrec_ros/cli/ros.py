"""The check that comes before a command imports `nodes`."""

from importlib.util import find_spec

from statrec_ros.errors import InputError


def require_ros() -> None:
    """Fail with a remedy unless rclpy and the message packages can be imported."""
    if not find_spec("rclpy"):
        raise InputError(
            "This command needs ROS 2", "Source your ROS 2 install, or run 'make setup' for one."
        )
    if missing := [name for name in ("tf2_msgs", "vision_msgs") if not find_spec(name)]:
        raise InputError(
            f"ROS 2 lacks {' and '.join(missing)}",
            "Install by rosdep, or in a virtual environment by 'python -m statrec_ros.interfaces'.",
        )
