"""Parts that overlap in the image: which hides which, and which would pass through another.

Each part's surface and its neighbors' are drawn on the grid of that part's silhouette.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from statrec_ros.arrays import Flags, Floats
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.depth_buffer import DepthPatch, render_depths
from statrec_ros.geometry.silhouette import SIDE, Silhouette, cell_centers, dilate, uncovered
from statrec_ros.localization.edge_fit import EdgeHypothesis
from statrec_ros.localization.edge_scorer import EdgeScorer
from statrec_ros.localization.hypothesis import Candidate, non_maximum_suppression
from statrec_ros.localization.search import SETTLED
from statrec_ros.localization.spot_fit import spot_of
from statrec_ros.localization.verification import RIM
from statrec_ros.point_mixture.coarse_refinement import TRACK_SCHEDULE
from statrec_ros.point_mixture.joint_fit import ImageEvidence
from statrec_ros.tasks import run_and_flatten

MAX_REFITS = 4  # of the distinct hypotheses for a part in a pile
NEAR = 1.3  # apparent diagonals between two centers, beyond which no parts touch in the image
LEVEL = 0.05  # box diagonals of depth, within which an image does not tell what is in front
MAX_SHARED_VOLUME = 0.4  # of a part's; surfaces fill pockets, so that nested parts share some


class Neighborhood(NamedTuple):
    """What other parts do to one part."""

    hidden: Silhouette  # where they lie in front of it, so that the edges there are theirs
    beside: Silhouette  # where its own edges may be lost among them
    is_pierced: bool  # whether a better one takes up the same space


class PileScorer(EdgeScorer):
    """Lets 3-D parts explain an image together, and share it with the views before it."""

    def recall(self, expected: Candidate) -> list[Candidate]:
        return self.prune(expected.known, expected.pose[None], TRACK_SCHEDULE)

    def image_evidence(self, hypothesis: EdgeHypothesis) -> ImageEvidence:
        return ImageEvidence(hypothesis.fit.scene, hypothesis.fit.mixture, hypothesis.pose)

    def are_piled(self, parts: Sequence[EdgeHypothesis]) -> bool:
        return any(neighbors_of(part, parts) for part in parts if part.probability > SETTLED)

    def finish(self, hypotheses: list[EdgeHypothesis]) -> list[EdgeHypothesis]:
        """Fit the parts that overlap once more, each beside all the others."""
        groups = self.conflict_groups(filter(self.may_be_rival, hypotheses))
        parts = [group[0] for group in groups if group[0].log_odds > self.min_log_odds]
        tasks = [partial(self._among, group, parts) for group in groups]
        rejected = [each for each in hypotheses if not self.may_be_rival(each)]
        return super().finish(run_and_flatten(self.run_all, tasks) + rejected)

    def _among(
        self, group: list[EdgeHypothesis], parts: Sequence[EdgeHypothesis]
    ) -> list[EdgeHypothesis]:
        """Return one part's hypotheses as they stand in their neighborhood."""
        if not (neighbors := neighbors_of(group[0], parts)):
            return group
        hidden, beside, is_pierced = neighborhood(group[0], neighbors, self.edges.camera)
        if is_pierced:
            return []

        def refitted(old: EdgeHypothesis) -> EdgeHypothesis:
            fit = self.measured(old.known, self.refined(old.known, old.pose, hidden), beside)
            fit = replace(fit, hidden=hidden, appearance=old.fit.appearance)
            return self.scored(old.known, old.proposer, fit)

        distinct = non_maximum_suppression(group, self.is_duplicate)
        return [refitted(each) for each in distinct[:MAX_REFITS]]


def neighbors_of(part: EdgeHypothesis, others: Sequence[EdgeHypothesis]) -> list[EdgeHypothesis]:
    """Return the others that touch the part or overlap it in the image."""
    (spot, scale), outline = spot_of(part.known, part.pose), dilate(part.fit.evidence.silhouette, 1)
    size = part.known.part.diameter
    near = [
        other
        for other in others
        if abs(other.fit.spot - spot) < NEAR * scale * max(1.0, other.known.part.diameter / size)
        if other is not part
    ]
    pixels = cell_centers(outline) if near else np.empty((0, 2))
    return [each for each in near if not uncovered(each.fit.evidence.silhouette, pixels, 1.0).all()]


def neighborhood(
    part: EdgeHypothesis, neighbors: Sequence[EdgeHypothesis], camera: Camera
) -> Neighborhood:
    """Return what these neighbors do to the part, as a pinhole camera sees them."""
    grids = part.fit.evidence.silhouette.grids
    (x, y, cell), (fx, fy, cx, cy) = grids[0].tolist(), camera.intrinsics
    coarse = fx / cell, fy / cell, (cx - x) / cell, (cy - y) / cell
    own, *others = (
        render_depths(*each.known.surface, each.pose, coarse, (0, 0, SIDE, SIDE))
        for each in (part, *neighbors)
    )
    nearest, level = np.min([o.near for o in others], axis=0), LEVEL * part.known.part.diameter
    inside = own.near < np.inf
    depth = np.where(inside, own.near, own.far[inside].mean() if inside.any() else 0.0)
    is_pierced = any(
        each.support > part.support and _shared_volume(own, patch) > MAX_SHARED_VOLUME
        for each, patch in zip(neighbors, others, strict=True)
    )
    hidden = dilate(_packed(nearest < depth - level, grids), -1)
    return Neighborhood(hidden, dilate(_packed(nearest < depth + level, grids), RIM), is_pierced)


def _shared_volume(own: DepthPatch, other: DepthPatch) -> float:
    """The share of one solid that lies within another."""
    inside = own.near < np.inf
    near, far, other_near, other_far = (depths[inside] for depths in (*own[2:], *other[2:]))
    shared = np.minimum(far, other_far) - np.maximum(near, other_near)
    return float(np.maximum(shared, 0).sum() / max((far - near).sum(), 1e-12))


def _packed(mask: Flags, grids: Floats) -> Silhouette:
    return Silhouette(np.packbits(mask, axis=1, bitorder="little").view(np.uint64).T.copy(), grids)
