"""The per-axis search along three axes of space, for classes that were taught with depth."""

import time
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from statrec_ros.features.range_image import RangeFeatures, find_range_edges
from statrec_ros.geometry.part import same_pose
from statrec_ros.geometry.silhouette import uncovered
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import occupied_by
from statrec_ros.localization.edge_scorer import EdgeScorer
from statrec_ros.localization.hypothesis import Candidate, non_maximum_suppression
from statrec_ros.localization.search import Groups, Proposer
from statrec_ros.point_mixture.range_mixture import fit_range_pose, search_range_axes
from statrec_ros.point_mixture.states import CLUSTER_DISTANCE, cluster_labels

GAP = 10.0  # px that a region bridges
MAX_REGIONS = 12  # the template search takes the rest, and the parts that touch
PROPOSALS, CANDIDATES = 16, 4  # of a region, for each class
BLURS = (6.0, 4.0, 3.0, 2.0)  # px at each step of coarse refinement
SAMPLES = 150  # of a region's features, on which that works
FILLING = (0.4, 3.0)  # of a part's edge length; a region with less is empty, with more crowded


class RangeAxisProposer(Proposer[EdgeScorer]):
    """Searches the regions of connected 3-D edges that the found parts leave unexplained."""

    name = "axes"

    def passes(self) -> Iterator[Groups]:
        if not (classes := [known for known in self.scorer.classes if known.model.ranges]):
            return
        features, camera = self._features, self.scorer.edges.camera
        rays = features.points @ camera.matrix.T
        free = uncovered(occupied_by(self.search.found), rays[:, :2] / rays[:, 2:], 1.0)
        jobs = [
            (known, region)
            for region in _regions(features.subset(free), GAP / camera.fx)
            for known in classes
            if _suits(known, region)
        ]
        yield [self.candidates(*job) for job in jobs[: MAX_REGIONS * len(classes)]]

    def candidates(self, known: KnownClass, region: RangeFeatures) -> list[Candidate]:
        """Return a class's best poses in a region, after coarse refinement on a sample of it."""
        start, part = time.perf_counter(), known.part
        poses = search_range_axes(region, known.range_table, PROPOSALS, self.run_all)
        self.search.axis_seconds += time.perf_counter() - start
        stride = max(len(region.points) // SAMPLES, 1)
        few = region.subset(np.arange(0, len(region.points), stride))
        few = few._replace(lengths=stride * few.lengths)
        fits = [fit_range_pose(few, known.range_states, part, pose, BLURS) for pose in poses]
        fits.sort(key=lambda fit: -fit.log_ratio)
        best = non_maximum_suppression(fits, lambda a, b: same_pose(a.pose, b.pose, part))
        return [Candidate(known, fit.pose) for fit in best[:CANDIDATES]]

    @cached_property
    def _features(self) -> RangeFeatures:
        assert self.scorer.edges.contours
        return find_range_edges(self.scorer.edges.contours.ranges)


def _regions(features: RangeFeatures, gap: float) -> Iterator[RangeFeatures]:
    """Chains of features, in which each is seen within this angle of the next."""
    if len(features.points):
        labels = cluster_labels(
            features.points * CLUSTER_DISTANCE / (gap * np.median(features.points[:, 2]))
        )
        yield from (features.subset(labels == label) for label in np.unique(labels))


def _suits(known: KnownClass, region: RangeFeatures) -> bool:
    lengths, (near, far) = known.range_aspects.view_templates.lengths, known.distances
    if not FILLING[0] * lengths.min() < region.lengths.sum() < FILLING[1] * lengths.max():
        return False
    return bool(near < np.linalg.norm(region.points.mean(axis=0)) < far)
