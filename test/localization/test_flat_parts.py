"""Flat parts by the point mixture. The truth is OpenCV's affine map, or the rendered cell's."""

import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import CONTINUOUS
from statrec_ros.geometry.poses import (
    angle_between,
    from_rpy,
    from_xyz_rpy,
    inverse,
    to_rotvec,
    transform,
)
from statrec_ros.geometry.virtual_camera import (
    OverheadCamera,
    Similarity,
    pose_from_similarity,
    similarity_from_pose,
    weak_perspective_camera,
)
from statrec_ros.io.models import save_model
from statrec_ros.localization.appearance_search import AppearanceScorer
from statrec_ros.localization.detection import Reason
from statrec_ros.localization.flat_scorer import FlatScorer
from statrec_ros.localization.localizer import Localizer
from statrec_ros.localization.recipes import recipe_for
from statrec_ros.model import PoseSpace
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import CAMERA, WORKPLACE, looking_at, take_frame
from statrec_ros.simulation.solids import prism, solid_of
from statrec_ros.training.pipeline import train
from statrec_ros.training.training_set import ImageSet

OUTLINE = [(0, 0), (90, 0), (90, 20), (60, 26), (32, 26), (32, 50), (20, 62), (0, 62)]
THICKNESS = 0.002
SHIM = solid_of("shim", prism(OUTLINE, 0, 1000 * THICKNESS), albedo=0.9)
UNTRACKED = LocalizerSettings(tracking=False)
FINE = 4
PITCH = 110  # px between the parts on a tray


def drawn(places, shape=(300, 400), hole=(14, 14), outline=OUTLINE, gray=200):
    """Shims whose point (45, 31) is at each (x, y, degrees, scale)."""
    image = np.full((FINE * shape[0], FINE * shape[1]), 40, np.float32)
    cover = np.zeros((64 * FINE, 92 * FINE), np.float32)
    cv2.fillPoly(cover, [FINE * np.array(outline)], 1)
    cv2.circle(cover, tuple(FINE * side for side in hole), 6 * FINE, 0, -1)
    for x, y, degrees, scale in places:
        affine = cv2.getRotationMatrix2D((45 * FINE, 31 * FINE), degrees, 1.4 * scale)
        affine[:, 2] += FINE * np.array([x - 45, y - 31]) + (FINE - 1) / 2
        image += cv2.warpAffine(cover, affine, image.shape[::-1]) * (gray - image)
    small = cv2.GaussianBlur(
        cv2.resize(image, shape[::-1], None, 0, 0, cv2.INTER_AREA), (0, 0), 0.7
    )
    return (small + np.random.default_rng(0).normal(0, 1.5, shape)).round().astype(np.uint8)


def flat_model(name, images):
    return train(ImageSet(name, "flat", list(map(Frame, images))))


def metric_model(name, frames, height):
    return train(ImageSet(name, "flat", frames, height=height))


def taught(name="shim", **how):
    return flat_model(name, [drawn([(89.5, 69.5, 0, 1)], (140, 180), **how)])


@pytest.fixture(scope="module")
def shim():
    return taught()


@pytest.fixture(scope="module")
def twin():
    return taught("twin", hole=(50, 13))


def found_in(image, *models):
    return Localizer(models, replace(UNTRACKED, method="points")).localize(Frame(image))


def assert_at(found, x, y, degrees, scale):
    assert found.pixel == pytest.approx((x, y), abs=0.15)
    assert (
        abs(np.angle(np.exp(1j * (found.image_pose.angle - np.radians(degrees))), deg=True)) < 0.15
    )
    assert found.image_pose.scale == pytest.approx(scale, rel=0.004)


