import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numba import njit

from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.poses import angle_between, distance_between, inverse, rigid
from statrec_ros.io.models import load_model
from statrec_ros.points import axes
from statrec_ros.points.byte_sums import RUN, sum_runs
from statrec_ros.points.joint import search_jointly
from statrec_ros.points.recombination import recombine
from statrec_ros.points.regions import connected, region_of
from statrec_ros.recognition.known import prepare
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import CAMERA, looking_at, take_frame
from statrec_ros.simulation.solids import ELBOW


@pytest.fixture(scope="module")
def elbow(elbow_file):
    return prepare([load_model(elbow_file).model], LocalizerSettings())[0]


def lone_elbow(seed):
    """At any place in the image, roll, azimuth and distance."""
    rng = np.random.default_rng(seed)
    view = rng.uniform((0, 0.7, 0.35, 0), (6.3, 1.2, 0.55, 6.3))
    camera, resting = looking_at((0.5, 0, 0.02), *view), ELBOW.resting(*rng.normal((0.5, 0), 0.025))
    return Level.of(take_frame([(ELBOW, resting)], camera).image, CAMERA), inverse(camera) @ resting


def axis_scores(level, known):
    members = connected(level.features, np.ones(len(level.features.points), bool))[0]
    region = region_of(level.features, members, CAMERA)
    shape, scores = (
        axes.normalised(region.points, region.normals, region.weights),
        axes.empty_scores(known.profiles),
    )
    axes.search_axes(shape, np.arange(axes.AXES), known.profiles.log_ratios, scores)
    return region, shape, scores


def any_near(poses, truth):
    return any(angle_between(p, truth) < 0.4 and distance_between(p, truth) < 0.07 for p in poses)


def test_an_axis_scores_its_histograms_against_the_table(elbow):
    _, shape, scores = axis_scores(lone_elbow(0)[0], elbow)
    products = np.einsum("aqb,tbc->atqc", scores.histograms, elbow.profiles.log_ratios)
    by_offset = products.reshape(*products.shape[:2], len(axes.SCALES), len(axes.OFFSETS), -1)
    assert scores.best == pytest.approx(by_offset.max(axis=3), abs=1e-5)
    assert scores.histograms[:, 0].sum() == pytest.approx(shape.weights.sum(), rel=0.05)


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_the_per_axis_search_proposes_the_true_pose(elbow, seed):
    level, truth = lone_elbow(seed)
    region, shape, scores = axis_scores(level, elbow)
    poses = elbow.aspects.poses(
        recombine(scores, elbow.profiles, shape, elbow.distances), np.zeros(3)
    )
    assert any_near(rigid(region.virtual_from_real.T) @ poses[:10], truth)


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_the_joint_search_proposes_the_true_pose(elbow, seed):
    level, truth = lone_elbow(seed)
    distance = 1.04 * float(np.linalg.norm(truth[:3, 3]))
    found, _ = search_jointly(
        level.features, level, elbow.templates, ELBOW.part.diameter, distance, 20
    )
    assert any_near(elbow.aspects.poses(found, np.zeros(3)), truth)


def test_the_vector_sum_agrees_with_numpy():
    rng = np.random.default_rng(0)
    source, offsets = rng.integers(0, 8, 500, np.uint8), rng.integers(0, 500 - RUN, 32, np.int32)
    sums = np.empty(RUN, np.uint8)
    njit(lambda a, b, c: sum_runs(a, b, c, 32))(source, offsets, sums)
    assert np.array_equal(sums, sum(source[offset : offset + RUN] for offset in offsets))
