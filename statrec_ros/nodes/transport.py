"""The middleware's set-up, through the environment. It imports no ROS, so it can come first."""

import os
from pathlib import Path

PROFILE = Path(__file__).with_name("fastdds_images.xml")
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")


def prefer_image_profile() -> None:
    """Use `PROFILE` in this process and its children, unless the user has set up transports."""
    if not any(name in os.environ for name in (*PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")):
        # Later distributions warn of the old name. The wheels do not say which they are.
        renamed = os.environ.get("ROS_DISTRO", "") >= "kilted"
        names = PROFILE_VARIABLES[1:] if renamed else PROFILE_VARIABLES
        os.environ.update(dict.fromkeys(names, str(PROFILE)))


def use_default_middleware() -> None:
    """Take Fast DDS, which needs no router. rclpy makes the choice when it is imported."""
    os.environ.pop("RMW_IMPLEMENTATION", None)
