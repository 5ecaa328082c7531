"""An octave of a frame that has depth: its steps and creases are features too."""

from dataclasses import dataclass

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.features.lookup import edge_distances
from statrec_ros.features.points import FeatureCandidates
from statrec_ros.features.pyramid import SAME_EDGE, PyramidLevel
from statrec_ros.features.range_image import RangeImage
from statrec_ros.tasks import locked_cached_property


@dataclass(frozen=True, eq=False)
class RangeLevel(PyramidLevel):
    """The range image's contours, in the gaps of the edges of `base`, or else `alone`."""

    base: PyramidLevel
    ranges: RangeImage
    alone: bool

    @classmethod
    def on(cls, base: PyramidLevel, ranges: RangeImage, alone: bool = False) -> "RangeLevel":
        """Return an octave together with its range image."""
        plain = base.image, base.camera, base.downscale, base.raw_image, base.classify
        return cls(*plain, base, ranges, alone)

    @locked_cached_property
    def candidates(self) -> FeatureCandidates:
        """Where both have an edge, the image's is the more exact."""
        contours = self.ranges.contours
        if self.alone:
            return contours
        edges = self.base.candidates
        new = edge_distances(self.base.nearest, contours.points, contours.normals) > SAME_EDGE
        segments = contours.segments + np.int32(len(edges.segments))
        return edges.joined(contours._replace(segments=segments, salience=new * contours.salience))

    @locked_cached_property
    def halved(self) -> PyramidLevel:
        """The next octave of both."""
        if self.base.halved is self.base:
            return self
        return self.on(self.base.halved, self.ranges.halved, self.alone)

    @property
    def edge_depths(self) -> Floats:
        """The range image's."""
        return self.ranges.edge_depths
