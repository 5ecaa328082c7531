"""What is shown of a frame: detections and view guidance drawn into it, and its log line."""

from collections.abc import Mapping
from itertools import combinations

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, inverse, rigid, transform
from statrec_ros.localization.detection import Detection, ImagePose, Reason, Result, object_pose
from statrec_ros.picking.grasps import Grasp, tip_outline
from statrec_ros.report.captions import Caption, Color, draw_captions
from statrec_ros.training.view_planning import Plan, camera_roll

CROWD = 4  # detections, beyond which whole boxes and captions would hide the image
MIN_OUTLINED = 0.7  # visible fraction of a part in such a crowd
STEM = 3.0  # of the tip's half width, that is drawn of a gripper's approach
GOOD: Color = (80, 220, 80)  # BGR
DOUBTFUL: Color = (0, 170, 255)
AXIS_COLORS = ((60, 60, 255), (60, 255, 60), (255, 120, 60))
_BOX_EDGES = [[a, b] for a, b in combinations(range(8), 2) if a ^ b in (1, 2, 4)]
_SHIFT = 4  # bits of sub-pixel precision
_FAR_OUTSIDE = 1e5  # px; with those bits, it still fits the 32 that OpenCV draws with

COVERED, MISSING = GOOD, DOUBTFUL
NEXT: Color = (255, 220, 0)  # BGR
_WHITE, _GRAY = (255, 255, 255), (110, 110, 110)
_PANEL = (170, 224)  # px, in an image that is `_USUAL_SIDE` high; all lengths below are in these
_USUAL_SIDE = 480
_MIDDLE, _RADIUS = (85, 104), 74
_SHADE = 4  # by which the image is darkened under the panel

_Place = Floats | tuple[float, float]

_MOVING = "as it is while the arm moves, or from far away."
EXPLANATIONS = {
    Reason.LOW_SCORE: "It must reach min_score.",
    Reason.UNCERTAIN_POSITION: f"Its position is less exact than max_position_sigma or "
    f"max_relative_sigma, {_MOVING}",
    Reason.UNCERTAIN_ANGLE: f"Its orientation is less exact than max_angle_sigma, {_MOVING}",
    Reason.AT_BORDER: "The image's border cuts it.",
    Reason.COVERED: "Another part lies on it.",
    Reason.OCCLUDED: "Less of it than min_visible is in sight.",
    Reason.NO_GRASP: "None of its grasps is free.",
    Reason.NO_PLANE: "It has no metric pose without plane_frame.",
}


def draw_result(result: Result, parts: Mapping[str, Part]) -> Image:
    """The frame in BGR with each detection's box: green if it is pickable, else orange.

    Captions count in pick order. In a crowd, only the first pick keeps its whole box and gripper,
    and a part that is mostly hidden gets only its number.
    """
    frame, canvas, captions = result.frame, canvas_of(result.frame.image), []
    crowded, camera_from_target = len(result.detections) > CROWD, inverse(frame.camera_pose)
    mixed = len({found.label for found in result.detections}) > 1
    for index, found in reversed(list(enumerate(result.detections))):  # the first on top
        color, text, brief = color_of(found), caption_of(found, index), crowded and index > 0
        if brief and found.visible < MIN_OUTLINED:
            captions.append(Caption(np.array([found.pixel]), [str(index + 1)], color, True))
            continue
        if found.image_pose:
            corners = _draw_in_image(canvas, found, found.image_pose)
            if (turn := found.image_pose.turn) is not None:
                text += f" turn {np.degrees(turn):.0f}"
        else:
            pose = camera_from_target @ object_pose(found, parts[found.label])
            corners = _draw_part(canvas, frame.camera, pose, parts[found.label], color, brief)
        if found.grasps and not brief:
            ends = transform(camera_from_target, gripper_lines(found.grasps[0]))
            _draw_lines(canvas, _pixels(frame.camera, ends[(ends[..., 2] > 0).all(axis=1)]), NEXT)
        if len(corners):
            words = [str(index + 1), found.label * mixed, found.reason and found.reason.value]
            texts = [] if brief else [text]
            texts += [" ".join(filter(None, words)), str(index + 1)]
            captions.append(Caption(corners, texts, color, centered=crowded))
    draw_captions(canvas, captions[::-1])
    return canvas


def draw_view(view: View, part: Part, caption: str) -> Image:
    """The view in BGR with the box in which the part should be."""
    canvas = canvas_of(view.image)
    corners = _draw_part(canvas, view.camera, view.camera_from_object, part, GOOD)
    draw_captions(canvas, [Caption(corners, [caption], GOOD)] if len(corners) and caption else [])
    return canvas


