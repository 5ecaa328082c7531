from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statrec_ros.geometry.poses import (
    PoseEstimate,
    apply_step,
    distance_between,
    from_rpy,
    inverse,
    step_between,
)
from statrec_ros.io.models import load_model
from statrec_ros.localization.fusion import (
    MAX_LAG,
    MAX_VIEWS,
    MODEL_SHARE,
    Consensus,
    PoseMeasurement,
    Viewpoints,
)
from statrec_ros.localization.localizer import Localizer
from statrec_ros.localization.shift_monitor import Anchor, ShiftMonitor
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import looking_at, take_frame
from statrec_ros.simulation.solids import ELBOW

HERE = ELBOW.resting(0.5, 0.01, 0.7)
CAMERAS = [looking_at(azimuth=0.9 * step) for step in range(7)]  # 29 degrees apart
SIGMAS = np.array([4e-5, 4e-5, 5e-4, 0.0015, 0.0015, 0.001])  # along the camera's axes
HAND_EYE = np.repeat(LocalizerSettings().hand_eye_uncertainty, 3)
WRONG = from_rpy((0.0012, -0.0012, 0.001), 0.005, 0.005, -0.005)  # by 2 mm and 0.5 degrees
EXACT = np.eye(4)
SEEDS = st.integers(0, 10_000)


def measure(rng, camera, truth=HERE, fault=EXACT, seconds=0, hand_eye=HAND_EYE, noise=0.5):
    seen = apply_step(
        inverse(camera) @ truth, noise * rng.normal(0, SIGMAS).clip(-2 * SIGMAS, 2 * SIGMAS)
    )
    estimate = PoseEstimate(seen, np.diag(SIGMAS**2)).transformed(camera @ fault)
    return PoseMeasurement(
        ELBOW.part, estimate, camera @ fault, hand_eye, np.zeros(6), int(seconds * 1e9)
    )


def shifted(x, y=0.0):
    return from_rpy((x, y, 0), 0, 0, 0) @ HERE


def chi_squared(found, truth):
    error = step_between(truth, found.pose)
    return error @ np.linalg.solve(found.covariance, error)


def through(measurements):
    viewpoints = Viewpoints()
    return [viewpoints.fused(each, each) for each in measurements]


@given(SEEDS, st.integers(2, 5))
def test_with_an_exact_robot_fusion_is_the_product_of_the_gaussians(seed, count):
    rng = np.random.default_rng(seed)
    newest, *others = views = [measure(rng, c, hand_eye=np.zeros(6)) for c in CAMERAS[:count]]
    weights = [np.linalg.inv(view.estimate.covariance) for view in views]
    steps = [step_between(newest.estimate.pose, view.estimate.pose) for view in views]
    product = np.linalg.inv(sum(weights))
    step = product @ sum(w @ s for w, s in zip(weights, steps, strict=True))
    fused = Consensus.of(newest, others).fused(newest)
    assert step_between(newest.estimate.pose, fused.pose) == pytest.approx(step, abs=1e-9)
    expected = (1 - MODEL_SHARE) * product + MODEL_SHARE * newest.estimate.covariance
    assert fused.covariance == pytest.approx(
        expected + np.outer(step, step) / MAX_LAG**2, abs=1e-13
    )


@given(SEEDS)
def test_a_consensus_serves_the_next_frames_as_well(seed):
    rng = np.random.default_rng(seed)
    first, *others = (measure(rng, camera) for camera in CAMERAS[:3])
    later = measure(rng, looking_at(azimuth=0.04))
    reused, fresh = (Consensus.of(each, others).fused(later) for each in (first, later))
    assert chi_squared(reused, fresh.pose) < 0.05


def test_the_lever_matches_finite_differences():
    seen = measure(np.random.default_rng(0), CAMERAS[1], noise=0)
    faults = [apply_step(EXACT, 1e-7 * step) for step in np.eye(6)]
    moved = [measure(np.random.default_rng(0), CAMERAS[1], fault=f, noise=0) for f in faults]
    expected = np.array([step_between(HERE, each.estimate.pose) for each in moved]).T / 1e-7
    assert seen.lever == pytest.approx(expected, abs=1e-6)


