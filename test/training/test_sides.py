from dataclasses import replace

import numpy as np
import pytest

from statrec_ros.errors import InputError
from statrec_ros.geometry.frames import View
from statrec_ros.geometry.poses import angle_between, distance_between, inverse
from statrec_ros.point_mixture.states import RELIABLE, state_reliability
from statrec_ros.simulation.cell import (
    CAMERA,
    WORKPLACE,
    take_frame,
    teaching_poses,
    teaching_views,
)
from statrec_ros.simulation.solids import ELBOW, RAMP, prism, rectangle, solid_of
from statrec_ros.tasks import ignore_progress
from statrec_ros.training import registration, sides
from statrec_ros.training.pipeline import train
from statrec_ros.training.side_fit import Side
from statrec_ros.training.sides import join_sides
from statrec_ros.training.training_set import TrainingSet

BRICK = prism(rectangle(0, 0, 80, 50), 0, 30)


def lying(solid, yaw, roll):
    """Views whose poses refer to the robot's base, and the part's true pose in each."""
    placed, poses = solid.resting(*WORKPLACE, yaw, roll), teaching_poses(24)
    views = [
        View(take_frame([(solid, placed)], pose, seed).image, CAMERA, inverse(pose), str(seed))
        for seed, pose in enumerate(poses)
    ]
    return views, [inverse(pose) @ placed for pose in poses]


def first_side(solid):
    views = teaching_views(solid, 30)
    return train(TrainingSet.of(views, solid.part), verdict=False), views


@pytest.fixture(scope="module")
def ramp():
    return first_side(RAMP)


def test_an_underside_waits_for_the_side_in_between(ramp):
    taught = {"under": lying(RAMP, 2.0, np.pi), "edge": lying(RAMP, 1.0, np.pi / 2)}
    later = {name: views for name, (views, _) in taught.items()}
    model, views = join_sides(*ramp, later, ignore_progress)
    found = {view.name: view.camera_from_object for view in views}
    for name, (_, truths) in taught.items():
        poses = [inverse(truths[0]) @ found[f"{name}/0"], np.eye(4)]
        assert distance_between(*poses) < 3e-4 and np.degrees(angle_between(*poses)) < 0.5
    states = model.octaves[0]
    assert states.directions[:, 2].min() < -0.9
    reliable = states.means[state_reliability(states) > RELIABLE]
    starts = np.concatenate(RAMP.faces)
    steps = np.concatenate([np.roll(face, -1, axis=0) for face in RAMP.faces]) - starts
    edges = (starts + np.linspace(0, 1, 200)[:, None, None] * steps).reshape(-1, 3)
    gaps = np.linalg.norm(reliable[:, None] - edges, axis=2).min(axis=1)
    assert np.mean(gaps > 0.002) < 0.02  # no table and no shadow


@pytest.mark.parametrize(
    ("solid", "roll"), [(ELBOW, np.pi / 2), (RAMP, np.pi)], ids=["other", "under"]
)
def test_a_side_that_shares_nothing_is_refused(ramp, solid, roll):
    with pytest.raises(InputError, match="second overlap too little"):
        join_sides(*ramp, {"second": lying(solid, 2.0, roll)[0]}, ignore_progress)


@pytest.mark.parametrize(
    ("foot", "order", "flips"),
    [([], 2, True), (prism(rectangle(10, 8, 26, 22), -1.5, 0), 1, False)],
    ids=["plain", "marked"],
)
def test_the_underside_decides_the_symmetry(foot, order, flips):
    brick = solid_of("brick", BRICK + foot, albedo=0.85)
    later = {"edge": lying(brick, 1.0, np.pi / 2)[0], "under": lying(brick, 2.0, np.pi)[0]}
    model, views = first_side(brick)
    assert (model.part.symmetry, model.part.flip) == (2, None)
    part = join_sides(model, views, later, ignore_progress)[0].part
    assert (part.symmetry, bool(part.flip)) == (order, flips)


def test_a_side_is_joined_though_a_face_of_it_was_taken_for_the_table(ramp, monkeypatch):
    monkeypatch.setattr(registration, "MIN_SIDE_VIEWS", 99)  # as if no view were recognized
    model, views = ramp
    given, truths = lying(RAMP, 1.0, np.pi / 2)
    side = sides._later_side("edge", given, model, ignore_progress)
    heights = side.own.means[:, 2]
    top = Side(side.own.subset(np.argsort(-heights)[:5]), side.raised.views)
    side = replace(side, raised=top)
    joined = sides.register_sides(sides._first_side(model, views), [side], model, ignore_progress)
    found = side.views[0].camera_from_object @ inverse(joined[side].object_from_side)
    assert len(joined[side].side.states.means) == len(heights)
    assert distance_between(found, truths[int(side.views[0].name)]) < 0.001
