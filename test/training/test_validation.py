from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statrec_ros.geometry.directions import pairwise_angles
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.poses import from_rpy, inverse
from statrec_ros.io.archives import pack
from statrec_ros.io.models import load_model, save_model
from statrec_ros.report.summaries import describe_verdict
from statrec_ros.simulation.cell import CAMERA, WORKPLACE, teaching_poses, teaching_views
from statrec_ros.simulation.solids import CROSS, ELBOW
from statrec_ros.training import reconstruction, validation
from statrec_ros.training.evaluation import errors_of, expected_errors
from statrec_ros.training.pipeline import train
from statrec_ros.training.training_set import TrainingSet
from statrec_ros.training.validation import held_out, validate


@pytest.fixture(scope="module")
def views():
    return teaching_views(ELBOW, 30)


@pytest.fixture(scope="module")
def elbow(views):
    return train(TrainingSet.of(views, ELBOW.part))


@pytest.fixture(scope="module")
def cross():
    """From the fewest views that training takes."""
    return train(TrainingSet.of(teaching_views(CROSS, 12), CROSS.part))


def verdict_with(holdout, views, model, others=()):
    """Validate with this hold-out model, and learn none."""
    with patch.object(validation, "refitted", return_value=holdout):
        return validate(views, model, others)


def renamed(model, name):
    return replace(model, part=replace(model.part, name=name))


@given(st.integers(15, 150), st.integers(0, 9))
def test_held_out_views_are_spread(count, seed):
    placed = ELBOW.resting(*WORKPLACE)
    views = [View(None, CAMERA, inverse(pose) @ placed) for pose in teaching_poses(count, seed)]
    held = held_out(views, ELBOW.part)
    every, some = (
        np.array([ELBOW.part.direction_to_camera(view.camera_from_object) for view in each])
        for each in (views, held)
    )
    assert 3 <= len(set(held)) == len(held) <= (count + 2) / 5
    even = np.sqrt(np.pi / len(held))  # the spacing of so many over the taught cap
    assert pairwise_angles(every, some).min(axis=1).max() < 1.5 * even


def test_a_good_model_passes_and_its_verdict_is_saved(elbow, tmp_path):
    save_model(elbow, tmp_path / "m.statrec")
    verdict = load_model(tmp_path / "m.statrec").verdict
    assert verdict.passed and verdict.trials == elbow.verdict.trials and not verdict.not_held_out
    assert errors_of(verdict.trials, np.eye(4)).position[0] < 0.0005
    assert len(pack(elbow)) - len(pack(replace(elbow, verdict=None))) < 100_000


def test_the_trials_are_of_views_that_the_second_model_never_saw(views, elbow):
    with patch.object(validation, "refitted", return_value=elbow) as refitted:
        verdict = validate(views, elbow)
    seen = refitted.call_args.args[1]
    names = [view.name for view in seen] + [trial.view for trial in verdict.trials]
    assert sorted(names) == [view.name for view in views]


def test_the_fewest_views_give_a_verdict_that_says_so(cross):
    assert cross.verdict.passed and "taught views only" in describe_verdict(cross)[0]


def test_a_robot_with_a_wrong_hand_eye_transform_teaches_a_good_model(views):
    error = from_rpy((0.0012, -0.0012, 0.001), 0.005, 0.005, 0.005)
    given = [replace(v, camera_from_object=error @ v.camera_from_object) for v in views]
    verdict = train(TrainingSet.of(given, ELBOW.part)).verdict
    assert verdict.passed and errors_of(verdict.trials, np.eye(4)).position[0] < 0.001


def test_a_model_fails_if_its_poses_contradict_held_out_views(views, elbow):
    turn = from_rpy((0, 0, 0), 0, 0, np.pi)
    turned = [replace(v, camera_from_object=v.camera_from_object @ turn) for v in views]
    verdict = verdict_with(elbow, turned, elbow)
    assert not verdict.passed and "wrong pose pickable" in verdict.faults
    assert all(example.trial.wrong for example in verdict.examples[:3])
    assert "--symmetry 2" in "".join(describe_verdict(replace(elbow, verdict=verdict)))


def test_a_model_fails_if_it_finds_few_views(views, elbow):
    far = replace(elbow, distances=(2.0, 3.0))
    lines = describe_verdict(replace(elbow, verdict=verdict_with(far, views, elbow)))
    assert "FAILED: it found the part in only 0 of 6" in lines[0] and "What to do" in lines[1]


def test_a_symmetry_that_the_part_lacks_fails(views, cross):
    model = train(TrainingSet.of(views, replace(ELBOW.part, symmetry=2)), verdict=False)
    assert "lacks the symmetry" in verdict_with(model, views, model).faults
    assert cross.verdict.asymmetry == 0


def test_a_true_symmetry_passes_although_the_given_center_is_off_its_axis():
    part = replace(CROSS.part, center=(0.002, 0.0, 0.0))
    model = train(TrainingSet.of(teaching_views(CROSS, 30), part))
    assert model.verdict.passed and "--symmetry" not in "".join(describe_verdict(model))
    assert model.part.center == pytest.approx((0, 0, 0), abs=3e-4)


def test_the_second_model_takes_the_symmetries_of_the_first(views, elbow):
    with patch.object(reconstruction, "find_symmetries", side_effect=AssertionError):
        assert validate(views, elbow).trials == elbow.verdict.trials


def test_the_expected_error_is_that_in_other_light_and_on_other_tables(elbow):
    verdict = elbow.verdict
    assert len(verdict.elsewhere) == 2 * len(verdict.trials)
    sigmas = [trial.outcome.sigma for trial in verdict.elsewhere if trial.found]
    assert len(sigmas) >= 10
    taught, elsewhere = (errors_of(each, np.eye(4)) for each in (verdict.trials, verdict.elsewhere))
    assert taught.position[0] < elsewhere.position[0] < 0.001
    expected = expected_errors(verdict, np.eye(4)).position[0]
    assert expected == max(elsewhere.position[0], np.median(sigmas)) and min(sigmas) > 0
    assert f"typically {1000 * expected:.2f} mm" in "".join(describe_verdict(elbow))


def test_a_model_fails_if_it_finds_the_part_only_by_its_surroundings(views, elbow):
    """Its surface lies beside all its edges, as if those were a fixture's."""
    useless = replace(elbow)
    vars(useless)["surface"] = elbow.surface.transformed(from_rpy((0.3, 0, 0), 0, 0, 0))
    verdict = verdict_with(useless, views[:3], useless)
    assert not verdict.finds_few and "on other tables it found the part in 0 of 6" in verdict.faults
    assert "shadow's" in describe_verdict(replace(elbow, verdict=verdict))[1]


def test_confusion_is_named_both_ways_and_an_earlier_self_is_no_rival(views, elbow, cross):
    others = [elbow, renamed(elbow, "twin"), cross]
    verdict = verdict_with(elbow, views, elbow, others)
    assert verdict.passed and verdict.compared_with == ("twin", "cross")
    pairs = [(each.shown, each.taken_for) for each in verdict.confusions]
    assert pairs == [("elbow", "twin"), ("twin", "elbow")]
    assert all(each.doubtful == each.alone == each.views for each in verdict.confusions)


def test_the_model_keeps_a_likelihood_that_rises_in_each_round(elbow):
    history = np.array(elbow.octaves[0].history)
    assert history.shape == (3, 6) and (np.diff(history) > 0).all()
