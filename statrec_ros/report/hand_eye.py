"""What training found out about the hand-eye transform, as lines to read and to paste."""

import numpy as np

from statrec_ros.geometry.poses import angle_between, distance_between, to_xyz_rpy
from statrec_ros.geometry.transform_link import DECIMALS, Mount
from statrec_ros.model.hand_eye import HandEye
from statrec_ros.report.numbers import describe_miss, fixed

ROLLED = "views with the camera rolled about its optical axis, by up to a quarter turn"
UNDETERMINED = {
    "aim_x": ("the camera's aim to the left or right", ROLLED),
    "aim_y": ("the camera's aim up or down", ROLLED),
    "distance": (
        "the camera's position along its optical axis, which trades against the part's size",
        "views from other distances, so that the farthest is 1.5 times the nearest",
    ),
    "orbit_x": ("a tilt of the camera up or down against a shift that undoes it", ROLLED),
    "orbit_y": ("a tilt of the camera to the left or right against a shift that undoes it", ROLLED),
    "roll": ("the camera's roll about its optical axis", "views from all around, high and low"),
}
"""For each of a hand-eye's axes: what it is, and which views would determine it."""


def describe_hand_eye(hand_eye: HandEye | None) -> list[str]:
    """The size of the correction, what to paste and do, and what the views leave open."""
    if hand_eye is None or not (hand_eye.mount or hand_eye.significant):
        return []
    lines = _correction(hand_eye) if hand_eye.significant else [_no_correction(hand_eye)]
    if hand_eye.earlier_wrong:
        lines.append("Earlier views had another hand-eye transform, and were corrected for that.")
    for axis in hand_eye.undetermined:
        what, views = UNDETERMINED[axis]
        lines.append(f"Not determined, and left as given: {what}. To determine it, add {views}.")
    return lines


def _no_correction(hand_eye: HandEye) -> str:
    return f"Hand-eye transform: the views show no error in it. {_doubts(hand_eye)}"


def _correction(hand_eye: HandEye) -> list[str]:
    correction, mount, given = hand_eye.correction, hand_eye.mount, np.eye(4)
    size = describe_miss(distance_between(correction, given), angle_between(correction, given))
    found = f"Hand-eye transform: the camera is {size} from where its poses put it."
    if mount is None:
        return [
            f"{found} {_doubts(hand_eye)}",
            "The model is corrected for that. The poses came through no static transform in TF, so "
            "there is nothing to paste.",
        ]
    return [
        f"{found} {_doubts(hand_eye)}",
        f"Replace the transform from '{mount.parent}' to '{mount.child}' with this one, as a node "
        "or in the URDF:",
        *_to_paste(mount.moved(correction)),
        "Until then, poses in the robot's frames keep that error. The model is corrected already "
        "and needs no retraining.",
    ]


def _to_paste(mount: Mount) -> list[str]:
    place = to_xyz_rpy(mount.parent_from_child)
    xyz, rpy = fixed(place[:3], DECIMALS), fixed(place[3:], DECIMALS)
    return [f"  {mount.publisher_command}", f'  <origin xyz="{xyz}" rpy="{rpy}"/>']


def _doubts(hand_eye: HandEye) -> str:
    length, angle = np.sqrt(np.abs(hand_eye.covariance.diagonal()).reshape(2, 3).max(axis=1))
    return (
        f"That is uncertain by up to {describe_miss(length, angle)}; "
        f"single views scatter by about {describe_miss(*hand_eye.noise)} on each axis."
    )