def draw_dots(canvas: Image, pixels: Floats, radius: int, color: Color) -> None:
    """A disc at each of the pixels (N, 2)."""
    for center in (pixels * 2**_SHIFT).round().astype(int).tolist():
        cv2.circle(canvas, center, radius * 2**_SHIFT, color, cv2.FILLED, cv2.LINE_AA, _SHIFT)


def color_of(found: Detection) -> Color:
    """How a detection is shown."""
    return GOOD if found.pickable else DOUBTFUL


def caption_of(found: Detection, index: int) -> str:
    """What is written beside the detection at this index of the pick order."""
    reason = f" {found.reason.value}" if found.reason else ""
    return f"{index + 1} {found.label} {found.score:.3f}{reason}"


def gripper_lines(grasp: Grasp) -> Floats:
    """Lines (N, 2, 3) around a gripper's tip and along its approach, in the grasp's parent."""
    tip = np.insert(tip_outline(grasp.gripper), 2, 0.0, axis=1)
    stem = [(0, 0, 0), (0, 0, -STEM * np.abs(tip).max())]
    return transform(grasp.pose, np.concatenate([_closed(tip), [stem]]))


def axes_of(part: Part) -> Floats:
    """The reported frame's origin and the tips of its axes (4, 3), in the object frame."""
    ends = np.vstack([np.zeros(3), np.eye(3) * part.diameter / 3])
    return transform(part.object_from_reported, ends)


def canvas_of(image: Image) -> Image:
    """A copy in BGR to draw on."""
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image.copy()


def _draw_part(
    canvas: Image, camera: Camera, pose: Pose, part: Part, color: Color, brief: bool = False
) -> Floats:
    """The box and the reported frame's axes, or the box's outline. Return its corners' pixels."""
    points = transform(pose, np.vstack([part.corners, axes_of(part)]))
    if points[:8, 2].min() <= 0:
        return np.empty((0, 2))
    pixels = _pixels(camera, points)
    if brief:
        outline = cv2.convexHull(pixels[:8].astype(np.float32))[:, 0].astype(float)
        _draw_lines(canvas, _closed(outline), color)
        return pixels[:8]
    _draw_lines(canvas, pixels[_BOX_EDGES], color)
    if points[8:, 2].min() > 0:
        for tip, axis_color in enumerate(AXIS_COLORS, start=9):
            _draw_lines(canvas, pixels[[[8, tip]]], axis_color)
    return pixels[:8]


def _draw_in_image(canvas: Image, found: Detection, pose: ImagePose) -> Floats:
    """The box, and the taught image's x axis. Return the box's corners."""
    outline = pose.outline(found.pixel)
    _draw_lines(canvas, _closed(outline), color_of(found))
    axis = np.array([np.cos(pose.angle), -np.sin(pose.angle)]) * pose.size[0] / 2
    _draw_lines(canvas, np.array([[found.pixel, found.pixel + axis]]), AXIS_COLORS[0])
    return outline


def _pixels(camera: Camera, points: Floats) -> Floats:
    pixels = camera.project(points) if points.size else np.empty(0)
    return pixels.reshape(*points.shape[:-1], 2).clip(-_FAR_OUTSIDE, _FAR_OUTSIDE)


def _closed(corners: Floats) -> Floats:
    """The sides (N, 2, ...) of a polygon."""
    return np.stack([corners, np.roll(corners, 1, axis=0)], axis=1)


def _draw_lines(canvas: Image, ends: Floats, color: Color) -> None:
    fixed_point = (ends * 2**_SHIFT).round().astype(np.int32)
    cv2.polylines(canvas, list(fixed_point), False, color, 1, cv2.LINE_AA, _SHIFT)


def draw_plan(canvas: Image, plan: Plan, frame_from_camera: Pose) -> None:
    """The sky over the part as seen from above, turned so that its right is the image's."""
    pen = _Pen(canvas, _PANEL, left=False)
    frame_from_center = plan.frame_from_object @ rigid(np.eye(3), plan.part.center)
    here = inverse(frame_from_center) @ frame_from_camera
    places = _places(np.vstack([plan.wanted, here[:3, 3]]), camera_roll(here))
    missing, camera = np.isin(np.arange(len(plan.wanted)), plan.tour), places[-1]
    size = min(32 / np.sqrt(len(plan.wanted)), 5)
    pen.dot(_MIDDLE, _RADIUS + 5, _GRAY, filled=False)
    for place, lacks in zip(places[:-1], missing, strict=True):
        pen.dot(place, size, MISSING if lacks else COVERED, filled=not lacks)
    if len(plan.tour):
        pen.dot(places[plan.tour[0]], 5, NEXT)
        pen.arrow(camera, places[plan.tour[0]], NEXT)
    pen.cross(camera, _WHITE)
    count = f"Top view: {plan.covered} of {len(plan.wanted)}"
    pen.write((8, 16), count if plan.poses else "Done: train now", _WHITE)
    _draw_legend(pen)