@pytest.mark.parametrize("seed", range(5))
def test_the_far_camera_sees_a_similarity(seed):
    rng, camera = np.random.default_rng(seed), weak_perspective_camera((480, 640))
    seen = Similarity(tuple(rng.uniform(0, 480, 2)), rng.uniform(-3, 3), rng.uniform(1e3, 1e4))
    point = tuple(rng.normal(0, 0.01, 3))
    pose = pose_from_similarity(seen, point, camera)
    pixels = camera.project(transform(pose, np.add(point, [(0, 0, 0), (0.01, 0.02, 0)])))
    turn = cv2.getRotationMatrix2D((0, 0), np.degrees(seen.angle), seen.magnification)[:, :2]
    assert pixels == pytest.approx(np.array([seen.pixel, seen.pixel + turn @ (0.01, -0.02)]))
    assert np.hstack(similarity_from_pose(pose, point, camera)) == pytest.approx(np.hstack(seen))


@pytest.mark.parametrize("seed", range(6))
def test_any_pose_is_found_to_a_fraction_of_a_pixel(shim, seed):
    place = np.random.default_rng(seed).uniform((110, 110, -180, 0.7), (290, 190, 180, 1.4))
    (found,) = found_in(drawn([place]), shim)
    assert_at(found, *place)
    assert found.pickable and found.proposer in ("axes", "joint")


def test_several_lightings_teach_one_part():
    lightings = [(89.5, 69.5, 0, 1), (95, 90, 50, 1.1), (110, 95, -120, 0.9)]
    images = [
        drawn([place], (200, 220) if index else (140, 180), gray=200 - 30 * index)
        for index, place in enumerate(lightings)
    ]
    (found,) = found_in(drawn([(200, 150, 77, 1.2)]), flat_model("shim", images))
    assert_at(found, 200, 150, 77, 1.2)


def test_parts_that_lie_on_each_other_are_all_found(shim):
    places = [(100, 100, 10, 1), (175, 135, 200, 1), (290, 190, -60, 1), (300, 110, 0, 0.9)]
    found = sorted(found_in(drawn(places), shim), key=lambda each: each.pixel)
    assert np.array([each.pixel for each in found]) == pytest.approx(
        np.array(places)[:, :2], abs=0.5
    )


def test_twins_are_told_apart_and_an_untaught_one_is_not_pickable(shim, twin):
    scene = drawn([(200, 150, 130, 1.1)], hole=(50, 13))
    (found,) = found_in(scene, shim, twin)
    assert (found.label, found.pickable) == ("twin", True)
    assert not any(found.pickable for found in found_in(scene, shim))


def on_texture(places, **how):
    """A shim whose gray is the mean of the texture around it."""
    rng, cover = np.random.default_rng(1), (drawn(places, **how) - 40.0) / 160
    texture = cv2.GaussianBlur(rng.normal(0, 30, cover.shape), (0, 0), 1.0)
    image = 120 + (1 - cover) * texture + rng.normal(0, 1.5, cover.shape)
    return image.round().astype(np.uint8)


@pytest.mark.parametrize("scene", [partial(drawn, gray=45), on_texture], ids=["faint", "texture"])
def test_a_part_without_edges_is_told_from_its_twin_but_is_not_pickable(shim, twin, scene):
    for model, hole in ((shim, (14, 14)), (twin, (50, 13))):
        (found,) = found_in(scene([(200, 150, 130, 1.1)], hole=hole), shim, twin)
        assert (found.label, found.proposer, found.pickable) == (model.name, "face", False)
        assert found.pixel == pytest.approx((200, 150), abs=0.5)
        assert np.degrees(found.image_pose.angle) == pytest.approx(130, abs=0.5)


def test_a_faint_part_is_found_beside_a_clear_one_though_its_end_is_hidden(shim):
    image = np.hstack([drawn([(100, 100, 0, 1)], (200, 200), gray=gray) for gray in (200, 46)])
    cv2.circle(image, (360, 70), 35, 150, -1)
    found = sorted(found_in(image, shim), key=lambda each: each.pixel)
    assert np.array([each.pixel for each in found]) == pytest.approx(
        np.array([(100, 100), (300, 100)]), abs=0.5
    )
    assert [each.pickable for each in found] == [True, False]


