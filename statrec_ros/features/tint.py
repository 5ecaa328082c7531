"""A colour image as one part sees it: with only the features that border on the part's colours."""

from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.arrays import Floats, Image, Integers
from statrec_ros.compiled import formula, kernel
from statrec_ros.features.colour import affinities, has_colour
from statrec_ros.features.nearest import gaps_to, nearest_table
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

# The share of a part that may look foreign. A search gains from dropping all that is in doubt,
# while an exact fit needs the whole outline.
STRICT, LENIENT = 0.2, 0.04
SMOOTHING = 0.8  # px; against the steps between colour bins
SAME_EDGE = 5.0  # px within which the colour's border is an edge that the image has anyway


def tinted(level: Level, palette: Floats | None, atypical: float) -> Level:
    """The level as a part of these colours sees it. If either is grey, that is as it is."""
    if palette is None or not has_colour(level.whole):
        return level
    return TintedLevel(
        level.image,
        level.camera,
        level.shrinkage,
        level.whole,
        level,
        affinities(palette, level.palette, atypical),
    )


@dataclass(frozen=True, eq=False)
class TintedLevel(Level):
    """`plain` is the same octave as every part sees it."""

    plain: Level
    affinities: Floats  # (bins,)

    @once
    def features(self) -> PointFeatures:
        """The image's edges beside the part's colours, and the colour's own border in their gaps.

        That border is complete, but where it lies depends on what is behind the part.
        """
        edges, (first, second) = self.plain.candidates, self.affinities[self.plain.side_colours]
        salience = np.maximum(edges.salience * np.maximum(first, second), np.abs(first - second))
        found = filed(edges, salience, self.image.shape)
        border = self._border(found, first_stretch=len(salience))
        return filed(
            edges.joined(border), np.concatenate([salience, border.salience]), self.image.shape
        )

    @once
    def halved(self) -> Level:
        """The plain level's next octave, tinted alike."""
        plain = self.plain.halved
        return TintedLevel(
            plain.image, plain.camera, plain.shrinkage, plain.whole, plain, self.affinities
        )

    @once
    def suited(self) -> Image:
        """The affinity of each pixel's colour."""
        return _looked_up((255 * self.affinities).astype(np.uint8), self.plain.colours)

    def _border(self, found: PointFeatures, first_stretch: int) -> Candidates:
        """The edges of the affinity image, which are salient only away from `found`."""
        suited = cv2.GaussianBlur(self.suited, (0, 0), SMOOTHING)
        border = find_candidates(suited)
        outer, inner = suited[side_pixels(border.points, border.normals, suited.shape)] / 255
        new = gaps_to(nearest_table(found), border.points, border.normals) > SAME_EDGE
        return border._replace(
            slopes=np.full(len(new), np.median(found.slopes) if len(found.slopes) else 1.0),
            stretches=border.stretches + np.int32(first_stretch),
            salience=new * (inner - outer) * inner * (1 + border.salience) / 2,
        )


@kernel
def _looked_up(levels: Integers, colours: Integers) -> Image:
    image = np.empty(colours.shape, np.uint8)
    pixels, bins = image.ravel(), colours.ravel()
    for i in range(len(bins)):
        pixels[i] = levels[np.uint16(bins[i])]
    return image


@formula
def suitability(suited: Image, x: float, y: float) -> float:
    """A level's `suited` at the nearest pixel within it, from 0 to 1."""
    row, column = clamped(y + 0.5, suited.shape[0]), clamped(x + 0.5, suited.shape[1])
    return float(suited[row, column] * (1 / 255))
