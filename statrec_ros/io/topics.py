"""The usual names of a camera's topics. Launch files use it, so it imports no library."""

import re


def camera_info_topic(image_topic: str) -> str:
    """Return the image topic's sibling, on which drivers publish CameraInfo."""
    return re.sub(r"[^/]*$", "camera_info", image_topic.removesuffix("/compressed"), count=1)
