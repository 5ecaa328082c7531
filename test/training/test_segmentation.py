from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statrec_ros.geometry.directions import fibonacci_sphere
from statrec_ros.geometry.poses import from_rpy, inverse
from statrec_ros.point_mixture.states import States
from statrec_ros.training.segmentation import fit_support_plane, support_plane_along

PIXEL = 5e-4  # m


def on_a_table(seed):
    """Markings in z = 0, and a block whose top has more edges than those."""
    rng = np.random.default_rng(seed)
    markings = rng.uniform((-0.1, -0.1, 0), (0.1, 0.1, 0), (150, 3))
    top = rng.uniform((-0.03, -0.03, 0.04), (0.03, 0.03, 0.04), (200, 3))
    walls = rng.uniform((-0.03, -0.03, 0.005), (0.03, 0.03, 0.04), (100, 3))
    means, turns = np.vstack([markings, top, walls]), rng.uniform(0, 7, 350)
    level = np.column_stack([np.cos(turns), np.sin(turns), 0 * turns])
    return States(
        means + rng.normal(0, 0.2 * PIXEL, means.shape),
        np.tile(np.diag([1.0, 2, 3]) * PIXEL**2, (450, 1, 1)),
        np.vstack([level, np.tile((0, 0, 1), (100, 1))]),
        rng.random((450, 30)),
        fibonacci_sphere(100)[:30],
        PIXEL,
    )


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.floats(0.2, np.pi))
def test_the_table_is_found_in_any_frame(seed, tilt):
    frame_from_table = from_rpy((0.3, -0.2, 0.1), tilt, 0, seed)
    found = inverse(frame_from_table) @ fit_support_plane(
        on_a_table(seed).transformed(frame_from_table)
    )
    assert found[:3, :3] @ found[:3, :3].T == pytest.approx(np.eye(3))
    assert found[:3, 2] == pytest.approx((0, 0, 1), abs=0.002)
    assert found[2, 3] == pytest.approx(0, abs=2 * PIXEL)


def test_a_level_frame_keeps_its_axes():
    found = fit_support_plane(on_a_table(0))
    assert np.array_equal(found[:3, :3], np.eye(3))
    assert found[2, 3] == pytest.approx(0, abs=0.2 * PIXEL)


def test_without_level_edges_the_lowest_state_stands_on_it():
    walls = on_a_table(0).subset(np.arange(350, 450))
    assert support_plane_along(np.array([0.0, 0, 1]), walls)[2, 3] == pytest.approx(
        walls.means[:, 2].min()
    )


def test_states_that_span_no_plane_give_a_level_table():
    one = replace(on_a_table(0).subset(np.zeros(30, int)), directions=fibonacci_sphere(30))
    for states in (one, replace(one, directions=fibonacci_sphere(100)[:30])):
        assert fit_support_plane(states)[2] == pytest.approx((0, 0, 1, one.means[0, 2]))


def test_transformed_states_show_alike_from_the_same_side():
    states, new_from_old = on_a_table(0), from_rpy((0.3, -0.2, 0.1), 1, 2, 3)
    carried, turn = states.transformed(new_from_old), new_from_old[:3, :3]
    assert carried.rates(turn[:, 2].copy()) == pytest.approx(states.rates(np.array([0.0, 0, 1])))
    assert carried.covariances[0] @ turn[:, 2] == pytest.approx(3 * PIXEL**2 * turn[:, 2])
