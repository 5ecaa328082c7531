"""A track never outvotes the image, and an id never names two parts."""

from dataclasses import replace
from itertools import count

import cv2
import numpy as np
import pytest

from statrec_ros.geometry.frames import Frame
from statrec_ros.geometry.part import CONTINUOUS
from statrec_ros.io.models import load_model
from statrec_ros.localization.change_detection import Patch, has_changed
from statrec_ros.localization.localizer import Localizer
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import WORKPLACE, looking_at, take_frame, teaching_views
from statrec_ros.simulation.solids import ELBOW, prism, rectangle, solid_of
from statrec_ros.training.pipeline import train
from statrec_ros.training.training_set import ImageSet, TrainingSet

BODY = prism(rectangle(0, 0, 90, 44), 0, 18) + prism(rectangle(30, 8, 60, 36), 18, 34)
LEFT = solid_of("left", BODY + prism(rectangle(5, 5, 19, 19), 18, 28), 0.85)
RIGHT = solid_of("right", BODY + prism(rectangle(5, 25, 19, 39), 18, 28), 0.85)
UNTRACKED = LocalizerSettings(tracking=False)


@pytest.fixture(scope="module")
def twins():
    return [
        train(TrainingSet.of(teaching_views(solid), solid.part), verdict=False)
        for solid in (LEFT, RIGHT)
    ]


@pytest.mark.parametrize(("solid", "yaw"), [(LEFT, np.pi), (RIGHT, 0.0)])
@pytest.mark.parametrize("azimuth", range(5))
def test_a_swapped_part_is_reported_as_a_fresh_search_reports_it(
    tracked, twins, solid, yaw, azimuth, assert_near
):
    camera, truth = looking_at(azimuth=azimuth), solid.resting(*WORKPLACE, yaw)
    scenes = [(LEFT, LEFT.resting(*WORKPLACE)), (solid, truth)]
    frames = [take_frame([scene], camera, seed) for seed, scene in enumerate(scenes)]
    (fresh,) = Localizer(twins, UNTRACKED).localize(frames[1])
    for rate in (30, 1):
        before, after = tracked(frames, twins, rate)
        assert (after.label, after.score, after.pickable) == (solid.name, fresh.score, True)
        assert after.instance != before.instance
        assert_near(after.pose, truth)


def test_a_part_swapped_for_an_untaught_twin_is_judged_afresh(twins):
    frames = [take_frame([(solid, solid.resting(*WORKPLACE))]) for solid in (LEFT, RIGHT)]
    tracker, fresh = Localizer(twins[:1]), Localizer(twins[:1], UNTRACKED)
    for step, frame in enumerate(frames):
        frame = replace(frame, stamp_ns=1 + step)
        assert [d.score for d in tracker.localize(frame)] == [
            d.score for d in fresh.localize(frame)
        ]


@pytest.mark.parametrize(("solid", "yaw"), [(LEFT, np.pi), (RIGHT, 0.0)])
def test_no_views_are_fused_across_a_swap_or_a_swap_back(tracked, twins, solid, yaw):
    first, second = (LEFT, LEFT.resting(*WORKPLACE)), (solid, solid.resting(*WORKPLACE, yaw))
    scenes = enumerate([first, first, second, first])
    found = tracked([take_frame([s], looking_at(azimuth=step)) for step, s in scenes], twins, 1)
    assert [each.views for each in found] == [1, 2, 1, 1]
    assert len({each.instance for each in found}) == 3


@pytest.mark.parametrize(("speed", "orbit"), [(0.0, 0.0), (0.002, 0.0), (0.0, 0.02)])
def test_steady_motion_needs_no_further_search(tracked, twins, searches, speed, orbit):
    frames = [
        take_frame(
            [(LEFT, LEFT.resting(0.5, speed * step))], looking_at(azimuth=2 + orbit * step), step
        )
        for step in range(10)
    ]
    found = tracked(frames, twins)
    assert len(searches) == 1 and len({each.instance for each in found}) == 1


def test_a_round_part_whose_fit_may_spin_needs_no_further_search(tracked, searches):
    angles = np.linspace(0, 2 * np.pi, 48, endpoint=False)
    outline = 40 * np.c_[np.cos(angles), np.sin(angles)]
    puck = solid_of("puck", prism(outline, 0, 30), 0.9, CONTINUOUS)
    model = train(TrainingSet.of(teaching_views(puck, 24), puck.part), verdict=False)
    searches.clear()
    tracked([take_frame([(puck, puck.resting(*WORKPLACE))], seed=i) for i in range(10)], [model])
    assert len(searches) == 1


