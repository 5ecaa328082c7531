"""A camera from a CameraInfo message, or from a calibration file of ROS or OpenCV."""

import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import yaml

from statrec_ros.arrays import Floats
from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Calibration, Camera
from statrec_ros.geometry.poses import Pose, rigid
from statrec_ros.io.files import OutputKind, first_line_of

# Of the image's sides, along both axes and along one. Real lenses reach 0.04 and 0.08.
MAX_CENTER_OFFSETS = (0.09, 0.15)
SIZE_TOLERANCE = 0.04  # within which twice the principal point is some image's size
COMMON_SIZES = (
    *((320, 240), (424, 240), (640, 360), (640, 400), (640, 480), (752, 480), (848, 480)),
    *((800, 600), (1024, 768), (1280, 720), (1280, 800), (1280, 960), (1280, 1024), (1440, 1080)),
    *((1600, 1200), (1920, 1080), (1920, 1200), (2048, 1536), (2448, 2048), (3840, 2160)),
)
_IS_FISHEYE = {"plumb_bob": False, "rational_polynomial": False, "": False}

MAX_SKEW_ERROR = 0.5  # px by which leaving out the skew may move the image's top and bottom rows

_MARK = b"# Calibrated by statrec, from pictures of a marker board.\n"
CALIBRATION = OutputKind("a calibration that statrec wrote", lambda p: first_line_of(p) == _MARK)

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
_IS_FISHEYE |= {"equidistant": True, "fisheye": True}
_IDEAL_LENSES = ("pinhole", "none", "radtan", "brown_conrady")  # the same, while d is zero


def image_size_of(info: Any) -> tuple[int, int]:
    """Return the width and height of the images, after the region of interest and binning."""
    width, height = info.roi.width or info.width, info.roi.height or info.height
    return width // (info.binning_x or 1), height // (info.binning_y or 1)


def baseline_of(info: Any) -> Floats:
    """Return the camera's position (3,) in the rectified frame of a stereo pair's first camera."""
    p = np.reshape(info.p, (3, 4))
    if not (p[0, 0] > 0 and p[1, 1] > 0):
        return np.zeros(3)
    return -np.array([p[0, 3] / p[0, 0], p[1, 3] / p[1, 1], 0.0])


def calibration_of(
    info: Any, rectified: bool, baseline: bool = False, off_center: bool = False
) -> Calibration:
    """Return the half of a CameraInfo that applies, after its region of interest and its binning.

    With `baseline`, the optical frame is that of a stereo pair's first camera. With `off_center`,
    the principal point may lie anywhere.
    """
    rectified = rectified and not _is_copied(info)
    name, matrix = ("p", np.reshape(info.p, (3, 4))) if rectified else ("k", _k_of(info))
    if rectified and not matrix.any() and _k_of(info).any():
        raise InputError(
            "The images are taken as rectified, but CameraInfo's p is zero",
            "Use the raw images, set rectified to false if these are, or calibrate again.",
        )
    _require_upper_triangular(name, matrix)
    roi, bin_x, bin_y = info.roi, info.binning_x or 1, info.binning_y or 1
    camera = Camera(
        *image_size_of(info),
        fx=float(matrix[0, 0]) / bin_x,
        fy=float(matrix[1, 1]) / bin_y,
        cx=float(matrix[0, 2] - roi.x_offset + 0.5) / bin_x - 0.5,
        cy=float(matrix[1, 2] - roi.y_offset + 0.5) / bin_y - 0.5,
        distortion=() if rectified else tuple(map(float, info.d)),
        fisheye=not rectified and _is_fisheye(info),
    )
    if not off_center and (size := _other_size_of(matrix, info)):
        raise InputError(
            f"The calibration's principal point ({matrix[0, 2]:.0f}, {matrix[1, 2]:.0f}) is the "
            f"middle of an image of about {size[0]}x{size[1]} pixels, not of "
            f"{info.width}x{info.height}, so its {name} is from before a resize or a crop",
            "Calibrate at this size, or state the crop in CameraInfo's roi. If the principal point "
            "does lie there, set off_center (--off-center).",
        )
    return Calibration(camera, _optical_from_camera(info, rectified, baseline))


def _k_of(info: Any) -> Floats:
    return np.reshape(info.k, (3, 3))


def _r_of(info: Any) -> Floats:
    return np.reshape(info.r, (3, 3)) if np.any(info.r) else np.eye(3)


def _is_copied(info: Any) -> bool:
    """Whether there is nothing to rectify. image_proc then copies the image, whatever p says."""
    plain = not (
        np.any(info.d) or _IS_FISHEYE.get(info.distortion_model) or baseline_of(info).any()
    )
    k = _k_of(info)
    fit = bool(k.any()) and not _other_size_of(k, info)
    return plain and fit and np.allclose(_r_of(info), np.eye(3))


def _is_fisheye(info: Any) -> bool:
    if info.distortion_model.lower() in _IDEAL_LENSES and not np.any(info.d):
        return False
    if info.distortion_model not in _IS_FISHEYE:
        raise InputError(
            f"The lens model is '{info.distortion_model}'",
            "Calibrate with plumb_bob, rational_polynomial or equidistant, or rectify the images.",
        )
    return _IS_FISHEYE[info.distortion_model]


def _require_upper_triangular(name: str, matrix: Floats) -> None:
    if np.tril(matrix, -1).any():
        raise InputError(
            f"The calibration's {name} has numbers below its diagonal, as a transposed one has",
            "Write it by rows: fx, 0, cx, then 0, fy, cy, then 0, 0, 1.",
        )


def _other_size_of(matrix: Floats, info: Any) -> tuple[int, int] | None:
    """The size of another image whose middle the principal point is, if it is far from this one's.

    That is one of a common size, or of this image's shape. Other principal points are those of
    crops that the calibration allows for.
    """
    implied, size = 2 * matrix[:2, 2] + 1, np.array([info.width, info.height])
    if not size.all() or (np.sort(np.abs(implied / size - 1)) / 2 < MAX_CENTER_OFFSETS).all():
        return None
    sizes = np.array([*COMMON_SIZES, size * np.mean(implied / size)])
    misfits = np.abs(implied / sizes - 1).max(axis=1)
    width, height = sizes[np.argmax(misfits < SIZE_TOLERANCE)].round().astype(int).tolist()
    return (width, height) if misfits.min() < SIZE_TOLERANCE else None


def _optical_from_camera(info: Any, rectified: bool, baseline: bool) -> Pose | None:
    r, shift = _r_of(info), baseline_of(info) * baseline
    if not shift.any() and (not rectified or np.array_equal(r, np.eye(3))):
        return None
    if not np.allclose(r @ r.T, np.eye(3), atol=1e-3):
        raise InputError("CameraInfo's r is no rotation", "Calibrate the camera again.")
    return rigid(r.T if rectified else np.eye(3), r.T @ shift)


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


def calibration_text(camera: Camera) -> bytes:
    """Return the file of a camera with a standard lens, as ROS's camera_calibration writes it."""
    matrices = {
        "camera_matrix": camera.matrix,
        "distortion_coefficients": np.array([camera.distortion]),
        "rectification_matrix": np.eye(3),
        "projection_matrix": np.c_[camera.matrix, np.zeros(3)],
    }
    entries = {
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_name": "camera",
        "distortion_model": _STANDARD,
    }
    entries |= {
        name: {"rows": len(values), "cols": values.shape[1], "data": values.ravel().tolist()}
        for name, values in matrices.items()
    }
    return _MARK + yaml.dump(entries, default_flow_style=None, sort_keys=False).encode()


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
