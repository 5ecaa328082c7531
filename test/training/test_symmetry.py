from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from statrec_ros.geometry.axis import shared_axis
from statrec_ros.geometry.part import CONTINUOUS, PartSpec, same_pose
from statrec_ros.geometry.poses import from_rpy, transform
from statrec_ros.simulation.cell import teaching_views
from statrec_ros.simulation.solids import ELBOW, prism, rectangle, solid_of
from statrec_ros.tasks import ignore_progress
from statrec_ros.training.bounding_box import estimate_box
from statrec_ros.training.reconstruction import Reconstruction
from statrec_ros.training.symmetry import find_symmetries

LYING = from_rpy((0, 0, 0), 0, np.pi / 2, 0)  # z becomes x


def polygon(sides, radius):
    angles = 2 * np.pi * np.arange(sides) / sides
    return radius * np.column_stack([np.sin(-angles), np.cos(angles)])


def lying(name, faces):
    return solid_of(name, [transform(LYING, face) for face in faces], albedo=0.85)


def with_mark(sides):
    """A low boss on one end, which leaves the outline nearly as it is."""
    faces = prism(polygon(sides, 35), 0, 25) + prism(rectangle(12, -6, 24, 6), 25, 28)
    return solid_of("marked", faces, albedo=0.85)


BAR = lying("bar", prism(polygon(6, 22), 0, 70))
PIN = lying("pin", prism(polygon(160, 22), 0, 30) + prism(polygon(160, 13), 30, 75))
MARKED_NUT, MARKED_DISK = with_mark(6), with_mark(48)


@cache
def reconstruction(solid):
    return Reconstruction.of(teaching_views(solid, 40), solid.part, ignore_progress)


def symmetries(solid, **told):
    shape = reconstruction(solid)
    return find_symmetries(shape.features, shape.own, replace(shape.part, **told))


def test_a_lying_hexagonal_bar_has_six_turns_and_a_flip():
    part = symmetries(BAR, center=(0.002, 0.002, -0.001)).part
    assert part.symmetry == 6 and part.axis == pytest.approx((1, 0, 0), abs=0.01)
    assert part.center == pytest.approx((0, 0, 0), abs=3e-4)
    assert same_pose(from_rpy((0, 0, 0), np.pi / 3, 0, np.pi), np.eye(4), part)
    assert not same_pose(from_rpy((0, 0, 0), np.pi / 6, 0, np.pi), np.eye(4), part)


def test_a_lying_stepped_pin_is_round_and_has_no_flip():
    part = symmetries(PIN).part
    assert (part.symmetry, part.flip) == (CONTINUOUS, None)
    assert part.axis == pytest.approx((1, 0, 0), abs=0.01)
    assert part.center[1:] == pytest.approx((0, 0), abs=5e-4)


def test_a_marking_makes_near_symmetries_of_the_shapes_symmetries():
    part, near, *_ = symmetries(MARKED_NUT)
    assert part == MARKED_NUT.part
    for step in range(1, 6):
        assert any(same_pose(from_rpy((0, 0, 0), 0, 0, step * np.pi / 3), n, part) for n in near)


def test_a_flat_box_is_not_symmetric_about_its_diagonal():
    latched = prism(rectangle(-48, -22, 48, 22), 0, 21) + prism(rectangle(0, 22, 20, 32), 5, 21)
    assert symmetries(solid_of("plug", latched, albedo=0.85)).part.symmetry == 1


def test_a_declared_symmetry_that_a_marking_breaks_stays_and_is_contradicted():
    found = symmetries(MARKED_NUT, symmetry=6)
    assert found.part.symmetry == 6 and found.asymmetry > 1


def test_a_gears_teeth_are_counted_and_contradict_a_continuous_symmetry():
    outline = polygon(108, 1) * np.tile([45, 45, 38, 38], 27)[:, None]
    gear = solid_of("gear", prism(outline, 0, 12), albedo=0.85)
    assert symmetries(gear).part.symmetry == 27
    assert symmetries(gear, symmetry=CONTINUOUS).asymmetry > 1


def test_a_declared_symmetry_gives_way_to_a_higher_one_about_another_axis():
    found = symmetries(BAR, symmetry=2)
    assert (found.part.symmetry, found.asymmetry) == (6, 0) and found.part.flip


def test_a_declared_order_does_not_give_way_to_a_round_look():
    screw = solid_of("screw", prism(polygon(160, 30), 0, 25), albedo=0.85)
    assert symmetries(screw).part.symmetry == CONTINUOUS
    assert symmetries(screw, symmetry=6).part.symmetry == 6


def test_a_marked_disk_keeps_the_axis_of_its_shape_and_an_elbow_has_none():
    found = symmetries(MARKED_DISK, center=(0.004, -0.003, 0.0))
    axis = shared_axis(found.near, found.part)
    assert found.part.symmetry == 1 and axis.point[:2] == pytest.approx((0, 0), abs=3e-4)
    assert abs(axis.direction[2]) > 0.9999
    assert shared_axis(symmetries(ELBOW).near, ELBOW.part) is None


def test_a_found_frame_lies_on_a_lying_axis_that_is_not_at_half_the_height():
    rod = lying("rod", prism(polygon(5, 28) @ [[0, 1], [-1, 0]], 0, 80))
    found = estimate_box(teaching_views(rod, 40), PartSpec("rod"), placed=False)
    assert rod.vertices[:, 2].mean() < -0.002
    assert found.given_from_object[:3, 3] == pytest.approx(rod.vertices.mean(axis=0), abs=5e-4)
