"""The appearance density's global search, as a source of poses to refine."""

from collections.abc import Sequence
from functools import partial

from statrec_ros.appearance.posed import propose
from statrec_ros.geometry.silhouette import NOWHERE
from statrec_ros.points.search.winnowing import FROM_APPEARANCE
from statrec_ros.recognition.decision.hypothesis import Hypothesis
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.search.contenders import contest
from statrec_ros.recognition.search.finalists import finalists
from statrec_ros.recognition.search.picture import Picture
from statrec_ros.tasks import RunAll

PROPOSALS = 10  # for each class


def search_by_appearance(
    picture: Picture, classes: Sequence[KnownClass], run_all: RunAll
) -> list[Hypothesis]:
    """Search the whole frame for each of these classes."""
    tasks = []
    for known in classes:
        found = propose(
            [known.model.appearance],
            picture.observation,
            picture.camera,
            [known.distances],
            PROPOSALS,
            run_all,
        )
        tasks += [
            partial(finalists, known, picture, proposal.camera_from_object[None], FROM_APPEARANCE)
            for proposal in found
        ]
    return contest(run_all(tasks), picture, "appearance", NOWHERE, run_all)
