"""Velocities, and the ids of parts that travel."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statrec_ros.geometry.poses import chi_squared
from statrec_ros.io.models import load_model
from statrec_ros.localization.localizer import Localizer
from statrec_ros.localization.velocity import VelocityFilter
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import FRAME_NS, looking_at, take_frame
from statrec_ros.simulation.solids import ELBOW

SIGMAS = np.array([1e-4, 1e-4, 1e-3])
SEEDS = st.integers(0, 10_000)
BELT = np.array([0.2, -0.05, 0.0])


def filtered(positions, seed=0):
    """The velocity after each position at 30 Hz, and the positions with their noise."""
    seen = positions + np.random.default_rng(seed).normal(0, SIGMAS, np.shape(positions))
    motion, velocities = VelocityFilter(), []
    for step, position in enumerate(seen):
        motion.update(step * FRAME_NS, position, np.diag(SIGMAS**2))
        velocities.append(motion.velocity)
    return velocities, seen


@given(SEEDS)
def test_a_steady_velocity_is_the_slope_of_a_line_fit(seed):
    seconds = np.arange(6) / 30
    (first, *_, last), seen = filtered(np.outer(seconds, BELT), seed)
    slope, variance = np.polyfit(seconds, seen[:, 2], 1, w=[1 / SIGMAS[2]] * 6, cov="unscaled")
    assert first is None and last.is_significant
    assert last.mean[2] == pytest.approx(slope[0], abs=3e-4)
    assert last.covariance[2, 2] == pytest.approx(variance[0, 0], rel=0.05)
    assert chi_squared(last.mean - BELT, last.covariance) < 21


@given(SEEDS)
def test_a_belt_that_stops_is_at_rest_in_the_next_frame(seed):
    velocities, _ = filtered(np.outer(np.minimum(np.arange(30), 14) / 30, BELT), seed)
    assert [each.is_significant for each in velocities[1:]] == [True] * 14 + [False] * 15


def test_one_wrong_position_costs_one_frame():
    positions = np.outer(np.arange(20) / 30, BELT)
    positions[15, 2] += 0.02
    velocities, _ = filtered(positions)
    assert velocities[16].mean == pytest.approx(BELT, abs=0.005)


def test_a_stamp_that_does_not_advance_gives_no_velocity():
    motion = VelocityFilter()
    for stamp_ns in (0, FRAME_NS, FRAME_NS):
        motion.update(stamp_ns, np.zeros(3), np.eye(3))
    assert motion.velocity is None


@pytest.fixture(scope="module")
def watched(elbow_file):
    """Gives each frame's detections of elbows at these y, at 30 Hz."""
    model = load_model(elbow_file)

    def detections(places, cameras=None, **settings):
        localizer, found = Localizer([model], LocalizerSettings(method="points", **settings)), []
        for step, ys in enumerate(places):
            camera = cameras[step] if cameras else looking_at(azimuth=np.pi)
            frame = take_frame([(ELBOW, ELBOW.resting(0.5, y, 0.7)) for y in ys], camera, step)
            found.append(localizer.localize(replace(frame, stamp_ns=step * FRAME_NS)))
        return found

    return detections


def test_a_part_keeps_its_id_and_velocity_through_frames_that_miss_it(watched):
    found = watched([[] if 4 <= step < 7 else [0.015 * step - 0.07] for step in range(9)])
    assert [len(each) for each in found] == [1] * 4 + [0] * 3 + [1] * 2
    assert len({d.instance for each in found for d in each}) == 1
    assert found[0][0].velocity is None
    assert found[7][0].velocity == pytest.approx([0, 0.45, 0], abs=0.009)


def test_a_belt_that_outruns_the_gate_is_caught_up_with(watched):
    _, *found = (only for (only,) in watched([[0.05 * step - 0.1] for step in range(5)]))
    assert len({each.instance for each in found}) == 1
    assert found[-1].velocity == pytest.approx([0, 1.5, 0], abs=0.03)


def test_the_velocity_is_the_parts_and_not_the_cameras_and_no_moving_part_is_fused(watched):
    cameras = [looking_at(azimuth=2 + 0.4 * step) for step in range(4)]
    (resting,), (moving,) = (watched([[v * k] for k in range(4)], cameras)[-1] for v in (0, 0.004))
    assert not resting.moving and resting.views > 1
    assert moving.moving and moving.views == 1
    assert chi_squared(moving.velocity - [0, 0.12, 0], moving.velocity_covariance) < 12.8
