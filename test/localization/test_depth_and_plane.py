from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from statrec_ros.errors import InputError
from statrec_ros.geometry.poses import angle_between, distance_between, from_rpy, inverse
from statrec_ros.io.models import load_model
from statrec_ros.localization.depth_scale import DepthScale, Scale
from statrec_ros.localization.detection import DepthUse, Reason
from statrec_ros.localization.localizer import Localizer
from statrec_ros.point_mixture import em, states
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import WORKPLACE, looking_at, take_frame, teaching_views
from statrec_ros.simulation.solids import ANVIL, CROSS, ELBOW, RAMP, degraded
from statrec_ros.tasks import ignore_progress, thread_pool
from statrec_ros.training.support import learn_ranges, learn_support_plane

TRUTHS = [ELBOW.resting(0.47 + 0.012 * k, 0.05 - 0.015 * k, 0.9 * k) for k in range(8)]
FRAMES = [
    take_frame(
        [(ELBOW, truth)], looking_at(azimuth=k, elevation=0.7 + 0.1 * k, distance=0.5), k,
        with_depth=True,
    )
    for k, truth in enumerate(TRUTHS)
]  # fmt: skip


@pytest.fixture(scope="module")
def model(elbow_file):
    """Taught without depth."""
    return load_model(elbow_file)


@pytest.fixture(scope="module")
def taught_with(model):
    views = teaching_views(ELBOW, 24, with_depth=True)

    def changed(change):
        given = [replace(view, depth=change(view.depth)) for view in views]
        ranges = learn_ranges(given, model.octaves[0], model.part, ignore_progress)
        return replace(model, ranges=ranges)

    return changed


@pytest.fixture(scope="module")
def deep_model(taught_with):
    return taught_with(np.copy)


def found_in(frames, model, **settings):
    localizer = Localizer([model], LocalizerSettings(tracking=False, **settings))
    return [found for (found,) in map(localizer.localize, frames)]


def errors(detections):
    return np.array([distance_between(d.pose, t) for d, t in zip(detections, TRUTHS, strict=True)])


def assert_covered(detections):
    for found, truth in zip(detections, TRUTHS, strict=True):
        error = found.pose[:3, 3] - truth[:3, 3]
        assert error @ np.linalg.solve(found.covariance[:3, :3], error) < 14


def on_table(frame):
    return replace(frame, depth=None, camera_from_plane=inverse(frame.target_from_camera))


@pytest.fixture(scope="module")
def by_image(model):
    return found_in([replace(frame, depth=None) for frame in FRAMES], model)


def test_the_resting_height_is_the_parts_and_not_the_boxs(model):
    assert model.support_plane.height == pytest.approx(ELBOW.vertices[:, 2].min(), abs=2e-4)


@pytest.mark.parametrize(("below", "measured"), [(0.0, True), (0.05, False)])
def test_the_taught_plane_gives_it_unless_the_part_stood_on_a_pedestal(model, below, measured):
    table = inverse(ELBOW.resting(*WORKPLACE)) @ from_rpy((0, 0, -below), 0, 0, 1)
    views = [
        replace(view, camera_from_plane=view.camera_from_object @ table)
        for view in teaching_views(ELBOW, 2)
    ]
    plane = learn_support_plane(views, model.octaves[0], model.part)
    assert plane.measured == measured
    assert plane.height == pytest.approx(-0.015, abs=1e-9 if measured else 2e-4)


@pytest.mark.parametrize("given_frame", [on_table, replace], ids=["plane", "depth"])
def test_either_takes_off_error_and_covariance(model, by_image, given_frame):
    found = found_in(map(given_frame, FRAMES), model)
    used = np.array([each.resting or each.depth is DepthUse.USED for each in found])
    assert used[errors(by_image) < 0.002].all()  # a pose that is far off looks lifted
    assert errors(found)[used].mean() < 0.7 * errors(by_image)[used].mean()
    robot = 3 * 0.0003**2 + 2 * (0.0005 * 0.4) ** 2  # the hand-eye term, which neither takes off
    after, before = (
        np.array([d.covariance[:3, :3].trace() - robot for d in x]) for x in (found, by_image)
    )
    assert (after < 0.5 * before)[used].all()
    assert_covered(found)


