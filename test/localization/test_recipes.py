"""Recipes are rows of a table, and the classes of different rows compete for the same pixels."""

import re
from dataclasses import replace
from math import dist
from pathlib import Path

import numpy as np
import pytest

from statrec_ros.geometry.frames import Frame
from statrec_ros.io.models import load_model
from statrec_ros.localization.localizer import Localizer
from statrec_ros.localization.recipes import RECIPES
from statrec_ros.model import PoseSpace
from statrec_ros.settings import LocalizerSettings
from statrec_ros.simulation.cell import WORKPLACE, looking_at, take_frame
from statrec_ros.simulation.solids import ELBOW
from statrec_ros.training.pipeline import train
from statrec_ros.training.training_set import ImageSet

CONTRIBUTING = Path(__file__).parents[2] / "docs/contributing.md"
HERE = ELBOW.resting(*WORKPLACE)
FRAME = take_frame([(ELBOW, HERE)], looking_at(elevation=1.1))


@pytest.fixture(scope="module")
def elbow(elbow_file):
    return load_model(elbow_file)


@pytest.fixture(scope="module")
def sticker():
    """A flat part that is a picture of the elbow."""
    image = np.where(FRAME.image > 80, FRAME.image, np.median(FRAME.image)).astype(np.uint8)
    return train(ImageSet("sticker", "flat", [Frame(image[120:360, 200:440])]))


def found_in(frame, models, method="points"):
    settings = LocalizerSettings(method=method, tracking=False, scale_range=(0.95, 1.05))
    return Localizer(models, settings).localize(frame)


def test_the_manuals_proposer_needs_one_class_and_one_row(elbow, monkeypatch, assert_near):
    (example,) = re.findall(r"```python\n(.*?)```", CONTRIBUTING.read_text(), re.DOTALL)
    exec(example, module := {})
    row = RECIPES[key := (PoseSpace.SE3, "points")]
    proposers = (module["NestProposer"], *row.proposers)
    monkeypatch.setitem(RECIPES, key, row._replace(proposers=proposers))
    for truth, proposer in (HERE, "nest"), (ELBOW.resting(0.47, 0.06, 2.0), "axes"):
        (found,) = found_in(take_frame([(ELBOW, truth)]), [elbow])
        assert (found.proposer, found.pickable) == (proposer, True)
        assert_near(found.pose, truth)


@pytest.mark.parametrize("method", ["points", "appearance"])
def test_a_flat_and_a_posed_class_on_the_same_pixels_give_one_detection(elbow, sticker, method):
    window = np.s_[112:368, 192:448]
    frame = replace(FRAME, image=FRAME.image[window].copy(), camera=FRAME.camera.cropped(window))

    def on_part(*models):
        (only,) = (d for d in found_in(frame, models, method) if dist(d.pixel, (128, 128)) < 50)
        return only

    assert on_part(elbow).pickable and on_part(sticker).pickable
    found, swapped = on_part(elbow, sticker), on_part(sticker, elbow)
    assert (found.label, found.score) == (swapped.label, pytest.approx(swapped.score))
    assert not found.pickable
    if method == "appearance":  # whose supports do not compare with those of the edges
        assert found.score == pytest.approx(0.5, abs=0.01)


def test_the_class_that_explains_more_of_the_shared_edges_wins(elbow, sticker, assert_near):
    frame = take_frame([(ELBOW, HERE)], looking_at(elevation=1.13))
    assert [each.label for each in found_in(frame, [sticker])] == ["sticker"]
    (found,) = found_in(frame, [sticker, elbow])
    assert (found.label, found.pickable) == ("elbow", True)
    assert_near(found.pose, HERE)


def test_a_flat_and_a_posed_class_on_other_pixels_leave_each_other_alone(
    elbow, badge_file, with_badge
):
    frame, badge = replace(FRAME, image=with_badge(FRAME.image, (90, 80))), load_model(badge_file)
    alone = {each.label: each.score for m in (elbow, badge) for each in found_in(frame, [m])}
    assert {each.label: each.score for each in found_in(frame, [elbow, badge])} == alone
    assert alone.keys() == {"elbow", "badge"}
