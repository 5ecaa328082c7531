"""From a search's ranked poses to hypotheses."""

from collections.abc import Sequence

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.poses import Pose, angle_between, distance_between, rigid
from statrec_ros.geometry.symmetry import same_pose
from statrec_ros.points import winnowing
from statrec_ros.points.fitting import mirrored
from statrec_ros.recognition.hypothesis import Hypothesis
from statrec_ros.recognition.known import KnownClass
from statrec_ros.recognition.picture import Picture

HEATS = {
    "axes": winnowing.FROM_AXES,
    "joint": winnowing.FROM_JOINT,
    "appearance": winnowing.FROM_APPEARANCE,
    "tracking": winnowing.FROM_TRACK,
}
LEAST_GAIN = (0.45, 0.9)  # of a finalist with soft edges, and with crisp ones; half hidden has more
SECOND_LOOKS = 3  # at most; each has to improve the log odds by 1 for the next to follow
WORTH_A_LOOK = -6.0  # log odds
LIKE_SIZE = 0.15  # in the logarithm of each side of the box
SAME_START = (0.04, 0.03)  # rad, and box diagonals, within which a fit ends in the same place


def contenders(
    known: KnownClass,
    picture: Picture,
    poses: Floats,
    search: str,
    found: Sequence[Hypothesis] = (),
    heats: tuple[winnowing.Heat, ...] = (),
) -> list[Hypothesis]:
    """Fit the best of the poses (N, 4, 4) that a `search` proposes, beside the parts `found`.

    Parallel edges and shadows make local maxima close to the true one, so the best fit gets a
    second look from variants of itself, and from its mirror image in depth.
    """
    level, tried = known.search_level(picture.levels[known]), list[Pose]()
    least_gain = LEAST_GAIN[0] + known.crispness * (LEAST_GAIN[1] - LEAST_GAIN[0])

    def fits(poses: Floats, heats: tuple[winnowing.Heat, ...]) -> list[Hypothesis]:
        finalists = winnowing.winnow(level, known.part, known.aspects, poses, heats, least_gain)
        starts = [pose for pose in finalists if not any(_close(pose, old, known) for old in tried)]
        new = [Hypothesis.fitted(known, picture, start, search, found) for start in starts]
        tried.extend(starts + [hypothesis.fit.pose for hypothesis in new])
        return new

    hypotheses, to_beat = fits(poses, heats or HEATS[search]), WORTH_A_LOOK
    for _ in range(0 if search == "tracking" else SECOND_LOOKS):
        best = max(hypotheses, key=lambda hypothesis: hypothesis.log_odds, default=None)
        if best is None or best.log_odds < to_beat:
            break
        hypotheses += fits(best.fit.pose[None], winnowing.AGAIN)
        to_beat = best.log_odds + 1
    best = max(hypotheses, key=lambda hypothesis: hypothesis.support, default=None)
    if best and best.log_odds > 0 and search != "tracking":
        twin = mirrored(best.fit)
        if twin is not None:
            hypotheses.append(Hypothesis.fitted(known, picture, twin, search, found))
    return hypotheses


def challengers(
    leader: Hypothesis, picture: Picture, standing: Sequence[Hypothesis]
) -> list[Hypothesis]:
    """Parts of the leader's size, from its pose: its near twins must not lack for a proposal."""
    size, hypotheses = np.array(leader.known.part.size), []
    for known in picture.levels:
        present = any(
            h.known is known and same_pose(h.fit.pose, leader.fit.pose, known.part)
            for h in standing
        )
        if not present and np.abs(np.log(size / known.part.size)).max() < LIKE_SIZE:
            start = leader.fit.pose @ rigid(
                np.eye(3), np.subtract(leader.known.part.center, known.part.center)
            )
            hypotheses += contenders(
                known, picture, start[None], leader.search, heats=winnowing.AGAIN
            )
    return hypotheses


def _close(first: Pose, second: Pose, known: KnownClass) -> bool:
    near = distance_between(first, second) < SAME_START[1] * known.part.diameter
    return near and angle_between(first, second) < SAME_START[0]
