"""What the stored files call each value, whatever the classes call it, and the migrations.

`docs/reference.md` describes the formats. A key is never renamed or dropped within a version. One
that is added needs a default, so that earlier files stay readable.
"""

from collections.abc import Callable
from typing import Any

from statrec_ros.appearance.model import AppearanceModel, Basis, NodeGrid, Options
from statrec_ros.appearance.observation import ArbitraryBackground, StaticBackground
from statrec_ros.appearance.surface_colors import SurfaceColors
from statrec_ros.geometry.camera import AlternateCalibration, Camera
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.mesh import Mesh
from statrec_ros.geometry.part import Part, PartSpec
from statrec_ros.geometry.region import Region
from statrec_ros.geometry.transform_link import Mount
from statrec_ros.model import FoundPlacement, Model, RangeModel, SupportPlane, nominal_box
from statrec_ros.model.hand_eye import HandEye
from statrec_ros.model.verdict import Confusion, Example, Outcome, Trial, Verdict
from statrec_ros.point_mixture.states import States
from statrec_ros.settings import LocalizerSettings
from statrec_ros.training.training_set import CaptureSpec

Plain = dict[str, Any]
Read = Callable[[type, Plain], Any]  # a record of that class, from its branch of the file's tree


def _keys(text: str) -> dict[str, str]:
    """Each stored key's attribute, from words that are `key`, or `key=attribute` if they differ."""
    return {word.partition("=")[0]: word.rpartition("=")[2] for word in text.split()}


RECORDS: dict[type, dict[str, str]] = {
    # The model file.
    Model: _keys(
        "part pose_space view_count appearance octaves palette hull appearance_box repeatability "
        "distances set_aside symmetry_found support_plane ranges found_placement hand_eye verdict "
        "near_symmetries reflections mesh "
        "surface_colors asymmetry reference resolution crisp"
    ),
    Part: _keys("name size center symmetry origin axis flip"),
    States: _keys("means covariances tangents weights directions resolution history"),
    AppearanceModel: _keys(
        "grids basis background options freedom reference radius scale_range upright "
        "typical_log_ratio column_weight"
    ),
    NodeGrid: _keys("spacing corner mean log_shared log_private support"),
    Basis: _keys("directions width mixing"),
    ArbitraryBackground: _keys("mean variance"),
    Options: _keys("multiscale dependent mixture expectation individuals spacing"),
    SurfaceColors: _keys("points normals chromas sigmas"),
    Mesh: _keys("vertices triangles"),
    SupportPlane: _keys("height up measured"),
    RangeModel: _keys("states scale"),
    FoundPlacement: _keys("frame place found_box found_frame"),
    HandEye: _keys(
        "correction covariance significant undetermined noise mount earlier_wrong given "
        "true_from_given unexplained"
    ),
    Verdict: _keys("trials examples compared_with confusions not_held_out asymmetry elsewhere"),
    Trial: _keys("view direction outcome"),
    Outcome: _keys("near safe pickable miss chi2 sigma"),
    Example: _keys("trial jpeg camera camera_from_object"),
    Confusion: _keys("shown taken_for views alone doubtful mistaken"),
    # The background file.
    StaticBackground: _keys("mean sigma"),
    # The views folder.
    CaptureSpec: _keys("part frame pose rectified side"),
    PartSpec: _keys("name size center symmetry"),
    View: _keys(
        "image camera camera_from_object name camera_from_plane depth mount "
        "other_half=alternate_calibration"
    ),
    Camera: _keys("width height fx fy cx cy distortion fisheye"),
    Mount: _keys("parent child parent_from_child holder_from_camera inverted"),
    AlternateCalibration: _keys("rectified camera camera_from_other"),
    # The snapshot. Its settings are stored under the parameters' names.
    Frame: _keys(
        "image camera name stamp_ns frame_id target_from_camera camera_twist camera_from_plane "
        "depth depth_fault other_half=alternate_calibration region"
    ),
    Region: _keys("pose size walls frame"),
    LocalizerSettings: _keys(" ".join(LocalizerSettings.__dataclass_fields__)),
}

FORMATS: dict[type, tuple[str, int]] = {
    Model: ("Model", 2),
    StaticBackground: ("StaticBackground", 1),
}
"""The kind and the version that an archive is written with."""

_MAX_ASYMMETRY_1 = 0.085  # box diagonals, from which a verdict of version 1 failed


def _posed_from_version_1(old: Plain, _: Read) -> Plain:
    new = {**old, "pose_space": "se3"}
    points, appearance = new.pop("points"), new.pop("appearance")
    new |= {"support_plane": new.pop("footing"), "found_placement": new.pop("site", None)}
    if verdict := new.get("verdict"):
        new["verdict"] = {**verdict, "asymmetry": verdict["asymmetry"] / _MAX_ASYMMETRY_1}
    return new | points | {"appearance": appearance["model"], "appearance_box": appearance["part"]}


def _image_from_version_1(old: Plain, read: Read) -> Plain:
    new = {**old, "pose_space": "image"}
    name, mixture = new.pop("name"), {**(new.pop("mixture", None) or {})}
    if not mixture:
        box = nominal_box(name, read(AppearanceModel, old["appearance"]))
        return new | {"part": {"name": name, "size": [*box.size], "center": [*box.center]}}
    points, space = mixture.pop("points"), "plane" if mixture.pop("metric") else "image"
    return new | mixture | points | {"pose_space": space}


MIGRATIONS: dict[tuple[str, int], tuple[tuple[str, int], Callable[[Plain, Read], Plain]]] = {
    ("ObjectModel", 1): (("Model", 2), _posed_from_version_1),
    ("ImageModel", 1): (("Model", 2), _image_from_version_1),
}
"""For each earlier kind and version, the next one, and the function that converts its tree."""
