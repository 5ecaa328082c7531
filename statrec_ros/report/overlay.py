"""What is shown of a frame: detections and view guidance drawn into it, and its log line."""

import struct
import zlib
from collections.abc import Mapping
from contextlib import suppress
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, inverse, rigid, transform
from statrec_ros.io.files import (
    Draft,
    Inputs,
    OutputKind,
    StagedOutput,
    ends_with,
    require_replaceable,
    require_writable,
)
from statrec_ros.io.images import read_image
from statrec_ros.localization.detection import Detection, ImagePose, Reason, Result, object_pose
from statrec_ros.training.view_planning import Plan, camera_roll

Color = tuple[int, int, int]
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

MIN_UNTOUCHED = 0.5  # of an overlay's pixels are exactly its frame's
MIN_DRAWN = 20  # pixels in a box's color; the smallest box has more
COLOR_TOLERANCE = 20  # gray levels by which antialiasing changes the middle of a thin line

_MOVING = "as it is while the arm moves, or from far away."
EXPLANATIONS = {
    Reason.LOW_SCORE: "It must reach min_score.",
    Reason.UNCERTAIN_POSITION: f"Its position is less exact than max_position_sigma, {_MOVING}",
    Reason.UNCERTAIN_ANGLE: f"Its orientation is less exact than max_angle_sigma, {_MOVING}",
    Reason.NO_PLANE: "It has no metric pose without plane_frame.",
}


def draw_result(result: Result, parts: Mapping[str, Part]) -> Image:
    """The frame in BGR with each detection's box: green if it is pickable, else orange."""
    frame, canvas = result.frame, canvas_of(result.frame.image)
    for found in result.detections:
        if found.image_pose:
            _draw_in_image(canvas, found, found.image_pose)
        else:
            part, color = parts[found.label], color_of(found)
            pose = inverse(frame.camera_pose) @ object_pose(found, part)
            _draw_part(canvas, frame.camera, pose, part, color, caption_of(found))
    return canvas


def draw_view(view: View, part: Part, caption: str) -> Image:
    """The view in BGR with the box in which the part should be."""
    canvas = canvas_of(view.image)
    _draw_part(canvas, view.camera, view.camera_from_object, part, GOOD, caption)
    return canvas


def draw_dots(canvas: Image, pixels: Floats, radius: int, color: Color) -> None:
    """A disc at each of the pixels (N, 2)."""
    for center in (pixels * 2**_SHIFT).round().astype(int).tolist():
        cv2.circle(canvas, center, radius * 2**_SHIFT, color, cv2.FILLED, cv2.LINE_AA, _SHIFT)


def color_of(found: Detection) -> Color:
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
    canvas: Image, camera: Camera, camera_from_object: Pose, part: Part, color: Color, text: str
) -> None:
    """The box, and the axes of the reported frame."""
    points = transform(camera_from_object, np.vstack([part.corners, axes_of(part)]))
    if points[:8, 2].min() <= 0:
        return
    pixels = camera.project(points).clip(-_FAR_OUTSIDE, _FAR_OUTSIDE)
    _draw_lines(canvas, pixels[_BOX_EDGES], color)
    if points[8:, 2].min() > 0:
        for tip, axis_color in enumerate(AXIS_COLORS, start=9):
            _draw_lines(canvas, pixels[[[8, tip]]], axis_color)
    _draw_caption(canvas, pixels[:8], color, text)


def _draw_in_image(canvas: Image, found: Detection, pose: ImagePose) -> None:
    """The box, and the taught image's x axis."""
    outline = cv2.boxPoints((found.pixel, pose.size, -np.degrees(pose.angle))).astype(float)
    _draw_lines(canvas, np.stack([outline, np.roll(outline, 1, axis=0)], axis=1), color_of(found))
    axis = np.array([np.cos(pose.angle), -np.sin(pose.angle)]) * pose.size[0] / 2
    _draw_lines(canvas, np.array([[found.pixel, found.pixel + axis]]), AXIS_COLORS[0])
    turn = "" if pose.turn is None else f" turn {np.degrees(pose.turn):.0f}"
    _draw_caption(canvas, outline, color_of(found), caption_of(found) + turn)


def _draw_caption(canvas: Image, corners: Floats, color: Color, text: str) -> None:
    left, top = (corners.min(axis=0) - (0, 6)).clip((0, 14)).astype(int).tolist()
    cv2.putText(canvas, text, (left, top), cv2.FONT_HERSHEY_SIMPLEX, 0.5, color, 1, cv2.LINE_AA)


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


def _png_chunk(name: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


_END = _png_chunk(b"IEND", b"")
_MARKED_END = _png_chunk(b"tEXt", b"Software\0statrec overlay") + _END
OVERLAY = OutputKind("an overlay that statrec drew", lambda path: ends_with(path, _MARKED_END))


def overlay_png(picture: Image) -> bytes:
    """Return the content of an overlay's file."""
    return cv2.imencode(".png", picture)[1].tobytes().removesuffix(_END) + _MARKED_END


def overlay_of(image: Image) -> OutputKind:
    """Return the kind that also takes in this image's overlays by versions that made no mark."""
    return OutputKind(OVERLAY.name, lambda path: OVERLAY.matches(path) or _drawn_on(image, path))


class StagedOverlays(StagedOutput):
    """A folder of overlays, each named after its frame."""

    def __init__(self, folder: Path, inputs: Inputs) -> None:
        require_writable(folder / "0.png")
        super().__init__(any(folder.glob("*.png")))
        self._folder, self._inputs = folder, inputs

    def add(self, name: str, image: Image, picture: Image) -> None:
        """Write the `picture` that was drawn on a frame's `image`."""
        path = self._folder / f"{name}.png"
        if _is_unmarked_copy(picture, path):
            return  # it may be the user's image, and already shows the same
        require_replaceable(path, overlay_of(image), self._inputs)
        draft = Draft(path)
        draft.write(overlay_png(picture))
        self.drafts.append(draft)


def _is_unmarked_copy(picture: Image, path: Path) -> bool:
    with suppress(InputError):
        return not OVERLAY.matches(path) and np.array_equal(read_image(path), picture)
    return False


def _drawn_on(image: Image, path: Path) -> bool:
    """Return whether the file is the image with boxes drawn on it."""
    stored, canvas = read_image(path), canvas_of(image)
    if stored.shape != canvas.shape:
        return False
    drawn = stored[(stored != canvas).any(axis=2)].astype(int)
    if len(drawn) > (1 - MIN_UNTOUCHED) * canvas[..., 0].size:
        return False
    off_color = np.abs(drawn[:, None] - [GOOD, DOUBTFUL]).max(axis=2).min(axis=1)
    return bool(np.sum(off_color < COLOR_TOLERANCE) >= MIN_DRAWN)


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
    if result.best_rejected:
        label, score = result.best_rejected
        return f"No part is in sight. The best rejected is '{label}', with a score of {score:.3g}."
    return "No part is in sight. Nothing resembles one, so the best rejected score is 0."
