"""Captions in an image, placed so that they do not cover each other."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image

Color = tuple[int, int, int]  # BGR
FONT = cv2.FONT_HERSHEY_SIMPLEX
FONT_SCALE = (0.45, 2200)  # at least; and the image's width in px at which it is 1
PADDING = 2  # px around a text
SHADE = 4  # by which the image is darkened behind it


class Caption(NamedTuple):
    """Texts for the thing within these corners (N, 2), the longest first."""

    corners: Floats
    texts: Sequence[str]
    color: Color
    centered: bool = False  # on the thing, and not above it


Box = tuple[slice, slice]


def draw_captions(canvas: Image, captions: Sequence[Caption]) -> list[Box]:
    """Write the captions, and return the rows and columns of each.

    All get room for their shortest text first. Then each in turn takes the longest that fits.
    """
    scale = max(FONT_SCALE[0], canvas.shape[1] / FONT_SCALE[1])
    taken, stroke = np.zeros(canvas.shape[:2], bool), max(round(scale), 1)
    placed: dict[int, tuple[str, Box, int]] = {}
    for first_text in (-1, 0):
        for number, caption in enumerate(captions, 1):
            if number in placed:
                taken[placed[number][1]] = False
            offered = caption._replace(texts=caption.texts[first_text:])
            layouts = _layouts(offered, taken.shape, scale, stroke)
            if free := next((each for each in layouts if not taken[each[1]].any()), None):
                placed[number], taken[free[1]] = free, True
    for number, (text, box, base) in placed.items():
        canvas[box] //= SHADE
        style = FONT, scale, captions[number - 1].color, stroke, cv2.LINE_AA
        cv2.putText(canvas[box], text, (PADDING, base), *style)
    return [box for _, box, _ in placed.values()]


def _layouts(
    caption: Caption, shape: Sequence[int], scale: float, stroke: int
) -> Iterator[tuple[str, Box, int]]:
    """Each text in each of its places within the image, with the row of its baseline in that."""
    low, high = caption.corners.min(axis=0), caption.corners.max(axis=0)
    for text in caption.texts:
        (width, ascent), descent = cv2.getTextSize(text, FONT, scale, stroke)
        size = np.array([width, ascent + descent]) + 2 * PADDING
        start = (low + high - size) / 2 if caption.centered else low - (0, size[1])
        for lines in (0, 1, -1):
            corner = np.minimum(np.add(start, (0, lines * size[1])), shape[::-1] - size)
            left, top = corner.clip(0).astype(int).tolist()
            yield text, np.s_[top : top + size[1], left : left + size[0]], PADDING + ascent