def draw_advice(canvas: Image, text: str) -> None:
    """A line along the top of the image, and a cross to aim with."""
    middle, size = (canvas.shape[1] // 2, canvas.shape[0] // 2), min(canvas.shape[:2]) // 12
    cv2.drawMarker(canvas, middle, NEXT, cv2.MARKER_CROSS, size, max(size // 20, 1))
    _Pen(canvas, (2 * _USUAL_SIDE, 24), left=True).write((8, 16), text, _WHITE)


def _places(positions: Floats, twist: float) -> Floats:
    """Straight above is in the middle, and the lowest of all but the last position at the rim."""
    x, y, z = positions.T
    tilts = np.arctan2(np.hypot(x, y), z)
    radii = np.minimum(tilts / tilts[:-1].max(), 1.05) * _RADIUS
    bearings = np.pi / 2 - twist - np.arctan2(y, x)  # clockwise from the image's x
    return np.asarray(_MIDDLE + (radii * np.array([np.cos(bearings), np.sin(bearings)])).T)


def _draw_legend(pen: "_Pen") -> None:
    pen.dot((12, 196), 4, COVERED)
    pen.dot((94, 196), 4, MISSING, filled=False)
    pen.cross((12, 213), _WHITE)
    pen.dot((94, 213), 4, NEXT)
    pen.write((22, 200), "covered", COVERED)
    pen.write((104, 200), "missing", MISSING)
    pen.write((22, 217), "camera", _WHITE)
    pen.write((104, 217), "go here", NEXT)


class _Pen:
    """Darkens a panel in an upper corner, and draws on it at the scale of the image."""

    def __init__(self, canvas: Image, size: tuple[int, int], left: bool) -> None:
        self._scale = min(canvas.shape[:2]) / _USUAL_SIDE
        self._stroke = max(round(self._scale), 1)
        width, height = (max(side, 1) for side in self._pixel(size))
        self._panel = canvas[:height, :width] if left else canvas[:height, -width:]
        self._panel //= _SHADE

    def dot(self, place: _Place, radius: float, color: Color, filled: bool = True) -> None:
        size, stroke = max(round(radius * self._scale), 1), cv2.FILLED if filled else self._stroke
        cv2.circle(self._panel, self._pixel(place), size, color, stroke, cv2.LINE_AA)

    def cross(self, place: _Place, color: Color) -> None:
        size = round(12 * self._scale)
        cv2.drawMarker(
            self._panel, self._pixel(place), color, cv2.MARKER_CROSS, size, 2 * self._stroke
        )

    def arrow(self, tail: _Place, tip: _Place, color: Color) -> None:
        ends = self._pixel(tail), self._pixel(tip)
        cv2.arrowedLine(self._panel, *ends, color, self._stroke, cv2.LINE_AA, tipLength=0.3)

    def write(self, place: _Place, text: str, color: Color) -> None:
        font = cv2.FONT_HERSHEY_SIMPLEX, 0.42 * self._scale
        cv2.putText(self._panel, text, self._pixel(place), *font, color, self._stroke, cv2.LINE_AA)

    def _pixel(self, place: _Place) -> tuple[int, int]:
        return round(place[0] * self._scale), round(place[1] * self._scale)


def describe_result(result: Result) -> str:
    """How many parts can be picked, or else what came nearest."""
    if pickable := sum(found.pickable for found in result.detections):
        return f"{pickable} of {len(result.detections)} detections are pickable."
    if result.fault:
        return str(result.fault)
    if result.detections:
        best = result.detections[0]
        assert best.reason
        return (
            f"Nothing is pickable. The best is '{best.label}', with a score of {best.score:.3f}. "
            f"{EXPLANATIONS.get(best.reason, '')}"
        ).strip()
    if result.leftovers:
        return "No part is recognized, but the bin may not be empty."
    if result.best_rejected:
        label, score = result.best_rejected
        return f"No part is in sight. The best rejected is '{label}', with a score of {score:.3g}."
    return "No part is in sight. Nothing resembles one, so the best rejected score is 0."
