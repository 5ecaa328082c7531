"""A square plate with two unlike bosses, whose mirror image differs in the small one alone."""

from dataclasses import replace

import numpy as np
import pytest

from statrec_ros.geometry.frames import mirrored
from statrec_ros.geometry.poses import transform
from statrec_ros.localization.detection import Reason
from statrec_ros.localization.localizer import Localizer
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import looking_at, take_frame, teaching_views
from statrec_ros.simulation.solids import prism, rectangle, solid_of
from statrec_ros.training.near_symmetry import with_self_alignments
from statrec_ros.training.pipeline import train
from statrec_ros.training.training_set import TrainingSet

UNTRACKED = LocalizerSettings(tracking=False)
PLATE = solid_of(
    "plate",
    prism(rectangle(-40, -30, 40, 30), 0, 20)
    + prism(rectangle(-40, -12, -10, 12), 20, 36)
    + prism(rectangle(18, 30, 40, 44), 0, 20),
    albedo=0.85,
)


@pytest.fixture(scope="module")
def model():
    return train(TrainingSet.of(teaching_views(PLATE, 40), PLATE.part), verdict=False)


def frame_at(yaw):
    return take_frame([(PLATE, PLATE.resting(0.5, 0.01, yaw))], looking_at())


def test_the_best_reflection_mirrors_the_plate_onto_itself(model):
    assert np.linalg.det(model.reflections) == pytest.approx(-1)
    corners = np.concatenate(PLATE.faces[:6])
    gaps = np.linalg.norm(transform(model.reflections[0], corners)[:, None] - corners, axis=2)
    assert gaps.min(axis=1).max() < 0.001


def test_a_model_from_before_them_gets_its_self_alignments(model):
    derived = with_self_alignments(
        replace(model, near_symmetries=np.empty((0, 4, 4)), reflections=None)
    )
    assert derived.reflections[0] == pytest.approx(model.reflections[0], abs=0.01)
    assert derived.near_symmetries[0] == pytest.approx(model.near_symmetries[0], abs=0.01)


def test_the_part_is_pickable_and_its_mirror_image_is_not(model):
    localizer = Localizer([model], UNTRACKED)
    for yaw in (0.3, 1.5, 2.6, 4.0, 5.2):
        assert [found.pickable for found in localizer.localize(frame_at(yaw))] == [True]
        twins = localizer.localize(mirrored(replace(frame_at(yaw), target_from_camera=None)))
        assert all(found.score < 0.5 for found in twins)


def test_a_position_has_to_be_exact_for_the_size_of_its_part(model):
    frame = replace(frame_at(0.3), target_from_camera=None)
    (found,) = Localizer([model], UNTRACKED).localize(frame)
    relative = np.linalg.eigvalsh(found.covariance[:3, :3])[-1] ** 0.5 / model.part.diameter
    for factor, reason in ((1.05, None), (0.95, Reason.UNCERTAIN_POSITION)):
        settings = replace(UNTRACKED, max_relative_sigma=factor * relative)
        assert Localizer([model], settings).localize(frame)[0].reason is reason
