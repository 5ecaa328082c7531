import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from statrec_ros.geometry.part import (
    CONTINUOUS,
    Part,
    canonical_pose,
    nearest_equivalent,
    same_pose,
)
from statrec_ros.geometry.poses import angle_between, from_rpy, rigid, to_rotvec, transform
from statrec_ros.geometry.vectors import cayley_rotate, rotation_to_z

SEEDS, ORDERS = st.integers(0, 10_000), st.sampled_from([CONTINUOUS, 1, 2, 3, 6])


def random_pose(rng):
    return rigid(Rotation.from_quat(rng.normal(size=4)).as_matrix(), rng.normal(size=3))


def equals(pose, part):
    """All of them, by brute force."""
    count, to_axis = part.symmetry or 720, rigid(np.eye(3), part.center)
    turns = [from_rpy((0, 0, 0), 0, 0, 2 * np.pi * k / count) for k in range(count)]
    return [pose @ to_axis @ turn @ np.linalg.inv(to_axis) for turn in turns]


@given(SEEDS, ORDERS)
def test_the_nearest_equivalent_is_the_best_of_all(seed, order):
    rng, part = np.random.default_rng(seed), Part("p", (0.1, 0.1, 0.1), (0.02, 0.01, 0), order)
    pose, reference = random_pose(rng), random_pose(rng)
    nearest, others = nearest_equivalent(pose, reference, part), equals(pose, part)
    best = min(angle_between(other, reference) for other in others)
    assert angle_between(nearest, reference) == pytest.approx(best, abs=5e-3)
    assert canonical_pose(pose, part)[0, 0] == pytest.approx(max(o[0, 0] for o in others), abs=1e-4)
    center = np.array(part.center)
    assert transform(nearest, center) == pytest.approx(transform(pose, center))
    assert same_pose(nearest, pose, part)
    assert not same_pose(pose @ from_rpy((0, 0, 0), 0.2, 0, 0), pose, part)


@given(SEEDS)
def test_cayleys_rotation_agrees_with_scipy(seed):
    turn, vector = np.random.default_rng(seed).normal(size=(2, 3))
    assert cayley_rotate(turn, vector) == pytest.approx(
        Rotation.from_quat([*turn, 2]).apply(vector)
    )


@given(SEEDS)
def test_a_rotations_turn_agrees_with_scipy(seed):
    rotation = Rotation.random(random_state=seed)
    assert to_rotvec(rotation.as_matrix()) == pytest.approx(rotation.as_rotvec())


@given(SEEDS)
def test_facing_is_the_least_rotation_onto_the_axis(seed):
    ray = np.append(np.random.default_rng(seed).normal(size=2), 1)
    turn = rotation_to_z(ray)
    assert turn @ ray == pytest.approx([0, 0, np.linalg.norm(ray)])
    assert Rotation.from_matrix(turn).magnitude() == pytest.approx(np.arctan(np.hypot(*ray[:2])))


def test_a_center_becomes_three_floats_however_it_is_given():
    center = Part("p", (0.1, 0.1, 0.1), np.array([0, 1, 2])).center
    assert center == (0, 1, 2) and {type(value) for value in center} == {float}
