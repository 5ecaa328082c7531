"""The borders of an image's smooth regions, as edge features.

A plain face has such a border wherever anything else lies beside it: a faint step, or texture of
the same mean gray. Busy clutter has none.
"""

import cv2
import numpy as np

from statrec_ros.features.edges import SOBEL_GAIN, SOBEL_SIDE
from statrec_ros.features.points import FeatureCandidates, find_candidates
from statrec_ros.features.pyramid import PyramidLevel
from statrec_ros.tasks import locked_cached_property

SMOOTH_QUANTILE = 0.02  # this share of an image is taken to show only noise
MIN_ENERGY = 0.03  # (levels/px)^2, which rounding to 8 bits gives; a saturated region has less
HALF_SMOOTH = 3.0  # times the noise's gradient energy
MAX_NOISE = 3.0  # levels/px of the smoothness, whose flattest areas are the busy ones
INSET = 3.0  # px by which the filters shrink a smooth region


class SmoothBorders(PyramidLevel):
    """A level whose features are the borders of its smooth regions, to about a pixel."""

    @classmethod
    def at(cls, level: PyramidLevel) -> "SmoothBorders":
        """Return the borders in a gray level."""
        return cls(level.image, level.camera, level.downscale, level.raw_image, classify=False)

    @locked_cached_property
    def candidates(self) -> FeatureCandidates:
        """The edges of the smoothness, which is a falling function of the gradient energy."""
        dx, dy = (
            cv2.Sobel(self.image, cv2.CV_32F, *order, ksize=SOBEL_SIDE, scale=1 / SOBEL_GAIN)
            for order in ((1, 0), (0, 1))
        )
        energy = cv2.pyrDown(cv2.accumulateSquare(dy, np.square(dx, out=dx)))
        sample = energy[::4, ::4]
        noise = np.quantile(np.append(sample[sample > MIN_ENERGY], MIN_ENERGY), SMOOTH_QUANTILE)
        half = HALF_SMOOTH * float(noise)
        smoothness = (255 * half / (energy + half)).astype(np.uint8)
        found = find_candidates(smoothness, MAX_NOISE * SOBEL_GAIN)
        return found._replace(
            points=2 * found.points - INSET * found.normals, spans=2 * found.spans
        )