def card(hole):
    """A flat part that only its hole, at this row, keeps from being symmetric."""
    image = cv2.rectangle(np.zeros((90, 110), np.uint8), (20, 20), (89, 69), 200, -1)
    for left, top in (40, 26), (58, 48):
        cv2.rectangle(image, (left, top), (left + 11, top + 15), 90, -1)
    return cv2.circle(image, (30, hole), 5, 60, -1, cv2.LINE_AA)


def showing(image, x, degrees):
    affine = cv2.getRotationMatrix2D((54.5, 44.5), degrees, 1)
    affine[:, 2] += (x - 54.5, 120 - 44.5)
    noise = np.random.default_rng(round(x + degrees)).normal(20, 1.5, (240, 320))
    return Frame(np.uint8(cv2.warpAffine(image, affine, (320, 240)) + noise))


@pytest.fixture(scope="module")
def cards():
    return [
        train(ImageSet(name, "flat", [Frame(card(hole))]))
        for name, hole in (("left", 30), ("right", 59))
    ]


@pytest.mark.parametrize("rate", [30, 1])
@pytest.mark.parametrize("method", ["points", "appearance"])
@pytest.mark.parametrize(("hole", "degrees"), [(30, 200), (59, 20)])
def test_a_swapped_flat_part_is_found_anew(tracked, cards, method, rate, hole, degrees):
    frames = [showing(card(30), 150, 20), showing(card(hole), 150, degrees)]
    settings = {"method": method, "scale_range": (0.95, 1.05)}
    (fresh,) = tracked(frames[1:], cards, **settings)
    before, after = tracked(frames, cards, rate, **settings)
    assert vars(after) | {"instance": fresh.instance} == vars(fresh)
    assert np.degrees(after.image_pose.angle) % 360 == pytest.approx(degrees, abs=2)
    assert after.instance != before.instance or not before.pickable


@pytest.mark.parametrize("method", ["points", "appearance"])
def test_a_steadily_moving_flat_part_is_seldom_searched_for(tracked, cards, searches, method):
    frames = [showing(card(30), 150 + 2.3 * step, 20 + step) for step in range(10)]
    found = tracked(frames, cards[:1], method=method, scale_range=(0.95, 1.05))
    assert len(searches) <= 2 and len({each.instance for each in found}) == 1


@pytest.mark.parametrize("noise", [0, 2, 6])
def test_a_small_hole_is_a_change_but_motion_noise_and_exposure_are_not(noise):
    rng, box = np.random.default_rng(0), np.array([(20, 20), (100, 20), (100, 80), (20, 80)])

    def patch(shift=0.0, gain=1.0, color=None):
        image = cv2.rectangle(np.full((100, 130, 3), 50.0), (20, 20), (100, 80), (180,) * 3, -1)
        if color:
            cv2.circle(image, (40, 40), 3, color, -1)
        image = cv2.warpAffine(image, np.array([(1, 0, shift), (0, 1, 0.0)]), (130, 100))
        image = gain * cv2.GaussianBlur(image, (0, 0), 0.7) + rng.normal(0, noise, image.shape)
        return Patch.around(np.uint8(image.clip(0, 255)), np.add(box, (shift, 0.0)))

    assert not has_changed(patch(), patch(7.4, 1.1))
    for color in (130, 130, 130), (230, 180, 130):
        assert has_changed(patch(), patch(7.4, 1.1, color))
        assert has_changed(patch(color=color), patch())


@pytest.fixture(scope="module")
def mixed(elbow_file, badge_file, with_badge):
    """Models for two recipes, and a frame that shows a part of each."""
    frame = take_frame([(ELBOW, ELBOW.resting(*WORKPLACE))])
    models = [load_model(path) for path in (elbow_file, badge_file)]
    return models, replace(frame, image=with_badge(frame.image, (90, 80)))


def test_no_id_comes_back_after_a_reload_or_with_tracking_off(mixed):
    (models, frame), ids = mixed, []
    for settings, repeats in (LocalizerSettings(), 1), (LocalizerSettings(), 1), (UNTRACKED, 2):
        localizer = Localizer(models, settings)
        ids += [found.instance for _ in range(repeats) for found in localizer.localize(frame)]
    assert len(set(ids)) == len(ids) >= 8


def test_a_run_with_ids_of_its_own_is_reproducible(mixed):
    models, frame = mixed
    for _ in range(2):
        found = Localizer(models, UNTRACKED, ids=count()).localize(frame)
        assert sorted(each.instance for each in found) == list(range(len(found))) and found
