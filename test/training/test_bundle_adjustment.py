from dataclasses import replace

import numpy as np
import pytest

from statrec_ros.geometry.poses import apply_step, rigid, transform
from statrec_ros.io.models import load_model
from statrec_ros.point_mixture.training_views import extract_view_features
from statrec_ros.simulation.cell import teaching_views
from statrec_ros.simulation.solids import ELBOW, RAMP
from statrec_ros.training.bundle_adjustment import (
    BundleEquations,
    estimate_view_offsets,
    has_view_offsets,
    view_constraints,
)

PART = ELBOW.part


@pytest.fixture(scope="module")
def sightings():
    return [extract_view_features(view, PART, None, 440) for view in teaching_views(ELBOW, 24)]


@pytest.fixture(scope="module")
def edges(elbow_file):
    states = load_model(elbow_file).octaves[0]
    return states.subset(states.is_edge)


def blank(sightings):
    return [each.subset(np.zeros(len(each.rays), bool)) for each in sightings]


def moved(sighting, step):
    return replace(sighting, camera_from_object=step @ sighting.camera_from_object)


def test_constraints_are_the_derivatives_of_the_projection(sightings, edges):
    view = sightings[5]
    found = view_constraints(view, edges, PART, 0.5)
    points, step = edges.means[found.shown], 1e-7

    def pixels(pose, points=points):
        return view.camera.project(transform(pose @ view.camera_from_object, points))

    here = pixels(np.eye(4))
    along = pixels(np.eye(4), points + step * edges.tangents[found.shown]) - here
    motions = [pixels(apply_step(np.eye(4), step * axis)) for axis in np.eye(6)]
    motions += [pixels(np.eye(4), points + step * axis) for axis in np.eye(3)]
    expected = np.sum((np.array(motions) - here) * along[:, ::-1] * [1, -1], axis=2).T
    rows = np.hstack([found.by_view, found.by_state[:, :3]])
    seen = np.linalg.norm(rows, axis=1) > 1
    assert seen.sum() > 100
    rows, expected = (r[seen] / np.linalg.norm(r[seen], axis=1)[:, None] for r in (rows, expected))
    assert rows == pytest.approx(expected, abs=1e-3)


def test_images_say_nothing_about_the_place_or_size_of_the_whole(sightings, edges):
    curvature = BundleEquations.of(sightings, edges, PART, 0.5).curvature
    poses = np.array([each.camera_from_object for each in sightings])
    rotations, places, none = poses[:, :3, :3], poses[:, :3, 3], np.zeros((len(poses), 3))
    turn = rotations @ [0.3, -0.5, 0.8]
    wholes = [(rotations @ [1, 2, -1], none), (np.cross(places, turn), turn), (places, none)]
    for whole in map(np.hstack, wholes):
        half = (whole * (np.arange(len(poses)) % 2)[:, None]).ravel()
        assert whole.ravel() @ curvature @ whole.ravel() < 1e-4 * half @ curvature @ half


def test_a_step_brings_one_view_back_to_the_others(sightings, edges):
    views = [moved(sightings[0], rigid(np.eye(3), (3e-4, -2e-4, 0))), *sightings[1:]]
    bundle = BundleEquations.of(views, edges, PART, 1.0)
    step = np.linalg.solve(bundle.curvature[:2, :2], bundle.gradient[:2])
    assert step == pytest.approx((-3e-4, 2e-4), abs=5e-5)


@pytest.mark.parametrize("seed", range(3))
def test_view_offsets_are_found_without_states(sightings, seed):
    rng = np.random.default_rng(seed)
    truth = rng.uniform(-0.01, 0.01, 2) + rng.normal(0, 0.001, (len(sightings), 2))
    views = [
        moved(s, rigid(np.eye(3), (*-aim, 0))) for s, aim in zip(sightings, truth, strict=True)
    ]
    errors = (estimate_view_offsets(views, np.zeros(len(views), int), PART) - truth).ravel()
    shifts = np.concatenate([view.camera_from_object[:2, :3] for view in views])
    errors -= shifts @ np.linalg.lstsq(shifts, errors, rcond=None)[0]  # the part may be anywhere
    assert np.median(np.abs(errors)) < 6e-4


def test_a_common_offset_is_noticed():
    true = [extract_view_features(view, RAMP.part, None, 440) for view in teaching_views(RAMP)]
    missing = [moved(sighting, rigid(np.eye(3), (0.005, 0, 0))) for sighting in true]
    mounts = np.zeros(len(true), int)
    assert has_view_offsets(missing, mounts, RAMP.part)
    assert not has_view_offsets(true, mounts, RAMP.part)


def test_blank_or_repeated_views_have_no_offset(sightings):
    for views in (blank(sightings), sightings[:1] * 12):
        mounts = np.zeros(len(views), int)
        assert estimate_view_offsets(views, mounts, PART) == pytest.approx(0, abs=1e-12)
        assert not has_view_offsets(views, mounts, PART)


def test_without_features_or_states_the_images_say_nothing(sightings, edges):
    for views, states in ((blank(sightings), edges), (sightings, edges.subset(~edges.is_edge))):
        bundle = BundleEquations.of(views, states, PART, 1.0)
        assert not bundle.curvature.any() and not bundle.gradient.any()
        assert np.array_equal(bundle.updated_states(np.ones((len(views), 6))).means, states.means)
