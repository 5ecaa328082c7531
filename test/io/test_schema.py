from inspect import signature
from pathlib import Path

import pytest

from statrec_ros.io.models import load_model
from statrec_ros.io.schema import RECORDS
from statrec_ros.model import Model, nominal_box

ROOT = Path(__file__).parents[2]
NOT_STORED = {"Frame": {"kinematics"}}


@pytest.mark.parametrize("kind", RECORDS, ids=lambda kind: kind.__name__)
def test_every_field_has_one_key(kind):
    names = set(signature(kind).parameters) - NOT_STORED.get(kind.__name__, set())
    assert sorted(RECORDS[kind].values()) == sorted(names)


def test_the_manual_names_each_key_of_a_model():
    section = (ROOT / "docs/reference.md").read_text().partition("### The model file")[2]
    assert not [key for key in RECORDS[Model] if f"`{key}`" not in section.partition("\n## ")[0]]


def test_a_released_model_without_a_box_gets_the_one_that_training_gives():
    model = load_model(ROOT / "test/fixtures/v1/turntable.statrec")
    assert model.part == nominal_box(model.name, model.appearance)
