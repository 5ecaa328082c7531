from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statrec_ros.errors import InputError
from statrec_ros.geometry.directions import fixation_point
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import PartSpec
from statrec_ros.geometry.poses import from_rpy, inverse, transform
from statrec_ros.simulation.cell import (
    CAMERA,
    looking_at,
    take_frame,
    teaching_poses,
    teaching_views,
)
from statrec_ros.simulation.solids import ELBOW, RAMP, prism, solid_of
from statrec_ros.training.bounding_box import estimate_box, reframed

COUNT = 30


@pytest.fixture(scope="module")
def ramp_views():
    return teaching_views(RAMP, COUNT)


def views_of(*placements):
    return [
        View(take_frame(placements, pose, seed).image, CAMERA, inverse(pose))
        for seed, pose in enumerate(teaching_poses(COUNT))
    ]


def assert_fits(found, solid, given_from_solid):
    points = transform(inverse(found.given_from_object) @ given_from_solid, solid.vertices)
    assert (np.abs(points - found.part.center) < np.divide(found.part.size, 2)).all()
    assert np.prod(found.part.size) < 2 * np.prod(np.ptp(solid.vertices, axis=0))


@given(st.integers(0, 10**6), st.integers(0, 3))
def test_the_focus_is_where_most_cameras_look(seed, outliers):
    rng = np.random.default_rng(seed)
    target = rng.uniform(-1, 1, 3)
    aimed = [looking_at(target, k, rng.uniform(0.3, 1.4), rng.uniform(0.2, 0.6)) for k in range(15)]
    others = [looking_at(np.add(target, (0.3, 0.2, 0)), rng.uniform(0, 6)) for _ in range(outliers)]
    assert np.linalg.norm(fixation_point(aimed + others) - target) < (0.015 if outliers else 1e-9)


def test_cameras_that_look_alike_or_apart_have_no_focus():
    assert fixation_point([]) is None
    assert fixation_point([looking_at((x, 0, 0)) for x in (0, 0.1, 0.2)]) is None
    assert fixation_point([looking_at(azimuth=k, distance=-0.4) for k in range(6)]) is None


@pytest.mark.parametrize("tilt", [0.0, 0.5])
def test_the_box_and_an_upright_frame_are_found(ramp_views, tilt):
    base_from_ramp = from_rpy((0.6, -0.2, 0.1), tilt, 0.0, 0.4)
    found = estimate_box(
        reframed(ramp_views, inverse(base_from_ramp)), PartSpec("ramp"), placed=False
    )
    assert_fits(found, RAMP, base_from_ramp)
    assert np.allclose(found.given_from_object, base_from_ramp, atol=0.005)


def test_a_given_frame_stays_though_it_is_at_a_corner(ramp_views):
    ramp_from_corner = from_rpy(RAMP.vertices.min(axis=0), 0.0, 0.0, 0.0)
    found = estimate_box(reframed(ramp_views, ramp_from_corner), PartSpec("ramp"), placed=True)
    assert np.array_equal(found.given_from_object, np.eye(4))
    assert_fits(found, RAMP, inverse(ramp_from_corner))


def test_a_given_size_stays_and_turns_the_frame(ramp_views):
    found = estimate_box(ramp_views, PartSpec("ramp", (0.058, 0.094, 0.054)), placed=False)
    assert found.part.size == (0.058, 0.094, 0.054)
    assert_fits(found, RAMP, np.eye(4))


def test_the_origin_lies_on_a_symmetry_axis_that_is_not_the_middle_of_the_outline():
    corners = [(40 * np.cos(a), 40 * np.sin(a)) for a in np.radians([0, 120, 240])]
    wedge = solid_of("wedge", prism(corners, 0, 30), albedo=0.85)
    placed = wedge.resting(0.5, 0.0, 0.3)
    found = estimate_box(views_of((wedge, placed)), PartSpec("wedge", symmetry=3), placed=False)
    axis = transform(placed, wedge.vertices).mean(axis=0)
    assert np.linalg.norm(found.given_from_object[:3, 3] - axis) < 0.0005


def test_a_neighbor_stays_out_of_the_box():
    placed = ELBOW.resting(0.5, 0.0)
    views = views_of((ELBOW, placed), (RAMP, RAMP.resting(0.5, 0.1)))
    assert_fits(estimate_box(views, PartSpec("elbow"), placed=False), ELBOW, placed)


def test_views_of_no_part_are_refused(ramp_views):
    with pytest.raises(InputError, match=r"agree on nothing|no end in sight|stands out"):
        estimate_box(views_of(), PartSpec("nothing"), placed=False)
    still = [replace(view, camera_from_object=np.eye(4)) for view in ramp_views]
    with pytest.raises(InputError, match="do not converge"):
        estimate_box(still, PartSpec("ramp"), placed=False)
