"""Whether the pixels at a tracked part are still those of the previous frame."""

import math
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image

MARGIN = 1.1  # times the box; a twin may jut out of it
MISALIGNMENT = 0.5  # px that two fits of one part leave
MAX_PARALLAX = 3.0  # px; with more, a misplaced hole would pass for another viewpoint
PADDING = 5  # px around the box, for both of these
NOISE_FACTOR = 6.0  # times the median difference, which makes four standard deviations
THRESHOLD_RANGE = (6.0, 24.0)  # levels: a faint edge's step, and a difference that is never noise
MAX_CHANGED = 8  # pixels; the smallest hole that edges can show has more


@dataclass(frozen=True, eq=False)
class Patch:
    """A smoothed copy of the image at a part's box, and the box's `corners` (N, 2) in it."""

    image: Image
    corners: Floats

    @classmethod
    def around(cls, image: Image, corners: Floats) -> "Patch":
        """Cut out the box that has these corners (N, 2) in the image."""
        center, size = corners.mean(axis=0), np.array(image.shape[1::-1])
        corners = center + MARGIN * (corners - center)
        start = np.clip(corners.min(axis=0) - PADDING, 0, size - 1).astype(int)
        end = np.clip(corners.max(axis=0) + PADDING, start + 1, size).astype(int)
        window = image[start[1] : end[1], start[0] : end[0]]
        return cls(cv2.GaussianBlur(window, (3, 3), 0), corners - start)


def has_changed(before: Patch, now: Patch, parallax: float = 0.0) -> bool:
    """Return whether the patches differ once the boxes are aligned and the exposures are equal.

    The alignment is affine. What it leaves at the corners adds to the known `parallax`, in px.
    """
    corners = np.column_stack([now.corners, np.ones(len(now.corners))])
    before_from_now = np.linalg.lstsq(corners, before.corners, None)[0]
    parallax += float(np.abs(corners @ before_from_now - before.corners).max())
    if parallax > MAX_PARALLAX or before.image.ndim != now.image.ndim:
        return True
    inside = np.zeros(now.image.shape[:2], np.uint8)
    cv2.fillConvexPoly(inside, cv2.convexHull(now.corners.astype(np.int32)), (1,))
    flags, size = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, inside.shape[::-1]
    aligned = cv2.warpAffine(
        before.image, before_from_now.T, size, None, flags, cv2.BORDER_REPLICATE
    )
    gain = (sum(cv2.mean(now.image, inside)) + 1) / (sum(cv2.mean(aligned, inside)) + 1)
    expected = cv2.convertScaleAbs(aligned, alpha=gain)
    changed = _differing(expected, now.image, MISALIGNMENT + parallax)
    in_any_channel = reduce(cv2.max, cv2.split(changed))
    return cv2.countNonZero(cv2.bitwise_and(in_any_channel, inside)) > MAX_CHANGED


def _differing(first: Image, second: Image, shift: float) -> Image:
    """Return where images differ by more than noise and a `shift` of their edges, in px, explain.

    An edge that only one of them has explains nothing.
    """
    radius = math.ceil(shift)
    square = np.ones((2 * radius + 1,) * 2, np.uint8)
    contrast = cv2.min(*(cv2.morphologyEx(x, cv2.MORPH_GRADIENT, square) for x in (first, second)))
    difference = cv2.absdiff(first, second)
    threshold = np.clip(NOISE_FACTOR * np.median(difference[::4, ::4]), *THRESHOLD_RANGE)
    explained = cv2.convertScaleAbs(contrast, alpha=shift / (radius + 1), beta=float(threshold))
    return cv2.compare(difference, explained, cv2.CMP_GT)
