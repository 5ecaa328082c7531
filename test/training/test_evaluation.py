from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from statrec_ros.geometry.frames import View
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import PoseEstimate, from_rpy, rigid
from statrec_ros.localization.detection import Detection
from statrec_ros.simulation.cell import CAMERA
from statrec_ros.training.evaluation import errors_of, resting_pose, trial_of

PART = Part("p", (0.1, 0.06, 0.04), center=(0.3, -0.1, 0.02))
TRUTH = from_rpy((0, 0, 0.5), 2.2, 0.3, 1.0) @ rigid(np.eye(3), np.negative(PART.center))
SIGMA = 0.001


def turned(vector, part=PART):
    """A turn about the box's center, in the object frame."""
    rotation = Rotation.from_rotvec(vector).as_matrix()
    return rigid(rotation, part.center - rotation @ part.center)


def trial(pose, part=PART, label="p"):
    reported, covariance = pose @ part.object_from_reported, SIGMA**2 * np.eye(6)
    found = Detection(label, 1.0, None, (0, 0), 0, "", PoseEstimate(reported, covariance))
    view = View(np.zeros((0, 0)), CAMERA, TRUTH, "v")
    return trial_of(view, [found], SimpleNamespace(part=part, hull=part.corners))


@given(st.sampled_from([0, 1, 2, 5]), st.integers(0, 9), st.floats(0, 0.1), st.floats(0.01, 2))
def test_a_tilt_moves_a_far_frame_by_its_lever_whatever_the_symmetric_turn(order, k, tilt, lever):
    x, y, z = PART.center
    part = replace(PART, symmetry=order, origin=(x, y, z + lever, 0.1, 0.2, 0.3))
    equal = turned((0, 0, 2 * np.pi * k / order if order else k))
    result = trial(TRUTH @ equal @ turned((tilt, 0, 0)), part)
    errors, chord = errors_of([result], part.object_from_reported), 2 * lever * np.sin(tilt / 2)
    assert result.pickable and errors.position[0] == pytest.approx(chord, abs=1e-9)
    assert errors.angle[0] == pytest.approx(tilt, abs=1e-9)
    assert np.sqrt(errors.chi2) * SIGMA == pytest.approx([chord, tilt], abs=1e-9)


def test_what_is_found_wrong_or_something_else():
    rough, flipped = (trial(TRUTH @ turned((0, 0, angle))) for angle in (0.22, np.pi))
    assert rough.found and rough.wrong and flipped.wrong and not flipped.found
    assert trial(rigid(np.eye(3), (0, 0, 0.2)) @ TRUTH).wrong
    assert trial(rigid(np.eye(3), (0.2, 0, 0)) @ TRUTH).outcome is None
    assert trial(TRUTH, label="other").outcome is None


def test_the_resting_pose_ignores_outliers_and_symmetric_turns():
    rng, part = np.random.default_rng(0), replace(PART, symmetry=2)
    good = [turned((0, 0, np.pi * k)) @ turned(rng.normal(0, 0.001, 3)) for k in range(9)]
    outliers = [turned(rng.normal(0, 1, 3)) for _ in range(12)]
    resting = resting_pose([TRUTH @ pose for pose in outliers + good], part)
    assert resting == pytest.approx(TRUTH, abs=0.002)
