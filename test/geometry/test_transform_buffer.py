import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation, Slerp

from statrec_ros.geometry.transform_buffer import TransformBuffer
from statrec_ros.geometry.transform_link import TransformConflict, TransformError, TransformPending

T0, MS, UPRIGHT = 1_700_000_000 * 10**9, 10**6, (0, 0, 0, 1)


def matrix(rotation, position):
    return np.block([[rotation.as_matrix(), np.reshape(position, (3, 1))], [0, 0, 0, 1]])


def sliding(*stamps_ms):
    """An arm whose x in meters is the time in seconds."""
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


def mounted(*mounts):
    """A resting arm, and static transforms to 'optical' as pairs of a parent and an x."""
    buffer = TransformBuffer()
    buffer.add("base", "tool", T0, (0, 0, 0), UPRIGHT)
    buffer.add("base", "tool", T0 + 5000 * MS, (0, 0, 0), UPRIGHT)
    buffer.add("tool", "link", 0, (0.04, 0, 0), UPRIGHT, static=True)
    for parent, x in mounts:
        buffer.add(parent, "optical", 0, (x, 0, 0), UPRIGHT, static=True)
    return buffer


def x_of(buffer, ms=0):
    return buffer.lookup("base", "optical", T0 + ms * MS)[0, 3]


@pytest.mark.parametrize(
    ("mounts", "cause"),
    [
        ([("tool", 0.05), ("link", 0.022)], "two parents, 'tool' and 'link'.* 12.0 mm"),
        ([("link", 0.022), ("tool", 0.05)], "two parents, 'link' and 'tool'.* 12.0 mm"),
        ([("tool", 0.05), ("tool", 0.0)], "two publishers.* 50.0 mm"),
        ([("tool", 0.0), ("tool", 0.05), ("tool", 0.05)], "two publishers.* 50.0 mm"),
    ],
)
def test_conflicting_static_sources_are_refused_in_any_order(mounts, cause):
    buffer = mounted(*mounts)
    with pytest.raises(TransformConflict, match=cause):
        x_of(buffer)
    assert buffer.lookup("base", "link", T0)[0, 3] == 0.04


@pytest.mark.parametrize("first", [("tool", 0.05), ("link", 0.01), ("elsewhere", 0.3)])
def test_sources_that_do_not_contradict_each_other_are_accepted(first):
    assert x_of(mounted(first, ("tool", 0.05))) == pytest.approx(0.05)


def test_a_parent_that_cuts_the_tree_is_named():
    with pytest.raises(TransformPending, match="two parents, 'tool' and 'camera_root'"):
        x_of(mounted(("tool", 0.05), ("camera_root", 0.0)))


def test_a_later_calibration_replaces_the_first_but_a_placeholder_does_not():
    buffer = mounted(("tool", 0.05))
    assert x_of(buffer, 0) == x_of(buffer, 3000) == 0.05
    buffer.add("tool", "optical", 0, (0.052, 0, 0), UPRIGHT, static=True)
    assert x_of(buffer, 0) == x_of(buffer, 3000) == 0.052
    buffer.add("tool", "optical", 0, (0, 0, 0), UPRIGHT, static=True)
    with pytest.raises(TransformConflict):
        x_of(buffer, 4000)


def test_a_conflict_ends_with_its_publisher():
    buffer = mounted(("tool", 0.05), ("link", 0.022))
    buffer.keep_static_of(mounted(("tool", 0.05), ("link", 0.022)))
    assert buffer.has_static_conflicts
    buffer.keep_static_of(mounted(("tool", 0.05)))
    assert not buffer.has_static_conflicts and x_of(buffer) == 0.05


def test_a_moving_frame_may_change_its_parent():
    buffer = mounted()
    for ms in range(0, 4000, 100):
        buffer.add("tool" if ms < 1000 else "link", "optical", T0 + ms * MS, (0.1, 0, 0), UPRIGHT)
    with pytest.raises(TransformConflict):
        x_of(buffer, 1500)
    assert x_of(buffer, 3000) == pytest.approx(0.14)


@given(st.sampled_from([0.0, 0.3]), st.sampled_from([0.012, 0.5]), st.integers(1, 40))
def test_two_publishers_of_a_moving_link_are_refused(speed, gap, every):
    buffer = TransformBuffer()
    for tick in range(100):
        ns, x = T0 + 10 * tick * MS, speed * tick / 1000
        buffer.add("base", "tool", ns, (x, 0, 0), UPRIGHT)
        if tick % every == 0:
            buffer.add("base", "tool", ns + 3 * MS, (x + gap, 0, 0), UPRIGHT)
    with pytest.raises(TransformConflict, match="back and forth"):
        buffer.lookup("base", "tool", T0 + 500 * MS)


@given(st.integers(0, 10_000), st.sampled_from([0.0, 0.003]))
def test_an_arm_that_shakes_or_is_noisy_has_one_publisher(seed, noise):
    rng, buffer = np.random.default_rng(seed), TransformBuffer()
    for tick in range(200):
        position = rng.normal((0.01 * abs(tick % 8 - 4), 0, 0), noise)
        sign = rng.choice([-1, 1])  # q and -q are one rotation
        buffer.add("base", "tool", T0 + 10 * tick * MS, position, (0, 0, 0, sign))
    assert buffer.lookup("base", "tool", T0 + 1990 * MS)[:3, 3] == pytest.approx(position)
