"""What the proposers that search a frame's edges share: which edges each class is searched in."""

from functools import cached_property

from statrec_ros.arrays import Flags
from statrec_ros.features.pyramid import PyramidLevel
from statrec_ros.geometry.silhouette import Silhouette, uncovered
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_scorer import EdgeScorer
from statrec_ros.localization.frame_features import Levels
from statrec_ros.localization.search import Proposer


class EdgeProposer(Proposer[EdgeScorer]):
    """Searches each class in the edges that border on its colors."""

    @property
    def levels(self) -> Levels:
        """The classes to search for, each with the finest octave of its edges."""
        return self.scorer.edges.filtered

    @cached_property
    def classes_by_octave(self) -> dict[PyramidLevel, list[KnownClass]]:
        """The classes that are searched for in each octave."""
        classes: dict[PyramidLevel, list[KnownClass]] = {}
        for known, level in self.levels.items():
            classes.setdefault(known.search_octave(level), []).append(known)
        return classes


class Unfiltered(EdgeProposer):
    """Searches the image's plain edges, for the classes that colors or depth have guided so far.

    Metal takes its table's color, a lamp tints any part, and depth may be at fault.
    """

    @cached_property
    def levels(self) -> Levels:
        edges = self.scorer.edges
        return {known: edges.full for known, own in edges.filtered.items() if own is not edges.full}


def free_features(level: PyramidLevel, occupied: Silhouette) -> Flags:
    """Return which of the level's features lie outside of what is occupied."""
    return uncovered(occupied, level.features.points, float(level.downscale))
