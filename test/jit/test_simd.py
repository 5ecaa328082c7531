import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numba import njit

from statrec_ros.geometry.vectors import transform_point
from statrec_ros.jit import fast_math, simd
from statrec_ros.jit.simd import (
    as_lanes,
    gather,
    lane_indices,
    lane_sum,
    load,
    stack_lanes,
    store,
    to_floats,
    to_ints,
    where,
)

ROWS = arrays(np.float32, (3, simd.WIDTH), elements=st.floats(-100, 100, width=32))


@njit
def arithmetic(rows):
    a, b, out = load(rows, 0), load(rows[1], 0), np.empty((7, 16), np.float32)
    results = as_lanes(out)[:, 0]
    results[0] = 2 * a - b / (1 + abs(a)) + 0.5
    results[1] = min(a, b) - max(-a, 3)
    results[2] = math.sqrt(a * a)
    results[3] = where((a < b) | (a > 50) & (b > 0), a, 7)
    results[4] = to_floats(to_ints(abs(a)) << 2 >> 1 & 31 | lane_indices())
    results[5] = lane_sum(a)
    store(out[6], 0, gather(rows, lane_indices() * 3))
    return out


@given(ROWS)
def test_lanes_compute_what_numpy_does(rows):
    a, b = rows[:2]
    expected = [
        2 * a - b / (1 + abs(a)) + 0.5,
        np.minimum(a, b) - np.maximum(-a, 3),
        abs(a),
        np.where((a < b) | (a > 50) & (b > 0), a, 7),
        abs(a).astype(int) << 2 >> 1 & 31 | np.arange(16),
        np.full(16, a.sum()),
        rows.ravel()[::3],
    ]
    assert arithmetic(rows) == pytest.approx(np.array(expected), abs=1e-3)


@njit
def moved_twice(pose, points):
    out = np.empty((3, 16), np.float32)
    for _ in range(2):
        sums = stack_lanes(3, 1)
        for axis, value in enumerate(transform_point(pose, as_lanes(points)[:, 0])):
            sums[axis, 0] += value
            store(out[axis], 0, sums[axis, 0])
    return out


@given(ROWS)
def test_a_formula_for_numbers_serves_lanes_and_a_blank_is_zero_each_time(points):
    pose = np.random.default_rng(0).normal(size=(4, 4))
    assert moved_twice(pose, points) == pytest.approx(
        pose[:3, :3] @ points + pose[:3, 3:], abs=1e-3
    )


def test_bytes_wrap_round_and_compare_without_a_sign():
    source = np.random.default_rng(0).integers(0, 256, 200, np.uint8)
    out = np.empty(simd.BYTES, np.uint8)
    njit(lambda x, y: store(y, 0, max(load(x, 3) + load(x, 70), load(x, 9) >> 1)))(source, out)
    assert np.array_equal(out, np.maximum(source[3:67] + source[70:134], source[9:73] >> 1))


def test_an_aligned_copy_is_equal():
    array = np.arange(30.0).reshape(5, 6).T
    copy = simd.aligned_copy(array)
    assert (copy.ctypes.data % simd.BYTES, copy.flags.c_contiguous) == (0, True)
    assert np.array_equal(copy, array)


def test_the_quick_functions_are_as_exact_as_they_say():
    x, out = np.geomspace(1e-3, 1e6, 16 * 50, dtype=np.float32).reshape(-1, 16), np.empty(16, "f")
    log = njit(lambda row, out: store(out, 0, fast_math.log(load(row, 0))))
    for row in x:
        log(row, out)
        assert out == pytest.approx(np.log(row), abs=2e-5)
    x = np.linspace(-6, 0)
    assert [fast_math.exp(value) for value in x] == pytest.approx(np.exp(x), rel=1.5e-3)


@given(arrays(float, st.integers(0, 300), elements=st.floats(-1e3, 1e3)))
def test_best_first_sorts_to_within_its_resolution(values):
    order = fast_math.argsort_descending(values)
    assert sorted(order) == list(range(len(values)))
    step = np.ptp(values) / (fast_math.RANKS - 1) if len(values) else 0
    assert values[order] == pytest.approx(-np.sort(-values), abs=step + 1e-30)
