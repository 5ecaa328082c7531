from dataclasses import fields
from pathlib import Path

import pytest
import yaml

from statrec_ros.errors import InputError
from statrec_ros.settings import NODE_SETTINGS, CameraSettings, LocalizerSettings, PartSettings

ROOT = Path(__file__).parent.parent


def test_values_are_taken_as_people_type_them():
    part = PartSettings.parse({"size": [1, 1, 2], "symmetry": 6, "object_frame": 7, "other": 1})
    assert part == PartSettings(size=(1.0, 1.0, 2.0), symmetry="6", object_frame="7")
    assert CameraSettings.parse({"rectified": True}).rectified == "true"


def test_a_choice_that_yaml_reads_as_a_truth_value_is_understood():
    values = yaml.safe_load("{depth: off, rectified: no}")
    assert LocalizerSettings.parse(values).depth == "off"
    assert CameraSettings.parse(values).rectified == "false"
    with pytest.raises(InputError, match="one of off, refine, only"):
        LocalizerSettings.parse(yaml.safe_load("depth: on"))


@pytest.mark.parametrize("text", ["no", "on", "1.10"])
def test_a_name_whose_spelling_yaml_has_lost_is_refused(text):
    with pytest.raises(InputError, match=r"object_frame .* in quotes"):
        PartSettings.parse(yaml.safe_load(f"object_frame: {text}"))


@pytest.mark.parametrize(
    "values",
    [
        {"min_score": "high"},
        {"min_score": 1.5},
        {"min_score": float("nan")},
        {"min_score": True},
        {"tracking": "no"},
        {"method": "magic"},
        {"distance_range": [0.3]},
        {"distance_range": 0.3},
        {"distance_range": [0.9, 0.3]},
    ],
)
def test_an_unfit_value_is_refused_by_name(values):
    with pytest.raises(InputError, match=next(iter(values))):
        LocalizerSettings.parse(values)


@pytest.mark.parametrize(
    ("file", "nodes"), [("teach", ["view_collector", "trainer"]), ("localize", ["localizer"])]
)
def test_parameter_files_hold_only_real_parameters(file, nodes):
    values = yaml.safe_load((ROOT / f"config/{file}.yaml").read_text())["/**"]["ros__parameters"]
    parsed = [group.parse(values) for node in nodes for group in NODE_SETTINGS[node]]
    assert values.keys() <= {entry.name for group in parsed for entry in fields(group)}
