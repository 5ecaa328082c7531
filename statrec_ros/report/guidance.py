"""A map of the covered and missing directions, drawn into the corner of a camera's image."""

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.poses import Pose, inverse, rigid
from statrec_ros.report.overlay import DOUBTFUL, GOOD, Colour
from statrec_ros.training.view_sphere import camera_roll
from statrec_ros.workflows.guidance import Plan

COVERED, MISSING = GOOD, DOUBTFUL
NEXT: Colour = (255, 220, 0)  # BGR
_WHITE, _GREY = (255, 255, 255), (110, 110, 110)
_PANEL = (170, 224)  # px, in an image that is `_USUAL_SIDE` high; all lengths below are in these
_USUAL_SIDE = 480
_MIDDLE, _RADIUS = (85, 104), 74
_SHADE = 4  # by which the image is darkened under the panel


def draw_plan(canvas: Image, plan: Plan, frame_from_camera: Pose) -> None:
    """The sky over the part as seen from above, turned so that its right is the image's."""
    pen = _Pen(canvas, _PANEL, left=False)
    frame_from_centre = plan.frame_from_object @ rigid(np.eye(3), plan.part.center)
    here = inverse(frame_from_centre) @ frame_from_camera
    places = _places(np.vstack([plan.wanted, here[:3, 3]]), camera_roll(here))
    missing, camera = np.isin(np.arange(len(plan.wanted)), plan.tour), places[-1]
    size = min(32 / np.sqrt(len(plan.wanted)), 5)
    pen.dot(_MIDDLE, _RADIUS + 5, _GREY, filled=False)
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


_Place = Floats | tuple[float, float]


class _Pen:
    """Darkens a panel in an upper corner, and draws on it at the scale of the image."""

    def __init__(self, canvas: Image, size: tuple[int, int], left: bool) -> None:
        self._scale = min(canvas.shape[:2]) / _USUAL_SIDE
        self._stroke = max(round(self._scale), 1)
        width, height = (max(side, 1) for side in self._pixel(size))
        self._panel = canvas[:height, :width] if left else canvas[:height, -width:]
        self._panel //= _SHADE

    def dot(self, place: _Place, radius: float, colour: Colour, filled: bool = True) -> None:
        size, stroke = max(round(radius * self._scale), 1), cv2.FILLED if filled else self._stroke
        cv2.circle(self._panel, self._pixel(place), size, colour, stroke, cv2.LINE_AA)

    def cross(self, place: _Place, colour: Colour) -> None:
        size = round(12 * self._scale)
        cv2.drawMarker(
            self._panel, self._pixel(place), colour, cv2.MARKER_CROSS, size, 2 * self._stroke
        )

    def arrow(self, tail: _Place, tip: _Place, colour: Colour) -> None:
        ends = self._pixel(tail), self._pixel(tip)
        cv2.arrowedLine(self._panel, *ends, colour, self._stroke, cv2.LINE_AA, tipLength=0.3)

    def write(self, place: _Place, text: str, colour: Colour) -> None:
        font = cv2.FONT_HERSHEY_SIMPLEX, 0.42 * self._scale
        cv2.putText(self._panel, text, self._pixel(place), *font, colour, self._stroke, cv2.LINE_AA)

    def _pixel(self, place: _Place) -> tuple[int, int]:
        return round(place[0] * self._scale), round(place[1] * self._scale)
