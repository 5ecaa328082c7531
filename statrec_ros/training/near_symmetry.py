"""The poses that align a part's states with themselves, though they may change the part."""

from dataclasses import replace

import numpy as np

from statrec_ros.arrays import Floats
from statrec_ros.geometry.axis import Axis
from statrec_ros.geometry.part import Part, nearest_equivalent
from statrec_ros.geometry.poses import angle_between
from statrec_ros.localization.hypothesis import non_maximum_suppression
from statrec_ros.model import Model
from statrec_ros.point_mixture.states import States
from statrec_ros.training.alignment import EdgeCloud, rotation_grid

SPINS = np.radians(np.arange(15.0, 360.0, 15.0))
NEAR_SCALE = 0.015  # box diagonals, within which the edges of a near-symmetry should meet
MIN_NEAR_SHARE = 0.2  # of the part's inliers with itself
MIN_NEAR = 3  # that are kept whatever their share, since an outline holds few of a print's edges
NEAR_SEPARATION = np.radians(14.0)  # between near-symmetries; refinement converges from half of it
MAX_NEAR = 32
MAX_REFLECTIONS = 8
_MIRROR = np.diag([-1.0, 1.0, 1.0, 1.0])


def self_alignments(cloud: EdgeCloud) -> Floats:
    """Return the poses (N, 4, 4) that align a part with itself, best first.

    They start from all of SO(3), and more densely from rotations about z and the principal axes.
    """
    offsets = cloud.sample(400).means - cloud.centroid
    axes = [np.eye(3)[2], *np.linalg.eigh(offsets.T @ offsets)[1].T]
    spins = (Axis(np.zeros(3), axis).rotations(SPINS)[:, :3, :3] for axis in axes)
    return cloud.align(cloud, np.concatenate([rotation_grid(), *spins]))[0]


def near_symmetries(cloud: EdgeCloud, poses: Floats, part: Part) -> Floats:
    """Return the distinct self-alignments, best first, that fit well but change the part."""
    shares = cloud.refine(cloud.sample(200), poses, (NEAR_SCALE,))[1]

    def alike(a: int, b: int) -> bool:
        return (
            angle_between(nearest_equivalent(poses[a], poses[b], part), poses[b]) < NEAR_SEPARATION
        )

    distinct = non_maximum_suppression(range(len(poses)), alike)[1:]  # the first is the identity
    count = np.sum(shares[distinct] > MIN_NEAR_SHARE * shares[0])
    return poses[distinct[: np.clip(count, MIN_NEAR, MAX_NEAR)]]


def reflections(states: States, part: Part) -> Floats:
    """Return the improper poses (N, 4, 4) that align a part with itself, best first."""
    cloud, mirrored = (EdgeCloud(s, part.diameter) for s in (states, states.transformed(_MIRROR)))
    return np.asarray(cloud.align(mirrored, rotation_grid())[0][:MAX_REFLECTIONS] @ _MIRROR)


def with_self_alignments(model: Model) -> Model:
    """Return the model with its near-symmetries and reflections, if it was stored without them."""
    if not model.is_posed or model.reflections is not None:
        return model
    states, part = model.octaves[0], model.part
    cloud = EdgeCloud(states, part.diameter)
    near = near_symmetries(cloud, self_alignments(cloud), part)
    return replace(model, near_symmetries=near, reflections=reflections(states, part))
