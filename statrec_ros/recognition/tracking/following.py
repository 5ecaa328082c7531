"""Looking for parts where tracking expects them."""

from collections.abc import Sequence
from functools import partial

from statrec_ros.geometry.camera import Camera, Window
from statrec_ros.geometry.silhouette import NOWHERE
from statrec_ros.geometry.vectors import moved
from statrec_ros.points.search.winnowing import FROM_TRACK
from statrec_ros.recognition.decision.hypothesis import Hypothesis
from statrec_ros.recognition.search.contenders import looked_at
from statrec_ros.recognition.search.finalists import finalists
from statrec_ros.recognition.search.picture import Picture
from statrec_ros.recognition.tracking.tracker import Memory
from statrec_ros.tasks import RunAll, gathered

REACH = 0.68  # box diagonals from its centre: the part, the clutter beside it, and room to move


def window_of(predictions: Sequence[Memory], camera: Camera) -> Window:
    """All of the image that following them needs."""
    parts = ((memory.pose, memory.known.part) for memory in predictions)
    return camera.window_around([(moved(pose, p.centre), REACH * p.diameter) for pose, p in parts])


def follow(predictions: Sequence[Memory], picture: Picture, run_all: RunAll) -> list[Hypothesis]:
    """Refine and verify each prediction."""
    return gathered(run_all, [partial(_followed, memory, picture) for memory in predictions])


def _followed(memory: Memory, picture: Picture) -> list[Hypothesis]:
    for known, pose, _ in finalists(memory.known, picture, memory.pose[None], FROM_TRACK):
        return looked_at([Hypothesis.fitted(known, picture, pose, "tracking", NOWHERE)], picture)
    return []
