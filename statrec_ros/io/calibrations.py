"""Calibration files, as ROS's camera_calibration and OpenCV write them."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import yaml

from statrec_ros.errors import InputError
from statrec_ros.io.messages import Calibration, calibration_of

_OPENCV_DIRECTIVE = b"%YAML:1.0"  # not valid YAML
_WHOLE_IMAGE = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0)


def read_calibration(path: Path, rectified: bool) -> Calibration:
    """The half of the file that applies. Poses are in the camera's own frame, even in a pair."""
    try:
        # This loader leaves every value as text, and passes over OpenCV's tags.
        content = path.read_bytes().replace(_OPENCV_DIRECTIVE, b"")
        return calibration_of(_camera_info(yaml.load(content, yaml.BaseLoader)), rectified)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}", "Check the path.") from error
    except (yaml.YAMLError, LookupError, TypeError, ValueError) as error:
        fault = (
            f"it has no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        )
        raise InputError(
            f"{path} is not a calibration: {fault}",
            "Give the YAML file that camera_calibration or OpenCV wrote.",
        ) from error


def _camera_info(entries: Any) -> SimpleNamespace:
    if not isinstance(entries, dict):
        raise ValueError("it has no named entries")

    def matrix(name: str, default: Any = None) -> Any:
        if name not in entries and default is not None:
            return default
        entry = entries[name]
        return np.array(entry["data"] if isinstance(entry, dict) else entry, float).ravel()

    k = matrix("camera_matrix").reshape(3, 3)
    return SimpleNamespace(
        width=int(entries["image_width"]),
        height=int(entries["image_height"]),
        distortion_model=entries.get("distortion_model", ""),
        d=matrix("distortion_coefficients"),
        k=k,
        r=matrix("rectification_matrix", np.eye(3)),
        p=matrix("projection_matrix", np.c_[k, np.zeros(3)]),
        binning_x=1,
        binning_y=1,
        roi=_WHOLE_IMAGE,
    )
