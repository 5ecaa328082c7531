import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from statrec_ros.geometry.part import (
    CONTINUOUS,
    SAME_ANGLE,
    Part,
    canonical_pose,
    direction_angles,
    nearest_equivalent,
    same_pose,
)
from statrec_ros.geometry.poses import angle_between, rigid, to_rotvec, transform
from statrec_ros.geometry.symmetry_group import bop_symmetries, distance_from_axes
from statrec_ros.geometry.vectors import cayley_rotate, rotation_to_z

SEEDS, ORDERS = st.integers(0, 10_000), st.sampled_from([CONTINUOUS, 1, 2, 3, 6])


def random_pose(rng):
    return rigid(Rotation.from_quat(rng.normal(size=4)).as_matrix(), rng.normal(size=3))


def random_part(rng, order, flips):
    across, _, axis = map(tuple, random_pose(rng)[:3, :3].T)
    flip, origin = across if flips and order != 1 else None, tuple(rng.normal(0, 0.1, 6))
    return Part("p", (0.1, 0.1, 0.1), (0.02, 0.01, 0), order, origin, axis, flip)


def group(part):
    """All of its poses, by brute force."""
    angles = np.linspace(0, 2 * np.pi, part.symmetry or 720, endpoint=False)
    turns = Rotation.from_rotvec(np.outer(angles, part.axis)).as_matrix()
    if part.flip:
        turns = [*turns, *turns @ Rotation.from_rotvec(np.pi * np.array(part.flip)).as_matrix()]
    return np.array([rigid(turn, part.center - turn @ part.center) for turn in turns])


def least_angle(poses, reference):
    return Rotation.from_matrix(poses[:, :3, :3] @ reference[:3, :3].T).magnitude().min()


@given(SEEDS, ORDERS, st.booleans())
def test_the_nearest_equivalent_is_the_best_of_all(seed, order, flips):
    part = random_part(rng := np.random.default_rng(seed), order, flips)
    pose, reference = random_pose(rng), random_pose(rng)
    nearest, others = nearest_equivalent(pose, reference, part), pose @ group(part)
    best = least_angle(others, reference)
    assert angle_between(nearest, reference) == pytest.approx(best, abs=5e-3)
    assert np.abs(others - nearest).max(axis=(1, 2)).min() < 5e-3
    center = np.array(part.center)
    assert transform(nearest, center) == pytest.approx(transform(pose, center))


@given(SEEDS, ORDERS, st.booleans())
def test_all_equivalents_have_one_canonical_pose_with_its_z_up(seed, order, flips):
    part = random_part(rng := np.random.default_rng(seed), order, flips)
    others = random_pose(rng) @ group(part)
    canonical = canonical_pose(others[0], part)
    assert canonical_pose(rng.choice(others), part) == pytest.approx(canonical, abs=1e-6)
    assert canonical[2, 2] == pytest.approx(others[:, 2, 2].max(), abs=2e-3)


@given(SEEDS, ORDERS)
def test_an_upright_parts_canonical_pose_has_the_nearest_x(seed, order):
    part = Part("p", (0.1, 0.1, 0.1), symmetry=order)
    others = random_pose(np.random.default_rng(seed)) @ group(part)
    assert canonical_pose(others[0], part)[0, 0] == pytest.approx(others[:, 0, 0].max(), abs=1e-4)


@given(SEEDS, ORDERS, st.booleans(), st.sampled_from([0.0, 0.08, 1.0]))
def test_poses_are_the_same_if_some_equivalent_is_near(seed, order, flips, scatter):
    part = random_part(rng := np.random.default_rng(seed), order, flips)
    others = random_pose(rng) @ group(part)
    turn = Rotation.from_rotvec(rng.normal(0, scatter, 3)).as_matrix()
    pose = rng.choice(others) @ rigid(turn, part.center - turn @ part.center)
    assume(abs((angle := least_angle(others, pose)) - SAME_ANGLE) > 1e-3)
    assert same_pose(pose, others[0], part) == (angle < SAME_ANGLE)
    assert not same_pose(pose @ rigid(np.eye(3), (0.02, 0, 0)), pose, part)


@given(SEEDS, ORDERS, st.booleans())
def test_the_angle_between_directions_is_the_least_of_all(seed, order, flips):
    part = random_part(rng := np.random.default_rng(seed), order, flips)
    first, second = random_pose(rng)[:3, :3], random_pose(rng)[:2, :3]
    cosines = (first @ group(part)[:, :3, :3] @ second.T).max(axis=0)
    assert np.cos(direction_angles(first, second, part)) == pytest.approx(cosines, abs=1e-4)


@given(SEEDS, ORDERS, st.booleans())
def test_bops_lists_span_the_group_in_the_reported_frame(seed, order, flips):
    part = random_part(np.random.default_rng(seed), order, flips)
    listed, origin = bop_symmetries(part), part.object_from_reported
    poses = np.reshape([np.eye(4).ravel(), *listed["symmetries_discrete"]], (-1, 4, 4))
    for each in listed["symmetries_continuous"]:
        spins = Rotation.from_rotvec(np.outer(np.radians(np.arange(720) / 2), each["axis"]))
        spun = [rigid(turn, each["offset"] - turn @ each["offset"]) for turn in spins.as_matrix()]
        poses = np.reshape(np.array(spun)[:, None] @ poses, (-1, 4, 4))
    poses[:, :3, 3] /= 1000
    wanted = np.linalg.inv(origin) @ group(part) @ origin
    assert len(poses) == len(wanted)
    assert cKDTree(poses.reshape(-1, 16)).query(wanted.reshape(-1, 16))[0].max() < 1e-6


@given(SEEDS, ORDERS, st.booleans(), st.sampled_from([0.0, 0.01]), st.sampled_from([0.0, 0.01]))
def test_a_point_is_off_the_axes_if_a_symmetry_moves_it(seed, order, flips, along, across):
    part = random_part(np.random.default_rng(seed), order, flips)
    point = part.center + part.symmetry_frame @ [across, 0, along]
    moves = np.ptp(group(part) @ [*point, 1], axis=0).max() > 1e-9
    assert (distance_from_axes(part, point) > 1e-9) == moves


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
