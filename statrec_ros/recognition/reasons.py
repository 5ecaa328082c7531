"""Why a detection is not pickable, as the short codes that results carry."""

from enum import Enum


class Reason(str, Enum):
    """The cause that keeps a detection from being pickable."""

    LOW_SCORE = "low_score"
    UNCERTAIN_POSITION = "uncertain_position"
    UNCERTAIN_ANGLE = "uncertain_angle"
    NO_PLANE = "no_plane"
    WRONG_MOUNT = "wrong_mount"
    WRONG_TIME = "wrong_time"
    WRONG_CALIBRATION = "wrong_calibration"
