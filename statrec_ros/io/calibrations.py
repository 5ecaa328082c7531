"""Calibration files, as ROS's camera_calibration and OpenCV write them."""

import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import yaml

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Calibration
from statrec_ros.io.camera_info import calibration_of

MAX_SKEW_ERROR = 0.5  # px by which leaving out the skew may move the image's top and bottom rows

_OPENCV_DIRECTIVE = b"%YAML:1.0"  # not valid YAML
_WHOLE_IMAGE = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0)
_STANDARD, _FISHEYE = "plumb_bob", "equidistant"
_COEFFICIENT_COUNTS = {_STANDARD: (2, 4, 5, 8, 12, 14), _FISHEYE: (1, 2, 3, 4)}
# How OpenCV's samples, Kalibr, COLMAP, CamOdoCal and ORB-SLAM name a lens, without punctuation.
_MODEL_KEY = re.compile(r"(distortion|camera|lens|projection)?(model|type|modeltype)|lens")
_FLAG_KEY = re.compile(r"(is|use|calibrateuse)?fisheye(model|lens)?")
_MODEL_NAMES = {
    _STANDARD: r"plumbbob|rationalpolynomial|radtan|radialtangential|brown(conrady)?|(full)?opencv",
    _FISHEYE: r"(pinhole)?equi(distant)?|(opencv)?fisheye|kannalabrandt8?|kb4",
    "": r"pinhole|perspective|standard|none|mono(cular)?|stereo|",
}
_OTHER_MODELS = r"omni.*|mei|e?ucm|ds|doublesphere|fov|scaramuzza|ocam.*|.*fisheye.*"


def read_calibration(path: Path, rectified: bool, off_center: bool = False) -> Calibration:
    """The half of the file that applies. Poses are in the camera's own frame, even in a pair."""
    try:
        content = path.read_bytes().replace(_OPENCV_DIRECTIVE, b"")
        info = _camera_info(yaml.load(content, _Loader), rectified)
        return calibration_of(info, rectified, off_center=off_center)
    except InputError as error:
        raise InputError(f"{path}: {error.cause}", error.remedy) from error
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


class _Loader(yaml.BaseLoader):
    """Leaves values as text, passes over OpenCV's tags, and takes keys in any case, but once."""

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        entries: dict[Any, Any] = {}
        for key, value in self.construct_pairs(node, deep=True):
            if entries.setdefault(str(key).lower(), value) != value:
                raise InputError(f"'{key}' is given twice, with different values", "Remove one.")
        return entries


def _camera_info(entries: Any, rectified: bool) -> SimpleNamespace:
    if not isinstance(entries, dict):
        raise ValueError("it has no named entries")
    k = _intrinsics(entries, "camera_matrix", 3)
    width, height = int(entries["image_width"]), int(entries["image_height"])
    d, p = _numbers(entries, "distortion_coefficients"), np.c_[k, np.zeros(3)]
    r: Floats = np.eye(3)
    if "rectification_matrix" in entries:
        r = _matrix(entries, "rectification_matrix", 3)
    if rectified and "projection_matrix" in entries:
        p = _intrinsics(entries, "projection_matrix", 4)
    model = _lens_model(entries)
    if not rectified:
        _require_coefficients(d, model)
    _require_no_skew(p if rectified else k, height)
    lens = {"distortion_model": model, "d": d, "k": k, "r": r, "p": p}
    return SimpleNamespace(
        width=width, height=height, binning_x=1, binning_y=1, roi=_WHOLE_IMAGE, **lens
    )


def _numbers(entries: dict[str, Any], name: str) -> Floats:
    entry = entries[name] if isinstance(entries[name], dict) else {"data": entries[name]}
    numbers = np.array(entry["data"], float).ravel()
    if {"rows", "cols"} <= entry.keys() and len(numbers) > int(entry["rows"]) * int(entry["cols"]):
        raise _miscounted(name, numbers, f"{entry['rows']} x {entry['cols']}")
    return numbers


def _matrix(entries: dict[str, Any], name: str, columns: int) -> Floats:
    if len(numbers := _numbers(entries, name)) != 3 * columns:
        raise _miscounted(name, numbers, f"3 x {columns}")
    return numbers.reshape(3, columns)


def _miscounted(name: str, numbers: Floats, shape: str) -> InputError:
    return InputError(
        f"{name} has {len(numbers)} numbers, not {shape}",
        "Check them, and write decimals with a point.",
    )


def _intrinsics(entries: dict[str, Any], name: str, columns: int) -> Floats:
    """Return K or P. A transposed one may count pixels from 0 or from 1, so it is not mended."""
    matrix = _matrix(entries, name, columns)
    transposed = matrix.reshape(columns, 3).T
    if matrix[2, :2].any() and not transposed[2, :2].any():
        raise InputError(
            f"{name} is transposed, with the principal point in its last row",
            "Write it by rows: fx, 0, cx first. From MATLAB's cx and cy, subtract 1.",
        )
    return matrix


def _require_no_skew(matrix: Floats, height: int) -> None:
    if abs(skew := matrix[0, 1]) * height / 2 > MAX_SKEW_ERROR * matrix[1, 1] > 0:
        raise InputError(
            f"The camera has a skew of {skew:g}, which ROS and OpenCV do not model",
            "Calibrate it without skew.",
        )


def _lens_model(entries: dict[str, Any]) -> str:
    """Return ROS's name for the lens model that all the file's entries agree on."""
    claims = {
        f"{key}: {value}": model
        for key, value in entries.items()
        if isinstance(value, str) and (model := _claimed_model(key, value))
    }
    if len(set(claims.values())) > 1:
        raise InputError(
            f"The lens model is contradictory ({'; '.join(claims)})",
            "Keep the entry that the calibration was made with.",
        )
    return next(iter(claims.values()), _STANDARD)


def _claimed_model(key: str, value: str) -> str:
    key, word = (re.sub("[^a-z0-9]", "", text.lower()) for text in (key, value))
    if _FLAG_KEY.fullmatch(key):
        return _STANDARD if re.fullmatch("0*|false|no|off", word) else _FISHEYE
    if not _MODEL_KEY.fullmatch(key):
        return ""
    # Other keys than distortion_model may as well hold the name of a product.
    unknown = value if key == "distortionmodel" or re.fullmatch(_OTHER_MODELS, word) else ""
    return next((m for m, names in _MODEL_NAMES.items() if re.fullmatch(names, word)), unknown)


def _require_coefficients(d: Floats, model: str) -> None:
    """Refuse a number of coefficients that the model has not, unless the last ones are zeros."""
    counts = _COEFFICIENT_COUNTS.get(model, (len(d),))
    if d[max((count for count in counts if count <= len(d)), default=1) :].any():
        raise InputError(
            f"There are {len(d)} distortion coefficients, which does not fit the model {model}",
            "Give k1, k2, k3, k4 of a fisheye lens."
            if model == _FISHEYE
            else "Give them in OpenCV's order: k1, k2, p1, p2, then k3, then k4, k5, k6.",
        )
