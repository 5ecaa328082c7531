"""The appearance density's global search, as a source of 3-D poses for the edge scorer."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from statrec_ros.appearance.posed import Scan, propose
from statrec_ros.appearance.search import global_search, quick_search
from statrec_ros.localization.classes import KnownClass
from statrec_ros.localization.edge_fit import occupied_by
from statrec_ros.localization.edge_proposer import are_free, box_centers
from statrec_ros.localization.edge_scorer import EdgeScorer
from statrec_ros.localization.search import Groups, Proposer
from statrec_ros.point_mixture.coarse_refinement import APPEARANCE_SCHEDULE
from statrec_ros.point_mixture.regions import MIN_EDGE_LENGTH

PROPOSALS = 10  # for each class
ROUGH_PROPOSALS = 24  # likewise, of a quick scan
MAX_SCANNED = 3  # classes, in a frame that the edges have searched before
PROPOSALS_PER_FOUND = 4  # more for each part of an earlier round, which takes some of them again


class WaveletProposer(Proposer[EdgeScorer]):
    """Scans the whole frame with each class's wavelet filters."""

    name = "appearance"
    proposals = PROPOSALS
    scan: Scan = staticmethod(global_search)

    def classes(self) -> Sequence[KnownClass]:
        """Return the classes to scan for."""
        return self.search.classes

    def passes(self) -> Iterator[Groups]:
        edges, earlier, tasks = self.scorer.edges, self.search.earlier, []
        count = self.proposals + PROPOSALS_PER_FOUND * len(earlier)
        for known in self.classes():
            densities, distances = [known.model.posed_appearance], [known.distances]
            found = propose(
                densities,
                edges.observation,
                edges.camera,
                distances,
                count,
                self.run_all,
                self.scan,
            )
            poses = np.reshape([each.camera_from_object for each in found], (-1, 4, 4))
            free = are_free(box_centers(known, poses), edges.camera, occupied_by(earlier))
            tasks += [
                partial(self.scorer.prune, known, pose[None], APPEARANCE_SCHEDULE)
                for pose in poses[free]
            ]
        if tasks:
            yield self.run_all(tasks)


class LastResortProposer(WaveletProposer):
    """Scans a gray image once and quickly, for the soft parts that the edges have not found.

    The scan finds nothing that crisp edges or those between colors do not give away.
    """

    is_fallback = True
    proposals, scan = ROUGH_PROPOSALS, staticmethod(quick_search)

    def classes(self) -> Sequence[KnownClass]:
        """Return the classes whose edges have come nearest to a part."""
        search, level = self.search, self.scorer.edges.full
        if level.has_color or search.earlier:
            return []
        found = {each.known for each in search.found}
        ranked = [each.known for each in sorted(search.hypotheses, key=lambda h: -h.log_odds)]
        return [
            known
            for known in dict.fromkeys([*ranked, *search.classes])
            if known.is_soft and known not in found
            if known.search_octave(level).features.weights.sum() > MIN_EDGE_LENGTH
        ][:MAX_SCANNED]
