"""What the proposers that search a frame's edges share: which edges each class is searched in."""

from collections.abc import Sequence
from functools import cached_property

from statrec_ros.arrays import Flags, Floats
from statrec_ros.features.pyramid import ColorLevel, PyramidLevel
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.silhouette import Silhouette, dilate, uncovered
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import claimed_by, occupied_by
from statrec_ros.localization.edge_scorer import EdgeScorer
from statrec_ros.localization.frame_features import Levels
from statrec_ros.localization.search import Proposer
from statrec_ros.localization.spot_fit import SAME_SPOT

FOCUS = 6  # cells around a part in doubt, within which a better fit may have edges
# That are refined at each spot. The others follow only if a part shows there, as its rivals.
FIRST_CLASSES = 3
BORNE_OUT = 0.5  # of a part's states meet a depth that is not at fault


class EdgeProposer(Proposer[EdgeScorer]):
    """Searches each class in the edges that border on its colors."""

    @property
    def levels(self) -> Levels:
        """The classes to search for, each with the finest octave of its edges."""
        return self.scorer.edges.filtered

    @property
    def classes(self) -> Sequence[KnownClass]:
        """Those of `levels` that this round searches for."""
        levels = self.levels
        return [known for known in self.search.classes if known in levels]

    @property
    def classes_by_octave(self) -> dict[PyramidLevel, list[KnownClass]]:
        """The classes that this round searches for in each octave."""
        classes: dict[PyramidLevel, list[KnownClass]] = {}
        for known in self.classes:
            classes.setdefault(known.search_octave(self.levels[known]), []).append(known)
        return classes

    def free_features(
        self, level: PyramidLevel, occupied: Silhouette, claims: Floats | None = None
    ) -> Flags:
        """Return which of the level's features are to be searched.

        They lie in the search's focus, and outside of what is occupied or else off `claims` (N, 2).
        """
        points, scale, focus = level.features.points, float(level.downscale), self.search.focus
        free = uncovered(occupied, points, scale)
        if claims is not None:
            free |= ~claimed_by(claims, points * scale)
        if focus:
            free &= ~uncovered(dilate(occupied_by(focus), FOCUS), points, scale)
        return free

    def shows_part(self, spot: complex, scale: float) -> bool:
        """Return whether a part is reported at a spot, where a box has this apparent diagonal."""
        return any(abs(each.fit.spot - spot) < SAME_SPOT * scale for each in self.search.reported)


class Unfiltered(EdgeProposer):
    """Searches the image's plain edges, for the classes that colors or depth have guided so far.

    Metal takes its table's color, a lamp tints any part, and depth may be at fault, unless a part
    that is found bears it out.
    """

    is_fallback = True

    @cached_property
    def levels(self) -> Levels:
        edges = self.scorer.edges
        return {known: edges.full for known, own in edges.filtered.items() if own is not edges.full}

    @property
    def classes(self) -> Sequence[KnownClass]:
        fits = (part.fit for part in self.search.found)
        if not any(fit.depth and fit.depth.contacts.states.loose > BORNE_OUT for fit in fits):
            return super().classes
        return [k for k in super().classes if isinstance(self.scorer.edges.filtered[k], ColorLevel)]


def box_centers(known: KnownClass, poses: Floats) -> Floats:
    """Return the centers (N, 3) of the class's box at these poses (N, 4, 4)."""
    return poses[:, :3] @ (*known.part.center, 1)


def are_free(points: Floats, camera: Camera, occupied: Silhouette) -> Flags:
    """Return which points (N, 3) a pinhole camera sees outside of what is occupied."""
    rays = points @ camera.matrix.T
    return uncovered(occupied, rays[:, :2] / rays[:, 2:], 1.0)
