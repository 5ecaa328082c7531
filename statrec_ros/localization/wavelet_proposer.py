"""The appearance density's global search, as a source of 3-D poses for the edge scorer."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from statrec_ros.appearance.posed import propose
from statrec_ros.features.pyramid import has_color
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import occupied_by
from statrec_ros.localization.edge_scorer import EdgeScorer, free_poses
from statrec_ros.localization.search import Groups, Proposer
from statrec_ros.point_mixture.coarse_refinement import APPEARANCE_SCHEDULE

PROPOSALS = 10  # for each class
PROPOSALS_PER_FOUND = 4  # more for each part of an earlier round, which takes some of them again


class WaveletProposer(Proposer[EdgeScorer]):
    """Scans the whole frame with each class's wavelet filters."""

    name = "appearance"

    def classes(self) -> Sequence[KnownClass]:
        """Return the classes to scan for."""
        return self.scorer.classes

    def passes(self) -> Iterator[Groups]:
        edges, earlier, tasks = self.scorer.edges, self.search.earlier, []
        count = PROPOSALS + PROPOSALS_PER_FOUND * len(earlier)
        for known in self.classes():
            densities, distances = [known.model.posed_appearance], [known.distances]
            found = propose(
                densities, edges.observation, edges.camera, distances, count, self.run_all
            )
            poses = np.reshape([each.camera_from_object for each in found], (-1, 4, 4))
            tasks += [
                partial(self.scorer.prune, known, pose[None], APPEARANCE_SCHEDULE)
                for pose in free_poses(known, edges.camera, poses, occupied_by(earlier))
            ]
        if tasks:
            yield self.run_all(tasks)


class LastResortProposer(WaveletProposer):
    """Scans only in a gray image, for the soft parts that the edges have not found.

    The scan is slow, and finds nothing that crisp edges or those between colors do not give away.
    """

    def classes(self) -> Sequence[KnownClass]:
        if has_color(self.scorer.frame.image):
            return []
        by_edges = {each.known for each in self.search.found if each.proposer != self.name}
        return [k for k in self.search.unexplained if k.is_soft and k not in by_edges]
