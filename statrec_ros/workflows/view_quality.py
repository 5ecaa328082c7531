"""Measures of how good a view is to learn from."""

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import transform

BOX_PIXELS = 200  # a larger box is shrunk to this, since training does not see finer detail
FINE, COARSE = 1.0, 3.0  # px; the two smoothings whose edge slopes are compared
STEEPEST = 0.995  # the quantile of the slopes that stands for the strongest edges


def box_outline(view: View, part: Part) -> Floats | None:
    """The convex outline (N, 2) of the box in the undistorted image. None if it reaches behind."""
    corners = transform(view.camera_from_object, part.corners)
    if corners[:, 2].min() <= 0:
        return None
    pixels = view.camera.pinhole.project(corners).astype(np.float32)
    return np.asarray(cv2.convexHull(pixels), np.float32).reshape(-1, 2)


def share_in_sight(outline: Floats, image: Image) -> float:
    """The share of a convex outline's area that lies in the image."""
    height, width = image.shape[:2]
    border = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    inside, _ = cv2.intersectConvexConvex(outline, border)
    return inside / max(cv2.contourArea(outline), 1.0)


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