def test_a_face_down_part_is_not_found_by_its_gray_values(shim):
    assert found_in(on_texture([(200, 150, 130, 1.1)])[::-1].copy(), shim) == []


def test_strangers_and_empty_images_give_nothing(shim):
    stranger = drawn([(200, 150, 20, 1)], outline=[(0, 0), (90, 10), (70, 60), (5, 40)])
    for image in (stranger, drawn([]), np.zeros((8, 8), np.uint8), np.zeros((99, 99, 3), np.uint8)):
        assert found_in(image, shim) == []


def test_a_symmetric_part_is_pickable_at_either_angle():
    zed = [(0, 0), (60, 0), (60, 40), (90, 40), (90, 62), (30, 62), (30, 22), (0, 22)]
    model = taught(outline=zed, hole=(45, 31))
    (found,) = found_in(drawn([(200, 150, 160, 1)], outline=zed, hole=(45, 31)), model)
    assert model.part.symmetry == 2 and found.pickable
    assert np.degrees(found.image_pose.angle) == pytest.approx(-20, abs=0.2)


def test_auto_leaves_shaded_parts_and_their_rivals_to_the_appearance(shim):
    def scorers(models, method):
        return [recipe_for(m, models, LocalizerSettings(method=method)).scorer for m in models]

    shaded = replace(shim, part=replace(shim.part, name="shaded"), crisp=False)
    assert scorers([shim], "auto") == [FlatScorer]
    assert scorers([shim], "appearance") == [AppearanceScorer]
    assert scorers([shim, shaded], "auto") == [AppearanceScorer] * 2
    assert scorers([shaded], "points") == [FlatScorer]


def on_table(base_from_object, **view):
    base_from_camera = looking_at((*WORKPLACE, 0), **view)
    frame = take_frame([(SHIM, base_from_object)], base_from_camera)
    return replace(frame, camera_from_plane=inverse(base_from_camera))


@pytest.fixture(scope="module")
def metric():
    frame = on_table(SHIM.resting(*WORKPLACE), elevation=1.5)
    return metric_model("shim", [frame], THICKNESS)


@pytest.mark.parametrize("elevation", [1.5, 1.0, 0.6])
def test_the_overhead_view_keeps_lengths_on_the_table(elevation):
    camera_from_plane = inverse(looking_at((0, 0, 0), elevation=elevation))
    overhead, image = OverheadCamera.of(CAMERA, camera_from_plane), np.zeros((480, 640), np.float32)
    points = np.array([(-0.05, 0.0, 0.0), (0.05, 0.03, 0.0)])
    for pixel in CAMERA.project(transform(camera_from_plane, points)):
        cv2.circle(image, np.round(16 * pixel).astype(int).tolist(), 48, 1, -1, cv2.LINE_8, 4)
    first, second = sorted(
        cv2.connectedComponentsWithStats(np.uint8(overhead.warp(image) > 0.5))[3][1:].tolist()
    )
    step = np.subtract(second, first) * overhead.resolution()
    assert step == pytest.approx((0.1, -0.03), abs=0.001)


def test_a_metric_model_knows_its_size(metric):
    assert metric.part.size == pytest.approx((0.09, 0.062, THICKNESS), abs=0.0012)


@pytest.mark.parametrize("seed", range(6))
def test_a_resting_part_gets_a_metric_pose_with_an_honest_covariance(metric, seed):
    rng = np.random.default_rng(seed)
    truth = SHIM.resting(*(WORKPLACE + rng.uniform(-0.04, 0.04, 2)), rng.uniform(-3, 3))
    view = {"elevation": rng.uniform(0.8, 1.55), "distance": rng.uniform(0.33, 0.5)}
    (found,) = Localizer([metric]).localize(on_table(truth, **view))
    error = np.r_[(found.pose - truth)[:3, 3], to_rotvec(found.pose[:3, :3] @ truth[:3, :3].T)]
    assert np.linalg.norm(error[:3]) < 0.001 and angle_between(found.pose, truth) < 0.01
    assert error @ np.linalg.solve(found.covariance, error) < 22.5  # 99.9% for six parameters
    assert found.pickable and found.resting


