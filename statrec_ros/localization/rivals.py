"""The poses that fit a part's outline nearly as well as a hypothesis, and its mirror image.

All the states rank them, since an aspect's few mostly lie on the outline that they share.
"""

from functools import partial

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.part import same_pose
from statrec_ros.geometry.poses import Pose
from statrec_ros.jit.fast_math import logistic
from statrec_ros.localization.edge_fit import EdgeHypothesis
from statrec_ros.localization.hypothesis import non_maximum_suppression

MAX_RIVALS = 3  # that are fitted: the best by their edges, and one by its colors
ROUGH_BLUR = 1.2  # px; of a pose that has not been fitted
RANKED = 12  # by their edges, among which the colors choose
MIRRORS = 3  # the best reflections by coarse refinement, that all the states then rank
# Of the hypothesis' own support; no fit makes up for more:
MIN_RIVAL_SUPPORT, MIN_MIRROR_SUPPORT = 0.5, 0.95
# Another light can favor the mirror image of a part that equals it, by this share and these nats:
MIRROR_TOLERANCE = (0.12, 6.0)


def likeliest_rivals(best: EdgeHypothesis, poses: Floats) -> list[Pose]:
    """Return the few of these rough poses (N, 4, 4) that are worth a fit against `best`."""
    ranked = _ranked(best, poses, MIN_RIVAL_SUPPORT)[:RANKED]
    alike = partial(same_pose, part=best.known.part)
    _, *distinct = non_maximum_suppression([best.pose, *ranked], alike)
    if (layout := best.known.model.surface_colors) and len(distinct) > MAX_RIVALS:
        colors = partial(layout.log_ratio, best.fit.level.image, best.fit.level.camera)
        return [*distinct[: MAX_RIVALS - 1], max(distinct[MAX_RIVALS - 1 :], key=colors)]
    return distinct[:MAX_RIVALS]


def likeliest_reflection(best: EdgeHypothesis, poses: Floats) -> Pose | None:
    """Return the best of these ranked, improper poses (N, 4, 4), unless `best` plainly wins."""
    return next(iter(_ranked(best, poses[:MIRRORS], MIN_MIRROR_SUPPORT)), None)


def chance_of_own_hand(best: EdgeHypothesis, mirrored: EdgeHypothesis) -> float:
    """Return the probability that the image shows the part, and not its mirror image."""
    share, nats = MIRROR_TOLERANCE
    return logistic((1 + share) * best.fit.support + nats - mirrored.fit.support)


def _ranked(best: EdgeHypothesis, poses: Floats, min_share: float) -> list[Pose]:
    supports = best.fit.supports_at(np.concatenate([poses, best.pose[None]]), ROUGH_BLUR)
    order = np.argsort(-supports[:-1], kind="stable")
    return list(poses[order[supports[order] > min_share * supports[-1]]])
