"""A color image as one part sees it: with only the features that border on the part's colors."""

from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.features.colour import bin_likelihoods, has_colour
from statrec_ros.features.nearest import edge_distances, nearest_table
from statrec_ros.features.points import (
    Candidates,
    PointFeatures,
    filed,
    find_candidates,
    side_pixels,
)
from statrec_ros.features.pyramid import Level
from statrec_ros.quick import clamped
from statrec_ros.tasks import once

# The fraction of a part whose colors may be outliers. A search gains from dropping all that is in
# doubt, while an exact fit needs the whole outline.
STRICT, LENIENT = 0.2, 0.04
BACK_PROJECTION_SIGMA = 0.8  # px; against the steps between color bins
SAME_EDGE = 5.0  # px within which the color's border is an edge that the image has anyway


def tinted(level: Level, histogram: Floats | None, outlier_fraction: float) -> Level:
    """Return the level with only the features that border on a part's colors.

    If the image or the part is gray, that is the level itself.
    """
    if histogram is None or not has_colour(level.raw_image):
        return level
    return ColorFilteredLevel(
        level.image,
        level.camera,
        level.shrinkage,
        level.raw_image,
        level,
        bin_likelihoods(histogram, level.frame_histogram, outlier_fraction),
    )


@dataclass(frozen=True, eq=False)
class ColorFilteredLevel(Level):
    """A level whose features border on one part's colors. `base` is the same octave."""

    base: Level
    likelihoods: Floats  # (bins,)

    @once
    def features(self) -> PointFeatures:
        """The image's edges beside the part's colors, and the color's own border in their gaps.

        That border is complete, but where it lies depends on what is behind the part.
        """
        edges, (first, second) = self.base.candidates, self.likelihoods[self.base.side_colors]
        salience = np.maximum(edges.salience * np.maximum(first, second), np.abs(first - second))
        found = filed(edges, salience, self.image.shape)
        border = self._color_edges(found, first_segment=len(salience))
        return filed(
            edges.joined(border), np.concatenate([salience, border.salience]), self.image.shape
        )

    @once
    def halved(self) -> Level:
        """The next octave, filtered by the same colors."""
        base = self.base.halved
        return ColorFilteredLevel(
            base.image, base.camera, base.shrinkage, base.raw_image, base, self.likelihoods
        )

    @once
    def suited(self) -> Image:
        """Each pixel's color likelihood for the part, from 0 to 255."""
        return _back_project((255 * self.likelihoods).astype(np.uint8), self.base.colors)

    def _color_edges(self, found: PointFeatures, first_segment: int) -> Candidates:
        """Return the edges of the color back-projection, salient only away from `found`."""
        suited = cv2.GaussianBlur(self.suited, (0, 0), BACK_PROJECTION_SIGMA)
        border = find_candidates(suited)
        outer, inner = suited[side_pixels(border.points, border.normals, suited.shape)] / 255
        new = edge_distances(nearest_table(found), border.points, border.normals) > SAME_EDGE
        return border._replace(
            slopes=np.full(len(new), np.median(found.slopes) if len(found.slopes) else 1.0),
            stretches=border.stretches + np.int32(first_segment),
            salience=new * (inner - outer) * inner * (1 + border.salience) / 2,
        )


@kernel
def _back_project(levels: Integers, colors: Integers) -> Image:
    image = np.empty(colors.shape, np.uint8)
    pixels, bins = image.ravel(), colors.ravel()
    for i in range(len(bins)):
        pixels[i] = levels[np.uint16(bins[i])]
    return image


@formula
def suitability(suited: Image, x: float, y: float) -> float:
    """Return a level's color likelihood at the nearest pixel within it, from 0 to 1."""
    row, column = clamped(y + 0.5, suited.shape[0]), clamped(x + 0.5, suited.shape[1])
    return float(suited[row, column] * (1 / 255))
