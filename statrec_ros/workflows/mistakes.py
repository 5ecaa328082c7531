"""Mistakes in setting up a lesson, told from what they do to the views."""

from dataclasses import replace

import cv2
import numpy as np
import scipy

from statrec_ros.arrays import Floats
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import MAX_SIDE, Part
from statrec_ros.geometry.poses import from_rpy, inverse, transform
from statrec_ros.geometry.virtual_camera import VirtualCamera, centered_view
from statrec_ros.workflows.camera_frames import OPTICAL_FROM_LINK
from statrec_ros.workflows.drops import Dropped
from statrec_ros.workflows.view_quality import box_outline, in_sight

MAX_DISTANCE = MAX_SIDE  # m; no hand camera learns a part from farther away
COMPARABLE = 0.17  # rad between two views, up to which parallax changes little
SIDE = 96  # px of the box's diagonal when views are compared
SLACK = 2.0  # px at that size by which parallax moves an edge
LEAST_LIKENESS = 0.4  # an unmoved part has about 0.8, one moved by a tenth of its size about 0

FIXED_CAMERA = (
    "fixed_camera",
    "The camera cannot move around the part: TF links the two by static transforms only",
    "Hang the hand-eye transform from the arm's last link, such as tool0, not from its base.",
)


def require_in_sight(view: View, part: Part, frame: str, fixed: bool) -> None:
    """Raise `Dropped` with the likeliest cause unless the view shows the box.

    `frame` is the image's, and `fixed` says that nothing in TF can move it against the part.
    """
    x, y, z = center = transform(view.camera_from_object, np.array(part.center))
    distance = np.linalg.norm(center)
    if distance > MAX_DISTANCE:
        raise Dropped(
            "wrong_units",
            f"The part is {distance:.0f} m from the camera, so some length is in millimetres",
            "Give the part's place, the arm's TF and the hand-eye transform in metres.",
        )
    if in_sight(view, part):
        return
    if fixed:
        raise Dropped(*FIXED_CAMERA)
    if distance < part.diameter / 2:
        raise Dropped(
            "wrong_units",
            f"The camera is inside the box, whose diagonal is {part.diameter:.2f} m",
            "Give its size in metres, not in millimetres or centimetres.",
        )
    turned = replace(view, camera_from_object=OPTICAL_FROM_LINK @ view.camera_from_object)
    if in_sight(turned, part):
        raise Dropped(
            "not_optical",
            f"The part lies along the x axis of '{frame}', so that is not an optical frame",
            "Give the images, and the hand-eye transform, a frame with x right, y down, z forward.",
        )
    raise Dropped(
        "out_of_sight",
        f"The box is not in sight: the camera has it at ({x:.2f}, {y:.2f}, {z:.2f}) m",
        "Aim at the part. Check its pose and size, and that the images' frame is optical.",
    )


def likeness(first: View, second: View, part: Part) -> float:
    """How alike the box's edges are in two views from nearly the same direction, up to 1."""
    one, other = (centered_view(view, part, SIDE, SIDE) for view in (first, second))
    turn = one.camera_from_object @ inverse(other.camera_from_object)
    roll = np.arctan2(turn[1, 0] - turn[0, 1], turn[0, 0] + turn[1, 1])
    rolled = VirtualCamera(other.camera, from_rpy((0, 0, 0), 0, 0, roll)[:3, :3])
    inside = np.zeros((SIDE, SIDE), np.uint8)
    cv2.fillConvexPoly(inside, box_outline(one, part).round().astype(np.int32), (1,))
    images = one.image, rolled.warp(other.image, other.camera)
    return float(
        1 - scipy.spatial.distance.correlation(*(_edges(image)[inside > 0] for image in images))
    )


def _edges(image: Floats) -> Floats:
    slope = np.hypot(*np.gradient(np.atleast_3d(image).mean(axis=2)))
    return cv2.GaussianBlur(np.sqrt(slope), (0, 0), SLACK)  # the root evens out the light
