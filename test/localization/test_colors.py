"""A square block whose halves differ in color alone, so that its edges are symmetric."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from statrec_ros.appearance.surface_colors import SurfaceColors
from statrec_ros.geometry.poses import inverse, transform
from statrec_ros.localization.localizer import Localizer
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import looking_at, take_frame, teaching_views
from statrec_ros.simulation.solids import prism, rectangle, solid_of
from statrec_ros.training.pipeline import train
from statrec_ros.training.training_set import TrainingSet

BLOCK = solid_of("block", prism(rectangle(-40, -25, 40, 25), 0, 30), albedo=0.85)
RED, YELLOW = (0.35, 0.4, 1.0), (0.3, 0.9, 1.0)


def painted(picture, pose, tints=(RED, YELLOW)):
    image, half = np.dstack([picture.image] * 3).astype(float), np.array([0.02, 0.025, 0.015])
    signs = np.sign(BLOCK.part.corners)
    shown = np.zeros(picture.image.shape, np.uint8)
    for side in sorted((1, 2), key=lambda side: (3 - 2 * side) * inverse(pose)[0, 3], reverse=True):
        corners = picture.camera.project(transform(pose, signs * half + (0.04 * side - 0.06, 0, 0)))
        cv2.fillConvexPoly(shown, cv2.convexHull(corners.round().astype(np.int32)), (side,))
    return replace(picture, image=np.uint8(image * np.array([(1, 1, 1), *tints])[shown]))


@pytest.fixture(scope="module")
def model():
    views = [painted(view, view.camera_from_object) for view in teaching_views(BLOCK, 40)]
    return train(TrainingSet.of(views, BLOCK.part), verdict=False)


def found_in(model, yaw, tints):
    truth = BLOCK.resting(0.5, 0.01, yaw)
    frame = take_frame([(BLOCK, truth)], looking_at(), light=(-0.3, 0.2, 0.9))
    frame = painted(frame, inverse(frame.target_from_camera) @ truth, tints)
    (found,) = Localizer([model], LocalizerSettings(tracking=False)).localize(frame)
    return found, truth


def test_colors_break_a_symmetry_and_leave_it_as_a_rival(model):
    assert model.part.symmetry == 1
    half_turns = [
        np.allclose(np.diag(pose), (-1, -1, 1, 1), atol=0.01) for pose in model.near_symmetries
    ]
    assert any(half_turns)


@pytest.mark.parametrize("yaw", [0.4, 0.4 + np.pi, 2.0])
def test_colors_decide_between_poses_with_one_outline(model, yaw, assert_near):
    found, truth = found_in(model, yaw, (RED, YELLOW))
    assert_near(found.pose, truth)
    assert not found.rivals


@pytest.mark.parametrize(
    ("other", "differs"), [((-0.4, 0.5), False), ((0, 0), True), ((0.7, 0.9), True)]
)
def test_another_paint_breaks_a_symmetry_and_the_same_one_in_shade_does_not(other, differs):
    points = np.random.default_rng(0).uniform(-1, 1, (400, 3))
    chromas = np.where(points[:, :1] > 0, (-0.8, 1.0), other)
    colors = SurfaceColors(points, points, chromas, np.full(400, 0.1))
    assert (colors.asymmetry(np.diag([-1.0, -1, 1, 1])[None]) > 1) == differs


def test_a_part_is_found_under_a_lamp_that_changes_its_colors(model, assert_near):
    found, truth = found_in(model, 0.4, np.multiply((RED, YELLOW), (2.6, 1.0, 0.55)))
    assert_near(found.pose, truth)
