"""Several views of a resting part, fused into one estimate.

An image tells a part's distance ten times worse than its direction, so views from other sides
correct mostly that. They count as measurements of the pose in the newest camera's frame. The
result therefore goes through the newest TF alone, and keeps all of the hand-eye error.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.estimates import Estimate, step_between, stepped
from statrec_ros.recognition.decision.identification import distinct_ones
from statrec_ros.recognition.tracking.glimpses import Gaps, Glimpse, has_moved

APART = math.radians(10.0)  # views that are nearer to each other share their errors
MOST_VIEWS = 6  # beyond which the model's own error is most of what is left
MODEL_SHARE = 0.1  # of one view's covariance: the model errs by that much alike in all of them
CALM = 1e-4  # m of error by the stamp that make no difference
AT_REST = 27.9  # chi squared at 99.99% for six numbers; fits err with heavy tails
# Shares of its stated uncertainty that the robot may really have. The views show which is likelier.
ROBOT_ERRORS = np.array([0.1, 1.0])
MOST_LAG = 3.0  # standard deviations between the fused pose and the newest view's
REUSED = (0.02, 0.05)  # m and rad of the camera, within which the robot errs much the same


@dataclass(frozen=True, eq=False)
class Consensus:
    """Where the other views expect a camera near that of `glimpse` to see the part.

    The arrays have a row for each of `ROBOT_ERRORS`.
    """

    glimpse: Glimpse
    views: int  # with the camera's own
    steps: Floats  # (2, 6) from the glimpse's pose
    covariances: Floats  # (2, 6, 6)
    costs: Floats  # (2,) -2 log likelihood of their agreement among themselves

    @classmethod
    def of(cls, glimpse: Glimpse, others: Sequence[Glimpse]) -> "Consensus":
        """Generalised least squares."""
        gaps = Gaps.between(glimpse, others)
        spreads = gaps.of_images + ROBOT_ERRORS[:, None, None] ** 2 * gaps.of_robot
        columns = np.column_stack([np.tile(np.eye(6), (len(others), 1)), gaps.steps])
        products = columns.T @ np.linalg.solve(spreads, columns[None])
        covariances, pulls = np.linalg.inv(products[:, :6, :6]), products[:, :6, 6]
        steps = np.einsum("kij,kj->ki", covariances, pulls)
        misfits = products[:, 6, 6] - np.sum(steps * pulls, axis=1)
        costs = misfits + np.linalg.slogdet(spreads)[1] - np.linalg.slogdet(covariances)[1]
        return cls(glimpse, 1 + len(others), steps, covariances - glimpse.covariance, costs)

    def fused(self, newest: Glimpse) -> Estimate | None:
        """Kalman's update of the newest estimate. None if that shows the part elsewhere.

        The gate and the covariance allow for all of the robot's stated errors. A move that is too
        small to be told from those is covered as well, by `MOST_LAG`.
        """
        pose, own = newest.estimate.pose, newest.estimate.covariance
        gaps = self.steps + step_between(pose, self.glimpse.estimate.pose)
        spreads = self.covariances + newest.covariance
        precisions = np.linalg.inv(spreads)
        pulls = (precisions @ gaps[..., None])[..., 0]
        misfits = (gaps * pulls).sum(axis=1)
        if not misfits[-1] < AT_REST:
            return None
        step = own @ pulls[(self.costs + misfits + np.linalg.slogdet(spreads)[1]).argmin()]
        gained = (1 - MODEL_SHARE) * own @ precisions[-1] @ own
        covariance = own - (gained + gained.T) / 2 + step[:, None] * (step / MOST_LAG**2)
        return Estimate(stepped(pose, step), covariance)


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
        self._consensus: Consensus | None = None

    def fused(self, glimpse: Glimpse, refined: Glimpse) -> tuple[Estimate, int]:
        """`refined`, fused with other viewpoints, and how many that makes. `glimpse` is kept.

        Only `refined` has used the frame's depth, whose error is common to all views.
        If the part has moved, all starts afresh, unless the next frame shows it back in its place.
        """
        for known in filter(None, (self._known, self._doubted)):
            if agreed := self._agreed([each.kept for each in known], glimpse, refined):
                self._known, self._doubted = _visited(known, glimpse), []
                return agreed
            self._consensus = None
        self._known, self._doubted = _visited([], glimpse), self._known
        return refined.estimate, 1

    def _agreed(
        self, kept: Sequence[Glimpse], glimpse: Glimpse, refined: Glimpse
    ) -> tuple[Estimate, int] | None:
        if any(glimpse.shares_station(each) and has_moved(each, glimpse) for each in kept):
            return None
        if not (self._consensus and glimpse.is_near(self._consensus.glimpse, *REUSED)):
            _, *others = distinct_ones([glimpse, *kept], lambda a, b: a.angle_to(b) < APART)
            self._consensus = Consensus.of(glimpse, others[: MOST_VIEWS - 1]) if others else None
        if not self._consensus:
            return refined.estimate, 1
        estimate = self._consensus.fused(refined)
        return (estimate, self._consensus.views) if estimate else None


def _visited(known: Sequence[_Viewpoint], glimpse: Glimpse) -> list[_Viewpoint]:
    """While the camera stands, its first calm glimpse stays, so that a creeping part shows."""
    here = next((each for each in known if glimpse.angle_to(each.first) < APART), None)
    if here is None:
        return [_Viewpoint(glimpse, glimpse), *known][:MOST_VIEWS]
    calmer = here.kept.haste - glimpse.haste
    stays = calmer < (CALM if glimpse.shares_station(here.kept) else -CALM)
    others = (each for each in known if each is not here)
    return [here if stays else _Viewpoint(here.first, glimpse), *others]
