"""Which images become views: the arm has settled, the direction is new, the box is sharp."""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
import scipy

from statrec_ros.arrays import Flags, Floats, Image
from statrec_ros.errors import Dropped, dropping
from statrec_ros.geometry.directions import field_of_view_at
from statrec_ros.geometry.frames import Frame, View
from statrec_ros.geometry.part import MAX_SIDE, Part, PartSpec
from statrec_ros.geometry.poses import Pose, from_rpy, inverse, transform
from statrec_ros.geometry.virtual_camera import VirtualCamera, centered_view
from statrec_ros.io.camera_streams import OPTICAL_FROM_LINK
from statrec_ros.io.synchronizer import SyncedImage, Synchronizer
from statrec_ros.settings import SelectionSettings
from statrec_ros.training.training_set import CaptureSpec
from statrec_ros.training.view_planning import USUAL_DISTANCE, usual_box

MIN_IN_SIGHT = 0.75  # of the box's area; its corners hold little of the part
BOX_PIXELS = 200  # a larger box is shrunk to this, since training does not see finer detail
FINE, COARSE = 1.0, 3.0  # px; the two smoothings whose edge slopes are compared
STEEPEST = 0.995  # the quantile of the slopes that stands for the strongest edges
MIN_SLOPE = (0.15, 0.8)  # of the strongest edges' for an edge to count, without noise and in much
NOISE_SLOPES = 5.0  # times the median slope, below which noise would make an edge seem sharp
SHARPEST = 0.95  # the quantile of the edges' pixels that stands for the sharpest edges
CLIPPED = 5  # gray levels from black or white

MAX_DISTANCE = MAX_SIDE  # m; no hand camera learns a part from farther away
COMPARABLE = 0.17  # rad between two views, up to which parallax changes little
SIDE = 96  # px of the box's diagonal when views are compared
SLACK = 2.0  # px at that size by which parallax moves an edge
MIN_SIMILARITY = 0.4  # an unmoved part has about 0.8, one moved by a tenth of its size about 0

FIXED_CAMERA = (
    "fixed_camera",
    "The camera cannot move around the part: TF links the two by static transforms only",
    "Hang the hand-eye transform from the arm's last link, such as tool0, not from its base.",
)


def box_outline(view: View, part: Part) -> Floats:
    """The convex outline (N, 2), in the undistorted image, of a box that is before the camera."""
    corners = transform(view.camera_from_object, part.corners)
    pixels = view.camera.pinhole.project(corners).astype(np.float32)
    return np.asarray(cv2.convexHull(pixels), np.float32).reshape(-1, 2)


def in_sight(view: View, part: Part) -> bool:
    """Whether most of the box lies in the image."""
    if transform(view.camera_from_object, part.corners)[:, 2].min() <= 0:
        return False
    outline, (height, width) = box_outline(view, part), view.image.shape[:2]
    border = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    inside, _ = cv2.intersectConvexConvex(outline, border)
    return inside >= MIN_IN_SIGHT * max(cv2.contourArea(outline), 1.0)


def exposure_of(image: Image) -> tuple[float, float]:
    """The mean brightness and the share of the values that are black or white, from 0 to 1."""
    sample = image[::4, ::4]
    clipped = (sample < CLIPPED) | (sample > 255 - CLIPPED)
    return float(sample.mean() / 255), float(clipped.mean())


def blur_around(pixel: tuple[float, ...], image: Image) -> float:
    """`blur_within` a square about that pixel, which is small enough not to be shrunk."""
    center = np.clip(pixel, 0, np.array(image.shape[1::-1]) - 1)
    corners = center + np.array([[-1], [1]]) * (BOX_PIXELS / 2 - 1)
    return blur_within(corners.astype(np.float32), image)


