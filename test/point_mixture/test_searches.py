import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statrec_ros.features.pyramid import PyramidLevel
from statrec_ros.geometry.poses import angle_between, distance_between, inverse
from statrec_ros.io.models import load_model
from statrec_ros.jit.simd import WIDTH
from statrec_ros.localization.spaces import Space
from statrec_ros.point_mixture import axis_search, template_search
from statrec_ros.point_mixture.aspects import placement_poses
from statrec_ros.point_mixture.axis_search import recombine
from statrec_ros.point_mixture.regions import connected_edges, rectify_region
from statrec_ros.point_mixture.template_search import (
    extract_edgels,
    response_index,
    response_maps,
    site_ray,
)
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import CAMERA, looking_at, take_frame
from statrec_ros.simulation.solids import ELBOW


@pytest.fixture(scope="module")
def elbow(elbow_file):
    return Space().prepare(load_model(elbow_file), LocalizerSettings(), log_prior=0.0)


def lone_elbow(seed):
    """At any place in the image, roll, azimuth and distance."""
    rng = np.random.default_rng(seed)
    view = rng.uniform((0, 0.7, 0.35, 0), (6.3, 1.2, 0.55, 6.3))
    camera, resting = looking_at((0.5, 0, 0.02), *view), ELBOW.resting(*rng.normal((0.5, 0), 0.025))
    return PyramidLevel.of(take_frame([(ELBOW, resting)], camera).image, CAMERA), inverse(
        camera
    ) @ resting


def everywhere(level):
    return np.ones(len(level.features.points), bool)


def axis_scores(level, known):
    (members,) = connected_edges(level.features, everywhere(level), 1)
    region, scores = (
        rectify_region(level.features, members, CAMERA.intrinsics),
        axis_search.empty_scores(axis_search.empty_histograms(), known.profiles),
    )
    for group in range(axis_search.GROUPS):
        axis_search.project_on_axes(region.shape, group, scores.histograms)
        axis_search.search_axes(group, known.profiles, scores)
    return region, scores


def placements(level, known, distance):
    cell = known.part.diameter / distance / template_search.CELLS
    response = response_maps(
        extract_edgels(level.features, everywhere(level), CAMERA.intrinsics), cell
    )
    return response, template_search.match_templates(
        response, known.templates, level.color_likelihood, CAMERA.intrinsics, 20
    )


def any_near(poses, truth):
    return any(angle_between(p, truth) < 0.4 and distance_between(p, truth) < 0.07 for p in poses)


def test_an_axis_scores_its_histograms_against_the_table(elbow):
    _, scores = axis_scores(lone_elbow(0)[0], elbow)
    tried = scores.histograms[..., axis_search.AXIS_OFFSETS]
    best = np.einsum("asbo,trbl->atsrlo", tried, elbow.profiles.log_ratios).max(axis=-1)
    rolls = np.arange(axis_search.ROLLS)
    sums = sum(each[:, :, axis * axis_search.ROLLS // 24 - rolls] for axis, each in enumerate(best))
    assert scores.sums.sum(axis=0) == pytest.approx(sums, abs=1e-5)


def test_a_histogram_holds_the_edges_at_their_scaled_and_shifted_places(elbow):
    counts = axis_scores(lone_elbow(0)[0], elbow)[1].histograms.sum(axis=0)
    assert counts.sum(axis=1) == pytest.approx(1, rel=0.05)
    middles = ((np.arange(axis_search.BINS) + 0.5) * 2 / axis_search.BINS - 1) * axis_search.EXTENT
    means = middles @ counts / counts.sum(axis=1) * axis_search.SCALES[:, None]
    assert means - means[:, WIDTH // 2, None] == pytest.approx(
        np.tile(-axis_search.OFFSETS, (len(means), 1)), abs=0.03
    )


@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_the_per_axis_search_proposes_the_true_pose(elbow, seed):
    level, truth = lone_elbow(seed)
    region, scores = axis_scores(level, elbow)
    assert any_near(
        recombine(
            scores, elbow.profiles, elbow.aspects.view_templates, region, elbow.distances, 20
        ),
        truth,
    )


def test_the_template_search_proposes_the_true_pose(elbow):
    """One scale level's best 20 miss some 3% of the poses, so this counts over fixed scenes."""
    hits = []
    for level, truth in map(lone_elbow, range(30)):
        _, found = placements(level, elbow, 1.04 * float(np.linalg.norm(truth[:3, 3])))
        poses = placement_poses(elbow.aspects.view_templates, found, np.arange(20), (0.0, 0.0, 0.0))
        hits.append(any_near(poses, truth))
    assert sum(hits) >= 28


def test_a_placements_score_is_the_best_templates_sum(elbow):
    response, found = placements(lone_elbow(0)[0], elbow, 0.45)
    direction, row, column = elbow.templates.cells.astype(int)
    steps = response_index.py_func(
        response, direction, row - template_search.RADIUS, column - template_search.RADIUS
    )
    rays = 0.45 * np.array([site_ray(response, site) for site in range(response.last)])
    for center, score in zip(found.centers, found.scores, strict=True):
        site = np.linalg.norm(rays - center, axis=1).argmin()
        values = (response.maps.ravel()[site + steps] & 15).reshape(-1, template_search.POINTS)
        assert score == values.sum(axis=1).max() + template_search.COLOR_BONUS


@given(st.floats(0.01, 1), st.floats(0.1, 2), st.floats(1, 4))
def test_there_is_a_scale_level_near_every_distance(diameter, near, ratio):
    rungs = (
        diameter
        / template_search.CELLS
        / np.array(template_search.scale_levels(diameter, (near, near * ratio)))
    )
    gaps = np.abs(np.log(np.geomspace(near, near * ratio)[:, None] / rungs)).min(axis=1)
    assert gaps.max() <= 0.76 * np.log(template_search.SCALE_STEP)
