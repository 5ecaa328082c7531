import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statrec_ros.geometry.poses import from_rpy, to_quaternion
from statrec_ros.geometry.transform_buffer import TransformBuffer
from statrec_ros.geometry.transform_link import TransformError, same_mount

NOW = 10**9
ARM = [("base", "wrist", 0.6), ("wrist", "flange", 0.0), ("flange", "tool0", 0.0)]
CAMERA = [("camera_link", "color", 0.015), ("color", "optical", 0.0)]
CELLS = {
    "on the hand": ("base", ("tool0", "camera_link", 0.08)),
    "over the cell": ("tool0", ("base", "camera_link", 1.0)),
    "as TF's root": ("tool0", ("camera_link", "base", 1.0)),
}


def add(buffer, parent, child, pose):
    buffer.add(parent, child, NOW, pose[:3, 3], to_quaternion(pose), static=child != "wrist")


def tree(links, seed=0):
    rng, buffer = np.random.default_rng(seed), TransformBuffer()
    for parent, child, length in links:
        add(buffer, parent, child, from_rpy((0, length, 0), *rng.uniform(-3, 3, 3)))
    return buffer


@given(st.sampled_from(list(CELLS.values())), st.integers(0, 99))
def test_publishing_the_moved_mount_moves_the_camera(cell, seed):
    (target, link), step = cell, from_rpy((0.01, -0.02, 0.03), 0.1, 0.2, -0.3)
    buffer = tree([*ARM, link, *CAMERA], seed)
    before, mount = buffer.lookup(target, "optical", NOW), buffer.mount(target, "optical", NOW)
    assert (mount.parent, mount.child) == link[:2]
    assert same_mount(mount, buffer.mount(target, "optical", NOW))
    add(buffer, mount.parent, mount.child, mount.moved(step).parent_from_child)
    add(
        latched := TransformBuffer(), mount.parent, mount.child, mount.moved(step).parent_from_child
    )
    buffer.keep_static_of(latched)  # the old publisher has stopped
    assert buffer.lookup(target, "optical", NOW) == pytest.approx(before @ step)
    assert not same_mount(mount, buffer.mount(target, "optical", NOW))


def test_the_link_can_be_chosen():
    buffer = tree([*ARM, CELLS["on the hand"][1], *CAMERA])
    assert buffer.mount("base", "optical", NOW, "/color").parent == "camera_link"
    with pytest.raises(TransformError, match="among optical, color, camera_link"):
        buffer.mount("base", "optical", NOW, "gripper")


def test_a_camera_that_is_tracked_itself_has_no_mount():
    assert tree(ARM).mount("base", "wrist", NOW) is None


@pytest.mark.parametrize("stamp", [NOW - 1, NOW + 1])
def test_a_chosen_link_that_moves_is_not_extrapolated(stamp):
    with pytest.raises(TransformError, match="'base' to 'wrist'"):
        tree(ARM).mount("base", "tool0", stamp, "wrist")
