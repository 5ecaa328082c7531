import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statrec_ros.features.pyramid import Level
from statrec_ros.geometry.poses import angle_between, distance_between, inverse
from statrec_ros.io.models import load_model
from statrec_ros.lanes import WIDTH
from statrec_ros.points.search import axes, joint
from statrec_ros.points.search.aspects import poses_of
from statrec_ros.points.search.charts import chart_of, response_index, site_ray, strokes_of
from statrec_ros.points.search.recombination import recombine
from statrec_ros.points.search.regions import connected, region_of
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


def everywhere(level):
    return np.ones(len(level.features.points), bool)


def axis_scores(level, known):
    (members,) = connected(level.features, everywhere(level), 1)
    region, scores = (
        region_of(level.features, members, CAMERA.intrinsics),
        axes.empty_scores(known.profiles),
    )
    for group in range(axes.GROUPS):
        axes.search_axes(region.shape, group, known.profiles, scores)
    return region, scores


def placements(level, known, distance):
    cell = known.part.diameter / distance / joint.CELLS
    response = chart_of(strokes_of(level.features, everywhere(level), CAMERA.intrinsics), cell)
    return response, joint.search_jointly(
        response, known.templates, level.suited, CAMERA.intrinsics, 20
    )


def any_near(poses, truth):
    return any(angle_between(p, truth) < 0.4 and distance_between(p, truth) < 0.07 for p in poses)


def test_an_axis_scores_its_histograms_against_the_table(elbow):
    _, scores = axis_scores(lone_elbow(0)[0], elbow)
    tried = scores.histograms[..., axes.TRIED]
    best = np.einsum("asbo,trbl->atsrlo", tried, elbow.profiles.log_ratios).max(axis=-1)
    rolls = np.arange(axes.ROLLS)
    sums = sum(each[:, :, axis * axes.ROLLS // 24 - rolls] for axis, each in enumerate(best))
    assert scores.sums.sum(axis=0) == pytest.approx(sums, abs=1e-5)


def test_a_histogram_holds_the_edges_at_their_scaled_and_shifted_places(elbow):
    counts = axis_scores(lone_elbow(0)[0], elbow)[1].histograms.sum(axis=0)
    assert counts.sum(axis=1) == pytest.approx(1, rel=0.05)
    middles = ((np.arange(axes.BINS) + 0.5) * 2 / axes.BINS - 1) * axes.EXTENT
    means = middles @ counts / counts.sum(axis=1) * axes.SCALES[:, None]
    assert means - means[:, WIDTH // 2, None] == pytest.approx(
        np.tile(-axes.OFFSETS, (len(means), 1)), abs=0.03
    )


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_the_per_axis_search_proposes_the_true_pose(elbow, seed):
    level, truth = lone_elbow(seed)
    region, scores = axis_scores(level, elbow)
    assert any_near(
        recombine(scores, elbow.profiles, elbow.aspects.sketches, region, elbow.distances, 20),
        truth,
    )


def test_the_template_search_proposes_the_true_pose(elbow):
    """One scale level's best 20 miss some 3% of the poses, so this counts over fixed scenes."""
    hits = []
    for level, truth in map(lone_elbow, range(30)):
        _, found = placements(level, elbow, 1.04 * float(np.linalg.norm(truth[:3, 3])))
        poses = poses_of(elbow.aspects.sketches, found, np.arange(20), (0.0, 0.0, 0.0))
        hits.append(any_near(poses, truth))
    assert sum(hits) >= 28


def test_a_placements_score_is_the_best_templates_sum(elbow):
    response, found = placements(lone_elbow(0)[0], elbow, 0.45)
    direction, row, column = elbow.templates.cells.astype(int)
    steps = response_index.py_func(response, direction, row - joint.RADIUS, column - joint.RADIUS)
    rays = 0.45 * np.array([site_ray(response, site) for site in range(response.last)])
    for center, score in zip(found.centers, found.scores, strict=True):
        site = np.linalg.norm(rays - center, axis=1).argmin()
        values = (response.maps.ravel()[site + steps] & 15).reshape(-1, joint.POINTS)
        assert score == values.sum(axis=1).max() + joint.COLOR_BONUS


@given(st.floats(0.01, 1), st.floats(0.1, 2), st.floats(1, 4))
def test_there_is_a_scale_level_near_every_distance(diameter, near, ratio):
    rungs = diameter / joint.CELLS / np.array(joint.ladder(diameter, (near, near * ratio)))
    gaps = np.abs(np.log(np.geomspace(near, near * ratio)[:, None] / rungs)).min(axis=1)
    assert gaps.max() <= 0.76 * np.log(joint.SCALE_STEP)
