"""The hand-eye transform under which parts rest, without knowing which detection is which part."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import permutations, product

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.geometry.estimates import motions as point_motions
from statrec_ros.geometry.estimates import step_between, stepped
from statrec_ros.geometry.poses import Pose, rigid
from statrec_ros.recognition.setup.keyframes import Keyframe, Motion

ITERATIONS = (3, 9)  # from every start, and then from the best ones
FINALISTS = 3
OUTLIER = 20.0  # chi-square from which a motion counts for less, since its part may have moved
PRIOR_SHARE = 0.5  # of a motion's weight, that the nearness to the holder has among the starts
ANGLE_DAMPING = 1.0  # 1/rad^2; it only holds a rotation that the motions leave open


def fit_mount(
    motions: Sequence[Motion], holder_of: Callable[[Keyframe], Pose], reach: float
) -> Pose:
    """Return the `holder_from_camera` that leaves the least of the parts' jumps.

    `holder_of` gives a keyframe's `target_from_holder`. The camera is expected within about `reach`
    metres of that, which decides whatever the motions leave open.
    """
    problem = _Problem(motions, holder_of, reach)
    mounts = _axis_aligned_rotations()
    for count, kept in zip(ITERATIONS, (FINALISTS, 1), strict=True):
        for _ in range(count):
            mounts = problem.improved(mounts)
        mounts = mounts[np.argsort(problem.costs(mounts))[:kept]]
    return np.asarray(mounts[0])


@cache
def _axis_aligned_rotations() -> Floats:
    """The 24 poses (24, 4, 4) that mixed-up axes give. Any other is within 63 degrees of one."""
    matrices = (
        np.eye(3)[[*order]] * signs
        for order in permutations(range(3))
        for signs in product((1, -1), repeat=3)
    )
    return np.array([rigid(matrix) for matrix in matrices if np.linalg.det(matrix) > 0])


class _Problem:
    """Robust Gauss-Newton for S mounts at once, each with its own choice of pairs."""

    def __init__(
        self, motions: Sequence[Motion], holder_of: Callable[[Keyframe], Pose], reach: float
    ) -> None:
        count = max(len(motion.pairs) for motion in motions)
        rows = [np.arange(count) % len(motion.pairs) for motion in motions]  # padded by repeating
        self._holders = np.array(
            [[holder_of(end) for end in m.ends] for m in motions]
        )  # (M, 2, 4, 4)
        self._whitening = np.array([m.whitening[row] for m, row in zip(motions, rows, strict=True)])
        self._landmarks = np.array(
            [
                [
                    end.landmarks[indices]
                    for end, indices in zip(m.ends, m.pairs[row].T, strict=True)
                ]
                for m, row in zip(motions, rows, strict=True)
            ]
        )  # (M, 2, P, 4, 3)
        self._prior = np.diag([reach**-2] * 3 + [ANGLE_DAMPING] * 3)

    def costs(self, mounts: Floats) -> Floats:
        """Of mounts that fit alike, as on an orbit at one height, the nearest costs least."""
        misfits = np.square(self._residuals(mounts)).sum(axis=-1).min(axis=-1)
        offsets = np.array([step_between(np.eye(4), mount) for mount in mounts])
        remoteness = np.square(offsets) @ self._prior.diagonal()
        return np.asarray(
            np.log1p(misfits / OUTLIER).sum(axis=1) + PRIOR_SHARE * np.log1p(remoteness)
        )

    def improved(self, mounts: Floats) -> Floats:
        all_residuals, motions = self._residuals(mounts), np.arange(len(self._holders))
        chosen = np.square(all_residuals).sum(axis=-1).argmin(axis=-1)  # (S, M)
        residuals = all_residuals[np.arange(len(mounts))[:, None], motions, chosen]
        slopes = self._whitening[motions, chosen] @ self._slopes(mounts, chosen)
        misfits = np.square(residuals).sum(axis=-1)
        scale = np.maximum(np.quantile(misfits, 0.3, axis=1, keepdims=True), OUTLIER)
        weights = OUTLIER / scale / (1 + misfits / scale) ** 2
        normal = np.einsum("sm,smki,smkj->sij", weights, slopes, slopes) + self._prior
        pull = np.einsum("sm,smki,smk->si", weights, slopes, residuals)
        pull[:, :3] += mounts[:, :3, 3] @ self._prior[:3, :3]
        steps = -np.linalg.solve(normal, pull[..., None])[..., 0]
        return np.array([stepped(*pair) for pair in zip(mounts, steps, strict=True)])

    def _residuals(self, mounts: Floats) -> Floats:
        """The whitened gaps (S, M, P, 9)."""
        cameras = self._holders @ mounts[:, None, None]
        placed = cameras[..., None, :3, :] @ self._landmarks
        gaps = (placed[:, :, 1] - placed[:, :, 0]).swapaxes(-1, -2)
        return np.asarray((self._whitening @ gaps.reshape(*gaps.shape[:3], 9, 1))[..., 0])

    def _slopes(self, mounts: Floats, chosen: Integers) -> Floats:
        """How the chosen pairs' gaps change (S, M, 9, 6) with a step of each mount."""
        landmarks = self._landmarks[np.arange(len(self._holders)), :, chosen]  # (S, M, 2, 4, 3)
        arms = (mounts[:, None, None, :3, :3] @ landmarks[..., :3, :]).swapaxes(-1, -2)
        slopes = point_motions(arms)  # (S, M, 2, 3, 3, 6)
        slopes[..., 1:, :, :3] = 0  # a translation moves no axis
        placed = self._holders[:, :, None, :3, :3] @ slopes
        return np.asarray((placed[:, :, 1] - placed[:, :, 0]).reshape(*chosen.shape, 9, 6))
