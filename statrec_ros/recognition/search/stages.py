"""The full search of a frame: the cheapest stage first, each skipping the parts found so far."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from statrec_ros.recognition.decision.hypothesis import Hypothesis
from statrec_ros.recognition.decision.identification import identify, settled
from statrec_ros.recognition.search.appearance_stage import search_by_appearance
from statrec_ros.recognition.search.axis_stage import AxisStage
from statrec_ros.recognition.search.contenders import challengers, may_challenge
from statrec_ros.recognition.search.joint_stage import JointStage
from statrec_ros.recognition.search.picture import Picture
from statrec_ros.tasks import RunAll, gathered

AXIS_PASSES = 2  # regions; then their halves, and what the parts found in them leave over
JOINT_PASSES = 8  # at most; each has to find a new part for the next to run


class Searched(NamedTuple):
    """All that a search came up with, and the wall time of its per-axis tasks."""

    hypotheses: list[Hypothesis]
    axis_seconds: float


def search_frame(
    picture: Picture, method: str, run_all: RunAll, followed: Sequence[Hypothesis] = ()
) -> Searched:
    """Search for all classes. What tracking has `followed` competes with what is new."""
    hypotheses, found = list(followed), settled(identify(followed))
    axes, joint = AxisStage(picture, run_all), JointStage(picture, run_all)
    for stage in [] if method == "appearance" else [axes] * AXIS_PASSES + [joint] * JOINT_PASSES:
        if new := stage.search(found):
            hypotheses += new
            found = settled(identify(hypotheses))
    if method == "appearance":
        hypotheses += search_by_appearance(picture, list(picture.levels), run_all)
    elif method == "auto":
        missing = [known for known in joint.searched if all(h.known is not known for h in found)]
        # It is slow, and finds nothing that crisp edges or a part's colours have not given away.
        subtle = [
            known for known in missing if known.is_soft and not picture.levels[known].suited.size
        ]
        hypotheses += search_by_appearance(picture, subtle, run_all)
    tasks = [
        partial(challengers, instance.best, known, picture)
        for instance in identify(hypotheses)
        for known in picture.levels
        if may_challenge(instance.best, known, hypotheses)
    ]
    return Searched(hypotheses + gathered(run_all, tasks), axes.seconds)
