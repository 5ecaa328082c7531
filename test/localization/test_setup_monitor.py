"""Made-up detections of a cell whose set-up is wrong in one way, or right while parts move."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import CONTINUOUS
from statrec_ros.geometry.poses import PoseEstimate, apply_step, from_rpy, inverse, rigid
from statrec_ros.localization.detection import Detection, Reason
from statrec_ros.localization.setup_monitor import SetupMonitor
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import CAMERA, looking_at
from statrec_ros.simulation.solids import ELBOW

SIGMAS = np.array([3e-4, 3e-4, 7e-4, 0.002, 0.002, 0.002])  # along the camera's axes
HERE, EXACT = ELBOW.resting(0.5, 0.01, 0.7), np.eye(4)
TRAY = [ELBOW.resting(0.5 + 0.1 * x, 0.1 * y, 0.7) for x in (-1, 0, 1) for y in (-1, 0, 1)]
SEEDS = st.integers(0, 10_000)
MOUNT_ERRORS = {
    "12 mm": from_rpy((0.012, 0, 0), 0, 0, 0),
    "2 degrees": from_rpy((0, 0, 0), 0.035, 0, 0),
    "upside down": from_rpy((0, 0, 0), 0, 0, np.pi),
    "body frame": from_rpy((0, 0.015, 0), -np.pi / 2, 0, -np.pi / 2),
    "anywhere": from_rpy((0.2, -0.1, 0.3), 0.7, -1.2, 2.0),
}


def cameras(rng, count):
    azimuths = np.cumsum(rng.uniform(0.9, 2.5, count))
    return [
        looking_at(azimuth=azimuth, elevation=rng.uniform(0.6, 1.2), roll=rng.uniform(-1, 1))
        for azimuth in azimuths
    ]


def diagnoses(rng, views, part=ELBOW.part, seconds=1.0):
    """One for each view: the true camera, the error of its mount in TF, and the parts' poses."""
    monitor, found = SetupMonitor(), []
    for index, (camera, error, truths) in enumerate(views):
        given_camera, detections = camera @ error, []
        for truth in truths:
            spin = from_rpy((0, 0, 0), 0, 0, rng.uniform(0, 6) * (part.symmetry == CONTINUOUS))
            seen = apply_step(inverse(camera) @ truth @ spin, rng.normal(0, SIGMAS))
            estimate = PoseEstimate(seen, np.diag(SIGMAS**2)).transformed(given_camera)
            pixel = tuple(CAMERA.project(seen[None, :3, 3])[0])
            detections.append(Detection(part.name, 1.0, None, pixel, 0, "axes", estimate))
        stamp_ns, image = round(index * seconds * 1e9), np.zeros((1, 1), np.uint8)
        frame = Frame(image, CAMERA, "", stamp_ns, "base_link", given_camera)
        monitor.observe(frame, detections, {part.name: part}, LocalizerSettings())
        found.append(monitor.diagnosis)
    return found


@pytest.mark.parametrize("error", MOUNT_ERRORS.values(), ids=MOUNT_ERRORS)
@settings(max_examples=10)
@given(seed=SEEDS)
def test_a_wrong_mount_shows_by_the_fifth_view_and_is_measured(error, seed):
    rng = np.random.default_rng(seed)
    found = diagnoses(rng, [(camera, error, [HERE]) for camera in cameras(rng, 9)])
    assert all(each and each.fault.reason is Reason.WRONG_MOUNT for each in found[4:])
    millimeters, degrees = map(float, re.findall(r"[\d.]+", found[-1].fault.cause))
    assert millimeters == pytest.approx(1000 * np.linalg.norm(error[:3, 3]), abs=6)
    assert degrees == pytest.approx(
        np.degrees(Rotation.from_matrix(error[:3, :3]).magnitude()), abs=0.6
    )


@pytest.mark.parametrize("error", ["12 mm", "upside down", "body frame"])
@pytest.mark.parametrize("scene", ["tray", "round part"])
def test_it_shows_among_equal_parts_and_on_a_round_one(error, scene):
    rng, part = np.random.default_rng(0), replace(ELBOW.part, center=(0.0, 0.0, 0.0))
    truths, part = (TRAY, part) if scene == "tray" else ([HERE], replace(part, symmetry=CONTINUOUS))
    views = [(camera, MOUNT_ERRORS[error], truths) for camera in cameras(rng, 6)]
    assert all(diagnoses(rng, views, part)[4:])


