"""The appearance density's global search, as a source of poses to refine."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from statrec_ros.appearance.posed import propose
from statrec_ros.geometry.silhouette import NOWHERE
from statrec_ros.points.search.winnowing import FROM_APPEARANCE
from statrec_ros.recognition.decision.hypothesis import Hypothesis, taken_by
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.search.contenders import contest
from statrec_ros.recognition.search.finalists import finalists, not_taken
from statrec_ros.recognition.search.picture import Picture
from statrec_ros.tasks import RunAll

PROPOSALS = 10  # for each class
PER_FOUND = 4  # more for each part found, which takes some of them again


def search_by_appearance(
    picture: Picture, classes: Sequence[KnownClass], run_all: RunAll, found: Sequence[Hypothesis]
) -> list[Hypothesis]:
    """Search the whole frame for each of these classes, beside the parts `found` so far."""
    tasks, taken = [], taken_by(found)
    for known in classes:
        proposals = propose(
            [known.model.appearance],
            picture.observation,
            picture.camera,
            [known.distances],
            PROPOSALS + PER_FOUND * len(found),
            run_all,
        )
        poses = np.reshape([proposal.camera_from_object for proposal in proposals], (-1, 4, 4))
        tasks += [
            partial(finalists, known, picture, pose[None], FROM_APPEARANCE)
            for pose in not_taken(known, picture, poses, taken)
        ]
    return contest(run_all(tasks), picture, "appearance", NOWHERE, run_all)
