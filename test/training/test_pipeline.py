from contextlib import ExitStack
from dataclasses import replace
from unittest.mock import patch

import cv2
import numpy as np
import pytest

from statrec_ros.errors import Cancelled, InputError
from statrec_ros.geometry.part import CONTINUOUS, PartSpec
from statrec_ros.geometry.poses import (
    ZERO_XYZ_RPY,
    distance_between,
    from_rpy,
    from_xyz_rpy,
    inverse,
    rigid,
    transform,
)
from statrec_ros.io.models import load_model
from statrec_ros.point_mixture.states import RELIABLE, state_reliability
from statrec_ros.simulation.cell import CAMERA, teaching_views
from statrec_ros.simulation.solids import CROSS, ELBOW, Solid
from statrec_ros.training import pipeline, reconstruction
from statrec_ros.training.bounding_box import estimate_box
from statrec_ros.training.pipeline import train
from statrec_ros.training.training_set import CaptureSpec, TrainingSet

PART = ELBOW.part


@pytest.fixture(scope="module")
def views():
    return teaching_views(ELBOW, 36)


def to_nearest_edge(points):
    """Of the elbow, in meters."""
    starts = np.concatenate(ELBOW.faces)
    steps = np.concatenate([np.roll(face, -1, axis=0) for face in ELBOW.faces]) - starts
    offsets = points[:, None] - starts
    along = np.clip(np.sum(offsets * steps, axis=2) / np.sum(steps**2, axis=1), 0, 1)
    return np.linalg.norm(offsets - along[..., None] * steps, axis=2).min(axis=1)


def state_errors(model):
    states = model.octaves[0]
    return to_nearest_edge(states.means[state_reliability(states) > RELIABLE])


def moved(view, pose):
    return replace(view, camera_from_object=view.camera_from_object @ pose)


def test_states_lie_on_the_parts_edges_and_corners(elbow_file):
    model = load_model(elbow_file)
    assert len(state_errors(model)) > 150
    assert np.median(state_errors(model)) < 1e-4
    states = model.octaves[0]
    corners = states.means[~states.is_edge]
    assert len(corners) >= 5
    assert np.linalg.norm(corners[:, None] - ELBOW.vertices, axis=2).min(axis=1).max() < 1e-3
    assert model.part.symmetry == 1
    assert model.set_aside == ()


def test_weights_follow_what_shows_from_each_direction(elbow_file):
    states = load_model(elbow_file).octaves[0]
    low, high = ELBOW.vertices.min(axis=0), ELBOW.vertices.max(axis=0)
    foot = (np.abs(states.means[:, 1:] - low[1:]).max(axis=1) < 1e-3) & (
        states.means[:, 0] < high[0] - 0.01
    )
    front, back = (states.rates(np.array([0, y, 0.6]))[foot].sum() for y in (-0.8, 0.8))
    assert front > 10 * back


def test_marks_on_the_table_and_a_hard_shadow_stay_out(views):
    table, marked = ELBOW.vertices[:, 2].min(), []
    outline = np.array([[-0.06, -0.036], [0.06, -0.036], [0.06, -0.08], [-0.06, -0.08]])
    spot = np.array([[0.0, 0.01], [0.02, 0.01], [0.02, 0.022], [0.0, 0.022]])
    for view in views:

        def mask(polygons, view=view):
            canvas = np.zeros(view.image.shape, np.uint8)
            for polygon in polygons:
                pixels = CAMERA.project(transform(view.camera_from_object, polygon))
                cv2.fillPoly(canvas, [np.rint(16 * pixels).astype(np.int32)], 255, cv2.LINE_AA, 4)
            return canvas / 255

        marks = mask([np.column_stack([flat, np.full(4, table)]) for flat in (outline, spot)])
        marked.append(
            replace(view, image=np.uint8(view.image * (1 - 0.6 * marks * (1 - mask(ELBOW.faces)))))
        )
    errors = state_errors(
        train(TrainingSet.of(marked, replace(PART, size=(0.11, 0.085, 0.04))), verdict=False)
    )
    assert len(errors) > 150
    assert np.mean(errors > 0.002) < 0.02


def test_a_colorless_part_on_a_colorless_table_gets_no_palette(views):
    tinted = [
        replace(view, image=np.uint8(view.image[..., None] * [0.93, 0.97, 1])) for view in views
    ]
    assert train(TrainingSet.of(tinted, PART), verdict=False).palette is None


def test_an_inexact_robot_is_corrected(views):
    rng = np.random.default_rng(0)
    shaky = [moved(view, rigid(np.eye(3), rng.normal(0, 5e-4, 3))) for view in views]
    assert np.median(state_errors(train(TrainingSet.of(shaky, PART), verdict=False))) < 3e-4


def test_views_with_wrong_poses_are_set_aside_and_named(views):
    wrong = from_rpy((0.012, -0.01, 0.005), 0.1, 0, 0.3)
    model = train(
        TrainingSet.of([moved(v, wrong) if i in (5, 20) else v for i, v in enumerate(views)], PART),
        verdict=False,
    )
    assert model.set_aside == (views[5].name, views[20].name)
    assert np.median(state_errors(model)) < 1e-4


def test_undeclared_symmetry_is_found():
    model = train(
        TrainingSet.of(
            teaching_views(CROSS, 36), replace(CROSS.part, symmetry=1, center=(0.002, 0, 0))
        ),
        verdict=False,
    )
    assert (model.part.symmetry, model.symmetry_found) == (2, True)
    assert model.part.center == pytest.approx((0, 0, 0), abs=3e-4)


