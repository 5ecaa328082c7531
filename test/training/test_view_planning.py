from itertools import pairwise, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.part import Part, PartSpec
from statrec_ros.geometry.poses import from_rpy, inverse, to_xyz_rpy, transform
from statrec_ros.report.overlay import COVERED, MISSING, NEXT, draw_plan
from statrec_ros.settings import GuidanceSettings
from statrec_ros.simulation.cell import CAMERA, looking_at
from statrec_ros.training.training_set import CaptureSpec
from statrec_ros.training.view_planning import plan_views, short_tour

PART = Part("block", (0.1, 0.07, 0.04), (0.01, -0.02, 0.02))
PLACE = from_rpy((0.5, 0.1, 0.0), 0.1, -0.2, 0.7)
CENTRE = transform(PLACE, np.array(PART.center))
DEFAULT = GuidanceSettings()


def lesson_with(part, place=PLACE):
    return CaptureSpec(PartSpec.of(part), "base_link", to_xyz_rpy(place), False)


LESSON = lesson_with(PART)


def rays_of(poses):
    return np.array([pose[:3, 3] - CENTRE for pose in poses])


def directions_of(poses):
    rays = rays_of(poses) @ PLACE[:3, :3]
    return rays / np.linalg.norm(rays, axis=1, keepdims=True)


@given(st.integers(12, 150), st.floats(-1.5, 0.9))
def test_the_views_spread_evenly_over_the_cap(count, lowest):
    directions = directions_of(plan_views(LESSON, GuidanceSettings(count, 0.0, lowest)).poses)
    spacing = np.sqrt(2 * np.pi * (1 - np.sin(lowest)) / count)
    others = Rotation.random(2000, random_state=0).apply([0, 0, 1])
    assert len(directions) == count and directions[:, 2].min() >= np.sin(lowest)
    assert np.sort(cdist(directions, directions))[:, 1].min() > 0.7 * spacing
    assert (
        cdist(others[others[:, 2] > np.sin(lowest)], directions).min(axis=1).max() < 1.3 * spacing
    )


@given(st.floats(0.02, 4), st.floats(200, 4000), st.floats(0.3, 0.7), st.floats(0.02, 9))
def test_every_view_shows_the_whole_box_large_enough(scale, focal, middle, first_distance):
    part = Part("block", tuple(np.multiply(PART.size, scale)), PART.center)
    camera = Camera(800, 600, focal, focal, 800 * middle, 300)
    taken = [looking_at(CENTRE, distance=first_distance)]
    for pose in plan_views(lesson_with(part), GuidanceSettings(20), taken, camera=camera).poses:
        center = transform(inverse(pose), CENTRE)
        pixels = camera.project(transform(inverse(pose) @ PLACE, part.corners))
        assert center[:2] == pytest.approx([0, 0], abs=1e-9)
        assert part.diameter * focal / center[2] > 99.9
        assert (pixels >= 0).all() and (pixels < (800, 600)).all()


@given(st.floats(-3.1, 3.1))
def test_distance_and_roll_vary_and_the_wrist_stays_as_it_is_held(roll):
    here = looking_at(CENTRE, elevation=1.5, roll=roll)
    poses = plan_views(LESSON, GuidanceSettings(view_distance=0.4), here=here).poses
    distances = np.linalg.norm(rays_of(poses), axis=1) / 0.4
    assert 0.85 <= distances.min() < 0.87 and 1.13 < distances.max() <= 1.15
    turns = Rotation.from_matrix([here[:3, :3].T @ pose[:3, :3] for pose in poses]).as_quat()
    twists = np.degrees(2 * np.arctan(turns[:, 2] / turns[:, 3]))  # of swing and twist
    assert np.ptp(twists) > 50 and np.abs(twists).max() < 75


@pytest.mark.parametrize("min_view_angle", [0.05, 0.4])
def test_following_the_plan_ends_it_and_does_not_move_it(min_view_angle):
    taken = [looking_at(CENTRE, distance=0.33, roll=1.0)]

    def plan():
        return plan_views(LESSON, DEFAULT, taken, None, CAMERA, min_view_angle)

    first = np.array(plan().poses)
    while poses := plan().poses:
        assert np.abs(first - poses[0]).max(axis=(1, 2)).min() < 1e-9
        assert (directions_of(taken) @ directions_of(poses).T).max() < np.cos(min_view_angle)
        taken.append(poses[0])
    assert len(taken) <= 51 and "train now" in str(plan())


@pytest.mark.parametrize("asked", [0.0, 0.25])
def test_without_size_and_place_the_plan_surrounds_where_the_first_views_meet(asked):
    spec, settings = (
        CaptureSpec(PartSpec("block"), "base_link", None, False),
        GuidanceSettings(50, asked),
    )
    taken = [looking_at(CENTRE, 0.0, distance=0.7)]
    assert plan_views(spec, settings) is plan_views(spec, settings, taken) is None
    taken.append(looking_at(CENTRE, 1.0, distance=0.7))
    while poses := plan_views(spec, settings, taken, camera=CAMERA).poses:
        x, y, z = transform(inverse(poses[0]), CENTRE)
        assert np.hypot(x, y) < 1e-6 and z == pytest.approx(asked or 0.7, rel=0.3)
        taken.append(poses[0])
    assert 46 <= len(taken) <= 52  # a view that is aimed by hand covers up to three


def test_the_tour_begins_at_the_camera_and_is_short():
    here = looking_at(CENTRE, azimuth=-1.0, elevation=0.5)
    stops = directions_of([here, *plan_views(LESSON, DEFAULT, here=here).poses])
    steps, gaps = np.linalg.norm(np.diff(stops, axis=0), axis=1), np.sort(cdist(stops, stops))
    assert steps[0] < 0.35 and steps.sum() < 1.25 * gaps[:, 1].sum()


@given(st.integers(1, 7), st.integers(0, 999))
def test_a_tour_is_near_the_shortest(count, seed):
    places = np.random.default_rng(seed).random((count, 2))
    gaps = cdist(places, places)

    def length(order):
        return sum(gaps[step] for step in pairwise(order))

    tour = short_tour(gaps)
    assert tour[0] == 0 and sorted(tour) == list(range(count))
    assert length(tour) <= 1.25 * min(length((0, *rest)) for rest in permutations(range(1, count)))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (GuidanceSettings(view_distance=0.1), "does not fit"),
        (GuidanceSettings(view_distance=5.0), "too small"),
        (GuidanceSettings(min_elevation=1.45), "too alike"),
    ],
)
def test_views_that_could_not_be_trained_on_are_refused(settings, cause):
    with pytest.raises(InputError, match=cause):
        plan_views(LESSON, settings, camera=CAMERA)


@pytest.mark.parametrize("roll", [0.0, 2.0])
def test_the_map_shows_each_side_where_the_image_has_it(roll):
    here = looking_at(CENTRE, elevation=1.57, roll=roll)
    upright = lesson_with(Part("block", PART.size), from_rpy(CENTRE, 0, 0, 0.7))
    poses = plan_views(upright, DEFAULT).poses
    to_the_right = [pose for pose in poses if (inverse(here) @ pose)[0, 3] > 0]
    canvas = np.zeros((480, 640, 3), np.uint8)
    draw_plan(canvas, plan_views(upright, DEFAULT, to_the_right, here), here)
    covered, missing, following = (
        np.argwhere(np.abs(canvas[:185].astype(int) - color).max(axis=2) < 40).mean(axis=0)
        for color in (COVERED, MISSING, NEXT)
    )
    assert covered[1] - missing[1] > 40 and abs(covered[0] - missing[0]) < 15
    assert following[1] < covered[1]
