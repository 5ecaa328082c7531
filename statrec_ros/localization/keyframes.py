"""Keyframes of sure detections, the parts' jumps between them, and the mount that fits those."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import permutations, product

import numpy as np

from statrec_ros.arrays import Floats, Integers
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import Pose, apply_step, inverse, rigid, step_between
from statrec_ros.geometry.poses import point_jacobians as point_motions
from statrec_ros.localization.covariance import largest_sigmas
from statrec_ros.localization.detection import Detection, object_pose

ARM_NOISE = (0.0004, 0.002)  # m and rad on each axis, by which a sound arm's poses scatter
MAX_PARTS = 12  # of a frame: those nearest to its middle
ANCHORS = 2  # parts that are looked for in the next keyframe, in case one is taken away
TIME_OFFSETS = np.linspace(-2.0, 2.0, 81)  # s that are tried, in steps of the stamps' uncertainty

ITERATIONS = (3, 9)  # from every start, and then from the best ones
CANDIDATES = 3
OUTLIER = 20.0  # chi-square from which a motion counts for less, since its part may have moved
PRIOR_SHARE = 0.5  # of a motion's weight, that the nearness to the holder has among the starts
MIN_TILT = 0.02  # rad by which the motions must tilt a direction to show an offset along it
ANGLE_DAMPING = 1.0  # 1/rad^2; it only holds a rotation that the motions leave open


def landmarks_of(camera_from_object: Pose, part: Part) -> Floats:
    """Return the part's center, symmetry axis and x axis as homogeneous columns (4, 3).

    All its symmetric equivalents have the same ones: an axis that a symmetry changes is zero.
    """
    axis = np.zeros(3) if part.flip else part.axis
    columns = [(*part.center, 1), (*axis, 0), (part.symmetry == 1, 0, 0, 0)]
    return camera_from_object @ np.array(columns, float).T


@dataclass(frozen=True, eq=False)
class Keyframe:
    """A frame without its pixels, and N parts in it."""

    frame: Frame
    target_from_camera: Pose
    parts: tuple[Part, ...]
    poses: Floats  # (N, 4, 4) `camera_from_object`
    covariances: Floats  # (N, 3, 3) of their positions, along the target's axes
    variances: Floats  # (N,) of their orientations, about the worst axis

    @classmethod
    def of(
        cls, frame: Frame, detections: Sequence[Detection], parts: Mapping[str, Part]
    ) -> "Keyframe":
        """Return the keyframe of these detections, in a frame that has a target."""
        assert frame.target_from_camera is not None
        middle, camera_from_target = (
            (frame.camera.cx, frame.camera.cy),
            inverse(frame.target_from_camera),
        )
        nearest = sorted(detections, key=lambda found: np.hypot(*np.subtract(found.pixel, middle)))
        rows = []
        for found in nearest[:MAX_PARTS]:
            part = parts[found.label]
            pose = object_pose(found, part)
            covariance = found.covariance - (found.shift.covariance if found.shift else 0)
            variance = largest_sigmas(covariance, pose, part)[1] ** 2
            rows.append((part, camera_from_target @ pose, covariance[:3, :3], variance))
        classes, *arrays = zip(*rows, strict=True)
        bare = replace(frame, image=frame.image[:0].copy(), depth=None)
        return cls(bare, frame.target_from_camera, classes, *map(np.array, arrays))

    @cached_property
    def landmarks(self) -> Floats:
        """Those of each part (N, 4, 3), in the camera's frame."""
        return np.array([landmarks_of(*pair) for pair in zip(self.poses, self.parts, strict=True)])

    @cached_property
    def _trajectory(self) -> Floats:
        return np.full((len(TIME_OFFSETS), 4, 4), np.nan)

    def trajectory(self) -> Floats:
        """Return `target_from_camera` at each of `TIME_OFFSETS`, or NaN where it is not known."""
        poses, kinematics = self._trajectory, self.frame.kinematics
        for index in np.flatnonzero(np.isnan(poses[:, 0, 0])) if kinematics else ():
            assert kinematics
            if (pose := kinematics.camera_at(TIME_OFFSETS[index])) is not None:
                poses[index] = pose
        return poses