@pytest.mark.parametrize(("lift", "tilt"), [(THICKNESS, 0.0), (0.03, 0.0), (0.008, 0.2)])
def test_a_part_that_does_not_rest_is_not_snapped(metric, lift, tilt):
    truth = from_rpy((*WORKPLACE, THICKNESS / 2 + lift), tilt, 0.0, 0.7)
    (found,) = Localizer([metric]).localize(on_table(truth, elevation=1.1))
    assert found.pose[:3, 3] == pytest.approx(truth[:3, 3], abs=0.0015)
    assert angle_between(found.pose, truth) < 0.04 and not found.resting


def test_a_plane_that_the_camera_does_not_face_is_not_used(metric):
    frame = on_table(SHIM.resting(*WORKPLACE))
    upside_down = replace(
        frame, camera_from_plane=frame.camera_from_plane @ from_rpy((0, 0, 0), np.pi, 0, 0)
    )
    result = Localizer([metric]).process(upside_down)
    assert not result.metric and "Without a table" in result.warnings[0].cause
    with pytest.raises(InputError, match="does not look down"):
        metric_model("shim", [upside_down], THICKNESS)
    with pytest.raises(InputError, match="thickness in meters"):
        metric_model("shim", [frame], 2.0)


def test_a_metric_part_without_a_plane_says_why_it_has_no_pose(metric):
    localizer, frame = Localizer([metric]), on_table(SHIM.resting(*WORKPLACE), elevation=1.55)
    result = localizer.process(replace(frame, camera_from_plane=None))
    (found,), (warning,) = result.detections, result.warnings
    assert found.reason is Reason.NO_PLANE and found.image_pose and not found.estimate
    assert warning.cause.startswith("Without a table")
    assert "shim" in warning.cause and "plane_frame" in warning.remedy
    result = localizer.process(frame)
    assert result.metric[0].pickable and not result.warnings


def test_a_metric_part_that_is_found_by_its_appearance_is_not_pickable(badge, with_badge):
    model = replace(flat_model("badge", [badge]), pose_space=PoseSpace.PLANE)
    localizer = Localizer([model], LocalizerSettings(method="appearance"))
    result = localizer.process(Frame(with_badge(drawn([], (160, 200)), (100, 80))))
    assert {each.reason for each in result.detections} == {Reason.NO_PLANE}
    assert "auto or points" in result.warnings[0].remedy


def test_views_of_a_flat_part_are_fused_and_its_reported_frame_moves(metric):
    truth, grasp = SHIM.resting(*WORKPLACE, 0.4), (0.02, 0.01, 0.05, np.pi, 0.0, 0.0)
    localizer = Localizer([replace(metric, part=replace(metric.part, origin=grasp))])
    for step in range(3):
        frame = on_table(truth, elevation=1.1, azimuth=1.2 * step)
        (found,) = localizer.localize(replace(frame, stamp_ns=step * 10**9))
    assert found.views == 3 and found.resting and found.pickable
    assert found.pose == pytest.approx(truth @ from_xyz_rpy(grasp), abs=0.005)
    assert found.pose[:3, 3] == pytest.approx((truth @ from_xyz_rpy(grasp))[:3, 3], abs=0.001)


