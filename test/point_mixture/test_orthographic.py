import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_normal

from statrec_ros.errors import InputError
from statrec_ros.point_mixture import em
from statrec_ros.point_mixture.orthographic.learning import (
    Corners,
    Projection,
    along_rays,
    learn,
    observations,
)
from statrec_ros.point_mixture.orthographic.localization import (
    BACKGROUND,
    Grid,
    locate,
    refine_projection,
    search_all_poses,
    search_by_axes,
)
from statrec_ros.point_mixture.training_views import extract_view_features
from statrec_ros.simulation.cell import teaching_views
from statrec_ros.simulation.corners import corner_view, visible
from statrec_ros.simulation.solids import ANVIL, ELBOW, prism, rectangle, solid_of
from statrec_ros.tasks import thread_pool

SEEDS = st.integers(0, 10_000)


def views_of(solid, seed, count):
    rng = np.random.default_rng(seed)
    return [corner_view(solid, rng) for _ in range(count)]


def gaps(mixture, solid):
    return np.linalg.norm(mixture.means[:, None] - solid.vertices, axis=2)


def error_of(pose, truth):
    return np.abs(
        ANVIL.vertices @ (pose.matrix - truth.matrix).T + pose.offset - truth.offset
    ).max()


def mixture_density(points, mixture, pose, noise, area):
    """Over a uniform one."""
    density = BACKGROUND
    shares = (1 - BACKGROUND) * mixture.weights[0] / mixture.weights.sum()
    for share, mean, sigma in zip(shares, mixture.means, mixture.covariances, strict=True):
        spread = pose.matrix @ sigma @ pose.matrix.T + noise * np.eye(len(pose.matrix))
        gaussian = multivariate_normal(pose.matrix @ mean + pose.offset, spread)
        density = density + share * area * gaussian.pdf(points)
    return density


@pytest.fixture(scope="module")
def grid():
    return Grid(learn(observations(views_of(ANVIL, 0, 25))))


@given(SEEDS)
def test_a_convex_solid_shows_the_vertices_of_its_front_faces(seed):
    wedge = solid_of("wedge", prism(rectangle(0, 0, 50, 30), 0, [10, 30, 30, 10]), 1.0)
    rotation = Rotation.random(random_state=seed).as_matrix()
    hull = ConvexHull(wedge.vertices @ rotation.T)
    in_front = np.unique(hull.simplices[hull.equations[:, 2] < 0])
    assert np.flatnonzero(visible(wedge, rotation)).tolist() == in_front.tolist()


@pytest.mark.parametrize("seed", range(10, 20))
def test_each_corner_gets_one_state(seed):
    between = gaps(learn(observations(views_of(ANVIL, seed, 25))), ANVIL)
    assert len(between) == len(ANVIL.vertices)
    assert between.min(axis=0).max() < 0.001


def test_hidden_corners_are_learned_after_the_first_view():
    data = observations(views_of(ANVIL, 1, 25))
    first = learn(data, iterations=1)
    assert len(first.means) <= np.bincount(data.views).max()
    assert np.sum(gaps(first, ANVIL).min(axis=0) < 0.001) < len(ANVIL.vertices)
    assert gaps(learn(data), ANVIL).min(axis=0).max() < 0.001


def test_learning_does_not_depend_on_the_unit_of_length():
    views = views_of(ELBOW, 2, 25)
    in_mm = [
        (Corners(1e3 * c.points, 1e3 * c.sigma, 1e6 * c.area), p._replace(offset=1e3 * p.offset))
        for c, p in views
    ]
    small, large = learn(observations(views)), learn(observations(in_mm))
    assert len(small.means) == len(large.means)
    assert np.linalg.norm(1e3 * small.means[:, None] - large.means, axis=2).min(axis=0).max() < 1e-3


def test_strays_alone_leave_no_state():
    rng = np.random.default_rng(3)
    views = [
        (replace(corners, points=rng.uniform(-0.07, 0.07, (3, 2))), pose)
        for corners, pose in views_of(ANVIL, 3, 25)
    ]
    mixture = learn(observations(views))
    assert not len(mixture.means)
    with pytest.raises(InputError, match="0 states"):
        Grid(mixture)


