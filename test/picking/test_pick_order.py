"""What hides and covers a part, the pick order, and regions of interest."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statrec_ros.errors import InputError
from statrec_ros.geometry.poses import from_rpy, inverse
from statrec_ros.geometry.region import Region
from statrec_ros.localization.detection import Reason
from statrec_ros.localization.picker import UNSEEN_FLOOR, FailedPicks
from statrec_ros.localization.velocity import Velocity
from statrec_ros.simulation.cell import CAMERA, looking_at
from statrec_ros.simulation.solids import ELBOW, render_depth

HALF = np.array([0.03, 0.02, 0.01])
ABOVE = looking_at((0.5, 0, 0.02), np.pi, np.pi / 2)
BIN = Region(from_rpy((0.5, 0, 0.04), 0, 0, 0), (0.2, 0.16, 0.08), walls=True)
RESTING, MOVING = (Velocity(np.array([x, 0, 0]), 1e-6 * np.eye(3)) for x in (0.0, 0.1))


def at(x=0.0, y=0.0, layer=0, yaw=0.0):
    return from_rpy((0.5 + x, y, 0.01 + 0.02 * layer), 0, 0, yaw)


def reasons(result):
    return [found.reason for found in sorted(result.detections, key=lambda found: found.instance)]


def ray_cast(camera_from_brick, rays):
    """The depth at which each ray enters the brick, by the slab method."""
    brick_from_camera = inverse(camera_from_brick)
    ends = (np.array([[-HALF], [HALF]]) - brick_from_camera[:3, 3]) / (
        rays @ brick_from_camera[:3, :3].T
    )
    enters, leaves = ends.min(axis=0).max(axis=1), ends.max(axis=0).min(axis=1)
    return np.where(enters < leaves, enters, np.inf)


@settings(max_examples=12)
@given(st.integers(0, 10_000))
def test_the_visible_fraction_is_that_of_a_ray_cast(picked, seed):
    rng = np.random.default_rng(seed)
    middle = np.array([rng.choice([0, 0.19]), 0, 0.4])
    poses = [
        from_rpy(middle + rng.normal(0, (0.02, 0.02, 0.03)), *rng.uniform(0, 6, 3))
        for _ in range(4)
    ]
    pixels = np.mgrid[0:960:4, 0:480:4].reshape(2, -1).T + 1.5
    rays = np.c_[(pixels - (CAMERA.cx, CAMERA.cy)) / CAMERA.fx, np.ones(len(pixels))]
    depths = np.array([ray_cast(pose, rays) for pose in poses])
    shown = (depths < np.inf) & (depths == depths.min(axis=0)) & (pixels[:, 0] < CAMERA.width)
    expected = shown.sum(axis=1) / (depths < np.inf).sum(axis=1)
    for found in picked(poses, np.eye(4)).detections:
        assert found.visible == pytest.approx(expected[found.instance], abs=0.05)


def test_a_part_under_another_is_not_pickable_and_the_highest_is_first(picked):
    result = picked([at(), at(y=0.08), at(x=0.05, layer=1)], ABOVE)
    assert [found.instance for found in result.detections] == [2, 1, 0]
    assert reasons(result) == [Reason.COVERED, None, None]


@pytest.mark.parametrize("in_camera_frame", [False, True])
@pytest.mark.parametrize("symmetry", [{}, {"symmetry": 2, "axis": (1.0, 0.0, 0.0)}])
def test_neighbors_that_hide_each_other_do_not_cover_each_other(
    picked, brick, symmetry, in_camera_frame
):
    tray = [at(0.059 * x, 0.039 * y) for x in (-1, 0, 1) for y in (-1, 0, 1)]
    camera = looking_at(azimuth=1.5, elevation=0.9)
    target = inverse(camera) if in_camera_frame else np.eye(4)
    result = picked(tray, camera, model=brick(**symmetry), target=target, min_visible=0.5)
    assert reasons(result) == [None] * 9
    assert result.detections[0].visible > 0.95 > 0.75 > result.detections[-1].visible


def test_a_part_far_behind_another_is_occluded(picked):
    result = picked([at(), at(y=0.045, layer=2)], looking_at(azimuth=np.pi / 2, elevation=0.7))
    assert reasons(result) == [Reason.OCCLUDED, None]


@pytest.mark.parametrize(
    ("y", "options", "pickable"),
    [
        (0.15, {"motion": MOVING}, True),
        (0.19, {"motion": MOVING}, False),
        (0.19, {}, False),
        (0.19, {"motion": RESTING}, True),
        (0.19, {"tracking": False}, True),
        (0.21, {"motion": RESTING}, False),
    ],
)
def test_a_part_at_the_border_is_pickable_only_at_rest_and_mostly_in(picked, y, options, pickable):
    assert reasons(picked([at(y=y)], ABOVE, **options)) == [None if pickable else Reason.AT_BORDER]


def test_failed_picks_take_turns_at_the_back_even_under_new_ids(picked):
    poses, failures, places = [at(y=0.06 * k, layer=k) for k in range(-1, 2)], FailedPicks(), []
    for attempt in range(4):
        first = picked(poses, ABOVE, failures=failures, first_id=10 * attempt).detections[0]
        places.append((first.instance % 10, first.failed_picks, first.pickable))
        failures.add(first.instance)
    assert places == [(2, 0, True), (1, 0, True), (0, 0, True), (2, 1, True)]
    with pytest.raises(InputError, match="has not been reported"):
        failures.add(99)


def test_a_failed_pick_on_a_belt_does_not_stick_to_the_place(picked):
    failures = FailedPicks()
    picked([at()], failures=failures, motion=MOVING)
    failures.add(0)
    result = picked([at(x=0.08), at()], failures=failures, motion=MOVING)
    assert [(d.instance, d.failed_picks) for d in result.detections] == [(1, 0), (0, 1)]


def test_a_region_limits_the_results_but_what_is_outside_still_covers(picked):
    region = Region(from_rpy((0.5, 0, 0.01), 0, 0, np.pi / 2), (0.3, 0.05, 0.02))
    result = picked([at(), at(y=0.1), at(x=0.04, layer=1), at(x=-0.08)], ABOVE, region=region)
    assert [(d.instance, d.reason) for d in result.detections] == [(1, None), (0, Reason.COVERED)]


def test_a_bins_wall_hides_a_part_and_its_heap_counts(picked):
    camera = looking_at(azimuth=np.pi / 2, elevation=1.0)
    poses = [at(y=0.06), at(y=-0.06, layer=5)]
    assert reasons(picked(poses, camera, region=BIN)) == [Reason.OCCLUDED, None]
    assert reasons(picked(poses, camera, region=replace(BIN, walls=False))) == [None]


def test_a_bin_is_empty_only_if_it_is_in_sight_and_depth_shows_nothing(picked):
    noise = np.random.default_rng(0).normal(0, 0.001, (CAMERA.height, CAMERA.width))
    bare, inside, beside = (
        render_depth(CAMERA, ABOVE, [(ELBOW, ELBOW.resting(0.5, y)) for y in ys]) + noise
        for ys in ([], [0], [0.15])
    )
    statuses = [picked([], ABOVE, region=BIN, depth=d).status for d in (None, bare, beside, inside)]
    assert statuses == ["empty", "empty", "empty", "none_pickable"]
    aside = picked([], looking_at((0.62, 0, 0), np.pi, np.pi / 2), region=BIN)
    assert aside.status == "none_pickable" and aside.warnings == (UNSEEN_FLOOR,)