def blur_within(outline: Floats, image: Image) -> float:
    """The blur's standard deviation in pixels, in the direction in which it is worst.

    The slope of a step is inversely proportional to its blur, so the more that smoothing flattens
    an edge, the sharper it was. Contrast cancels out. The sharpest edges tell the camera's blur:
    the strongest may be the soft shading of round metal.
    """
    left, top, width, height = cv2.boundingRect(outline)
    crop = image[max(top, 0) : top + height, max(left, 0) : left + width]
    gray = np.atleast_3d(crop).mean(axis=2, dtype=np.float32)
    if (scale := BOX_PIXELS / max(gray.shape)) < 1:
        gray = np.asarray(cv2.resize(gray, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
    fine, coarse = (_slopes(gray, sigma) for sigma in (FINE, COARSE))
    is_across = (fine == fine.max(axis=0)) & (coarse == coarse.max(axis=0))
    # ratio = (blur^2 + COARSE^2) / (blur^2 + FINE^2)
    ratio = min(map(_largest_flattening, fine, coarse, is_across)) ** 2
    return float(np.sqrt(max(COARSE**2 - ratio * FINE**2, 0) / max(ratio - 1, 1e-3)))


def _slopes(gray: Image, sigma: float) -> Floats:
    """Their sizes (4, H, W) along the axes and the diagonals."""
    smooth = cv2.GaussianBlur(gray, (0, 0), sigma)
    dx, dy = (cv2.Scharr(smooth, cv2.CV_32F, *order) for order in ((1, 0), (0, 1)))
    return np.abs([dx, dy, (dx + dy) * 0.5**0.5, (dx - dy) * 0.5**0.5])


def _largest_flattening(fine: Floats, coarse: Floats, is_across: Flags) -> float:
    """The ratio of the two slopes at the sharpest edges across one direction."""
    strongest = np.quantile(coarse, STEEPEST)
    least = np.clip(NOISE_SLOPES * np.median(fine), *np.multiply(MIN_SLOPE, strongest))
    edges = coarse > least
    if (edges & is_across).any():  # else those that run obliquely have to tell
        edges &= is_across
    peaks = cv2.dilate(coarse, np.ones((5, 5), np.uint8))
    return float(np.quantile(fine[edges] / peaks[edges], SHARPEST)) if edges.any() else 0.0


def require_in_sight(view: View, part: Part, frame: str, fixed: bool) -> None:
    """Raise `Dropped` with the likeliest cause unless the view shows the box.

    `frame` is the image's, and `fixed` says that nothing in TF can move it against the part.
    """
    x, y, z = center = transform(view.camera_from_object, np.array(part.center))
    distance = np.linalg.norm(center)
    if distance > MAX_DISTANCE:
        raise Dropped(
            "wrong_units",
            f"The part is {distance:.0f} m from the camera, so some length is in millimeters",
            "Give the part's place, the arm's TF and the hand-eye transform in meters.",
        )
    if in_sight(view, part):
        return
    if fixed:
        raise Dropped(*FIXED_CAMERA)
    if distance < part.diameter / 2:
        raise Dropped(
            "wrong_units",
            f"The camera is inside the box, whose diagonal is {part.diameter:.2f} m",
            "Give its size in meters, not in millimeters or centimeters.",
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


def similarity(first: View, second: View, part: Part) -> float:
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
    evened = np.sqrt(slope)  # the root evens out the light
    return np.asarray(cv2.GaussianBlur(evened, (0, 0), SLACK), evened.dtype)


class Selector:
    """Judges the images of a synchronizer whose target is the spec's frame.

    `part` is the spec's box, or else a guess at it, or None. No view is refused for missing a
    guess, since early views of something else would then keep out all later ones.
    """

    def __init__(
        self, spec: CaptureSpec, settings: SelectionSettings, synchronizer: Synchronizer
    ) -> None:
        self._lesson, self._settings, self._pairer = spec, settings, synchronizer
        self.part, self.frame_from_object = spec.box, spec.frame_from_object

    def view_of(self, frame: Frame) -> View:
        """The frame as a view, good or not."""
        assert frame.target_from_camera is not None
        pose = inverse(frame.target_from_camera) @ self.frame_from_object
        extras = frame.name, frame.camera_from_plane, frame.depth, None, frame.alternate_calibration
        return View(frame.image, frame.camera, pose, *extras)

    def direction_of(self, view: View) -> Floats:
        """From where the view sees the part."""
        return self.box_in(view).direction_to_camera(view.camera_from_object)

    def box_in(self, view: View) -> Part:
        """The spec's box, or else one in the middle of the view, as far away as the guess."""
        if self._lesson.box:
            return self._lesson.box
        pose, distance = inverse(view.camera_from_object), USUAL_DISTANCE
        if self.part:
            distance = max(math.dist(pose[:3, 3], self.part.center), self.part.diameter)
        ahead = transform(pose, np.array([0, 0, distance]))
        return usual_box(
            PartSpec(self._lesson.part.name), ahead, field_of_view_at(ahead, [pose], view.camera)
        )

    def select(self, synced: SyncedImage, taken: Sequence[Floats]) -> View:
        """The image as a view, given the directions so far. Raises `Dropped` if it is no good."""
        view = self.view_of(synced.frame())
        box = self.box_in(view)
        self._require_stillness(synced, box)
        assert synced.kinematics
        fixed = synced.kinematics.is_fixed
        require_in_sight(view, box, synced.message.header.frame_id, fixed)
        direction = self.direction_of(view)
        if any(direction @ other > np.cos(self._settings.min_view_angle) for other in taken):
            if fixed:
                raise Dropped(*FIXED_CAMERA)
            raise Dropped("not_new", "This direction has a view already", "Move the camera on.")
        blur = blur_within(box_outline(view, box), view.camera.undistort(view.image))
        if blur > self._settings.max_blur:
            raise Dropped(
                "blurred",
                f"The part is blurred by {blur:.1f} px",
                "Focus the camera, shorten the exposure, or raise max_blur.",
            )
        if self._pairer.board and (markers := self._pairer.board.corners_in(view.image)):
            view = replace(view, image=markers.erased_from(view.image))
        with dropping("no_mount"):
            return replace(view, mount=synced.kinematics.mount)

    def _require_stillness(self, synced: SyncedImage, box: Part) -> None:
        window = self._settings.settle_time
        if not window:
            return
        now, *before = (
            self._corners(box, self._pairer.target_from_optical(synced.message, share * window))
            for share in (0.0, 0.25, 0.5, 0.75, 1.0)
        )
        speed = np.linalg.norm(np.array(before) - now, axis=2).max() / window
        if speed > self._settings.max_speed:
            raise Dropped(
                "moving",
                f"The arm has not settled: the box moves through the view at {speed:.3f} m/s",
                "Let the arm rest at each view, or raise max_speed.",
            )

    def _corners(self, box: Part, frame_from_optical: Pose) -> Floats:
        return transform(inverse(frame_from_optical) @ self.frame_from_object, box.corners)