def test_corners_are_learned_from_perspective_images():
    views = [
        extract_view_features(view, ELBOW.part, None, 440) for view in teaching_views(ELBOW)[::2]
    ]
    errors = gaps(learn(along_rays(views)), ELBOW).min(axis=0)
    assert errors[ELBOW.vertices[:, 2] > 0].max() < 0.0005


@settings(max_examples=10)
@given(SEEDS, st.sampled_from([(0,), (1,), (0, 1)]))
def test_the_grid_holds_the_mixture_s_log_ratios(seed, axes):
    rng = np.random.default_rng(seed)
    roots = rng.normal(0, 0.002, (len(ANVIL.vertices), 3, 3))
    mixture = em.Mixture(
        ANVIL.vertices, roots @ roots.transpose(0, 2, 1), rng.random((1, len(roots))), np.ones(1)
    )
    grid, (corners, truth) = Grid(mixture), corner_view(ANVIL, rng)
    matrix, offsets = truth.matrix[list(axes)], grid.offsets(corners)[list(axes)]
    (scores,) = grid.log_ratios(corners, axes, matrix[None], offsets[None])
    setting = grid.noise(corners), corners.area ** (len(axes) / 2)
    for score, offset in zip(scores, offsets.T, strict=True):
        pose = Projection(matrix, offset - matrix @ grid.center)
        density = mixture_density(corners.points[:, axes], mixture, pose, *setting)
        assert score == pytest.approx(np.log(density).sum(), abs=0.01)


def test_the_axes_find_the_joint_optimum_with_far_fewer_evaluations(grid):
    for corners, _ in views_of(ANVIL, 4, 3):
        by_axes, joint = search_by_axes(grid, corners), search_all_poses(grid, corners)
        assert by_axes.poses[0].matrix == pytest.approx(joint.poses[0].matrix)
        assert by_axes.poses[0].offset == pytest.approx(joint.poses[0].offset)
        assert joint.evaluations == (0, len(grid.pairs) * grid.offsets(corners).shape[1] ** 2)
        assert 10 * sum(by_axes.evaluations) < sum(joint.evaluations)


@pytest.mark.parametrize("seed", range(10, 20))
def test_the_pose_is_found_with_its_likelihood_ratio(grid, seed):
    ((corners, truth),) = views_of(ANVIL, seed, 1)
    pose, log_ratio = locate(grid, corners)
    assert error_of(pose, truth) < 0.001
    assert pose.matrix @ pose.matrix.T == pytest.approx(np.eye(2))
    density = mixture_density(corners.points, grid.mixture, pose, corners.sigma**2, corners.area)
    assert log_ratio == pytest.approx(np.log(density).sum())


def test_a_climb_far_from_all_corners_stays_where_it_is(grid):
    ((corners, truth),) = views_of(ANVIL, 5, 1)
    away = truth._replace(offset=truth.offset + 1)
    pose, log_ratio = refine_projection(grid, corners, away)
    assert error_of(pose, away) < 1e-9
    assert log_ratio < 0


def test_threads_do_not_change_the_pose(grid):
    ((corners, _),) = views_of(ANVIL, 6, 1)
    with thread_pool(2) as run_all:
        assert locate(grid, corners, run_all)[1] == locate(grid, corners)[1]


def test_unusable_corners_are_refused(grid):
    views = views_of(ANVIL, 7, 3)
    corners = views[0][0]
    with pytest.raises(InputError, match="Only 3 views"):
        learn(observations(views))
    with pytest.raises(InputError, match="3 corners"):
        locate(grid, replace(corners, points=corners.points[:3]))
    for change in ({"points": np.zeros((4, 3))}, {"points": np.full((4, 2), np.nan)}, {"sigma": 0}):
        with pytest.raises(InputError, match="The corners"):
            replace(corners, **change)


def test_offsets_have_to_fill_the_lanes(grid):
    ((corners, _),) = views_of(ANVIL, 8, 1)
    with pytest.raises(ValueError, match="5 offsets"):
        grid.log_ratios(corners, (0,), grid.rows[:, None], np.zeros((1, 1, 5)))


def test_the_documented_example_finds_the_pose():
    page = (Path(__file__).parents[2] / "docs" / "method.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (example,), names = [each for each in examples if "orthographic" in each], {}
    exec(example, names)
    assert names["pose"].matrix == pytest.approx(names["truth"].matrix, abs=0.02)
    assert names["pose"].offset == pytest.approx(names["truth"].offset, abs=0.001)