@given(SEEDS)
def test_a_robot_as_good_as_stated_still_fuses(seed):
    rng = np.random.default_rng(seed)
    fault = apply_step(EXACT, rng.uniform(-2, 2, 6) * HAND_EYE)
    assert through(measure(rng, c, fault=fault) for c in CAMERAS[:3])[-1][1] == 3


def test_one_viewpoint_counts_once_and_a_slow_camera_leaves_it():
    rng = np.random.default_rng(0)
    for estimate, views in through(measure(rng, CAMERAS[0], noise=0.2) for _ in range(20)):
        assert views == 1 and estimate.covariance[:3, :3].trace() > SIGMAS[2] ** 2
    counts = [n for _, n in through(measure(rng, looking_at(azimuth=0.02 * k)) for k in range(200))]
    assert counts[:15] == [1] * 15 and max(counts) == MAX_VIEWS


def test_a_wrong_view_is_left_out():
    rng = np.random.default_rng(0)
    truths = [HERE, HERE, shifted(0.005), HERE]
    results = through(measure(rng, c, truth) for c, truth in zip(CAMERAS, truths, strict=False))
    assert [views for _, views in results] == [1, 2, 1, 3]
    assert distance_between(results[-1][0].pose, HERE) < 0.0002


@given(SEEDS, st.floats(0, 0.003), st.booleans())
def test_a_move_is_noticed_or_covered(seed, length, conveyed):
    rng = np.random.default_rng(seed)
    way = length * np.array([np.cos(seed), np.sin(seed)])
    truths = [shifted(*way * (step if conveyed else step >= 3)) for step in range(6)]
    measurements = [measure(rng, c, truth) for c, truth in zip(CAMERAS, truths, strict=False)]
    for (estimate, _), each, truth in zip(through(measurements), measurements, truths, strict=True):
        lever = each.lever * HAND_EYE
        assert chi_squared(estimate.widened(lever @ lever.T), truth) < 16.8


def test_a_part_that_creeps_under_a_still_camera_starts_afresh():
    rng = np.random.default_rng(0)
    creeping = [measure(rng, CAMERAS[2], shifted(2e-5 * k), noise=0.1) for k in range(25)]
    counts = [views for _, views in through([measure(rng, c) for c in CAMERAS[:2]] + creeping)]
    assert counts[2] == 3 and counts[-5:] == [1] * 5


def shifts_seen(seed, truth_at, fault=EXACT, frames=1):
    rng, monitor, anchor, shifts = np.random.default_rng(seed), ShiftMonitor(), Anchor(), []
    for step, camera in enumerate(CAMERAS):
        for frame in range(frames):
            seconds = step + frame / 30
            monitor.observe(
                measure(rng, camera, truth_at(seconds), fault, seconds, noise=0.3), anchor
            )
        shifts.append(monitor.shift)
    return shifts


@given(SEEDS, st.sampled_from([1, 3]))
def test_a_wrong_hand_eye_transform_shows(seed, frames):
    shift = shifts_seen(seed, lambda _: HERE, WRONG, frames)[-1]
    error = distance_between(CAMERAS[0] @ WRONG @ inverse(CAMERAS[0]) @ HERE, HERE)
    assert error / 5 < shift.distance < error < 3 * np.sqrt(shift.covariance[0, 0])


@pytest.mark.parametrize(
    "truth_at",
    [
        lambda _: HERE,
        lambda seconds: shifted(0.004 * (seconds >= 3)),
        lambda seconds: shifted(0.004 * (3 <= seconds < 4)),
        lambda seconds: shifted(0.002 * seconds),
    ],
    ids=["resting", "moved once", "one wrong view", "on a conveyor"],
)
@given(seed=SEEDS, frames=st.sampled_from([1, 3]))
def test_a_right_robot_is_not_blamed(truth_at, seed, frames):
    assert not any(shifts_seen(seed, truth_at, frames=frames))


