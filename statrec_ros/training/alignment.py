"""Aligning one set of edge states with another, by iterative closest points from all over SO(3)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import scipy

from statrec_ros.arrays import Floats
from statrec_ros.geometry.directions import fibonacci_sphere, look_at_rotations
from statrec_ros.geometry.poses import from_rpy
from statrec_ros.point_mixture.states import STATE_SPACING, States, state_reliability

GRID = (60, 14)  # directions and rolls: no rotation is more than 20 degrees from a start
MIN_TARGET_RELIABILITY = 0.2  # a counterpart may be faint in the taught light
# For each stage: the source's samples, the robust scales in box diagonals, and the poses kept.
STAGES = ((48, (0.1, 0.07, 0.05, 0.035, 0.025), 160), (200, (0.02, 0.012, 0.008, 0.006, 0.006), 64))
SAME_ROTATION = np.radians(6.0)  # within which two results are one
DAMPING = 1e-3  # of the samples' weight, against a motion that no edge constrains


def rotation_grid() -> Floats:
    """Return rotations (N, 3, 3) that cover SO(3) evenly."""
    rolls = [from_rpy((0, 0, 0), 0, 0, 2 * np.pi * i / GRID[1])[:3, :3] for i in range(GRID[1])]
    return np.reshape(
        np.array(rolls)[:, None] @ look_at_rotations(fibonacci_sphere(GRID[0])), (-1, 3, 3)
    )


@dataclass(frozen=True, eq=False)
class EdgeCloud:
    """A part's edge states, each counted by the square of its reliability."""

    states: States
    diameter: float

    @classmethod
    def of_sides(cls, sides: Sequence[States], diameter: float) -> "EdgeCloud":
        """Return the cloud of several sets of states in one frame. Each keeps its reliability."""
        single = [
            replace(
                s, weights=STATE_SPACING * state_reliability(s)[:, None], directions=np.eye(3)[2:]
            )
            for s in sides
        ]
        return cls(reduce(States.joined, single), diameter)

    @cached_property
    def weights(self) -> Floats:
        """Each state's share (L,); 0 for a corner."""
        weights = np.minimum(state_reliability(self.states), 1) ** 2 * self.states.is_edge
        return np.asarray(weights / weights.sum())

    @cached_property
    def centroid(self) -> Floats:
        """The weighted mean (3,) of the states."""
        return np.asarray(self.weights @ self.states.means)

    @cached_property
    def _targets(self) -> tuple[scipy.spatial.cKDTree, Floats]:
        keep = self.states.is_edge & (state_reliability(self.states) > MIN_TARGET_RELIABILITY)
        return scipy.spatial.cKDTree(self.states.means[keep]), self.states.tangents[keep]

    def sample(self, count: int) -> States:
        """Return that many states, by systematic sampling of their weights."""
        marks = (np.arange(count) + 0.5) / count
        return self.states.subset(np.searchsorted(np.cumsum(self.weights), marks))

    def align(self, source: "EdgeCloud", rotations: Floats) -> tuple[Floats, Floats]:
        """Return the distinct best poses (N, 4, 4) of `source` in this cloud, and their inliers.

        Each of the rotations (M, 3, 3) is a start, with the two centroids in one place.
        """
        poses: Floats = np.tile(np.eye(4), (len(rotations), 1, 1))
        poses[:, :3, :3], poses[:, :3, 3] = rotations, self.centroid - rotations @ source.centroid
        return self.align_from(source, poses)

    def align_from(self, source: "EdgeCloud", poses: Floats) -> tuple[Floats, Floats]:
        """Return what `align` does, with these poses (M, 4, 4) as the starts."""
        for samples, scales, kept in STAGES:
            poses, shares = self.refine(source.sample(samples), poses, scales)
            best = _distinct(poses, shares)[:kept]
            poses, shares = poses[best], shares[best]
        return poses, shares

    def refine(
        self, source: States, poses: Floats, scales: tuple[float, ...] = STAGES[-1][1]
    ) -> tuple[Floats, Floats]:
        """Return the poses (N, 4, 4) after one point-to-line step for each robust scale.

        Also return the share (N,) of the source that had a counterpart before the last step.
        """
        (tree, tangents), poses = self._targets, poses.copy()
        for scale in scales:
            rotations = poses[:, :3, :3].swapaxes(1, 2)
            points = source.means @ rotations + poses[:, None, :3, 3]
            distances, nearest = tree.query(points)
            along, gaps = tangents[nearest], (tree.data[nearest] - points) / self.diameter
            gaps -= np.sum(gaps * along, axis=2, keepdims=True) * along
            misses = np.sum(gaps**2, axis=2) + (distances / self.diameter / 3) ** 2
            weights = np.sum(along * (source.tangents @ rotations), axis=2) ** 4
            weights = weights / (1 + misses / scale**2) ** 2
            step = _point_to_line_step(
                (points - self.centroid) / self.diameter, along, gaps, weights
            )
            turns = scipy.spatial.transform.Rotation.from_rotvec(step[:, 3:]).as_matrix()
            poses[:, :3, 3] -= self.centroid
            poses[:, :3] = turns @ poses[:, :3]
            poses[:, :3, 3] += self.centroid + self.diameter * step[:, :3]
        return poses, weights.mean(axis=1)


def _point_to_line_step(points: Floats, along: Floats, gaps: Floats, weights: Floats) -> Floats:
    """The least-squares steps (N, 6) that close the gaps (N, M, 3) across the tangents."""
    moments = np.einsum("nm,nmi,nmj->nij", weights, points, points)
    first = np.cross(np.einsum("nm,nmi->ni", weights, points)[:, None], np.eye(3))
    total = weights.sum(axis=1)[:, None, None]
    spin = np.trace(moments, axis1=1, axis2=2)[:, None, None] * np.eye(3) - moments
    normal = np.block([[total * np.eye(3), first], [first.swapaxes(1, 2), spin]])
    free = np.concatenate([along, np.cross(points, along)], axis=2)  # a slide along the edge
    normal += (
        DAMPING * (total + 1e-6) * np.eye(6) - (free * weights[..., None]).swapaxes(1, 2) @ free
    )
    pull = np.einsum("nm,nmi->ni", weights, np.concatenate([gaps, np.cross(points, gaps)], axis=2))
    return np.asarray(np.linalg.solve(normal, pull[..., None])[..., 0])


def _distinct(poses: Floats, shares: Floats) -> list[int]:
    """The indices of the poses whose rotations differ from all better ones', best first."""
    flat, free, kept = poses[:, :3, :3].reshape(-1, 9), np.ones(len(poses), bool), []
    for index in np.argsort(-shares).tolist():
        if free[index]:
            kept.append(index)
            free &= flat @ flat[index] < 1 + 2 * np.cos(SAME_ROTATION)
    return kept
