"""Several views of a resting part, fused into one estimate.

An image tells a part's distance ten times worse than its direction, so views from other sides
correct mostly that. They count as measurements of the pose in the newest camera's frame. The
result therefore goes through the newest TF alone, and keeps all of the hand-eye error.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from statrec_ros.geometry.estimates import GATES, Estimate, step_between, stepped
from statrec_ros.recognition.glimpses import Gaps, Glimpse
from statrec_ros.recognition.identification import distinct_ones

APART = math.radians(10.0)  # views that are nearer to each other share their errors
MOST_VIEWS = 6  # beyond which the model's own error is most of what is left
MODEL_SHARE = 0.1  # of one view's covariance: the model errs by that much alike in all of them
JITTER = 0.5  # of that covariance, by which two frames from one place may differ
CALM = 1e-4  # m of error by the stamp that make no difference
AT_REST = 27.9  # chi squared at 99.99% for six numbers; fits err with heavy tails
# Shares of its stated uncertainty that the robot may really have. The views show which is likelier.
ROBOT_ERRORS = np.array([0.1, 1.0])
MOST_LAG = 3.0  # standard deviations between the fused pose and the newest view's


def fuse(newest: Glimpse, others: Sequence[Glimpse]) -> Estimate | None:
    """The newest estimate, given the others. None if they show the part elsewhere.

    A move that is too small to be told from the errors is covered by the covariance.
    """
    gaps, own = Gaps.between(newest, others), newest.estimate.covariance
    spreads = gaps.of_images + ROBOT_ERRORS[:, None, None] ** 2 * gaps.of_robot
    columns = np.column_stack([np.tile(np.eye(6), (len(others), 1)), gaps.steps])
    products = columns.T @ np.linalg.solve(spreads, columns[None])
    precisions, pulls, misfits = products[:, :6, :6], products[:, :6, 6], products[:, 6, 6]
    if not pulls[-1] @ np.linalg.solve(precisions[-1], pulls[-1]) < AT_REST:
        return None
    step = own @ pulls[np.argmin(misfits + np.linalg.slogdet(spreads)[1])]
    gained = (1 - MODEL_SHARE) * own @ precisions[-1] @ own
    covariance = own - (gained + gained.T) / 2 + step[:, None] * step / MOST_LAG**2
    return Estimate(stepped(newest.estimate.pose, step), covariance)


def has_moved(earlier: Glimpse, later: Glimpse) -> bool:
    """Whether two glimpses from one station differ. The robot's errors cancel between them."""
    step = step_between(earlier.estimate.pose, later.estimate.pose)
    spread = JITTER * later.estimate.covariance + earlier.errors[1] + later.errors[1]
    return not step @ np.linalg.solve(spread, step) < GATES[-1]


@dataclass(frozen=True, eq=False)
class _Viewpoint:
    """`first` says where it is, so that a slow camera leaves it instead of dragging it along."""

    first: Glimpse
    kept: Glimpse


class Viewpoints:
    """A glimpse from each side from which a part has been seen since it came to rest."""

    def __init__(self) -> None:
        self._known: list[_Viewpoint] = []  # the last visited first
        self._doubted: list[_Viewpoint] = []  # those that the previous frame contradicted

    def fused(self, glimpse: Glimpse, refined: Glimpse) -> tuple[Estimate, int]:
        """`refined`, fused with other viewpoints, and how many that makes. `glimpse` is kept.

        Only `refined` has used the frame's depth, whose error is common to all views.
        If the part has moved, all starts afresh, unless the next frame shows it back in its place.
        """
        for known in filter(None, (self._known, self._doubted)):
            if agreed := _agreed(known, glimpse, refined):
                self._known, self._doubted = _visited(known, glimpse), []
                return agreed
        self._known, self._doubted = _visited([], glimpse), self._known
        return refined.estimate, 1


def _agreed(
    known: Sequence[_Viewpoint], glimpse: Glimpse, refined: Glimpse
) -> tuple[Estimate, int] | None:
    kept = [viewpoint.kept for viewpoint in known]
    if any(glimpse.shares_station(each) and has_moved(each, glimpse) for each in kept):
        return None
    _, *others = distinct_ones([glimpse, *kept], lambda a, b: a.angle_to(b) < APART)[:MOST_VIEWS]
    if not others:
        return refined.estimate, 1
    estimate = fuse(refined, others)
    return (estimate, 1 + len(others)) if estimate else None


def _visited(known: Sequence[_Viewpoint], glimpse: Glimpse) -> list[_Viewpoint]:
    """While the camera stands, its first calm glimpse stays, so that a creeping part shows."""
    here = next((each for each in known if glimpse.angle_to(each.first) < APART), None)
    if here is None:
        return [_Viewpoint(glimpse, glimpse), *known][:MOST_VIEWS]
    calmer = here.kept.haste - glimpse.haste
    stays = calmer < (CALM if glimpse.shares_station(here.kept) else -CALM)
    others = (each for each in known if each is not here)
    return [here if stays else _Viewpoint(here.first, glimpse), *others]
