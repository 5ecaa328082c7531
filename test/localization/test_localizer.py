from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from statrec_ros.errors import InputError
from statrec_ros.geometry.camera import Camera
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import CONTINUOUS, nearest_equivalent
from statrec_ros.geometry.poses import (
    angle_between,
    apply_step,
    distance_between,
    from_rpy,
    from_xyz_rpy,
    inverse,
    step_between,
)
from statrec_ros.io.models import load_model
from statrec_ros.localization.localizer import Localizer
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import looking_at, take_frame, teaching_views
from statrec_ros.simulation.solids import ANVIL, CROSS, ELBOW, RAMP, prism, render, solid_of
from statrec_ros.tasks import thread_pool
from statrec_ros.training.pipeline import train
from statrec_ros.training.training_set import TrainingSet

UNTRACKED = LocalizerSettings(tracking=False)
HERE = ELBOW.resting(0.5, 0.01, 0.7)
FRAME = take_frame([(ELBOW, HERE)])


@pytest.fixture(scope="module")
def elbow(elbow_file):
    return load_model(elbow_file)


@pytest.fixture(scope="module")
def models(elbow):
    return [elbow, train(TrainingSet.of(teaching_views(CROSS), CROSS.part), verdict=False)]


@pytest.fixture(scope="module")
def localizer(models):
    return Localizer(models, UNTRACKED)


def on_a_printed_table(frame, seed=0):
    rng, print_ = np.random.default_rng(seed), np.full(frame.image.shape, 62, np.uint8)
    for x, y, u, v, gray in rng.integers(
        (0, 0, 0, 0, 20), (640, 480, 640, 480, 100), (60, 5)
    ).tolist():
        cv2.line(print_, (x, y), (u, v), gray, 7, cv2.LINE_AA)
    table = cv2.GaussianBlur(np.float32(frame.image < 80), (0, 0), 0.6)
    return replace(frame, image=np.uint8(frame.image + table * (print_ - 62.0).clip(-35, 35)))


@settings(max_examples=15)
@given(st.integers(0, 10_000))
def test_a_lone_part_is_found_from_anywhere_in_any_light(localizer, assert_near, seed):
    rng = np.random.default_rng(seed)
    camera = looking_at((0.5, 0, 0.02), *rng.uniform((0, 0.6, 0.3, 0), (6.3, 1.3, 0.55, 6.3)))
    truth, light = (
        ELBOW.resting(*rng.normal((0.5, 0, 0), (0.02, 0.02, 2))),
        (*rng.normal(0, 0.4, 2), 1),
    )
    (found,) = localizer.localize(take_frame([(ELBOW, truth)], camera, seed, light))
    assert found.label == "elbow"
    assert_near(found.pose, truth)


def test_the_covariance_is_of_the_errors_size(elbow):
    localizer, distances = Localizer([elbow], replace(UNTRACKED, hand_eye_uncertainty=(0, 0))), []
    for step in range(20):
        (found,) = localizer.localize(
            take_frame([(ELBOW, HERE)], looking_at(azimuth=0.31 * step), step)
        )
        turn = Rotation.from_matrix(found.pose[:3, :3] @ HERE[:3, :3].T).as_rotvec()
        error = np.concatenate([found.pose[:3, 3] - HERE[:3, 3], turn])
        distances.append(error @ np.linalg.solve(found.covariance, error))
    # The median of an exact covariance is 5.3, but rendered edges are cleaner than real ones.
    assert 0.25 < np.median(distances) < 0.9
    assert 5.3 < max(distances) < 16.8  # 99% for six parameters


def test_several_instances_and_classes_are_found_but_no_stranger(localizer, assert_near):
    truths = [(ELBOW, ELBOW.resting(0.42, -0.09, 2.0)), (ELBOW, ELBOW.resting(0.58, 0.07, 0.3))]
    truths.append((CROSS, CROSS.resting(0.56, -0.09, 1.0)))
    frame = take_frame([*truths, (RAMP, RAMP.resting(0.43, 0.08))], looking_at(distance=0.5))
    detections = localizer.localize(frame)
    assert len(detections) == len({found.instance for found in detections}) == 3
    for solid, truth in truths:
        found = min(detections, key=lambda found: distance_between(found.pose, truth))
        assert (found.label, found.pickable, found.proposer) == (solid.name, True, "axes")
        assert_near(nearest_equivalent(found.pose, truth, solid.part), truth)


