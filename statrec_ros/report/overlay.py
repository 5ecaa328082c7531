"""Boxes, axes and labels drawn into a camera's image."""

from collections.abc import Mapping
from itertools import combinations

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, inverse, transform
from statrec_ros.localization.detection import Detection, ImagePose, Result, object_pose

Colour = tuple[int, int, int]
GOOD: Colour = (80, 220, 80)  # BGR
DOUBTFUL: Colour = (0, 170, 255)
AXIS_COLOURS = ((60, 60, 255), (60, 255, 60), (255, 120, 60))
_BOX_EDGES = [[a, b] for a, b in combinations(range(8), 2) if a ^ b in (1, 2, 4)]
_SHIFT = 4  # bits of sub-pixel precision
_FAR_OUTSIDE = 1e5  # px; with those bits, it still fits the 32 that OpenCV draws with


def draw_result(result: Result, parts: Mapping[str, Part]) -> Image:
    """The frame in BGR with each detection's box: green if it is pickable, else orange."""
    frame, canvas = result.frame, canvas_of(result.frame.image)
    for found in result.detections:
        if found.image_pose:
            _draw_in_image(canvas, found, found.image_pose)
        else:
            part, colour = parts[found.label], colour_of(found)
            pose = inverse(frame.camera_pose) @ object_pose(found, part)
            _draw_part(canvas, frame.camera, pose, part, colour, caption_of(found))
    return canvas


def draw_view(view: View, part: Part, caption: str) -> Image:
    """The view in BGR with the box in which the part should be."""
    canvas = canvas_of(view.image)
    _draw_part(canvas, view.camera, view.camera_from_object, part, GOOD, caption)
    return canvas


def draw_dots(canvas: Image, pixels: Floats, radius: int, colour: Colour) -> None:
    """A disc at each of the pixels (N, 2)."""
    for center in (pixels * 2**_SHIFT).round().astype(int).tolist():
        cv2.circle(canvas, center, radius * 2**_SHIFT, colour, cv2.FILLED, cv2.LINE_AA, _SHIFT)


def colour_of(found: Detection) -> Colour:
    """How a detection is shown."""
    return GOOD if found.pickable else DOUBTFUL


def caption_of(found: Detection) -> str:
    """What is written beside a detection."""
    return f"{found.label} {found.score:.3f}"


def axes_of(part: Part) -> Floats:
    """The reported frame's origin and the tips of its axes (4, 3), in the object frame."""
    ends = np.vstack([np.zeros(3), np.eye(3) * part.diameter / 3])
    return transform(part.object_from_reported, ends)


def canvas_of(image: Image) -> Image:
    """A copy in BGR to draw on."""
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image.copy()


def _draw_part(
    canvas: Image, camera: Camera, camera_from_object: Pose, part: Part, colour: Colour, text: str
) -> None:
    """The box, and the axes of the reported frame."""
    points = transform(camera_from_object, np.vstack([part.corners, axes_of(part)]))
    if points[:8, 2].min() <= 0:
        return
    pixels = camera.project(points).clip(-_FAR_OUTSIDE, _FAR_OUTSIDE)
    _draw_lines(canvas, pixels[_BOX_EDGES], colour)
    if points[8:, 2].min() > 0:
        for tip, axis_colour in enumerate(AXIS_COLOURS, start=9):
            _draw_lines(canvas, pixels[[[8, tip]]], axis_colour)
    _draw_caption(canvas, pixels[:8], colour, text)


def _draw_in_image(canvas: Image, found: Detection, pose: ImagePose) -> None:
    """The box, and the taught image's x axis."""
    outline = cv2.boxPoints((found.pixel, pose.size, -np.degrees(pose.angle))).astype(float)
    _draw_lines(canvas, np.stack([outline, np.roll(outline, 1, axis=0)], axis=1), colour_of(found))
    axis = np.array([np.cos(pose.angle), -np.sin(pose.angle)]) * pose.size[0] / 2
    _draw_lines(canvas, np.array([[found.pixel, found.pixel + axis]]), AXIS_COLOURS[0])
    turn = "" if pose.turn is None else f" turn {np.degrees(pose.turn):.0f}"
    _draw_caption(canvas, outline, colour_of(found), caption_of(found) + turn)


def _draw_caption(canvas: Image, corners: Floats, colour: Colour, text: str) -> None:
    left, top = (corners.min(axis=0) - (0, 6)).clip((0, 14)).astype(int).tolist()
    cv2.putText(canvas, text, (left, top), cv2.FONT_HERSHEY_SIMPLEX, 0.5, colour, 1, cv2.LINE_AA)


def _draw_lines(canvas: Image, ends: Floats, colour: Colour) -> None:
    fixed_point = (ends * 2**_SHIFT).round().astype(np.int32)
    cv2.polylines(canvas, list(fixed_point), False, colour, 1, cv2.LINE_AA, _SHIFT)