@dataclass(frozen=True, eq=False)
class Motion:
    """Two keyframes, and the P pairs of their detections that might be one part."""

    start: Keyframe
    end: Keyframe
    pairs: Integers  # (P, 2)

    @classmethod
    def between(cls, start: Keyframe, end: Keyframe) -> "Motion | None":
        """Return the motion, if the keyframes show a class in common."""
        names = [part.name for part in end.parts]
        anchors = [i for i, part in enumerate(start.parts) if part.name in names][:ANCHORS]
        pairs = [
            (i, j) for i in anchors for j in range(len(names)) if names[j] == start.parts[i].name
        ]
        return cls(start, end, np.array(pairs)) if pairs else None

    @property
    def ends(self) -> tuple[Keyframe, Keyframe]:
        """The start and the end."""
        return self.start, self.end

    @property
    def cameras(self) -> tuple[Pose, Pose]:
        """`target_from_camera` at the start and at the end."""
        return self.start.target_from_camera, self.end.target_from_camera

    @property
    def seconds(self) -> float:
        """The time from the start to the end."""
        return max(self.end.frame.stamp_ns - self.start.frame.stamp_ns, 1) / 1e9

    @cached_property
    def whitening(self) -> Floats:
        """What gives each pair's gap the unit covariance (P, 9, 9), if it is one resting part."""
        first, second = self.pairs.T
        position = self.start.covariances[first] + self.end.covariances[second]
        angle = self.start.variances[first] + self.end.variances[second] + 2 * ARM_NOISE[1] ** 2
        whitening = np.eye(9) / np.sqrt(angle)[:, None, None]
        spread = position + 2 * ARM_NOISE[0] ** 2 * np.eye(3)
        whitening[:, :3, :3] = np.linalg.inv(np.linalg.cholesky(spread))
        return np.asarray(whitening)

    @cached_property
    def jumps(self) -> Floats:
        """Each pair's gap (P, 9) in the target frame, with the set-up as it is."""
        return self.gaps(*(end.target_from_camera @ end.landmarks for end in self.ends))

    @cached_property
    def misfit(self) -> float:
        """The chi-square of the pair that comes nearest to resting, with the set-up as it is."""
        return float(self.misfits(self.jumps).min())

    def gaps(self, before: Floats, after: Floats) -> Floats:
        """Return each pair's gap (..., P, 9) between the two ends' landmarks (..., N, 4, 3)."""
        gaps = after[..., self.pairs[:, 1], :3, :] - before[..., self.pairs[:, 0], :3, :]
        return np.asarray(gaps.swapaxes(-1, -2).reshape(*gaps.shape[:-2], 9))

    def misfits(self, gaps: Floats) -> Floats:
        """Return the chi-square (..., P) of each pair's gap."""
        return np.asarray(np.square(self.whitening @ gaps[..., None]).sum(axis=(-1, -2)))


def fit_mount(
    motions: Sequence[Motion], holder_of: Callable[[Keyframe], Pose], reach: float
) -> Pose:
    """Return the `holder_from_camera` that leaves the least of the parts' jumps.

    `holder_of` gives a keyframe's `target_from_holder`. The camera is expected within about `reach`
    meters of that, which decides whatever the motions leave open.
    """
    problem = _Problem(motions, holder_of, reach)
    mounts = _axis_aligned_rotations()
    for count, kept in zip(ITERATIONS, (CANDIDATES, 1), strict=True):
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


def _unobservable(holders: Floats) -> Floats:
    """Return the projector (3, 3) onto the holder's directions that no motion (M, 2, 4, 4) tilts.

    An offset along one, such as an orbit's axis, makes no part jump. A free fit would use
    centimeters of it to explain a tenth of a millimeter.
    """
    changes = (holders[:, 1, :3, :3] - holders[:, 0, :3, :3]).reshape(-1, 3)
    squared_tilts, directions = np.linalg.eigh(changes.T @ changes)
    untilted = directions[:, squared_tilts < MIN_TILT**2]
    return np.asarray(untilted @ untilted.T)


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
        self._damping = self._prior.copy()
        self._damping[:3, :3] += _unobservable(self._holders) / ARM_NOISE[0] ** 2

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
        normal = np.einsum("sm,smki,smkj->sij", weights, slopes, slopes) + self._damping
        pull = np.einsum("sm,smki,smk->si", weights, slopes, residuals)
        pull[:, :3] += mounts[:, :3, 3] @ self._damping[:3, :3]
        steps = -np.linalg.solve(normal, pull[..., None])[..., 0]
        return np.array([apply_step(*pair) for pair in zip(mounts, steps, strict=True)])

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