def test_the_joint_search_finds_a_part_in_clutter(localizer, assert_near):
    (found,) = localizer.localize(on_a_printed_table(FRAME))
    assert found.proposer == "joint"
    assert_near(found.pose, HERE)


@pytest.mark.parametrize("solids", [[], [ANVIL], [RAMP]])
def test_strangers_and_clutter_are_nothing(localizer, solids):
    frame = take_frame([(solid, solid.resting(0.5, 0, 0.4)) for solid in solids])
    assert localizer.localize(frame) == []
    assert localizer.localize(on_a_printed_table(frame)) == []


@pytest.mark.parametrize("shape", [(1, 1), (7, 300), (33, 65, 3), (481, 639)])
def test_noise_of_any_size_is_nothing(localizer, shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert localizer.localize(Frame(image, Camera(shape[1], shape[0], 620, 620, 0, 0))) == []


def test_another_camera_gives_the_same_pose(localizer, assert_near):
    camera = Camera(1280, 720, 1400.0, 1380.0, 600.0, 380.0)
    image = render(camera, looking_at(), [(ELBOW, HERE)])
    (found,) = localizer.localize(Frame(image, camera, target_from_camera=looking_at()))
    assert_near(found.pose, HERE)


def test_the_appearance_density_alone_proposes_the_pose(elbow, assert_near):
    (found,) = Localizer([elbow], replace(UNTRACKED, method="appearance")).localize(FRAME)
    assert found.proposer == "appearance"
    assert_near(found.pose, HERE)


def test_threads_do_not_change_the_result(models, localizer):
    frame = on_a_printed_table(take_frame([(ELBOW, HERE), (CROSS, CROSS.resting(0.55, -0.12))]), 1)
    with thread_pool(3) as run_all:
        threaded = Localizer(models, UNTRACKED, run_all).localize(frame)
    assert len(threaded) == 2
    for first, second in zip(threaded, localizer.localize(frame), strict=True):
        assert np.array_equal(first.pose, second.pose)


def test_priors_decide_between_classes_that_look_the_same(elbow):
    twins = [elbow, replace(elbow, part=replace(elbow.part, name="twin"))]
    (found,) = Localizer(twins, replace(UNTRACKED, class_priors=("twin=3",))).localize(FRAME)
    assert (found.label, found.pickable) == ("twin", False)
    assert found.score == pytest.approx(0.75, abs=0.01)
    assert [(rival.label, round(rival.score, 2)) for rival in found.rivals] == [("elbow", 0.25)]


def test_a_moving_arm_widens_the_covariance_along_its_path(elbow):
    localizer = Localizer([elbow], replace(UNTRACKED, readout_time=0.0))
    (resting,) = localizer.localize(replace(FRAME, camera_twist=np.zeros(6)))
    (moving,) = localizer.localize(replace(FRAME, camera_twist=np.array([0.2, 0, 0, 0, 0, 0])))
    path = looking_at()[:3, 0]
    added = (moving.covariance - resting.covariance)[:3, :3]
    assert added == pytest.approx(np.outer(path, path) * (0.2 * 0.05) ** 2, abs=1e-9)
    assert (resting.pickable, moving.pickable) == (True, False)


def test_the_distance_range_is_kept(elbow):
    assert Localizer([elbow], replace(UNTRACKED, distance_range=(0.7, 1.0))).localize(FRAME) == []


@pytest.mark.parametrize("velocity", [(0.3, 0), (0, 0.3)])
def test_the_covariance_holds_under_a_rolling_shutter(elbow, velocity):
    camera, depth = FRAME.camera, (inverse(FRAME.target_from_camera) @ HERE)[2, 3]
    x, y = np.multiply(velocity, -camera.fy / depth * UNTRACKED.readout_time / camera.height)
    warp = np.array([[1, x, -x * camera.cy], [0, 1 + y, -y * camera.cy]])
    image = cv2.warpAffine(FRAME.image, warp, (640, 480), borderMode=cv2.BORDER_REPLICATE)
    frame = replace(FRAME, image=image, camera_twist=np.pad(velocity, (0, 4)))

    def chi_squared(readout):
        settings = replace(UNTRACKED, stamp_uncertainty=0.0, readout_time=readout)
        (found,) = Localizer([elbow], settings).localize(frame)
        error = step_between(found.pose, HERE)
        return error @ np.linalg.solve(found.covariance, error)

    assert chi_squared(UNTRACKED.readout_time) < min(6, chi_squared(0.0) / 2)


@pytest.mark.parametrize(("distances", "side"), [((0.7, 1.0), "nearer"), ((0.15, 0.25), "farther")])
def test_a_part_outside_the_searched_distances_is_named(elbow, distances, side):
    localizer = Localizer([elbow], replace(UNTRACKED, distance_range=distances))
    for _ in range(2):  # the second frame has no trial of its own
        (warning,) = localizer.process(FRAME).warnings
        assert f"'elbow' was seen {side}" in warning.cause and "distance_range" in warning.remedy


def test_other_distances_are_seldom_searched(elbow, searches):
    localizer, empty = Localizer([elbow], UNTRACKED), take_frame([])
    assert not localizer.process(FRAME).warnings and len(searches) == 1
    assert not any(localizer.process(empty).warnings for _ in range(15))
    assert len(searches) == 1 + 15 + 2


def test_a_detection_with_next_to_no_score_is_not_reported(localizer, monkeypatch):
    (found,) = localizer.localize(FRAME)
    decided = [found, replace(found, score=0.004)]
    monkeypatch.setattr("statrec_ros.localization.localizer.decide_among", lambda *_: decided)
    assert localizer.localize(FRAME) == [found]


def test_unusable_input_is_refused(localizer, elbow):
    with pytest.raises(InputError, match="calibrated for 640x480"):
        localizer.localize(replace(FRAME, image=FRAME.image[:100]))
    with pytest.raises(InputError, match="8-bit"):
        localizer.localize(replace(FRAME, image=FRAME.image / 255))
    with pytest.raises(InputError, match="Several models are named 'elbow'"):
        Localizer([elbow, elbow])


def test_a_part_is_tracked_while_the_arm_moves_and_leaves_no_ghost(models, assert_near):
    there, back = ELBOW.resting(0.51, 0.02, 0.8), ELBOW.resting(0.46, -0.03, 2.5)
    cross = (CROSS, CROSS.resting(0.56, -0.11, np.pi / 2 - 0.001))
    acts = [
        [(ELBOW, HERE)],
        [(ELBOW, there)],
        [],
        [(ANVIL, ANVIL.resting(0.51, 0.02, 0.8))],
        [(ELBOW, back)],
    ]
    tracker, elbows, crosses = Localizer(models), [], []
    for step in range(6 * len(acts)):
        frame = take_frame(
            [*acts[step // 6], cross], looking_at(azimuth=2 + 0.06 * step, distance=0.45), step
        )
        detections = tracker.localize(replace(frame, stamp_ns=(1 + step) * 10**8))
        elbows.append([found for found in detections if found.label == "elbow"])
        crosses += [found for found in detections if found.label == "cross"]
    assert [len(found) for found in elbows[:24]] == [1] * 12 + [0] * 12
    for (found,), truth in zip(
        elbows[:12] + elbows[-2:], [HERE] * 6 + [there] * 6 + [back] * 2, strict=True
    ):
        assert_near(found.pose, truth)
    assert len({found.instance for (found,) in elbows[:12]}) == 1
    assert elbows[-1][0].instance != elbows[0][0].instance
    assert [found.instance for found in crosses] == [crosses[0].instance] * len(elbows)
    assert sum(found.proposer == "tracking" for found in crosses) > len(crosses) / 2
    assert min(found.pose[:3, 0] @ crosses[0].pose[:3, 0] for found in crosses) > 0.99


def stud_on(solid):
    """A dark, flat patch on the solid's top, where a twin might have a hole."""
    corner = solid.vertices.min(axis=0) * [1, 1, -1] + [0.014, 0.013, 0]
    faces = tuple(corner + face * [0.16, 0.25, 0.02] for face in CROSS.faces[:6])
    return replace(solid, name="stud", faces=faces, albedo=0.2)


def test_an_untaught_lookalike_is_not_pickable(localizer):
    detections = localizer.localize(take_frame([(ELBOW, HERE), (stud_on(ELBOW), HERE)]))
    assert not any(found.pickable for found in detections)
    assert localizer.localize(FRAME)[0].pickable


def test_a_part_on_an_untaught_side_is_not_pickable(localizer):
    upside_down = HERE @ from_rpy((0, 0, 0), np.pi, 0, 0)
    for azimuth in range(6):
        frame = take_frame([(ELBOW, upside_down)], looking_at(azimuth=azimuth))
        assert not any(found.pickable for found in localizer.localize(frame))


def test_the_covariance_owns_up_to_the_weak_tilt_when_seen_from_above(localizer):
    for step in range(16):
        camera = looking_at(azimuth=step, elevation=1.25 + 0.02 * step)
        (found,) = localizer.localize(take_frame([(ELBOW, HERE)], camera, step))
        sigma = np.sqrt(np.linalg.eigvalsh(found.covariance[3:, 3:])[-1])
        assert angle_between(found.pose, HERE) < 4 * sigma


def test_color_tells_a_part_from_its_double_and_gray_still_finds_it(assert_near):
    def painted(image, color):
        share = np.clip((image[..., None] - 70.0) / 25, 0, 1)
        return np.uint8(image[..., None] * (1 - share + share * color))

    red, blue = np.array([0.3, 0.4, 1.0]), np.array([1.0, 0.5, 0.3])
    views = [replace(view, image=painted(view.image, red)) for view in teaching_views(ELBOW)]
    localizer = Localizer([train(TrainingSet.of(views, ELBOW.part), verdict=False)], UNTRACKED)
    for image in (painted(FRAME.image, red), FRAME.image):
        (found,) = localizer.localize(replace(FRAME, image=image))
        assert_near(found.pose, HERE)
    there = ELBOW.resting(0.52, -0.11, 2.0)
    double = painted(take_frame([(ELBOW, there)]).image, blue)
    both = np.where(FRAME.image[..., None] > 70, painted(FRAME.image, red), double)
    (found,) = localizer.localize(replace(FRAME, image=both))
    assert_near(found.pose, HERE)


GRASP = (0.04, -0.02, 0.1, 0.3, -1.0, 2.0)


def with_origin(model):
    return replace(model, part=replace(model.part, origin=GRASP))


def test_the_reported_frame_carries_pose_covariance_and_pixel(elbow):
    (plain,), (found,) = (
        Localizer([model], UNTRACKED).localize(FRAME) for model in (elbow, with_origin(elbow))
    )
    assert found.pose == pytest.approx(plain.pose @ from_xyz_rpy(GRASP), abs=1e-9)
    seen = (inverse(looking_at()) @ found.pose)[None, :3, 3]
    assert found.pixel == pytest.approx(FRAME.camera.project(seen)[0])
    steps = np.random.default_rng(0).multivariate_normal(np.zeros(6), plain.covariance, 4000)
    places = [(apply_step(plain.pose, step) @ from_xyz_rpy(GRASP))[:3, 3] for step in steps]
    sampled = np.cov(np.c_[places, steps[:, 3:]].T)
    assert np.linalg.eigvals(np.linalg.solve(found.covariance, sampled)) == pytest.approx(1, 0.15)


def test_a_grasp_point_off_a_round_parts_axis_is_pickable_and_stays():
    turns = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    puck = solid_of("puck", prism(40 * np.c_[np.cos(turns), np.sin(turns)], 0, 30), 0.9, CONTINUOUS)
    localizer, poses = (
        Localizer(
            [with_origin(train(TrainingSet.of(teaching_views(puck, 24), puck.part), verdict=False))]
        ),
        [],
    )
    for step in range(3):
        frame = take_frame([(puck, HERE)], looking_at(azimuth=2.6 + 0.6 * step), step)
        (found,) = localizer.localize(replace(frame, stamp_ns=(1 + step) * 10**8))
        assert found.covariance[5, 5] > 3 and np.trace(found.covariance[:3, :3]) < 0.005**2
        assert found.pickable
        poses.append(found.pose)
    assert max(distance_between(pose, poses[0]) for pose in poses) < 0.002


def test_a_search_that_is_cut_short_says_so_and_keeps_its_poses(models, localizer, monkeypatch):
    frame = on_a_printed_table(take_frame([(ELBOW, HERE)]), 1)
    whole = localizer.process(frame)
    monkeypatch.setattr("statrec_ros.localization.search.MAX_GROUPS", -100)
    short = Localizer(models, UNTRACKED).process(take_frame([(ELBOW, HERE)]))
    assert short.cut_short and "parts may be missing" in short.warnings[0].cause
    assert not whole.cut_short and not whole.warnings
    assert [each.pickable for each in short.detections] == [True]


def test_racing_changes_no_decision(models, localizer, monkeypatch):
    frames = [on_a_printed_table(take_frame([(ELBOW, HERE)], seed=seed), seed) for seed in range(3)]
    raced = list(map(localizer.localize, frames))
    monkeypatch.setattr("statrec_ros.localization.spot_fit.MAX_LEAD", np.inf)
    for (quick,), (full,) in zip(raced, map(localizer.localize, frames), strict=True):
        assert quick.score == pytest.approx(full.score, abs=0.005)
        assert quick.pose == pytest.approx(full.pose, abs=0.002)
