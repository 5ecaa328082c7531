"""Measures of how good an image is to learn from or to search."""

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import transform

MIN_IN_SIGHT = 0.75  # of the box's area; its corners hold little of the part
BOX_PIXELS = 200  # a larger box is shrunk to this, since training does not see finer detail
FINE, COARSE = 1.0, 3.0  # px; the two smoothings whose edge slopes are compared
STEEPEST = 0.995  # the quantile of the slopes that stands for the strongest edges
CLIPPED = 5  # grey levels from black or white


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
    the strongest edges, the sharper they were. Contrast cancels out.
    """
    left, top, width, height = cv2.boundingRect(outline)
    crop = image[max(top, 0) : top + height, max(left, 0) : left + width]
    grey = np.atleast_3d(crop).mean(axis=2, dtype=np.float32)
    if (scale := BOX_PIXELS / max(grey.shape)) < 1:
        grey = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    fine, coarse = (_steepest_slopes(grey, sigma) for sigma in (FINE, COARSE))
    # ratio = (blur^2 + COARSE^2) / (blur^2 + FINE^2)
    ratio = float(np.min(fine / (coarse + 1e-6))) ** 2
    return float(np.sqrt(max(COARSE**2 - ratio * FINE**2, 0) / max(ratio - 1, 1e-3)))


def _steepest_slopes(grey: Image, sigma: float) -> Floats:
    """Along the axes and the diagonals."""
    smooth = cv2.GaussianBlur(grey, (0, 0), sigma)
    dx, dy = (cv2.Scharr(smooth, cv2.CV_32F, *order) for order in ((1, 0), (0, 1)))
    return np.quantile(np.abs([dx, dy, dx + dy, dx - dy]), STEEPEST, axis=(1, 2))
