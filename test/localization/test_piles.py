"""Parts that lie on each other: in one image, in depth, and from several views."""

from dataclasses import replace

import numpy as np
import pytest

from statrec_ros.geometry.poses import (
    angle_between,
    distance_between,
    from_rpy,
    inverse,
    rigid,
    transform,
)
from statrec_ros.geometry.region import Region
from statrec_ros.geometry.silhouette import covers
from statrec_ros.geometry.vectors import unit_vectors
from statrec_ros.io.models import load_model
from statrec_ros.localization.depth_scorers import RgbdScorer
from statrec_ros.localization.depth_statistics import depth_statistics
from statrec_ros.localization.detection import Reason
from statrec_ros.localization.frame_features import FrameFeatures
from statrec_ros.localization.localizer import Localizer
from statrec_ros.localization.piles import neighborhood, neighbors_of
from statrec_ros.localization.spaces import Space
from statrec_ros.point_mixture.joint_fit import SeenPose, fit_jointly
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import CAMERA, WORKPLACE, looking_at, take_frame
from statrec_ros.simulation.solids import ELBOW
from statrec_ros.tasks import run_serially

BELOW = ELBOW.resting(*WORKPLACE, yaw=0.3)
ABOVE = from_rpy((0.53, -0.035, 0.055), 0.25, 0.1, 1.9)
VIEW = looking_at(elevation=1.2, distance=0.45)
SEEN = inverse(VIEW)
PILE = take_frame([(ELBOW, BELOW), (ELBOW, ABOVE)], VIEW, with_depth=True)
UNTRACKED = LocalizerSettings(tracking=False)


@pytest.fixture(scope="module")
def model(elbow_file):
    return load_model(elbow_file)


@pytest.fixture(scope="module")
def known(model):
    return Space().prepare(model, UNTRACKED, 0.0)


def scorer_of(frame, known):
    return RgbdScorer(frame, FrameFeatures(frame), [known], run_serially)


def alone_in_depth(pose):
    return take_frame([(ELBOW, pose)], VIEW, with_depth=True).depth


def test_the_upper_part_hides_the_lower_just_where_the_renderer_has_it(known):
    scorer = scorer_of(PILE, known)
    lower, upper = (scorer.fit(known, SEEN @ pose, "") for pose in (BELOW, ABOVE))
    assert neighbors_of(lower, [lower, upper]) == [upper]
    table = take_frame([], VIEW, with_depth=True).depth
    own, other = alone_in_depth(BELOW), alone_in_depth(ABOVE)
    rows, columns = np.nonzero((own < table)[::4, ::4])
    hidden = neighborhood(lower, [upper], CAMERA).hidden
    said = np.array([covers(hidden, 4.0 * x, 4.0 * y) for x, y in zip(columns, rows, strict=True)])
    true = (other < own)[4 * rows, 4 * columns]
    assert true.mean() > 0.1 and said[true].mean() > 0.6 and said[~true].mean() < 0.02
    rows, columns = np.nonzero((other < table)[::4, ::4])
    hidden, _, is_pierced = neighborhood(upper, [lower], CAMERA)
    assert not is_pierced
    assert not any(covers(hidden, 4.0 * x, 4.0 * y) for x, y in zip(columns, rows, strict=True))


def test_of_two_parts_in_one_space_the_worse_is_dropped(known):
    scorer = scorer_of(take_frame([(ELBOW, BELOW)], VIEW), known)
    true = scorer.fit(known, SEEN @ BELOW, "")
    askew = SEEN @ BELOW @ from_rpy((0.006, 0.006, 0), 0, 0, 0.3)
    ghost = replace(true, pose=askew, support=true.support - 1)
    assert neighborhood(ghost, [true], CAMERA).is_pierced
    assert not neighborhood(true, [ghost], CAMERA).is_pierced


@pytest.mark.parametrize("depth", ["off", "refine", "only"])
def test_both_are_found_and_only_the_upper_is_picked(model, assert_near, depth):
    upper, lower = Localizer([model], replace(UNTRACKED, depth=depth)).localize(PILE)
    assert_near(upper.pose, ABOVE)
    assert_near(lower.pose, BELOW)
    assert upper.pickable and not lower.pickable and lower.visible < 0.9 < upper.visible