@pytest.mark.parametrize(
    ("lift", "tilt"), [(0.003, 0), (0.03, 0), (-0.004, 0), (0, 0.05), (0, 0.3)]
)
def test_a_part_off_the_plane_is_left_as_it_was_seen(model, lift, tilt):
    frame = take_frame([(ELBOW, TRUTHS[2] @ from_rpy((0, 0, lift), tilt, 0, 0))])
    free, planed = found_in([frame, on_table(frame)], model)
    assert not planed.resting and np.array_equal(planed.pose, free.pose)
    assert np.array_equal(planed.covariance, free.covariance)


@pytest.mark.parametrize(
    "change",
    [
        lambda depth: depth * 1.3,
        lambda depth: depth / 1000,
        lambda depth: np.roll(depth, 25, axis=1),
        lambda depth: np.full_like(depth, 0.5),
    ],
)
def test_depth_that_shows_no_such_part_keeps_it_from_being_picked(model, change):
    found = found_in([replace(frame, depth=change(frame.depth)) for frame in FRAMES], model)
    verdicts = [(each.depth, each.reason) for each in found]
    assert verdicts.count((DepthUse.CONTRADICTS, Reason.WRONG_DEPTH)) == len(found)
    assert_covered(found)


def test_nor_is_any_pose_picked_that_such_depth_leads_to(model):
    localizer = Localizer([model], LocalizerSettings(tracking=False))
    results = [localizer.process(replace(frame, depth=1.1 * frame.depth)) for frame in FRAMES]
    assert {result.status for result in results} == {"none_pickable"}


@pytest.mark.parametrize(
    "change",
    [lambda depth: depth[::2, ::2], lambda depth: (1000 * depth).astype(int), np.zeros_like],
)
def test_unfit_depth_changes_nothing(model, by_image, change):
    found = found_in([replace(frame, depth=change(frame.depth)) for frame in FRAMES], model)
    for after, before in zip(found, by_image, strict=True):
        assert after.depth is DepthUse.NONE and np.array_equal(after.pose, before.pose)


def test_nor_does_depth_that_is_off(model, by_image):
    for after, before in zip(found_in(FRAMES, model, depth="off"), by_image, strict=True):
        assert np.array_equal(after.pose, before.pose)


def test_a_cheap_sensors_bias_is_learned(model, by_image):
    found = found_in([replace(f, depth=degraded(f.depth, k)) for k, f in enumerate(FRAMES)], model)
    assert found[0].depth is DepthUse.DISAGREES and found[-1].depth is DepthUse.USED
    assert found[-1].depth_scale == pytest.approx(1.02, abs=0.002)
    assert errors(found).mean() < errors(by_image).mean() + 1e-4
    assert_covered(found)


@given(st.integers(0, 1000), st.sampled_from([0.97, 0.995, 1.0, 1.02]))
def test_the_scale_follows_its_readings_and_not_an_outlier(seed, truth):
    scale = DepthScale(0.0005)
    values = [*np.random.default_rng(seed).normal(truth, 0.001, 20), 1.03, truth]
    *_, last = (scale.judge(place, Scale(value, 0.001)) for place, value in enumerate(values))
    assert last.value == pytest.approx(truth, abs=0.001)


def test_one_place_is_one_reading():
    scale = DepthScale(0.0005)
    assert {scale.judge("here", Scale(1.02, 0.001)) for _ in range(9)} == {None}


