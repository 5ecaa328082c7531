"""A part's rough shape and its colours, which guide the choice of features."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from statrec_ros.appearance.hull import render
from statrec_ros.appearance.posed import carved
from statrec_ros.arrays import Floats
from statrec_ros.features.colour import SHAPE, colour_bins, has_colour, palette_of
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part

HULL_POINTS = 2000  # enough to fill a silhouette
UNSURE = np.ones((7, 7), np.uint8)  # px around the hull's outline
SAME_CHROMA = 0.9  # overlap; a white part in a colourful room has less
HIDDEN = 0.2  # of the hull shows the surroundings: through gaps, and where neighbours hide it


@dataclass(frozen=True, eq=False)
class Look:
    """Points (N, 3) on the visual hull, and the palette unless colour tells nothing."""

    surface: Floats
    palette: Floats | None

    @property
    def hull(self) -> Floats:
        """A sample of the surface, as a model keeps it."""
        return np.random.default_rng(0).permutation(self.surface)[:HULL_POINTS].astype(float)


def learn_look(views: Sequence[View], part: Part) -> Look:
    """Carve the hull, and count the colours that show inside it."""
    carving = carved(views, part)
    coloured = all(has_colour(view.image) for view in views)
    return Look(carving.surface, _palette(carving.views, carving.surface) if coloured else None)


def _palette(views: Sequence[View], surface: Floats) -> Floats | None:
    """None if only brightness sets the part apart, as with metal on a grey table: light changes
    that. None also for a part that is too thin to show a colour of its own.
    """
    inside, outside = [], []
    for view in views:
        mask, _ = render(surface, view.camera, view.camera_from_object)
        bins = colour_bins(view.image)
        inside.append(bins[cv2.erode(mask, UNSURE) > 0])
        outside.append(bins[cv2.dilate(mask, UNSURE) == 0])
    own, other = palette_of(np.concatenate(inside)), palette_of(np.concatenate(outside))
    if _overlap_in_chroma(own, other) > SAME_CHROMA:
        return None
    own = np.maximum(own - HIDDEN * other, 0)
    return own / own.sum() if own.any() else None


def _overlap_in_chroma(first: Floats, second: Floats) -> float:
    """The Bhattacharyya coefficient of two palettes, with brightness left out."""
    chromas = [palette.reshape(SHAPE).sum(axis=2) for palette in (first, second)]
    return float(np.sqrt(chromas[0] * chromas[1]).sum())