def nudged(rng, size):
    return from_rpy((*rng.normal(0, size, 2), 0), 0, 0, 0) @ HERE


SCENES = {
    "resting": lambda rng, k, camera: [HERE],
    "moved now and then": lambda rng, k, camera: [TRAY[k // 3 % 9]],
    "nudged each time": lambda rng, k, camera: [nudged(rng, 0.008)],
    "slid each time": lambda rng, k, camera: [nudged(rng, 0.05)],
    "dropped anew": lambda rng, k, camera: [
        ELBOW.resting(*rng.normal((0.5, 0, 0), (0.05, 0.05, 2)))
    ],
    "on a conveyor": lambda rng, k, camera: [ELBOW.resting(0.4 + 0.012 * k, 0, 0.7)],
    "on a turntable": lambda rng, k, camera: [ELBOW.resting(0.5, 0, 0.3 * k)],
    "in the gripper": lambda rng, k, camera: [camera @ rigid(np.eye(3), (0, 0.05, 0.3))],
    "a tray being emptied": lambda rng, k, camera: TRAY[k // 2 :],
}


@pytest.mark.parametrize("scene", SCENES.values(), ids=SCENES)
@settings(max_examples=8)
@given(seed=SEEDS, stride=st.sampled_from([1.0, 0.1]))
def test_a_right_set_up_is_never_blamed(scene, seed, stride):
    rng = np.random.default_rng(seed)
    path = cameras(rng, 14) if stride == 1 else [looking_at(azimuth=stride * k) for k in range(14)]
    views = [(c, EXACT, scene(rng, k, c)) for k, c in enumerate(path)]
    assert not any(diagnoses(rng, views))


@settings(max_examples=8)
@given(SEEDS, st.sampled_from([0.001, 0.004, 0.03]), st.sampled_from([0.0, 0.03]), st.booleans())
def test_nor_is_it_while_rows_of_parts_pass_on_a_belt(seed, step, orbit, indexed):
    rng, views, starts = np.random.default_rng(seed), [], 0.7 - 0.13 * np.arange(20)
    for k, way in enumerate(np.cumsum([step * (k // 7 % 2 or not indexed) for k in range(40)])):
        parts = [ELBOW.resting(x, 0, 0.7) for x in starts + way if abs(x - 0.5) < 0.17]
        views.append((looking_at(azimuth=orbit * k), EXACT, parts))
    assert not any(diagnoses(rng, views, seconds=0.1))


def test_two_parts_in_two_nests_feign_no_fault():
    turn = from_rpy((0, 0, 0), 0, 0, 0.8)
    second = rigid(HERE[:3, :3], (turn @ HERE)[:3, 3])
    views = [(looking_at(), EXACT, [HERE]), (turn @ looking_at(), EXACT, [second])]
    assert not any(diagnoses(np.random.default_rng(0), views * 6))


def test_an_error_within_the_pickable_uncertainty_is_no_fault():
    rng, error = np.random.default_rng(0), from_rpy((0.0015, 0.001, 0), 0, 0, 0)
    assert not any(diagnoses(rng, [(camera, error, [HERE]) for camera in cameras(rng, 12)]))


def test_nor_is_it_on_an_orbit_that_leaves_the_mount_open():
    error = from_rpy((0.001, -0.001, 0), 0.002, 0.002, 0)
    views = [(looking_at(azimuth=1.5 * k), error, [HERE]) for k in range(12)]
    assert not any(diagnoses(np.random.default_rng(0), views))


def test_a_fault_stands_while_parts_move_and_ends_once_they_rest():
    rng, error = np.random.default_rng(0), MOUNT_ERRORS["12 mm"]
    views = [(camera, error, [HERE]) for camera in cameras(rng, 7)]
    views += [(camera, error, [nudged(rng, 0.05)]) for camera in cameras(rng, 12)]
    views += [(camera, EXACT, [HERE]) for camera in cameras(rng, 4)]
    found = diagnoses(rng, views)
    assert all(found[4:20]) and not any(found[21:])
