"""The full search of a frame: the cheapest stage first, each skipping the parts found so far."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from statrec_ros.recognition.decision.hypothesis import Hypothesis
from statrec_ros.recognition.decision.identification import Instance, identify, settled
from statrec_ros.recognition.search.appearance_stage import PROPOSALS, search_by_appearance
from statrec_ros.recognition.search.axis_stage import AxisStage
from statrec_ros.recognition.search.contenders import challengers, may_challenge
from statrec_ros.recognition.search.joint_stage import JointStage
from statrec_ros.recognition.search.picture import Picture
from statrec_ros.recognition.search.rounds import search_in_rounds
from statrec_ros.tasks import RunAll, gathered

AXIS_PASSES = 2  # regions; then their halves, and what the parts found in them leave over
JOINT_PASSES = 8  # at most; each has to find a new part for the next to run


class Searched(NamedTuple):
    """All that a search came up with, and the wall time of its per-axis tasks."""

    hypotheses: list[Hypothesis]
    axis_seconds: float


def search_frame(
    picture: Picture, method: str, run_all: RunAll, tracked: Sequence[Instance] = ()
) -> Searched:
    """Search for all classes. What is `tracked` competes with the outcome, and skips no stage."""
    axes = AxisStage(picture, run_all)
    if method == "appearance":
        search = partial(search_by_appearance, picture, list(picture.levels), run_all)
        hypotheses = search_in_rounds(search, PROPOSALS // 2)
    else:
        hypotheses = search_in_rounds(partial(_search_round, picture, method, axes, run_all))
    hypotheses += [hypothesis for instance in tracked for hypothesis in instance.hypotheses]
    tasks = [
        partial(challengers, instance.best, known, picture)
        for instance in identify(hypotheses)
        for known in picture.levels
        if may_challenge(instance.best, known, hypotheses)
    ]
    return Searched(hypotheses + gathered(run_all, tasks), axes.seconds)


def _search_round(
    picture: Picture, method: str, axes: AxisStage, run_all: RunAll, earlier: Sequence[Hypothesis]
) -> list[Hypothesis]:
    """Run all stages on what the `earlier` rounds' parts leave unexplained."""
    hypotheses, found, joint = list[Hypothesis](), list(earlier), JointStage(picture, run_all)
    passes = [axes.search] * AXIS_PASSES + [joint.search] * JOINT_PASSES
    for search in [axes.search_crowd, joint.search_crowd] if earlier else passes:
        if new := search(found):
            hypotheses += new
            found = [*earlier, *settled(identify(hypotheses))]
    if method == "auto":
        by_edges = {hypothesis.known for hypothesis in found if hypothesis.search != "appearance"}
        missing = [known for known in joint.searched if known not in by_edges]
        # It is slow, and finds nothing that crisp edges or a part's colours have not given away.
        subtle = [
            known for known in missing if known.is_soft and not picture.levels[known].suited.size
        ]
        hypotheses += search_by_appearance(picture, subtle, run_all, earlier)
    return hypotheses