def test_depth_tells_what_meets_a_part_from_what_hides_it_and_from_empty_space(known):
    def at(pose, depth):
        return depth_statistics(
            depth, CAMERA.intrinsics, known.octaves[0], known.surface, SEEN @ pose
        )

    alone, biased = (at(BELOW, scale * alone_in_depth(BELOW)) for scale in np.float32([1, 1.02]))
    for contacts in (alone.states, alone.surface, biased.states):
        assert contacts.loose > 0.85 and contacts.hidden + contacts.floating < 0.12
    assert (alone.offset, biased.offset) == pytest.approx((0, 0.02), abs=0.003)
    true = np.mean(
        alone_in_depth(ABOVE) < alone_in_depth(BELOW),
        where=alone_in_depth(BELOW) < take_frame([], VIEW, with_depth=True).depth,
    )
    assert at(BELOW, PILE.depth).surface.hidden == pytest.approx(true, abs=0.05)
    assert at(rigid(ABOVE[:3, :3], (0.5, 0.12, 0.12)), PILE.depth).states.floating > 0.95
    assert at(BELOW, np.full_like(PILE.depth, np.nan)).states.known < 0.01


@pytest.mark.parametrize("arm_error", [0.0, 0.002])
def test_a_joint_fit_is_as_good_as_its_prior_allows(known, arm_error):
    """With a true robot it beats each view. With a poor one, the first view keeps its own pose."""
    views = []
    for k in range(3):
        camera = looking_at(azimuth=2.0 + 0.8 * k, elevation=0.9)
        scorer = scorer_of(take_frame([(ELBOW, BELOW)], camera, k), known)
        found = scorer.fit(known, inverse(camera) @ BELOW, "")
        told = rigid(np.eye(3), (k * arm_error, -k * arm_error, 0)) @ camera
        views.append(SeenPose(scorer.image_evidence(found), told @ found.pose, told))
    prior = np.diag(np.tile(np.repeat([(5 * arm_error) ** 2, 0], 3), 2))
    joint = fit_jointly(views, prior)
    alone = np.mean(
        [
            distance_between(
                inverse(v.common_from_camera) @ v.pose,
                inverse(looking_at(azimuth=2.0 + 0.8 * k, elevation=0.9)) @ BELOW,
            )
            for k, v in enumerate(views)
        ]
    )
    assert distance_between(joint, BELOW) < (0.001 if arm_error else 0.5 * alone)
    assert angle_between(joint, BELOW) < 0.003


def test_a_second_look_settles_a_distance_that_one_view_leaves_in_doubt(model, assert_near):
    localizer = Localizer([model], LocalizerSettings(max_relative_sigma=0.003))
    first = localizer.process(replace(take_frame([(ELBOW, BELOW)], VIEW), stamp_ns=10**9))
    assert [found.reason for found in first.detections] == [Reason.UNCERTAIN_POSITION]
    old, new = (view[:3, 3] - BELOW[:3, 3] for view in (VIEW, first.next_view))
    assert np.linalg.norm(new) == pytest.approx(np.linalg.norm(old), abs=0.005)
    assert unit_vectors(old) @ unit_vectors(new) < np.cos(np.radians(30))
    assert transform(inverse(first.next_view), BELOW[:3, 3])[:2] == pytest.approx([0, 0], abs=0.002)
    second = localizer.process(
        replace(take_frame([(ELBOW, BELOW)], first.next_view), stamp_ns=3 * 10**9)
    )
    assert second.status == "pickable" and second.next_view is None
    assert_near(second.detections[0].pose, BELOW)


def test_views_that_have_not_helped_are_not_suggested_again(model):
    localizer = Localizer([model], replace(UNTRACKED, max_angle_sigma=0.0))
    views = [VIEW]
    for _ in range(4):
        views.append(localizer.process(take_frame([(ELBOW, BELOW)], views[-1])).next_view)
    directions = unit_vectors(np.array(views)[:, :3, 3] - BELOW[:3, 3])
    assert np.triu(directions @ directions.T, 1).max() < np.cos(np.radians(10))
    assert directions[:, 2].min() > np.cos(np.radians(51))


def test_a_bin_is_not_empty_while_a_part_seems_to_lie_under_its_floor(model):
    frame = take_frame([(ELBOW, BELOW)], VIEW)
    raised = Region(rigid(np.eye(3), (*WORKPLACE, 0.06)), (0.2, 0.2, 0.04), walls=True)
    localizer = Localizer([model], UNTRACKED)
    result = localizer.process(replace(frame, region=raised.transformed(SEEN)))
    assert not result.detections and result.status == "none_pickable"
    assert result.next_view is not None
    bare = replace(take_frame([], VIEW), region=raised.transformed(SEEN))
    assert localizer.process(bare).status == "empty"
