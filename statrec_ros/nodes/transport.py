"""The Fast DDS profile for processes that send images."""

import os
from pathlib import Path

PROFILE = Path(__file__).with_name("fastdds_images.xml")
PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")


def prefer_image_profile() -> None:
    """Use it in this process and its children, unless the user has set up transports."""
    if not any(name in os.environ for name in (*PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")):
        os.environ.update(dict.fromkeys(PROFILE_VARIABLES, str(PROFILE)))