@pytest.fixture(scope="module")
def run(elbow_file):
    model = load_model(elbow_file)

    def localized(frames, stamps=None, **settings):
        localizer = Localizer([model], LocalizerSettings(**settings))
        stamps = stamps or [0.6 * (1 + step) for step in range(len(frames))]
        stamped = (replace(f, stamp_ns=int(s * 1e9)) for f, s in zip(frames, stamps, strict=True))
        return [next(iter(localizer.localize(frame)), None) for frame in stamped]

    return localized


@pytest.fixture(scope="module")
def frames():
    return [take_frame([(ELBOW, HERE)], camera, seed) for seed, camera in enumerate(CAMERAS)]


def test_three_views_halve_the_error_and_keep_the_hand_eye_term(run, frames):
    single = run(frames, fusion=False)
    fused = [run((frames * 2)[start : start + 3])[-1] for start in range(7)]
    one, three = (np.median([distance_between(d.pose, HERE) for d in x]) for x in (single, fused))
    assert three < one / 2
    assert {d.views for d in single} == {1} and {d.views for d in fused} == {3}
    for found, alone in zip(fused, single[2:] + single[:2], strict=True):
        assert np.linalg.det(found.covariance) < np.linalg.det(alone.covariance) / 2
        assert np.linalg.eigvalsh(found.covariance[:3, :3])[0] > 0.0003**2
        assert chi_squared(found, HERE) < 16.8


def test_the_hand_eye_term_is_that_of_a_sampled_robot(run, frames):
    (exact,), (found,) = (run(frames[:1], hand_eye_uncertainty=s) for s in ((0, 0), (0.001, 0.004)))
    faults = np.random.default_rng(0).normal(0, np.repeat([0.001, 0.004], 3), (4000, 6))
    seen = inverse(CAMERAS[0]) @ HERE
    errors = [step_between(HERE, CAMERAS[0] @ apply_step(EXACT, fault) @ seen) for fault in faults]
    ratios = np.linalg.solve(found.covariance - exact.covariance, np.cov(np.transpose(errors)))
    assert np.linalg.eigvals(ratios) == pytest.approx(1, 0.15)


def test_a_rectification_is_no_robot(run, frames):
    turn = from_rpy((0, 0, 0), 0.01, -0.02, 0.005) @ from_rpy((0.06, 0, 0), 0, 0, 0)
    (own,), (turned,) = (run([replace(frames[0], target_from_camera=t)]) for t in (None, turn))
    assert turned.covariance.trace() == pytest.approx(own.covariance.trace())


def test_a_target_that_moves_with_the_camera_fuses_nothing(run, frames):
    tool = from_rpy((0.05, 0.0, 0.03), 0.0, 0.1, 1.5)
    found = run([replace(frame, target_from_camera=tool) for frame in frames])
    assert {(each.views, each.shift) for each in found} == {(1, None)}


def test_views_outlast_a_moment_out_of_sight_but_not_a_jump_in_time(run, frames):
    hidden = [*frames[:2], take_frame([], CAMERAS[2]), frames[3]]
    *_, ghost, back = run(hidden)
    assert ghost is None and back.views == 3
    assert run(hidden, [1, 2, 3, 60])[-1].views == run(frames[:3], [5, 6, 1])[-1].views == 1


def test_a_part_that_was_moved_is_reported_where_it_is(run, frames):
    for camera in CAMERAS[2:4]:
        there = shifted(*0.002 * camera[:2, 0])
        found = run([*frames[:3], take_frame([(ELBOW, there)], camera)])[-1]
        assert distance_between(found.pose, there) < 0.0007


def test_a_fast_arm_keeps_its_timing_term(run, frames):
    found = run([*frames[:2], replace(frames[2], camera_twist=np.array([0.2, 0, 0, 0, 0, 0]))])[-1]
    assert not found.pickable and found.covariance[:3, :3].trace() > (0.2 * 0.05) ** 2


def test_an_evident_shift_widens_the_covariance(run, frames):
    found = run([replace(f, target_from_camera=f.target_from_camera @ WRONG) for f in frames])
    assert chi_squared(found[0], HERE) > 30
    assert found[-1].shift and chi_squared(found[-1], HERE) < 16.8
