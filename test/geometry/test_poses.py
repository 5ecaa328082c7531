import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from statrec_ros.geometry.poses import (
    LinearMeasurement,
    PoseEstimate,
    apply_step,
    from_rpy,
    point_jacobians,
    transform,
)

POSE = from_rpy((0.1, -0.2, 0.5), 0.3, -1.0, 2.0)


def positive(rng, size):
    root = rng.normal(size=(size, size + 2))
    return 1e-6 * root @ root.T


@given(st.integers(0, 1000), st.integers(1, 6))
def test_an_update_is_the_product_of_the_two_gaussians(seed, size):
    rng = np.random.default_rng(seed)
    prior, noise, jacobian = positive(rng, 6), positive(rng, size), rng.normal(size=(size, 6))
    residual = np.linalg.cholesky(noise) @ rng.uniform(-1, 1, size)
    updated = PoseEstimate(POSE, prior).updated(LinearMeasurement(jacobian, residual, noise))
    weighted = jacobian.T @ np.linalg.inv(noise)
    covariance = np.linalg.inv(np.linalg.inv(prior) + weighted @ jacobian)
    turn = Rotation.from_matrix(updated.pose[:3, :3] @ POSE[:3, :3].T).as_rotvec()
    assert updated.covariance == pytest.approx(covariance, abs=1e-12)
    assert [*updated.pose[:3, 3] - POSE[:3, 3], *turn] == pytest.approx(
        covariance @ weighted @ residual, abs=1e-9
    )


@pytest.mark.parametrize("residual", [0.005, np.nan])
def test_a_contradiction_gives_no_estimate(residual):
    measurement = LinearMeasurement(np.eye(6)[:1], np.array([residual]), 1e-6 * np.eye(1))
    assert PoseEstimate(POSE, 1e-6 * np.eye(6)).updated(measurement) is None


def test_motions_match_finite_differences():
    point = np.array([0.02, 0.05, -0.03])
    moved = [transform(apply_step(POSE, 1e-7 * step), point) for step in np.eye(6)]
    expected = (np.array(moved) - transform(POSE, point)).T / 1e-7
    assert point_jacobians(POSE[:3, :3] @ point) == pytest.approx(expected, abs=1e-6)