@pytest.mark.parametrize("spoil", [np.copy, lambda depth: degraded(depth, 0, bias=0)])
def test_depth_alone_finds_the_part_in_the_dark(deep_model, spoil):
    dark = [replace(f, image=0 * f.image, depth=spoil(f.depth)) for f in FRAMES]
    found = found_in(dark, deep_model, depth="only")
    assert errors(found).max() < 0.002 and {each.proposer for each in found} == {"axes"}
    assert max(angle_between(d.pose, t) for d, t in zip(found, TRUTHS, strict=True)) < 0.03
    assert_covered(found)


def test_teaching_shows_a_sensors_bias_for_depth_alone(taught_with):
    model = taught_with(lambda depth: degraded(depth, 1))
    assert model.ranges.scale == pytest.approx(1.02, abs=0.001)
    found = found_in([replace(f, depth=degraded(f.depth, 2)) for f in FRAMES], model, depth="only")
    assert errors(found).max() < 0.002


@pytest.mark.parametrize(
    "change", [lambda d: 1.1 * d, lambda d: np.roll(d, 12, 1), lambda d: d[1:]]
)
def test_depth_that_contradicts_the_images_teaches_nothing(taught_with, change):
    assert taught_with(change).ranges is None


def test_it_finds_each_instance_and_no_stranger_on_any_number_of_threads(deep_model, assert_near):
    truths = [ELBOW.resting(0.44, -0.06, 0.3), ELBOW.resting(0.55, 0.06, 2.0)]
    others = zip((RAMP, ANVIL, CROSS), ((0.56, -0.07), (0.43, 0.06), (0.66, 0)), strict=True)
    placements = [(ELBOW, t) for t in truths] + [(s, s.resting(*at)) for s, at in others]
    frame = take_frame(placements, looking_at(elevation=1.2, distance=0.5), with_depth=True)
    localizer = Localizer([deep_model], settings := LocalizerSettings(depth="only"))
    compiled = [len(kernel.signatures) for kernel in (em._expect, states.interpolate_weights)]
    found = localizer.localize(frame)
    assert compiled == [
        len(kernel.signatures) for kernel in (em._expect, states.interpolate_weights)
    ]
    for each, truth in zip(sorted(found, key=lambda d: d.pose[0, 3]), truths, strict=True):
        assert_near(each.pose, truth)
    assert [d.instance for d in localizer.localize(frame)] == [d.instance for d in found]
    with thread_pool(3) as run_all:
        threaded = Localizer([deep_model], settings, run_all).localize(frame)
    assert np.array_equal([d.pose for d in threaded], [d.pose for d in found])


def test_depth_alone_finds_nothing_among_strangers(model, deep_model):
    places = [(RAMP, 0.56, -0.07), (ANVIL, 0.43, 0.06), (CROSS, 0.58, 0.07)]
    placements = [(solid, solid.resting(x, y)) for solid, x, y in places]
    frame = take_frame(placements, looking_at(elevation=1.2, distance=0.5), with_depth=True)
    for taught in (model, deep_model):
        assert not Localizer([taught], LocalizerSettings(depth="only")).localize(frame)


def test_depth_alone_needs_depth_in_the_frame(model):
    with pytest.raises(InputError, match="has no depth"):
        found_in([replace(FRAMES[0], depth=None)], model, depth="only")


def test_depth_alone_serves_a_model_that_was_taught_without(model):
    found = found_in([replace(f, image=0 * f.image) for f in FRAMES], model, depth="only")
    assert errors(found).max() < 0.002
    assert_covered(found)


def test_a_larger_twin_passes_in_the_image_but_not_in_depth(model):
    larger = replace(ELBOW, faces=tuple(1.2 * face for face in ELBOW.faces))
    frame = take_frame(
        [(larger, larger.resting(*WORKPLACE))], looking_at(distance=0.5), with_depth=True
    )
    localizer = Localizer([model], LocalizerSettings(tracking=False))
    assert any(found.pickable for found in localizer.localize(replace(frame, depth=None)))
    assert not any(found.pickable for found in localizer.localize(frame))
