import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_normal

from statrec_ros.features.points import Candidates, filed
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.poses import angle_between, distance_between, from_rpy, rigid, transform
from statrec_ros.points.assignment import CORNER_CLUTTER, Body, assign, empty_match, scene_of
from statrec_ros.points.refine import curvature, refine
from statrec_ros.points.states import Visible

CAMERA = Camera(640, 480, 600.0, 610.0, 320.0, 240.0)
TRUTH = from_rpy((0.08, -0.05, 0.4), 2.2, 0.3, 1.0)
CENTRE, SIGMA, COUNT = np.array([0.01, 0.0, 0.02]), 1e-4, 40


def corners(seed, noise):
    """States without a tangent, and a scene with one feature near each."""
    rng = np.random.default_rng(seed)
    means = CENTRE + rng.uniform(-0.06, 0.06, (COUNT, 3))
    states = Visible(means, np.tile(SIGMA**2 * np.eye(3), (COUNT, 1, 1)), 0 * means, np.ones(COUNT))
    points, ones = (
        CAMERA.project(transform(TRUTH, means)) + rng.uniform(-noise, noise, (COUNT, 2)),
        np.ones(COUNT),
    )
    candidates = Candidates(points, 0 * points, ones, ones, np.zeros(COUNT, np.int32), ones)
    scene = scene_of(filed(candidates, ones, (480, 640)), CAMERA)
    return scene, Body(states, CENTRE, 0.1, 1e-3), empty_match(COUNT, COUNT)


def changed(pose, change):
    centre, turn = transform(pose, CENTRE), Rotation.from_rotvec(change[3:]).as_matrix()
    return rigid(turn, centre + change[:3] - turn @ centre) @ pose


def log_ratio(scene, body, pose, blur):
    """Every state against every feature, through a numerical Jacobian."""
    features, ratios = scene.features, 0
    for mean, covariance in zip(body.states.means, body.states.covariances, strict=True):
        jacobian = approx_fprime(
            mean, lambda point: CAMERA.project(transform(pose, point[None]))[0]
        )
        spread = jacobian @ covariance @ jacobian.T + blur**2 * np.eye(2)
        density = multivariate_normal(CAMERA.project(transform(pose, mean[None]))[0], spread)
        ratios += density.pdf(features.points) / (CORNER_CLUTTER * features.clutter)
    return np.log1p(ratios).sum() - COUNT


def test_the_log_ratio_is_that_of_the_mixture():
    scene, body, match = corners(0, noise=0.7)
    got = assign(scene, body, TRUTH, 0.8, match)[0]
    assert got == pytest.approx(log_ratio(scene, body, TRUTH, 0.8), rel=1e-3)


def test_the_pose_gradient_matches_finite_differences():
    scene, body, match = corners(0, noise=0.7)
    assign(scene, body, TRUTH, 0.8, match)
    gradient = curvature(scene, body, TRUTH, match)[1]
    numerical = approx_fprime(
        np.zeros(6), lambda x: assign(scene, body, changed(TRUTH, x), 0.8, match)[0], 1e-9
    )
    assert gradient == pytest.approx(numerical, rel=0.02, abs=2)


@settings(max_examples=20)
@given(st.integers(0, 10_000))
def test_the_likelihood_never_falls_at_a_fixed_blur(seed):
    scene, body, match = corners(seed, noise=0.5)
    pose = changed(
        TRUTH, np.random.default_rng(seed).normal(size=6) * [4e-4, 4e-4, 2e-3, 0.01, 0.01, 0.01]
    )
    history = [refine(scene, body, pose, np.array([1.5]), match) for _ in range(8)]
    assert np.diff(history).min() > -0.02  # a feature may cross the edge of a state's footprint
    assert history[-1] > history[0]


@settings(max_examples=20)
@given(st.integers(0, 10_000))
def test_annealing_finds_the_pose(seed):
    scene, body, match = corners(seed, noise=0.0)
    pose = changed(TRUTH, np.array([0.002, -0.001, 0.008, 0.03, -0.02, 0.02]))
    refine(scene, body, pose, np.geomspace(4, 0.3, 15), match)
    assert distance_between(pose, TRUTH) < 5e-5
    assert angle_between(pose, TRUTH) < 1e-3
