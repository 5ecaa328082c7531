"""Every setting, declared once for the node parameters, the flags and the reference."""

import re
from dataclasses import dataclass

from statrec_ros.errors import InputError
from statrec_ros.settings_base import Settings, setting

MODELS_DIR = "~/.ros/statrec/models"
BACKGROUNDS_DIR = "~/.ros/statrec/backgrounds"
VIEWS_DIR = "~/.ros/statrec/views"


@dataclass(frozen=True)
class LocalizerSettings(Settings):
    """What `Localizer` searches for, and what it calls pickable."""

    method: str = setting(
        "auto", "Which density finds the parts.", choices=("auto", "points", "appearance")
    )
    distance_range: tuple[float, float] = setting(
        (0.0, 0.0),
        "Nearest and farthest distance of a part from the camera, in meters. Zeros mean 0.7 times "
        "the nearest taught view and 1.5 times the farthest.",
        bounds=(0.0, 100.0),
    )
    scale_range: tuple[float, float] = setting(
        (0.0, 0.0),
        "Smallest and largest size of a flat or turntable part, as multiples of its taught size. "
        "Zeros mean 0.67 and 1.43, or the range of the taught boxes.",
        bounds=(0.0, 20.0),
    )
    tracking: bool = setting(True, "Start from the previous frame's poses, and keep instance ids.")
    class_priors: tuple[str, ...] = setting(
        (), "How common the classes are, as NAME=WEIGHT. A class that is not listed has weight 1."
    )
    min_score: float = setting(0.99, "Least score of a pickable detection.", bounds=(0.0, 1.0))
    max_position_sigma: float = setting(
        0.005, "Largest standard deviation of a pickable position, in meters.", bounds=(0.0, 1.0)
    )
    max_relative_sigma: float = setting(
        0.03,
        "The same for a posed part without the robot's errors, in diagonals of its box.",
        bounds=(0.0, 1.0),
    )
    max_angle_sigma: float = setting(
        0.05, "Largest standard deviation of a pickable orientation, in radians.", bounds=(0.0, 4.0)
    )
    min_visible: float = setting(
        0.7, "Least visible fraction of a pickable part's silhouette.", bounds=(0.0, 1.0)
    )
    grasp_clearance: float = setting(
        0.002, "Room on each side of the gripper at a free grasp, in meters.", bounds=(0.0, 0.1)
    )
    stamp_uncertainty: float = setting(
        0.05,
        "Seconds by which an image's stamp may be off. Times the camera's speed, it enters the "
        "covariance, so poses are not pickable while the arm moves fast.",
        bounds=(0.0, 5.0),
    )
    readout_time: float = setting(
        0.03,
        "Seconds from a rolling shutter's first row to its last; 0 for a global shutter. Times the "
        "camera's speed, it enters the covariance, mostly of distance and tilt.",
        bounds=(0.0, 1.0),
    )
    fusion: bool = setting(
        True,
        "While tracking in a target frame, fit a resting part's pose to all views of it.",
    )
    hand_eye_uncertainty: tuple[float, float] = setting(
        (0.0003, 0.0005),
        "Standard deviations of the hand-eye transform along and about each axis, in meters and "
        "radians. They enter covariances in a target frame, and fusion never averages them away.",
        bounds=(0.0, 0.1),
    )
    depth: str = setting(
        "refine",
        "What depth is used for, where there is any: nothing; finding, verifying and refining "
        "poses together with the image; or all that without the image.",
        choices=("off", "refine", "only"),
    )
    depth_uncertainty: float = setting(
        0.0005,
        "Standard deviation of the depth's scale, such as 0.01 for 1%. A larger bias, of up to "
        "3.5%, is corrected once parts at several places have shown it.",
        bounds=(0.0, 0.1),
    )
    plane_uncertainty: float = setting(
        0.0002,
        "Standard deviation of the table's height in plane_frame, in meters.",
        bounds=(0.0, 0.1),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        near, far = self.distance_range
        if (near or far) and not 0 < near < far:
            raise InputError(
                f"distance_range runs from {near} to {far}",
                "Give the nearest distance first and both above zero, in meters.",
            )
        least, most = self.scale_range
        if (least or most) and not 0 < least <= most:
            raise InputError(
                f"scale_range runs from {least} to {most}",
                "Give the smallest scale first and both above zero.",
            )
        _ = self.priors

    @property
    def priors(self) -> dict[str, float]:
        """`class_priors` by name."""
        weights = {}
        for entry in filter(None, self.class_priors):
            name, _, number = entry.rpartition("=")
            try:
                weight = float(number)
            except ValueError:
                weight = 0.0
            if not (name.strip() and 0 < weight < float("inf")):
                raise InputError(
                    f"class_priors has {entry!r}", "Write NAME=WEIGHT, with a weight above zero."
                )
            weights[name.strip()] = weight
        return weights


@dataclass(frozen=True)
class CameraSettings(Settings):
    """How an image is paired with its calibration and the camera's pose."""

    rectified: str = setting(
        "auto",
        "Whether the images are rectified, which decides the half of CameraInfo that applies. "
        "auto begins with whether the topic's name has 'rect', which the images may overrule.",
        choices=("auto", "true", "false"),
    )
    stereo_frame: str = setting(
        "auto",
        "For a stereo pair's second camera, whose frame its images name: the first camera's, so "
        "that the baseline in CameraInfo applies, or its own. auto asks unless TF tells.",
        choices=("auto", "first", "own"),
    )
    off_center: bool = setting(
        False,
        "Accept a principal point that lies in the middle of an image of another size, as that of "
        "a stale calibration does.",
    )
    max_mount_length: float = setting(
        2.0,
        "Meters from a moving link to its camera, beyond which the mount counts as given in the "
        "wrong unit.",
        bounds=(0.0, 1e7),
    )
    time_offset: float = setting(
        0.0, "Seconds added to an image's stamp before TF is looked up.", bounds=(-5.0, 5.0)
    )
    tf_timeout: float = setting(
        1.0, "Seconds for which an image waits for its TF and CameraInfo.", bounds=(0.0, 5.0)
    )
    plane_frame: str = setting(
        "", "The TF frame of the table that parts rest on, with z up from its surface."
    )
    board: str = setting(
        "",
        "The YAML file of a marker board in the camera's sight. It stands for plane_frame, and for "
        "TF while a part on it is taught.",
    )
    hand_eye_frame: str = setting(
        "",
        "The child frame of the hand-eye transform, for which training prints a correction. Empty "
        "means the longest static transform between the arm and the camera.",
    )

    @property
    def knows_plane(self) -> bool:
        """Whether TF or a board is to give the table."""
        return bool(self.plane_frame or self.board)


@dataclass(frozen=True)
class PartSettings(Settings):
    """The part that is taught, and where it stands meanwhile."""

    size: tuple[float, float, float] = setting(
        (0.0, 0.0, 0.0), "A box around the part, in meters. Zeros mean that training finds it."
    )
    center: tuple[float, float, float] = setting(
        (0.0, 0.0, 0.0), "The box's center in the object frame, in meters."
    )
    symmetry: str = setting("1", "The number of equal-looking turns about z, or 'continuous'.")
    object_frame: str = setting("", "The part's TF frame, with z up from the table.")
    object_pose: tuple[float, ...] = setting(
        (),
        "x, y, z, roll, pitch and yaw of the part in fixed_frame, for cells without such a frame. "
        "With neither, training finds the part where the views converge.",
    )
    fixed_frame: str = setting("base_link", "The TF frame of the table and of object_pose.")
    side: int = setting(
        1,
        "1 begins a part's views. 2, 3 and so on add to them, after it was moved or turned over.",
        bounds=(1, 20),
    )


@dataclass(frozen=True)
class SelectionSettings(Settings):
    """Which images become views."""

    min_view_angle: float = setting(
        0.05, "Least angle between two views' directions, in radians.", bounds=(0.0, 3.2)
    )
    settle_time: float = setting(
        0.1, "Seconds before an image for which the arm must have been still.", bounds=(0.0, 5.0)
    )
    max_speed: float = setting(
        0.01,
        "Largest speed of the box's corners in the camera's frame that counts as still, in m/s.",
        bounds=(0.0, 10.0),
    )
    max_blur: float = setting(
        3.0,
        "Largest standard deviation of the blur, in pixels of the box shrunk to 200 across.",
        bounds=(0.0, 100.0),
    )
    resume: bool = setting(False, "Add to the part's earlier views instead of setting them aside.")


@dataclass(frozen=True)
class GuidanceSettings(Settings):
    """The views that teaching asks for."""

    view_count: int = setting(50, "How many directions to plan.", bounds=(12, 2000))
    view_distance: float = setting(
        0.0,
        "Meters from the box's center to the planned cameras. 0 means as far as the views so far, "
        "or as suits the box.",
        bounds=(0.0, 10.0),
    )
    min_elevation: float = setting(
        0.35, "Lowest planned direction above the table, in radians.", bounds=(-1.57, 1.5)
    )


@dataclass(frozen=True)
class TeachingNodeSettings(Settings):
    """Which views the teaching nodes work on."""

    name: str = setting("part", "The part's class name.")
    views_dir: str = setting(VIEWS_DIR, "The folder that holds a views folder for each name.")


@dataclass(frozen=True)
class CollectorNodeSettings(TeachingNodeSettings):
    """What only the `view_collector` node needs."""

    auto_capture: bool = setting(True, "Keep every good view, without a call to ~/capture.")


@dataclass(frozen=True)
class TrainerNodeSettings(TeachingNodeSettings):
    """What only the `trainer` node needs."""

    models_dir: str = setting(MODELS_DIR, "The folder that models are written to.")
    once: bool = setting(False, "Train at start-up, then exit.")


@dataclass(frozen=True)
class LocalizerNodeSettings(Settings):
    """What only the `localizer` node needs."""

    models_dir: str = setting(MODELS_DIR, "The folder that is watched for models.")
    target_frame: str = setting("", "The TF frame of the poses. Empty means the camera's.")
    threads: int = setting(0, "Threads that search. 0 means one a core, up to 4.", bounds=(0, 64))
    publish_tf: bool = setting(False, "Publish a TF frame for each pickable instance.")
    snapshots_dir: str = setting("~/.ros/statrec/snapshots", "The folder that ~/snapshot fills.")


@dataclass(frozen=True)
class ServingSettings(Settings):
    """What the `localizer` node searches with."""

    classes: tuple[str, ...] = setting((), "The classes to load from models_dir. Empty means all.")
    background: str = setting(
        "", "The file of a fixed camera's static background, which ~/learn_background writes."
    )
    region: str = setting("", "The YAML file of a region of interest, which may be a bin.")
    max_age: float = setting(
        0.0,
        "Seconds after its stamp at which a frame is too old to search. 0 means never.",
        bounds=(0.0, 3600.0),
    )


NODE_SETTINGS: dict[str, dict[type[Settings], bool]] = {
    "view_collector": {
        CollectorNodeSettings: True,
        PartSettings: True,
        SelectionSettings: False,
        GuidanceSettings: True,
        CameraSettings: False,
    },
    "trainer": {TrainerNodeSettings: True},
    "localizer": {
        LocalizerNodeSettings: False,
        ServingSettings: True,
        LocalizerSettings: True,
        CameraSettings: False,
    },
}
"""Each node's groups, and whether they can be changed while it runs."""


def camera_info_topic(image_topic: str) -> str:
    """Return the image topic's sibling, on which drivers publish CameraInfo."""
    return re.sub(r"[^/]*$", "camera_info", image_topic.removesuffix("/compressed"), count=1)
