import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_normal

from statrec_ros.features.lookup import pack_features
from statrec_ros.features.points import FeatureCandidates, sort_into_grid
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import angle_between, distance_between, from_rpy, rigid, transform
from statrec_ros.point_mixture import pose_assignment
from statrec_ros.point_mixture.pose_assignment import (
    CORNER_CLUTTER,
    PackedBox,
    PackedMixture,
    assign,
    empty_assignment,
    select_states,
)
from statrec_ros.point_mixture.pose_refinement import (
    gauss_newton_step,
    hessian_and_gradient,
    refine_pose,
)

CAMERA = Camera(640, 480, 600.0, 610.0, 320.0, 240.0)
TRUTH = from_rpy((0.08, -0.05, 0.4), 2.2, 0.3, 1.0)
CENTRE, SIGMA, COUNT = np.array([0.01, 0.0, 0.02]), 1e-4, 40


def corners(seed, noise):
    """States without a tangent, and a scene with one feature near each."""
    rng = np.random.default_rng(seed)
    means = CENTRE + rng.uniform(-0.06, 0.06, (COUNT, 3))
    spreads, box = np.tile(SIGMA**2 * np.eye(3), (COUNT, 1, 1)), PackedBox(tuple(CENTRE), 0.1, 1)
    mixture = PackedMixture(means, spreads, 0 * means, np.ones((1, COUNT)), np.eye(1, 3), 1e-3, box)
    points, ones = (
        CAMERA.project(transform(TRUTH, means)) + rng.uniform(-noise, noise, (COUNT, 2)),
        np.ones(COUNT),
    )
    zeros, segments = 0 * points, np.zeros(COUNT, np.int32)
    candidates = FeatureCandidates(points, zeros, ones, ones, segments, ones, zeros)
    scene = pack_features(sort_into_grid(candidates, (480, 640)), CAMERA)
    visible = select_states(mixture, ones, 0.0)
    return scene, visible, empty_assignment(scene, visible)


def assigned(scene, visible, pose, blur, match):
    assign(scene, visible, pose, blur, match)
    return pose_assignment.log_ratio(scene, match)


def changed(pose, change):
    center, turn = transform(pose, CENTRE), Rotation.from_rotvec(change[3:]).as_matrix()
    return rigid(turn, center + change[:3] - turn @ center) @ pose


def log_ratio(scene, visible, pose, blur):
    """Every state against every feature, through a numerical Jacobian."""
    features, ratios = scene.features, 0
    for mean in visible.means.T[:COUNT].astype(float):
        jacobian = approx_fprime(
            mean, lambda point: CAMERA.project(transform(pose, point[None]))[0]
        )
        spread = SIGMA**2 * jacobian @ jacobian.T + blur**2 * np.eye(2)
        density = multivariate_normal(CAMERA.project(transform(pose, mean[None]))[0], spread)
        ratios += density.pdf(features.points) / (CORNER_CLUTTER * features.clutter)
    return np.log1p(ratios).sum() - COUNT


def test_the_log_ratio_is_that_of_the_mixture():
    scene, visible, match = corners(0, noise=0.7)
    got = assigned(scene, visible, TRUTH, 0.8, match)
    assert got == pytest.approx(log_ratio(scene, visible, TRUTH, 0.8), rel=1e-3)


def test_the_pose_gradient_matches_finite_differences():
    scene, visible, match = corners(0, noise=0.7)
    assign(scene, visible, TRUTH, 0.8, match)
    gradient = hessian_and_gradient(scene, visible, TRUTH, match)[1]
    steps = np.array([2e-5, 2e-5, 2e-4, 5e-4, 5e-4, 5e-4])
    sides = [
        [log_ratio(scene, visible, changed(TRUTH, way * x), 0.8) for x in np.diag(steps)]
        for way in (1, -1)
    ]
    assert gradient == pytest.approx(np.subtract(*sides) / (2 * steps), rel=0.02, abs=2)


@given(st.integers(0, 10_000))
def test_a_step_solves_the_normal_equations(seed):
    rng = np.random.default_rng(seed)
    rows, gradient = rng.normal(size=(20, 6)), 1e-3 * rng.normal(size=6)
    equations, pose = np.vstack([np.tril(rows.T @ rows), gradient]), TRUTH.copy()
    gauss_newton_step(equations, pose, PackedBox(tuple(CENTRE), 0.1, 1), 600.0, 0.0)
    assert pose == pytest.approx(changed(TRUTH, np.linalg.solve(rows.T @ rows, gradient)), abs=1e-8)


@settings(max_examples=20)
@given(st.integers(0, 10_000))
def test_the_likelihood_never_falls_at_a_fixed_blur(seed):
    scene, visible, match = corners(seed, noise=0.5)
    pose = changed(
        TRUTH, np.random.default_rng(seed).normal(size=6) * [4e-4, 4e-4, 2e-3, 0.01, 0.01, 0.01]
    )
    history = []
    for _ in range(8):
        refine_pose(scene, visible, pose, 1.5, match)
        history.append(pose_assignment.log_ratio(scene, match))
    assert np.diff(history).min() > -0.02  # a feature may cross the edge of a state's footprint
    assert history[-1] > history[0]


@settings(max_examples=20)
@given(st.integers(0, 10_000))
def test_annealing_finds_the_pose(seed):
    scene, visible, match = corners(seed, noise=0.0)
    pose = changed(TRUTH, np.array([0.002, -0.001, 0.008, 0.03, -0.02, 0.02]))
    for blur in np.geomspace(4, 0.3, 15):
        refine_pose(scene, visible, pose, blur, match)
    assert distance_between(pose, TRUTH) < 5e-5
    assert angle_between(pose, TRUTH) < 1e-3
