from dataclasses import replace

import cv2
import numpy as np
import pytest

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.poses import (
    angle_between,
    apply_step,
    distance_between,
    from_rpy,
    inverse,
)
from statrec_ros.geometry.transform_link import Mount
from statrec_ros.io.models import load_model
from statrec_ros.simulation.cell import (
    CAMERA,
    TOOL_FROM_CAMERA,
    WORKPLACE,
    looking_at,
    take_frame,
    teaching_views,
)
from statrec_ros.simulation.solids import ELBOW, Solid
from statrec_ros.tasks import ignore_progress
from statrec_ros.training import pose_correction
from statrec_ros.training.reconstruction import Reconstruction, with_robot_corrected

TRUE = Mount("tool0", "camera", TOOL_FROM_CAMERA, np.eye(4))
ERROR = from_rpy((0.004, -0.003, 0.002), 0.012, -0.01, 0.015)
NOISE = np.repeat([5e-4, np.radians(0.1)], 3)


@pytest.fixture(scope="module")
def views():
    return [replace(view, mount=TRUE) for view in teaching_views(ELBOW, 36)]


def miscalibrated(views, error=ERROR):
    """As a robot has them whose TF puts the camera at `error`."""
    return [
        replace(
            v, camera_from_object=inverse(error) @ v.camera_from_object, mount=TRUE.moved(error)
        )
        for v in views
    ]


def noisy(views, share=1.0):
    errors = np.random.default_rng(0).normal(size=(len(views), 6)) * NOISE * share
    return [
        replace(view, camera_from_object=apply_step(np.eye(4), error) @ view.camera_from_object)
        for view, error in zip(views, errors, strict=True)
    ]


def corrected(views):
    return with_robot_corrected(
        Reconstruction.of(views, ELBOW.part, ignore_progress), ignore_progress
    )


def worst_miss(shape, views):
    pairs = zip(shape.views, views, strict=True)
    return max(distance_between(a.camera_from_object, b.camera_from_object) for a, b in pairs)


def test_a_perfect_robot_is_left_alone(elbow_file):
    hand_eye = load_model(elbow_file).hand_eye
    assert not hand_eye.significant
    assert np.array_equal(hand_eye.correction, np.eye(4))
    assert hand_eye.given is None
    assert hand_eye.noise[0] < 1e-4


def test_the_error_is_found_also_beyond_the_views_that_are_adjusted_together(views, monkeypatch):
    monkeypatch.setattr(pose_correction, "MAX_VIEWS", 28)
    shape, hand_eye = corrected(miscalibrated(views))
    assert hand_eye.significant
    assert hand_eye.undetermined == ()
    pasted = hand_eye.mount.moved(hand_eye.correction).parent_from_child
    assert distance_between(pasted, TOOL_FROM_CAMERA) < 7e-4
    assert angle_between(pasted, TOOL_FROM_CAMERA) < 1e-3
    assert worst_miss(shape, views) < 1e-3


def test_noise_is_removed_and_not_taken_for_an_error_of_the_mount(views):
    shape, hand_eye = corrected(noisy(views))
    assert not hand_eye.significant
    assert hand_eye.noise == pytest.approx(NOISE[2:4], rel=0.4)
    assert shape.repeatability > 0.7


@pytest.mark.parametrize("share", [0.25, 0.55])
def test_an_error_that_leaves_the_aim_right_is_found_under_slight_noise(views, share):
    orbit = from_rpy((0, 0.0035, 0), 0.0087, 0, 0)
    assert corrected(miscalibrated(noisy(views, share), orbit))[1].significant


def test_each_mount_has_its_own_error(views):
    shape, hand_eye = corrected(miscalibrated(views[::2]) + views[1::2])
    assert hand_eye.earlier_wrong
    assert not hand_eye.significant
    assert hand_eye.mount is TRUE
    assert worst_miss(shape, views[::2] + views[1::2]) < 1.5e-3


def test_one_ring_of_views_leaves_axes_open_and_still_gives_sharp_states():
    placed, turns = ELBOW.resting(*WORKPLACE), np.linspace(0, 2 * np.pi, 24, endpoint=False)
    cameras = [looking_at(placed[:3, 3], turn, 0.8) for turn in turns]
    ring = [
        View(take_frame([(ELBOW, placed)], c).image, CAMERA, inverse(c) @ placed) for c in cameras
    ]
    shape, hand_eye = corrected(miscalibrated(ring, from_rpy((0.002, 0, 0.002), 0, 0, 0.01)))
    assert hand_eye.significant
    assert len(hand_eye.undetermined) == 3  # the part's height, size and heading
    assert "distance" in hand_eye.undetermined
    assert hand_eye.correction[2, 3] == pytest.approx(0, abs=1e-4)
    assert shape.repeatability > 0.7


def test_refining_does_not_hide_that_the_part_has_moved(views):
    nudge = from_rpy((0.004, 0.003, 0), 0, 0, 0)
    later = [replace(view, camera_from_object=view.camera_from_object @ nudge) for view in views]
    with pytest.raises(InputError, match=r"moved before view 00001[789]"):
        corrected(miscalibrated(noisy(views[:18] + later[18:])))


def test_a_correction_that_leaves_the_views_in_disagreement_is_withheld(views):
    hand_eye = corrected(noisy(miscalibrated(views, inverse(ERROR)), 3.0))[1]
    assert hand_eye.unexplained and not hand_eye.significant
    assert np.array_equal(hand_eye.correction, np.eye(4))


def test_a_bright_lid_that_blur_has_widened_is_no_error_of_the_mount():
    turns = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    low, high = (0.03 * np.c_[np.cos(turns), np.sin(turns), 0 * turns + z] for z in (-0.1, 0.1))
    walls = [np.array([low[i - 1], low[i], high[i], high[i - 1]]) for i in range(48)]
    lid = Solid("lid", (low[::-1], high, *walls), albedo=0.95)

    def bloomed(view):
        light = cv2.GaussianBlur((view.image / 255) ** 2.2, (0, 0), 1.2)
        return replace(view, image=np.uint8(255 * light ** (1 / 2.2)))

    views = list(map(bloomed, teaching_views(lid, 36)))
    shape = Reconstruction.of(views, lid.part, ignore_progress)
    assert not with_robot_corrected(shape, ignore_progress)[1].significant
