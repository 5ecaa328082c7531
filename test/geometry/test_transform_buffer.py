import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from statrec_ros.geometry.transform_buffer import TransformBuffer, TransformError, TransformPending

T0, MS, UPRIGHT = 1_700_000_000 * 10**9, 10**6, (0, 0, 0, 1)


def matrix(rotation, position):
    return np.block([[rotation.as_matrix(), np.reshape(position, (3, 1))], [0, 0, 0, 1]])


def sliding(*stamps_ms):
    """An arm whose x in metres is the time in seconds."""
    buffer = TransformBuffer()
    for ms in stamps_ms:
        buffer.add("base", "tool", T0 + ms * MS, (ms / 1000, 0, 0), UPRIGHT)
    return buffer


@given(st.integers(0, 2**32 - 1), st.integers(0, 400 * MS), st.permutations(range(5)))
def test_lookups_across_branches_match_scipy_in_any_order_of_arrival(seed, when, order):
    rng, buffer = np.random.default_rng(seed), TransformBuffer()
    turns, places = Rotation.from_quat(rng.normal(size=(7, 4))), rng.normal(size=(7, 3))
    stamps = np.arange(5) * 100 * MS
    for i in order:
        buffer.add("base", "tool", T0 + int(stamps[i]), places[i], turns[i].as_quat())
    buffer.add("/tool", "camera", 0, places[5], turns[5].as_quat(), static=True)
    buffer.add("base", "/part", 0, places[6], turns[6].as_quat(), static=True)
    place = [np.interp(when, stamps, axis) for axis in places[:5].T]
    camera = matrix(Slerp(stamps, turns[:5])(when), place) @ matrix(turns[5], places[5])
    expected = np.linalg.inv(matrix(turns[6], places[6])) @ camera
    assert buffer.lookup("part", "/camera", T0 + when) == pytest.approx(expected, abs=1e-9)


def test_it_never_extrapolates():
    buffer = sliding(0, 100)
    with pytest.raises(TransformPending, match=r"'base' to 'tool' ends 0\.050 s too early"):
        buffer.lookup("base", "tool", T0 + 150 * MS)
    with pytest.raises(TransformError, match="too late") as error:
        buffer.lookup("base", "tool", T0 - 1)
    assert not isinstance(error.value, TransformPending)
    with pytest.raises(TransformError, match="stamp is zero"):
        buffer.lookup("base", "tool", 0)


def test_a_long_gap_is_bridged_only_if_nothing_moved():
    with pytest.raises(TransformError, match=r"gap of 2\.0 s"):
        sliding(0, 2000).lookup("base", "tool", T0 + 1000 * MS)
    still = sliding(0)
    still.add("base", "tool", T0 + 2000 * MS, (0, 0, 0), UPRIGHT)
    assert still.lookup("base", "tool", T0 + 1000 * MS) == pytest.approx(np.eye(4))


def test_a_jump_back_in_time_forgets_the_future():
    buffer = sliding(4900, 5000, 0, 100)
    assert buffer.lookup("base", "tool", T0 + 50 * MS)[0, 3] == pytest.approx(0.05)
    with pytest.raises(TransformPending):
        buffer.lookup("base", "tool", T0 + 4950 * MS)


def test_old_samples_expire():
    with pytest.raises(TransformError, match="too late"):
        sliding(*range(0, 20_000, 100)).lookup("base", "tool", T0 + 50 * MS)


def test_a_missing_link_is_named():
    buffer = sliding(0)
    buffer.add("camera_link", "optical", 0, (0, 0, 0), UPRIGHT, static=True)
    with pytest.raises(
        TransformPending, match="'base' is a root, and 'optical' hangs from 'camera_"
    ):
        buffer.lookup("base", "optical", T0)


def test_a_loop_is_named():
    buffer = sliding(0)
    buffer.add("tool", "base", T0, (0, 0, 0), UPRIGHT)
    with pytest.raises(TransformError, match="loop"):
        buffer.lookup("base", "tool", T0)


@pytest.mark.parametrize(
    "sample", [((np.nan, 0, 0), UPRIGHT), ((0, 0, 0), (0, 0, 0, 0)), ((0, 0, 0), (0, 0, np.nan, 1))]
)
def test_a_faulty_sample_is_refused_and_leaves_the_rest(sample):
    buffer = sliding(0, 100)
    with pytest.raises(TransformError, match="quaternion of length 1"):
        buffer.add("base", "tool", T0 + 50 * MS, *sample)
    assert buffer.lookup("base", "tool", T0 + 50 * MS)[0, 3] == pytest.approx(0.05)