@pytest.mark.parametrize(("sides", "order"), [(6, 6), (48, CONTINUOUS)])
def test_a_round_part_is_told_from_a_hexagon(sides, order):
    turns = 2 * np.pi * np.arange(sides) / sides
    low, high = (
        np.column_stack([np.cos(turns), np.sin(turns), 0 * turns + z]) * 0.03 for z in (-0.2, 0.2)
    )
    walls = [np.array([low[i - 1], low[i], high[i], high[i - 1]]) for i in range(sides)]
    disc = Solid("disc", (low[::-1], high, *walls), albedo=0.85)
    assert (
        train(TrainingSet.of(teaching_views(disc, 36), disc.part), verdict=False).part.symmetry
        == order
    )


def test_a_part_that_moved_is_refused(views):
    nudge = from_rpy((0.003, 0.003, 0), 0, 0, 0.05)
    with pytest.raises(InputError, match=r"moved before view 00001[789]"):
        train(
            TrainingSet.of(views[:18] + [moved(view, nudge) for view in views[18:]], PART),
            verdict=False,
        )


@pytest.mark.parametrize("run", [range(9), range(14, 24), range(27, 36)])
def test_a_short_run_of_displaced_views_is_set_aside(views, run):
    nudge, notes = from_rpy((0.003, 0.003, 0), 0, 0, 0.05), []
    given = [moved(view, nudge) if index in run else view for index, view in enumerate(views)]
    model = train(TrainingSet.of(given, PART), verdict=False, notify=notes.append)
    assert {views[index].name for index in run} <= set(model.set_aside)
    assert len(model.set_aside) <= len(run) + 1
    assert np.median(state_errors(model)) < 1e-4
    assert any("frame is off" in note for note in notes) == (0 in run)


@pytest.mark.parametrize(
    ("choose", "changes", "cause"),
    [
        (lambda views: views[:5], {}, "There are 5 views"),
        (lambda views: [views[0]] * 20, {}, "never moved"),
        (list, {"center": (3.0, 0.0, 5.0)}, "None of the 36 views see the box"),
        (list, {"size": (0.06, 0.07, 0.038)}, "cuts the part"),
        (list, {"size": (0.098, 0.07, 0.02), "center": (0, 0, -0.009)}, "cuts the part"),
        (list, {"size": (0.04, 0.04, 0.04), "center": (0.0, 0.09, 0.0)}, "[Nn]othing"),
    ],
)
def test_hopeless_sets_are_refused_with_their_cause(views, choose, changes, cause):
    with pytest.raises(InputError, match=cause):
        train(TrainingSet.of(choose(views), replace(PART, **changes)), verdict=False)


def test_progress_rises_and_can_cancel(views):
    fractions = []

    def progress(fraction, step):
        fractions.append(fraction)
        if fraction > 0.2:
            raise Cancelled

    with pytest.raises(Cancelled):
        train(TrainingSet.of(views, PART), progress=progress)
    assert len(fractions) > 30
    assert fractions == sorted(fractions)


def test_no_step_runs_twice_for_a_given_box(views):
    heavy = (
        patch.object(owner, name, wraps=getattr(owner, name))
        for owner, name in (
            (pipeline, "estimate_box"), (pipeline, "with_robot_corrected"), (pipeline, "validate"),
            (reconstruction, "learn_hull_and_colors"), (reconstruction, "train_posed"),
        )
    )  # fmt: skip
    with ExitStack() as stack:
        box, robot, validate, hull, appearance = map(stack.enter_context, heavy)
        held = len(train(TrainingSet.of(views, PART)).verdict.trials)
    assert box.call_count == robot.call_count == validate.call_count == 1
    for step in hull, appearance:  # for the model, and for the hold-out model
        assert [len(call.args[0]) for call in step.call_args_list] == [36, 36 - held]


@pytest.mark.parametrize("placed", [True, False])
def test_a_box_that_a_wrong_hand_eye_transform_has_swollen_is_measured_again(views, placed):
    error = from_rpy((0.004, -0.003, 0.002), 0.012, -0.01, 0.015)
    base_from_part = np.eye(4) if placed else from_rpy((0.5, -0.1, 0.03), 0, 0, 0.4)
    exact = [moved(view, inverse(base_from_part)) for view in views]
    given = [replace(v, camera_from_object=inverse(error) @ v.camera_from_object) for v in exact]
    spec = CaptureSpec(PartSpec("elbow"), "base_link", ZERO_XYZ_RPY if placed else None, True)
    model = train(TrainingSet(spec, given))
    swollen, tight = (estimate_box(each, spec.part, placed).part for each in (given, exact))
    assert model.part.size == pytest.approx(tight.size, abs=5e-4)
    assert np.prod(swollen.size) > 1.5 * np.prod(tight.size)
    assert model.hand_eye.significant and model.set_aside == ()
    assert distance_between(model.hand_eye.correction, inverse(error)) < 7e-4
    assert model.verdict.passed and all(trial.pickable for trial in model.verdict.trials)
    part_from_object = inverse(base_from_part) @ from_xyz_rpy(model.found_placement.place)
    states = model.octaves[0].subset(state_reliability(model.octaves[0]) > RELIABLE)
    assert np.median(to_nearest_edge(transform(part_from_object, states.means))) < 3e-4


def test_a_view_is_set_aside_although_another_has_its_name(views):
    wrong = from_rpy((0.012, -0.01, 0.005), 0.1, 0, 0.3)
    given = [replace(v, name=str(i % 18)) for i, v in enumerate(views)]
    given[20] = moved(given[20], wrong)
    model = train(TrainingSet.of(given, PART), verdict=False)
    assert (model.view_count, model.set_aside) == (35, ("2 (view 20)",))
