from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from statrec_ros.appearance.density import Likelihood
from statrec_ros.appearance.observation import Observation
from statrec_ros.appearance.posed import (
    DIAMETER_PX,
    carve_visual_hull,
    carve_voxels,
    log_ratio,
    part_mask,
    placement_from_pose,
    pose_from_placement,
    propose,
    train_posed,
)
from statrec_ros.errors import InputError
from statrec_ros.geometry.part import Part
from statrec_ros.geometry.poses import angle_between, distance_between, from_rpy, inverse, transform
from statrec_ros.geometry.virtual_camera import centered_view
from statrec_ros.io.archives import pack, unpack
from statrec_ros.model import Model, PoseSpace
from statrec_ros.simulation.cell import CAMERA, looking_at, take_frame, teaching_views
from statrec_ros.simulation.solids import ELBOW


@pytest.fixture(scope="module")
def views():
    return teaching_views(ELBOW)


@pytest.fixture(scope="module")
def appearance(views):
    return train_posed(views, ELBOW.part, carve_visual_hull(views, ELBOW.part).surface)


def moved(yaw):
    """The part off the optical axis and turned against the lamp, and its true pose."""
    base_from_object = ELBOW.resting(0.55, 0.06, yaw=yaw)
    return take_frame([(ELBOW, base_from_object)]).image, inverse(looking_at()) @ base_from_object


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.tuples(*[st.floats(-0.4, 0.4)] * 2), st.tuples(st.floats(2, 4), *[st.floats(-1, 1)] * 2))
def test_placements_and_poses_are_inverses_and_agree_with_the_projection(position, rpy):
    part, camera = Part("box", (0.1, 0.1, 0.1), (0.01, 0.02, 0.03)), replace(CAMERA, fy=650.0)
    pose = from_rpy((*position, 1.0), *rpy)
    placement = placement_from_pose(pose, part, camera)
    assert np.allclose(pose_from_placement(placement, part, camera), pose, atol=1e-6)

    # A step across the unrolled view, of one taught pixel, lands where the linear part says.
    centered = pose_from_placement(np.r_[camera.cx, camera.cy, 0, 0, placement[4:]], part, camera)
    steps = centered[:2, :3] * part.diameter / DIAMETER_PX
    seen = camera.project(transform(pose, part.center + steps)) - placement[:2]
    linear = Likelihood(None, None, camera).linear_parts(placement[None])[0]
    assert np.allclose(seen.T, linear, atol=0.005)


def test_the_support_holds_the_part_and_neither_table_nor_shadow(views):
    centered = [centered_view(view, ELBOW.part, DIAMETER_PX, 144) for view in views]
    surface = carve_voxels(centered, ELBOW.part)
    for view in centered[::6]:
        truth = np.zeros((144, 144), np.uint8)
        for face in ELBOW.faces:
            outline = view.camera.project(transform(view.camera_from_object, face))
            cv2.fillPoly(truth, [np.round(outline).astype(np.int32)], 1)
        mask = part_mask(surface, view) > 0
        assert np.sum(mask & (truth > 0)) / np.sum(mask | (truth > 0)) > 0.8


def test_a_proposal_lies_within_the_refinements_reach(appearance):
    image, truth = moved(0.4)
    proposals = propose([appearance], Observation(image), CAMERA, [(0.3, 0.55)])
    poses = [proposal.camera_from_object for proposal in proposals]
    assert any(
        angle_between(p, truth) < np.radians(12) and distance_between(p, truth) < 0.03
        for p in poses
    )


def test_the_true_pose_is_verified_under_other_light_and_wrong_ones_are_not(appearance):
    image, truth = moved(0.4)
    for gain in (1.0, 0.7):
        observation = Observation((gain * image).astype(np.uint8))
        wrong = [truth @ from_rpy((0, 0, 0), 0, 0, 1.5), truth @ from_rpy((0, 0.1, 0), 0, 0, 0)]
        behind = from_rpy((0, 0, -1), 0, 0, 0)
        true, *others = (
            log_ratio(appearance, observation, CAMERA, p) for p in (truth, *wrong, behind)
        )
        assert true > 20 and max(others) <= 0


def test_a_model_survives_its_file(appearance):
    image, truth = moved(0.4)
    model = Model(appearance.part, PoseSpace.IMAGE, 1, appearance.model)
    loaded = unpack(pack(model), Path("model"), Model).posed_appearance
    before, after = (
        log_ratio(each, Observation(image), CAMERA, truth) for each in (appearance, loaded)
    )
    assert before == after


def test_bad_input_is_refused(views, appearance):
    with pytest.raises(InputError, match="only 1 directions"):
        carve_visual_hull(views[:1] * 20, ELBOW.part)
    with pytest.raises(InputError, match="stands out"):
        carve_visual_hull([replace(view, image=0 * view.image) for view in views], ELBOW.part)
    with pytest.raises(InputError, match="distances"):
        propose([appearance], Observation(views[0].image), CAMERA, [(0.0, 1.0)])