NO_LATE_KERNELS = """
import gc, sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
import numpy as np
from numba.core.dispatcher import Dispatcher
from statrec_ros.io.models import load_model
from statrec_ros.localization.localizer import Localizer
from test_flat_parts import SHIM, WORKPLACE, from_rpy, on_table

def loaded():
    kernels = [each for each in gc.get_objects() if isinstance(each, Dispatcher)]
    return Counter(each.__name__ for each in kernels for _ in each.signatures)

localizer = Localizer([load_model(Path(sys.argv[1]))])
poses = SHIM.resting(*WORKPLACE), from_rpy((*WORKPLACE, 0.01), 0.2, 0.0, 0.0)
ready, frames = loaded(), [on_table(pose, elevation=1.55) for pose in poses]
frames += [replace(frames[0], camera_from_plane=None)] * 2
for stamp, frame in enumerate(frames):
    assert localizer.localize(replace(frame, stamp_ns=stamp, camera_twist=np.zeros(6)))
assert not loaded() - ready, loaded() - ready
"""


def test_no_frame_waits_for_a_kernel(metric, tmp_path):
    save_model(metric, tmp_path / "shim.statrec")
    command = [sys.executable, "-c", NO_LATE_KERNELS, tmp_path / "shim.statrec"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parent)
    assert done.returncode == 0, done.stderr


def test_a_full_tray(shim):
    rng = np.random.default_rng(0)
    places = [
        (x, y, rng.uniform(0, 360), 0.7) for x in range(60, 900, 110) for y in range(60, 600, 110)
    ]
    found = found_in(drawn(places, (560, 900)), shim)
    assert sorted(tuple(np.round(f.pixel)) for f in found) == [place[:2] for place in places]


def test_a_washer_has_a_place_but_no_angle():
    def washer(shape, x, y):
        image = np.full((FINE * shape[0], FINE * shape[1]), 220, np.uint8)
        for radius, gray in ((45, 50), (22, 220)):
            cv2.circle(image, (FINE * x, FINE * y), FINE * radius, gray, -1)
        return cv2.GaussianBlur(
            cv2.resize(image, shape[::-1], None, 0, 0, cv2.INTER_AREA), (3, 3), 0
        )

    model = flat_model("washer", [washer((121, 121), 60, 60)])
    (found,) = found_in(washer((240, 320), 200, 100), model)
    assert model.part.symmetry == CONTINUOUS and found.pickable
    assert_at(found, 200, 100, 0, 1)


def test_a_part_swapped_end_for_end_on_the_table_gets_a_new_id(tracked):
    outline = [(0, 0), (90, 0), (90, 50), (14, 50), (0, 36)]
    plate, camera = solid_of("plate", prism(outline, 0, 2), 0.9), looking_at(elevation=1.5)
    frames = [take_frame([(plate, plate.resting(*WORKPLACE, yaw))], camera) for yaw in (0, 0, 3.1)]
    frames = [replace(frame, camera_from_plane=inverse(camera)) for frame in frames]
    first, second, third = tracked(frames, [metric_model("plate", frames[:1], THICKNESS)])
    assert first.instance == second.instance != third.instance


@pytest.fixture(scope="module")
def tray():
    """14 by 14 flat parts."""
    row = np.hstack([drawn([(55, 55, 47 * step, 0.7)], (PITCH, PITCH)) for step in range(14)])
    return Frame(np.vstack([row] * 14))


def test_all_flat_parts_of_a_large_tray_are_found(shim, tray):
    result = Localizer([shim]).process(tray)
    found = result.detections
    assert len(found) == len({tuple(np.floor_divide(f.pixel, PITCH)) for f in found}) == 196
    assert all(each.pickable for each in found) and not result.warnings


def test_a_search_that_stops_at_the_limit_says_so(shim, tray, monkeypatch):
    for module in ("search", "localizer"):
        monkeypatch.setattr(f"statrec_ros.localization.{module}.MAX_INSTANCES", 100)
    result = Localizer([shim]).process(tray)
    assert 100 <= len(result.detections) < 196
    assert result.cut_short and "parts may be missing" in result.warnings[0].cause
